//! Reads the figures that say whether a rollback will help.

use futures::future::try_join;
use sitrep_analysis::forecast::{Observed, Outlook, Traffic, failures_starting_in, outlook};
use sitrep_analysis::profile::Traces;
use sitrep_model::{
    Brief, ENDPOINT_KEY, MINUTE, Problem, Result, Service, Share, Time, View, Window,
};
use sitrep_telemetry::SampleQuery;
use tokio::task::spawn_blocking;

use super::Case;
use super::reader::Scope;
use super::target_run::end_of;
use crate::telemetry::{recent, tolerate_source_error};

const SAMPLED_SPANS: usize = 20_000;

impl Case<'_> {
    /// Reads a service's requests now, and when the target last ran.
    async fn compare(&self, service: &Service, trouble: Window) -> Result<(Traffic, Traffic)> {
        let is_own = service.name == self.service.name;
        let live = self.sole_version.filter(|_| is_own);
        let current = self.reader.requests(service, live, self.lately(trouble));
        let target = async {
            let Some(run) = &self.run else {
                return Ok(Traffic::default());
            };
            if is_own {
                let version = run.version.as_deref();
                return self
                    .reader
                    .requests(service, version, end_of(run.window, trouble))
                    .await;
            }
            // Another service's telemetry does not say which version answered it.
            let Some(alone) = run.alone else {
                return Ok(Traffic::default());
            };
            self.reader
                .requests(service, None, end_of(alone, trouble))
                .await
        };
        try_join(current, target).await
    }

    /// Returns the last minutes, without any from before the trouble or the newest deployment.
    fn lately(&self, trouble: Window) -> Window {
        let lately = recent(self.reader.now);
        let deployed = self.undone.first().map(|newest| newest.release.time);
        let start = trouble.from.max(deployed.unwrap_or(Time::MIN).ceil(MINUTE));
        Window {
            from: lately.from.max(start.min(lately.to - 2 * MINUTE)),
            ..lately
        }
    }

    async fn is_target_alone(&self) -> Result<bool> {
        let Some(version) = self.run.as_ref().and_then(|run| run.version.as_deref()) else {
            return Ok(false);
        };
        let all = Scope::of(&self.service.ids, recent(self.reader.now));
        let own = Scope {
            version: Some(version),
            ..all
        };
        let (all, own) = try_join(
            self.reader.requests_by(all, ENDPOINT_KEY),
            self.reader.requests_by(own, ENDPOINT_KEY),
        )
        .await?;
        // A version that has only just been deployed may not have reported yet.
        let has_had_time = self
            .undone
            .first()
            .is_some_and(|newest| newest.release.time < recent(self.reader.now).from);
        Ok(has_had_time && own.requests() > 0.0 && own.requests() >= all.requests())
    }

    async fn origins(&self, affected: &str, window: Window) -> Result<Share> {
        let query = SampleQuery {
            window,
            favoured: Some(affected.to_owned()),
            spans: SAMPLED_SPANS,
            with_logs: false,
            with_probes: false,
        };
        let sample = self
            .reader
            .telemetry
            .sample(&self.service.environment, query);
        // A forecast can do without traces.
        let sample = tolerate_source_error(sample.await)?.unwrap_or_default();
        let affected = affected.to_owned();
        let service = self.service.name.clone();
        let spared = self.run.as_ref().and_then(|run| run.version.clone());
        let count = move || {
            failures_starting_in(
                &Traces::from(sample),
                &affected,
                &service,
                spared.as_deref(),
            )
        };
        spawn_blocking(count).await.map_err(Problem::internal)
    }

    /// `alerting` is the incident's service.
    pub(super) async fn outlook(
        &self,
        brief: Option<&Brief>,
        alerting: Option<&str>,
    ) -> Result<Outlook> {
        let trouble = brief.map_or(recent(self.reader.now), |brief| brief.episode);
        let mut affected = self.service.clone();
        let (mut current, mut target) = self.compare(&affected, trouble).await?;
        let shows_trouble = current.is_failing() || current.slower_than(&target).is_some();
        if let Some(name) = alerting.filter(|name| !shows_trouble && *name != affected.name) {
            let environment = self.service.environment.name.as_deref();
            affected = self
                .reader
                .telemetry
                .recorded_service(environment, name)
                .await?;
            (current, target) = self.compare(&affected, trouble).await?;
        }
        let origins = if current.is_failing() {
            self.origins(&affected.name, self.lately(trouble)).await?
        } else {
            Share::default()
        };
        let mut outlook = outlook(&Observed {
            rollback: &self.command.rollback,
            undone: &self.undone,
            restores_config: self.restores_config,
            brief,
            affected: &affected.name,
            current: &current,
            target: &target,
            origins,
            is_target_alone: self.is_target_alone().await?,
        });
        outlook
            .link
            .get_or_insert_with(|| self.link_to_figures(&affected));
        Ok(outlook)
    }

    /// Links to a service's charts by version, or else by endpoint, from the target's last minutes until now.
    pub(super) fn link_to_figures(&self, service: &Service) -> String {
        let lately = recent(self.reader.now);
        let since = self
            .run
            .as_ref()
            .map_or(lately, |run| end_of(run.window, lately));
        let has_versions = service.name == self.service.name
            && self.run.as_ref().is_some_and(|run| run.version.is_some());
        let key = if has_versions {
            "service.version"
        } else {
            ENDPOINT_KEY
        };
        let view = View {
            group_by: Some(key.to_owned()),
            ..self.reader.metrics_view(service, since.union(lately))
        };
        view.href()
    }
}
