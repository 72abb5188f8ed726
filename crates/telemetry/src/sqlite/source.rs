//! Answers each kind of query from the store.

use async_trait::async_trait;
use sitrep_model::{
    Attributes, Log, LogCounts, Result, Sample, ServiceId, Signal, Span, TraceId, TraceSummary,
    Window,
};
use sitrep_otlp::conventions::OperationKind;

use super::log_search::LogSearch;
use super::metrics::{ingested, operations, streams};
use super::service_keys::{ServiceFilter, keys_of};
use super::store::SqliteStore;
use super::trace_search::{self, TraceSearch};
use super::{NAME, StoredQuery, discovery, log_counts, sample, span_rollups, span_series};
use crate::directory::Directory;
use crate::grouped::Computed;
use crate::matches::Matches;
use crate::query::{LogQuery, SampleQuery, SeriesQuery, TraceQuery};
use crate::source::{Measured, SenderSeen, TelemetrySource};
use crate::standard;

fn log_search(directory: &Directory, query: LogQuery) -> LogSearch {
    let services = ServiceFilter::new(directory, query.service.as_deref());
    LogSearch::new(query, services)
}

#[async_trait]
impl TelemetrySource for SqliteStore {
    fn name(&self) -> &'static str {
        NAME
    }

    async fn metric_names(&self, service: &[ServiceId]) -> Result<Vec<String>> {
        let keys = keys_of(service);
        self.0
            .snapshots
            .read(move |tx| streams::names(tx, &keys))
            .await
    }

    async fn ingested_series(&self, query: SeriesQuery<'_>, name: &str) -> Result<Computed> {
        let query = StoredQuery::from(query);
        let name = name.to_owned();
        self.0
            .snapshots
            .read(move |tx| ingested::series(tx, &query, &name))
            .await
    }

    async fn operations_from_metrics(
        &self,
        query: SeriesQuery<'_>,
        kinds: &[OperationKind],
    ) -> Result<Vec<Measured>> {
        let query = StoredQuery::from(query);
        let kinds = kinds.to_vec();
        self.0
            .snapshots
            .read(move |tx| operations::measure(tx, &query, &kinds))
            .await
    }

    async fn operations_from_spans(
        &self,
        query: SeriesQuery<'_>,
        kinds: &[OperationKind],
    ) -> Result<Vec<Measured>> {
        let query = StoredQuery::from(query);
        let kinds = kinds.to_vec();
        self.0
            .snapshots
            .scan(
                move |scanner| match span_rollups::read(scanner.tx, &query, &kinds)? {
                    Some(measured) => Ok(measured),
                    None => span_series::measure(scanner, &query, &kinds),
                },
            )
            .await
    }

    async fn senders(
        &self,
        signal: Signal,
        service: &[ServiceId],
        window: Window,
    ) -> Result<Vec<SenderSeen>> {
        let keys = keys_of(service);
        self.0
            .snapshots
            .scan(move |scanner| match signal {
                Signal::Traces => discovery::span_senders(scanner, &keys, window),
                Signal::Logs => discovery::log_senders(scanner, &keys, window),
                Signal::Metrics => discovery::metric_senders(scanner.tx, &keys, window),
            })
            .await
    }

    async fn stream_attributes(&self, query: SeriesQuery<'_>) -> Result<Vec<Attributes>> {
        let keys = keys_of(query.service);
        let names = standard::metric_names(query.metric);
        self.0
            .snapshots
            .read(move |tx| discovery::stream_attributes(tx, &keys, &names))
            .await
    }

    async fn record_attributes(
        &self,
        signal: Signal,
        services: &[ServiceId],
        window: Window,
    ) -> Result<Vec<Attributes>> {
        let keys = keys_of(services);
        self.0
            .snapshots
            .read(move |tx| match signal {
                Signal::Logs => discovery::log_attributes(tx, &keys, window),
                _ => discovery::span_attributes(tx, &keys, window),
            })
            .await
    }

    async fn search_traces(
        &self,
        directory: &Directory,
        query: TraceQuery,
    ) -> Result<Matches<TraceSummary>> {
        let services = ServiceFilter::new(directory, query.service.as_deref());
        let search = TraceSearch { query, services };
        self.0.snapshots.scan(move |it| search.run(it)).await
    }

    async fn trace(&self, directory: &Directory, id: TraceId) -> Result<Vec<Span>> {
        let directory = directory.clone();
        self.0
            .snapshots
            .read(move |tx| trace_search::spans_of(tx, &directory, id))
            .await
    }

    async fn sample(&self, directory: &Directory, query: SampleQuery) -> Result<Sample> {
        let services = ServiceFilter::new(directory, query.favoured.as_deref());
        sample::take(&self.0.db, services, query).await
    }

    async fn count_logs(&self, directory: &Directory, query: LogQuery) -> Result<LogCounts> {
        let search = log_search(directory, query);
        self.0
            .snapshots
            .scan(move |scanner| log_counts::count(scanner, &search))
            .await
    }

    async fn search_logs(&self, directory: &Directory, query: LogQuery) -> Result<Matches<Log>> {
        let search = log_search(directory, query);
        self.0.snapshots.scan(move |it| search.run(it)).await
    }
}
