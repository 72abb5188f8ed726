//! What every handler is given.

use std::sync::Arc;
use std::time::Duration;

use app::{Addresses, Backend};
use ipnet::IpNet;
use sitrep_core::Sitrep;
use sitrep_core::alerts::AlertSettings;
use sitrep_core::investigator::{Endpoint, Investigator};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::intake::IntakeQueue;
use super::intake_metrics::IntakeMetrics;
use super::rate_limits::RateLimits;
use crate::background::{Background, TaskStatuses};
use crate::lab::Lab;
use crate::notices::{NoticeTarget, send_tests};
use crate::oidc_provider::OidcProvider;

const INVESTIGATOR_STEP_DELAY: Duration = Duration::from_millis(900);

/// How callers are authenticated.
#[derive(Default)]
pub struct AuthConfig {
    /// Each browser is given a session, and anyone may call the tools.
    pub open_to_guests: bool,
    pub allowed_hosts: Vec<String>,
    pub trusted_proxies: Vec<IpNet>,
    pub provider: Option<OidcProvider>,
}

#[derive(Clone)]
pub struct Server {
    pub backend: Backend,
    pub(super) auth: Arc<AuthConfig>,
    pub(super) rate_limits: Arc<RateLimits>,
    pub(super) telemetry_changed: watch::Receiver<u64>,
    /// Ends live connections.
    pub(super) shutdown: CancellationToken,
    pub(super) tasks: TaskStatuses,
    pub(super) intake: Arc<IntakeQueue>,
    pub(super) intake_metrics: IntakeMetrics,
    pub(super) alerts: Arc<AlertSettings>,
    pub(super) lab: Option<Arc<Lab>>,
}

impl Server {
    pub fn new(
        sitrep: Arc<Sitrep>,
        background: &Background,
        auth: AuthConfig,
        addresses: Addresses,
        model: Option<Endpoint>,
    ) -> Server {
        let investigator = Arc::new(Investigator::new(
            sitrep.clone(),
            INVESTIGATOR_STEP_DELAY,
            model,
        ));
        Server {
            backend: Backend {
                sitrep,
                investigator,
                addresses,
                test_notices: None,
            },
            auth: Arc::new(auth),
            rate_limits: Arc::default(),
            telemetry_changed: background.telemetry_changed(),
            shutdown: background.supervisor.shutdown(),
            tasks: background.supervisor.statuses(),
            intake: Arc::default(),
            intake_metrics: IntakeMetrics::default(),
            alerts: Arc::default(),
            lab: None,
        }
    }

    pub fn with_alert_settings(self, settings: AlertSettings) -> Server {
        Server {
            alerts: Arc::new(settings),
            ..self
        }
    }

    pub fn with_notice_targets(mut self, targets: Vec<NoticeTarget>) -> Server {
        if targets.is_empty() {
            return self;
        }
        let sitrep = self.sitrep().clone();
        self.backend.test_notices = Some(Arc::new(move || {
            let (targets, sitrep) = (targets.clone(), sitrep.clone());
            Box::pin(
                async move { send_tests(&targets, sitrep.clock().wall_time, &sitrep.origin).await },
            )
        }));
        self
    }

    pub fn with_lab(mut self, lab: Arc<Lab>) -> Server {
        self.backend.addresses.lab_cart = Some(lab.cart_url().to_owned());
        Server {
            lab: Some(lab),
            ..self
        }
    }

    /// Returns the address that people use, without a trailing slash.
    pub(super) fn url(&self) -> &str {
        &self.sitrep().origin
    }

    pub(super) fn is_https(&self) -> bool {
        self.url().starts_with("https://")
    }

    pub(super) fn sitrep(&self) -> &Arc<Sitrep> {
        &self.backend.sitrep
    }
}
