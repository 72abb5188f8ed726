//! Answers each kind of query from Prometheus.

use std::sync::PoisonError;

use async_trait::async_trait;
use sitrep_model::{
    Attributes, DAY, HOUR, HTTP_STATUS, MINUTE, Metric, Problem, Result, Series, ServiceId, Signal,
    Time, TimeDelta, Window,
};
use sitrep_otlp::conventions::OperationKind;

use super::client::{Prometheus, Range};
use super::promql::translated;
use super::{NAME, ingested, operations, senders};
use crate::directory::ServiceSeen;
use crate::endpoint::Endpoint;
use crate::grouped::Computed;
use crate::query::SeriesQuery;
use crate::remote::{RemoteSource, SourceInfo};
use crate::source::{Measured, SenderSeen, TelemetrySource, VersionSeen};

/// How far back the oldest data is looked for.
const MAX_DATA_AGE: TimeDelta = TimeDelta::days(30);

impl Prometheus {
    /// Tries every configured query, and returns the problem with the first that fails.
    async fn check_templates(&self, now: Time) -> Option<Problem> {
        let service = [ServiceId::named("no such service")];
        for (name, template) in &self.templates {
            let expression = template.render(&service, None, MINUTE);
            if let Err(problem) = self.probe(&expression, now).await {
                let what = format!("refused queries.{name}. {}", problem.message);
                let hint = "Correct it in [prometheus.queries].";
                return Some(self.endpoint.failure(what, hint).with_source(problem));
            }
        }
        None
    }

    /// Returns a problem if the server keeps the dots in OTLP's names, as no service would then be found.
    async fn check_naming(&self, now: Time) -> Option<Problem> {
        let window = Window::ending(now, HOUR).aligned(HOUR);
        let labels = self.label_names(window).await.ok()?;
        let mut usual = ["service.name", "telemetry.sdk.name"]
            .into_iter()
            .chain(HTTP_STATUS);
        let has_dots = usual.clone().any(|key| labels.contains(key));
        let has_translated = usual.any(|key| labels.contains(&translated(key)));
        (has_dots && !has_translated).then(|| {
            self.endpoint.failure(
                "keeps the dots in OpenTelemetry's names, which Sitrep cannot read",
                "Start VictoriaMetrics with -opentelemetry.usePrometheusNaming, or choose a \
                 translation strategy with underscores in Prometheus or Mimir.",
            )
        })
    }

    /// Estimates the time of the oldest data from one sample a day, as the API does not report it.
    async fn find_oldest(&self, now: Time) -> Result<Option<Time>> {
        let range = Range {
            first: now - MAX_DATA_AGE,
            last: now,
            step: DAY,
        };
        let expression = "count(up) or count(target_info)";
        match self.single_series(expression, range).await {
            Ok(days) => Ok(days
                .first()
                .map(|(first, _)| *first - DAY)
                .filter(|time| *time < now - DAY)),
            // The source has only just come back. An error makes the next poll ask again.
            Err(problem) if self.endpoint.problem().is_some() => Err(problem),
            Err(_) => Ok(None),
        }
    }
}

#[async_trait]
impl RemoteSource for Prometheus {
    fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    async fn check_health(&self, now: Time, _: &[Signal]) -> Result<SourceInfo> {
        self.probe("vector(1)", now).await?;
        let recent = Window::ending(now, self.history);
        *self.recent.lock().unwrap_or_else(PoisonError::into_inner) = recent.aligned(HOUR);
        let fault = if self.templates.is_empty() {
            self.check_naming(now).await
        } else {
            self.check_templates(now).await
        };
        let oldest = self
            .oldest
            .get_or_try_init(|| self.find_oldest(now))
            .await
            .ok()
            .copied()
            .flatten();
        Ok(SourceInfo {
            version: String::new(),
            recent,
            oldest,
            fault,
        })
    }

    async fn service_versions(&self, window: Window, _: &[Signal]) -> Result<Vec<VersionSeen>> {
        self.discover(window).await
    }
}

#[async_trait]
impl TelemetrySource for Prometheus {
    fn name(&self) -> &'static str {
        NAME
    }

    async fn metric_names(&self, service: &[ServiceId]) -> Result<Vec<String>> {
        let mut names = ingested::metric_names(&self.catalogue(service).await?);
        let is_custom =
            |name: &&String| matches!(Metric::from(name.to_string()), Metric::Ingested(_));
        names.extend(self.templates.keys().filter(is_custom).cloned());
        Ok(names.into_iter().collect())
    }

    async fn ingested_series(&self, query: SeriesQuery<'_>, name: &str) -> Result<Computed> {
        ingested::series(self, query, name).await
    }

    async fn senders(
        &self,
        _: Signal,
        service: &[ServiceId],
        window: Window,
    ) -> Result<Vec<SenderSeen>> {
        senders::senders(self, service, window).await
    }

    async fn stream_attributes(&self, query: SeriesQuery<'_>) -> Result<Vec<Attributes>> {
        senders::stream_attributes(self, query).await
    }

    fn has_query_for(&self, metric: &Metric) -> bool {
        self.templates.contains_key(metric.name())
    }

    async fn configured_series(
        &self,
        query: SeriesQuery<'_>,
        all: &[ServiceSeen],
    ) -> Result<Option<Series>> {
        match self.templates.get(query.metric.name()) {
            Some(template) => template.series(self, query, all).await.map(Some),
            None => Ok(None),
        }
    }

    async fn operations_from_metrics(
        &self,
        query: SeriesQuery<'_>,
        kinds: &[OperationKind],
    ) -> Result<Vec<Measured>> {
        operations::measure(self, query, kinds).await
    }
}
