//! Answers each kind of query from ClickHouse.

use async_trait::async_trait;
use sitrep_model::{
    Attributes, Log, LogCounts, Result, Sample, ServiceId, Signal, Span, Time, TraceId,
    TraceSummary, Window,
};

use sitrep_otlp::conventions::OperationKind;

use super::client::ClickHouse;
use super::{NAME, catalogue, discovery, health, logs, metrics, sample, span_series, spans};
use crate::directory::Directory;
use crate::endpoint::Endpoint;
use crate::grouped::Computed;
use crate::matches::Matches;
use crate::query::{LogQuery, SampleQuery, SeriesQuery, TraceQuery};
use crate::remote::{RemoteSource, SourceInfo};
use crate::source::{Measured, SenderSeen, TelemetrySource, VersionSeen};

impl ClickHouse {
    /// Masks the version that a query asks for, so that a guess at a masked one matches nothing.
    fn masked_version(&self, query: SeriesQuery<'_>) -> Option<String> {
        query
            .version
            .map(|version| self.masks.apply(version.to_owned()))
    }
}

#[async_trait]
impl RemoteSource for ClickHouse {
    fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    async fn check_health(&self, now: Time, signals: &[Signal]) -> Result<SourceInfo> {
        health::check(self, now, signals).await
    }

    async fn service_versions(
        &self,
        window: Window,
        signals: &[Signal],
    ) -> Result<Vec<VersionSeen>> {
        health::service_versions(self, window, signals).await
    }
}

#[async_trait]
impl TelemetrySource for ClickHouse {
    fn name(&self) -> &'static str {
        NAME
    }

    async fn metric_names(&self, service: &[ServiceId]) -> Result<Vec<String>> {
        Ok(catalogue::names(&catalogue::read(self, service).await?))
    }

    async fn ingested_series(&self, query: SeriesQuery<'_>, name: &str) -> Result<Computed> {
        let version = self.masked_version(query);
        let version = version.as_deref();
        metrics::ingested(self, SeriesQuery { version, ..query }, name).await
    }

    async fn operations_from_metrics(
        &self,
        query: SeriesQuery<'_>,
        kinds: &[OperationKind],
    ) -> Result<Vec<Measured>> {
        let version = self.masked_version(query);
        let version = version.as_deref();
        metrics::measure(self, SeriesQuery { version, ..query }, kinds).await
    }

    async fn operations_from_spans(
        &self,
        query: SeriesQuery<'_>,
        kinds: &[OperationKind],
    ) -> Result<Vec<Measured>> {
        let version = self.masked_version(query);
        let version = version.as_deref();
        span_series::measure(self, SeriesQuery { version, ..query }, kinds).await
    }

    async fn senders(
        &self,
        signal: Signal,
        service: &[ServiceId],
        window: Window,
    ) -> Result<Vec<SenderSeen>> {
        discovery::senders(self, signal, service, window).await
    }

    async fn stream_attributes(&self, query: SeriesQuery<'_>) -> Result<Vec<Attributes>> {
        discovery::stream_attributes(self, query).await
    }

    async fn record_attributes(
        &self,
        signal: Signal,
        services: &[ServiceId],
        window: Window,
    ) -> Result<Vec<Attributes>> {
        discovery::record_attributes(self, signal, services, window).await
    }

    async fn search_traces(
        &self,
        directory: &Directory,
        query: TraceQuery,
    ) -> Result<Matches<TraceSummary>> {
        spans::search(self, directory, query).await
    }

    async fn trace(&self, directory: &Directory, id: TraceId) -> Result<Vec<Span>> {
        spans::of_trace(self, directory, id).await
    }

    async fn sample(&self, directory: &Directory, query: SampleQuery) -> Result<Sample> {
        sample::take(self, directory, query).await
    }

    async fn search_logs(&self, directory: &Directory, query: LogQuery) -> Result<Matches<Log>> {
        logs::search(self, directory, query).await
    }

    async fn count_logs(&self, directory: &Directory, query: LogQuery) -> Result<LogCounts> {
        logs::count(self, directory, query).await
    }
}
