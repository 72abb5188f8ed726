//! The lab's scenario: its deployments, its traffic and its incident.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use sitrep_core::Sitrep;
use sitrep_core::demo::LabStores;
use sitrep_executors::{ManagedService, Probe, ServiceKey};
use sitrep_model::{
    Actor, Incident, IncidentStatus, MINUTE, Problem, Result, Severity, Time, TimeDelta, Window,
};
use tokio::sync::Mutex;

use super::names::{CHECKOUT, FIX_SUFFIX, GOOD_RELEASE, PAYMENT, TIME_HEADER};
use super::processes::Processes;

const REQUEST_INTERVAL: TimeDelta = TimeDelta::milliseconds(500);
/// How long the good deployment ran before the bad one.
const HEALTHY_PERIOD: TimeDelta = TimeDelta::minutes(26);
/// How long the bad deployment has run when the lab is ready.
const FAULTY_PERIOD: TimeDelta = TimeDelta::minutes(6);
/// One request in this many asks for coupons, and the others for the cart.
const COUPONS_EVERY: i64 = 10;
const REPLAY_CONCURRENCY: usize = 32;
const SOAK_TIME: TimeDelta = TimeDelta::seconds(8);
const BAD_DIFF: &str = "--- a/cart/total.rs\n+++ b/cart/total.rs\n@@ -8,4 +8,4 @@ pub fn total(cart: &Cart) -> Result<Money> {\n     \
    let sum = cart.items.iter().map(Item::price).sum();\n-    let currency = cart.currency;\n+    \
    let currency = cart.discount.as_ref().ok_or(NoCurrency)?.currency;\n     Ok(Money::new(sum, currency))\n";

pub struct Lab {
    processes: Arc<Processes>,
    client: reqwest::Client,
    cart_url: String,
    coupons_url: String,
    /// It is locked while the lab is changed, which also stops the traffic.
    releases: Mutex<Releases>,
}

struct Releases {
    /// The number of checkout's highest release.
    newest: u32,
    /// A release that gets no request for the cart while it runs.
    idle: Option<String>,
}

fn lab_error(cause: anyhow::Error) -> Problem {
    Problem::unavailable(format!("The lab failed: {cause:#}"))
}

impl Lab {
    /// Starts the services once, to learn their addresses.
    pub async fn new(collector: String) -> anyhow::Result<Lab> {
        let processes = Arc::new(Processes::new(std::env::current_exe()?, collector));
        processes.deploy(PAYMENT, GOOD_RELEASE).await?;
        let checkout = processes.deploy(CHECKOUT, GOOD_RELEASE).await?;
        let client = sitrep_http::client_builder()
            .no_proxy()
            .timeout(Duration::from_secs(10))
            .build()?;
        Ok(Lab {
            processes,
            client,
            cart_url: format!("http://{checkout}/cart"),
            coupons_url: format!("http://{checkout}/coupons"),
            releases: Mutex::new(Releases {
                newest: 1,
                idle: None,
            }),
        })
    }

    pub fn cart_url(&self) -> &str {
        &self.cart_url
    }

    pub fn services(&self) -> BTreeMap<ServiceKey, ManagedService> {
        let managed = ManagedService {
            soak_time: SOAK_TIME,
            ..ManagedService::new(self.processes.clone())
        };
        let probe = Some(Probe::get(self.cart_url.clone(), "GET /cart"));
        [
            (
                CHECKOUT.into(),
                ManagedService {
                    probe,
                    ..managed.clone()
                },
            ),
            (PAYMENT.into(), managed),
        ]
        .into()
    }

    async fn deploy(
        &self,
        sitrep: &Sitrep,
        time: Time,
        service: &str,
        version: &str,
        message: &str,
        diff: &str,
    ) -> Result<()> {
        self.processes
            .deploy(service, version)
            .await
            .map_err(lab_error)?;
        let report = serde_json::json!({ "service": service, "kind": "deploy", "version": version, "time": time, "message": message, "diff": diff });
        let report = serde_json::from_value(report).map_err(Problem::internal)?;
        sitrep.targets.inspect_all().await;
        sitrep
            .changes
            .report(sitrep.clock(), &Actor::Sitrep, report)
            .await
            .map(drop)
    }

    fn url_of(&self, request: i64) -> &str {
        if request % COUPONS_EVERY == COUPONS_EVERY / 2 {
            &self.coupons_url
        } else {
            &self.cart_url
        }
    }

    /// Sends real requests as fast as they go, stamped with the times of `window`.
    async fn replay(&self, window: Window) {
        let request = |count: i64| {
            let time = window.from + count * REQUEST_INTERVAL;
            self.client
                .get(self.url_of(count))
                .header(TIME_HEADER, time.nanos())
                .send()
        };
        stream::iter(0..window.length() / REQUEST_INTERVAL)
            .map(request)
            .buffer_unordered(REPLAY_CONCURRENCY)
            .count()
            .await;
    }

    /// Plays the scenario from its start to the open incident.
    pub async fn reset(&self, sitrep: &Sitrep, actor: &Actor) -> Result<()> {
        let stores = LabStores::of(sitrep)?;
        let mut releases = self.releases.lock().await;
        let _rollbacks_paused = sitrep.gate.pause().await;
        self.processes.stop().await;
        stores.erase().await?;
        let now = sitrep.clock().wall_time;
        let broken_at = (now - FAULTY_PERIOD).floor(MINUTE);
        let start = broken_at - HEALTHY_PERIOD;
        self.deploy(
            sitrep,
            start - 180 * MINUTE,
            PAYMENT,
            GOOD_RELEASE,
            "Charge cards",
            "",
        )
        .await?;
        self.deploy(
            sitrep,
            start - 120 * MINUTE,
            PAYMENT,
            "v2",
            "Log the card's brand",
            "",
        )
        .await?;
        self.deploy(
            sitrep,
            start - 60 * MINUTE,
            CHECKOUT,
            GOOD_RELEASE,
            "Check out a cart",
            "",
        )
        .await?;
        self.replay(Window {
            from: start,
            to: broken_at,
        })
        .await;
        self.deploy(
            sitrep,
            broken_at,
            CHECKOUT,
            "v2",
            "Take the currency from the discount",
            BAD_DIFF,
        )
        .await?;
        self.replay(Window {
            from: broken_at,
            to: sitrep.clock().wall_time,
        })
        .await;
        *releases = Releases {
            newest: 2,
            idle: None,
        };
        // The last replayed request is exported a moment later.
        for _ in 0..100 {
            if sitrep
                .telemetry
                .recorded_service(None, CHECKOUT)
                .await?
                .seen
                .to
                >= now
            {
                break;
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        let incident = Incident {
            id: "lab-checkout".into(),
            title: "Checkout returns 500 for every cart".to_owned(),
            severity: Severity::Sev1,
            service: CHECKOUT.to_owned(),
            environment: None,
            opened_at: broken_at + MINUTE,
            ended_at: None,
            status: IncidentStatus::Open,
            commander: None,
            merged_into: None,
        };
        stores.open_incident(sitrep.clock(), incident, actor).await
    }

    /// Deploys checkout's next release, and returns its version.
    async fn deploy_next(
        &self,
        sitrep: &Sitrep,
        releases: &mut Releases,
        suffix: &str,
        message: &str,
    ) -> Result<String> {
        releases.newest += 1;
        let version = format!("v{}{suffix}", releases.newest);
        let now = sitrep.clock().data_time;
        self.deploy(sitrep, now, CHECKOUT, &version, message, "")
            .await?;
        Ok(version)
    }

    /// Deploys another release on top of the bad one, which keeps its fault. Returns its version.
    pub async fn deploy_competing_release(&self, sitrep: &Sitrep) -> Result<String> {
        let mut releases = self.releases.lock().await;
        let message = "Reword the empty cart's message";
        self.deploy_next(sitrep, &mut releases, "", message).await
    }

    /// Deploys a release without the fault, and returns its version. An idle one is asked only for coupons.
    pub async fn deploy_fix(&self, sitrep: &Sitrep, is_idle: bool) -> Result<String> {
        let mut releases = self.releases.lock().await;
        let message = "Take the currency from the cart again";
        let version = self
            .deploy_next(sitrep, &mut releases, FIX_SUFFIX, message)
            .await?;
        releases.idle = is_idle.then(|| version.clone());
        Ok(version)
    }

    /// Sends steady traffic for as long as it is polled.
    pub async fn generate_traffic(&self) {
        for count in 0..=i64::MAX {
            tokio::time::sleep(REQUEST_INTERVAL.to_std()).await;
            let releases = self.releases.lock().await;
            let live = self.processes.release_of(CHECKOUT).await;
            let url = if live.is_some() && live == releases.idle {
                &self.coupons_url
            } else {
                self.url_of(count)
            };
            let _ = self.client.get(url).send().await;
        }
    }

    pub async fn stop(&self) {
        self.processes.stop().await;
    }
}
