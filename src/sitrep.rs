//! The holder of the services.

use std::sync::Arc;
use std::time::Duration;

use sitrep_model::Clock;
use tokio::time::timeout;

use crate::access::Access;
use crate::alerts::Alerts;
use crate::briefs::Briefs;
use crate::changes::Changes;
use crate::clusters::Clusters;
use crate::dashboards::Dashboards;
use crate::events::EventLog;
use crate::gate::{Approvals, Gate, Recoveries, Targets, Upstreams};
use crate::hypotheses::Hypotheses;
use crate::incidents::Incidents;
use crate::ingest::Ingest;
use crate::memories::Memories;
use crate::mode::ActiveMode;
use crate::notify::Notifications;
use crate::presence::Presence;
use crate::report::Reports;
use crate::repositories::Repositories;
use crate::rules::Rules;
use crate::signatures::Signatures;
use crate::slos::Slos;
use crate::storage::Storage;
use crate::telemetry::Telemetry;
use crate::time_source::TimeSource;

/// A change that takes longer has an unknown outcome at the next start.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(10);

/// Every service of one process, as [`Sitrep::open`] builds them. Only the callers at the top take the whole: tools,
/// pages, commands and the demo. A service holds just the services that it uses.
pub struct Sitrep {
    pub mode: ActiveMode,
    /// The address that people use, without a final slash.
    pub origin: String,
    pub access: Arc<Access>,
    pub alerts: Arc<Alerts>,
    pub approvals: Arc<Approvals>,
    pub briefs: Arc<Briefs>,
    pub changes: Arc<Changes>,
    pub clusters: Arc<Clusters>,
    pub dashboards: Dashboards,
    pub events: Arc<EventLog>,
    pub gate: Arc<Gate>,
    pub hypotheses: Arc<Hypotheses>,
    pub incidents: Arc<Incidents>,
    pub ingest: Ingest,
    pub memories: Arc<Memories>,
    pub notifications: Notifications,
    pub presence: Presence,
    pub recoveries: Arc<Recoveries>,
    pub reports: Reports,
    pub repositories: Repositories,
    pub rules: Rules,
    pub signatures: Arc<Signatures>,
    pub slos: Arc<Slos>,
    pub storage: Storage,
    pub targets: Arc<Targets>,
    pub telemetry: Arc<Telemetry>,
    pub upstreams: Arc<Upstreams>,
    pub(crate) time: TimeSource,
}

impl Sitrep {
    /// Reads the clocks. Only the edges call this: routes, commands and background tasks.
    pub fn clock(&self) -> Clock {
        self.time.read()
    }

    /// Gives the changes that are being sent some time to end, and then closes the stores.
    pub async fn close(&self) {
        let _paused = timeout(CLOSE_TIMEOUT, self.gate.pause()).await;
        self.storage.close().await;
    }
}
