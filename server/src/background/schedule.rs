//! Which tasks a server runs, under which names, and which of them a shutdown may cut off.

use std::sync::Arc;
use std::time::Duration;

use sitrep_core::Sitrep;
use sitrep_core::investigator::Investigator;
use sitrep_executors::ClusterSettings;
use sitrep_model::{Result, Severity};
use sitrep_telemetry::Retention;
use tokio::sync::watch;
use tokio::time::timeout;

use super::alerting_tasks::CountObjectives;
use super::gate_tasks::{InspectDeployments, ListUpstreams};
use super::supervisor::Supervisor;
use super::task::OnShutdown::{self, Cancel, Finish};
use super::task::Periodic;
use super::telemetry_tasks::{CheckSources, TestHypotheses, WatchTelemetry};
use super::workspace_tasks::{
    BriefIncidents, DeliverNotices, DeriveSignatures, FinishDrafts, InvestigateAlerts,
    PollEventsAndPresence, RememberIncidents,
};
use crate::notices::NoticeTarget;

const RECONCILE_INTERVAL: Duration = Duration::from_millis(250);
const ROLLOUT_INTERVAL: Duration = Duration::from_secs(1);
const PLAN_INTERVAL: Duration = Duration::from_secs(5);
const COMPACTION_INTERVAL: Duration = Duration::from_secs(1);
/// Longer than a usual export interval, so that a chunk is not rewritten for every point.
const METRIC_COMPACTION_INTERVAL: Duration = Duration::from_secs(30);
const RULE_INTERVAL: Duration = Duration::from_secs(10);
const SUGGESTION_INTERVAL: Duration = Duration::from_secs(5);
const GROUPING_INTERVAL: Duration = Duration::from_secs(20);
const COMMIT_INTERVAL: Duration = Duration::from_secs(2);
const ACTION_ITEM_INTERVAL: Duration = Duration::from_secs(2);
const RETENTION_INTERVAL: Duration = Duration::from_secs(10);
const DISK_RESERVE_INTERVAL: Duration = Duration::from_millis(250);
const FIRST_SOURCE_CHECK_TIMEOUT: Duration = Duration::from_secs(3);

/// A server's background tasks, which run until they are stopped.
pub struct Background {
    pub supervisor: Supervisor,
    sitrep: Arc<Sitrep>,
    telemetry_changed: watch::Sender<u64>,
    notice_targets: usize,
}

impl Background {
    /// Starts the one task that an incident file needs. In such a file nothing expires, runs or is tested again.
    pub fn read_only(sitrep: &Arc<Sitrep>) -> Background {
        let mut supervisor = Supervisor::default();
        supervisor.spawn("events", Finish, PollEventsAndPresence::new(sitrep.clone()));
        Background {
            supervisor,
            sitrep: sitrep.clone(),
            // Counted from the time of the start, so that no count means the same after a restart.
            telemetry_changed: watch::Sender::new(sitrep.clock().wall_time.nanos() as u64),
            notice_targets: 0,
        }
    }

    /// Starts the tasks that the demo, the lab and a real server share.
    pub fn start(sitrep: &Arc<Sitrep>) -> Background {
        let mut background = Background::read_only(sitrep);

        // A decision is acted on at once. Rollouts keep their pace, so that a busy log never adds calls to a deploy system.
        let on_event = Some(sitrep.events.subscribe());
        background.overlapping(
            "approvals",
            RECONCILE_INTERVAL,
            on_event,
            |sitrep| async move { sitrep.gate.reconcile(sitrep.clock()).await },
        );
        background.overlapping("rollouts", ROLLOUT_INTERVAL, None, |sitrep| async move {
            sitrep.gate.poll_rollouts(sitrep.clock()).await
        });
        background.overlapping("recoveries", ROLLOUT_INTERVAL, None, |sitrep| async move {
            sitrep.recoveries.verify_all(sitrep.clock()).await
        });
        background.overlapping("plans", PLAN_INTERVAL, None, |sitrep| async move {
            sitrep.gate.check_pending_plans(sitrep.clock()).await
        });
        background.periodic("rollbacks", PLAN_INTERVAL, Cancel, |sitrep| async move {
            sitrep.gate.watch_rollbacks(sitrep.clock()).await
        });
        background.periodic(
            "compaction",
            COMPACTION_INTERVAL,
            Cancel,
            |sitrep| async move { sitrep.storage.compact().await },
        );
        background.periodic(
            "metric compaction",
            METRIC_COMPACTION_INTERVAL,
            Cancel,
            |sitrep| async move { sitrep.storage.compact_metrics().await },
        );
        background.periodic(
            "action items",
            ACTION_ITEM_INTERVAL,
            Finish,
            |sitrep| async move { sitrep.reports.close_fixed_items(sitrep.clock()).await },
        );

        let Background {
            supervisor,
            telemetry_changed,
            ..
        } = &mut background;
        supervisor.spawn("upstreams", Cancel, ListUpstreams::new(sitrep.clone()));
        supervisor.spawn(
            "deployments",
            Cancel,
            InspectDeployments::new(sitrep.clone()),
        );
        supervisor.spawn(
            "memory",
            Finish,
            RememberIncidents::new(sitrep.clone(), telemetry_changed.clone()),
        );
        let signatures = DeriveSignatures {
            sitrep: sitrep.clone(),
            reload_pages: telemetry_changed.clone(),
        };
        supervisor.spawn("signatures", Cancel, signatures);
        supervisor.spawn("reports", Cancel, FinishDrafts(sitrep.clone()));
        supervisor.spawn(
            "hypotheses",
            Cancel,
            TestHypotheses::new(sitrep.clone(), telemetry_changed.subscribe()),
        );
        supervisor.spawn(
            "telemetry",
            Finish,
            WatchTelemetry::new(sitrep.clone(), telemetry_changed.clone()),
        );
        background
    }

    /// Starts to evaluate rules and objectives, to end silences, and to suggest rules after incidents.
    pub fn evaluate_rules(&mut self) {
        self.periodic("rules", RULE_INTERVAL, Cancel, |sitrep| async move {
            sitrep.rules.evaluate(sitrep.clock()).await
        });
        self.periodic("silences", RULE_INTERVAL, Cancel, |sitrep| async move {
            sitrep.alerts.release_silenced(sitrep.clock()).await
        });
        self.periodic("burn_rates", RULE_INTERVAL, Cancel, |sitrep| async move {
            sitrep.slos.evaluate(sitrep.clock()).await
        });
        self.periodic(
            "suggestions",
            SUGGESTION_INTERVAL,
            Cancel,
            |sitrep| async move { sitrep.rules.suggest_next(sitrep.clock()).await.map(drop) },
        );
        let counting = CountObjectives::new(self.sitrep.clone(), self.telemetry_changed.clone());
        self.supervisor.spawn("slo_counts", Cancel, counting);
    }

    /// Starts to merge the new incidents that turn out to be one outage.
    pub fn regroup_alerts(&mut self) {
        self.periodic("grouping", GROUPING_INTERVAL, Cancel, |sitrep| async move {
            sitrep.alerts.regroup(sitrep.clock()).await
        });
    }

    /// Starts to read each new deployment's commits, if the settings have `[github]`.
    pub fn read_commits(&mut self) {
        if self.sitrep.repositories.github().is_none() {
            return;
        }
        let reload_pages = self.telemetry_changed.clone();
        self.periodic("commits", COMMIT_INTERVAL, Cancel, move |sitrep| {
            let reload_pages = reload_pages.clone();
            async move {
                if sitrep.repositories.catch_up(sitrep.clock()).await? {
                    reload_pages.send_modify(|count| *count += 1);
                }
                Ok(())
            }
        });
    }

    /// Starts to check the remote sources. Waits briefly for the first check, so that the first page knows the services.
    pub async fn check_sources(&mut self) {
        if self.sitrep.telemetry.sources().remote_signals().is_empty() {
            return;
        }
        let (checked, mut first_check) = watch::channel(());
        self.supervisor.spawn(
            "sources",
            Cancel,
            CheckSources::new(self.sitrep.clone(), checked),
        );
        let _ = timeout(FIRST_SOURCE_CHECK_TIMEOUT, first_check.changed()).await;
    }

    /// Starts to follow each cluster. After an error the supervisor starts its watch again.
    pub fn watch_clusters(&mut self, clusters: &[ClusterSettings]) {
        for (settings, number) in clusters.iter().cloned().zip(1..) {
            let follow = move |sitrep: Arc<Sitrep>| {
                let settings = settings.clone();
                async move { sitrep.clusters.follow(&settings, || sitrep.clock()).await }
            };
            self.periodic(
                &format!("kubernetes_{number}"),
                Duration::ZERO,
                Cancel,
                follow,
            );
        }
    }

    /// Starts to delete old telemetry and uncited evidence, and to keep a reserve of disk space.
    pub fn enforce_retention(&mut self, retention: Retention) {
        self.periodic(
            "retention",
            RETENTION_INTERVAL,
            Cancel,
            move |sitrep| async move {
                sitrep
                    .storage
                    .enforce_retention(sitrep.clock().wall_time, retention)
                    .await
            },
        );
        self.periodic(
            "disk_reserve",
            DISK_RESERVE_INTERVAL,
            Finish,
            |sitrep| async move { sitrep.storage.maintain_disk_reserve() },
        );
    }

    /// Starts to send notices to a target. A new target starts from now, and a known one from where it left off.
    pub async fn deliver_notices(&mut self, target: NoticeTarget) -> Result<()> {
        target.cursor(&self.sitrep).await?;
        self.notice_targets += 1;
        // Numbered, because `/healthz` is public and must not name the host.
        let name = format!("notices_{}", self.notice_targets);
        self.supervisor.spawn(
            &name,
            Cancel,
            DeliverNotices::new(self.sitrep.clone(), target),
        );
        Ok(())
    }

    /// Starts to compute the briefs of ongoing incidents.
    pub fn brief_incidents(&mut self) {
        self.supervisor
            .spawn("briefs", Cancel, BriefIncidents::new(self.sitrep.clone()));
    }

    /// Starts to put the investigator on the incidents that alerts open after the event `seq`.
    pub fn investigate_alerts(
        &mut self,
        investigator: Arc<Investigator>,
        severities: Vec<Severity>,
        seq: i64,
    ) {
        let task = InvestigateAlerts {
            sitrep: self.sitrep.clone(),
            investigator,
            severities,
            cursor: Arc::new(seq.into()),
        };
        self.supervisor.spawn("investigations", Cancel, task);
    }

    /// Returns the signal on which pages read the telemetry again. Its value goes up each time.
    pub fn telemetry_changed(&self) -> watch::Receiver<u64> {
        self.telemetry_changed.subscribe()
    }

    pub async fn stop(self) {
        self.supervisor.stop().await;
    }

    fn periodic<Step>(
        &mut self,
        name: &str,
        interval: Duration,
        on_shutdown: OnShutdown,
        step: impl Fn(Arc<Sitrep>) -> Step + Clone + Send + 'static,
    ) where
        Step: Future<Output = Result<()>> + Send + 'static,
    {
        let sitrep = self.sitrep.clone();
        self.supervisor.spawn(
            name,
            on_shutdown,
            Periodic {
                interval,
                step: move || step(sitrep.clone()),
            },
        );
    }

    fn overlapping<Step>(
        &mut self,
        name: &str,
        interval: Duration,
        wake: Option<watch::Receiver<()>>,
        step: fn(Arc<Sitrep>) -> Step,
    ) where
        Step: Future<Output = Result<()>> + Send + 'static,
    {
        let sitrep = self.sitrep.clone();
        self.supervisor
            .spawn_overlapping(name, interval, wake, move || step(sitrep.clone()));
    }
}
