//! Routes each query to the source that holds its signal.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use indexmap::IndexSet;
use sitrep_model::{
    Attributes, ErrorCode, Log, LogCounts, MINUTE, Metric, OTHER_VALUES, Problem, Result, Sample,
    Series, ServiceId, Signal, Span, Time, TraceId, TraceSummary, Window,
};

use sitrep_otlp::conventions::OperationKind;

use crate::directory::{Directory, ServiceSeen};
use crate::grouped::{Computed, GroupChoice, GroupSeries, Grouped, RequestFigures};
use crate::matches::Matches;
use crate::monitor::MonitoredSource;
use crate::query::{LogQuery, SampleQuery, SeriesQuery, TraceQuery};
use crate::series_builder::StepCounts;
use crate::source::{SenderSeen, TelemetrySource, VersionSeen};
use crate::sqlite::SqliteStore;
use crate::totals::GroupTotals;
use crate::{sampling, standard};

/// The configured sources on other machines. Nothing is sent to them before [`Sources::poll`].
#[derive(Default)]
pub struct RemoteSources(pub(crate) Vec<MonitoredSource>);

/// The result of polling one remote source.
pub struct SourceStatus {
    pub name: &'static str,
    pub address: String,
    pub signals: Vec<Signal>,
    /// The server's version, and the services that this poll found.
    pub found: Result<(String, BTreeSet<ServiceId>)>,
}

/// Sitrep's own store and the remote sources, behind one set of queries.
pub struct Sources {
    local: SqliteStore,
    remotes: Vec<MonitoredSource>,
    /// The names of the sources in use, joined with `+`.
    pub name: String,
}

impl Sources {
    pub fn new(local: SqliteStore, RemoteSources(remotes): RemoteSources) -> Sources {
        let sources = Sources {
            local,
            remotes,
            name: String::new(),
        };
        let names = IndexSet::from(Signal::ALL.map(|signal| sources.name_for(signal)));
        Sources {
            name: names.into_iter().collect::<Vec<_>>().join("+"),
            ..sources
        }
    }

    fn source_for(&self, signal: Signal) -> &dyn TelemetrySource {
        let remote = self
            .remotes
            .iter()
            .find(|remote| remote.signals.contains(&signal));
        match remote {
            Some(remote) => &*remote.source,
            None => &self.local,
        }
    }

    pub fn name_for(&self, signal: Signal) -> &'static str {
        self.source_for(signal).name()
    }

    /// Lists the signals that are not read from Sitrep's own store.
    pub fn remote_signals(&self) -> Vec<Signal> {
        self.remotes
            .iter()
            .flat_map(|remote| remote.signals.iter().copied())
            .collect()
    }

    /// Returns a problem for each remote source that is down, slow or faulty.
    pub fn problems(&self) -> Vec<Problem> {
        self.remotes
            .iter()
            .filter_map(MonitoredSource::problem)
            .collect()
    }

    /// Checks each remote source's health, and learns which services have reported to it.
    pub async fn poll(&self, now: Time) -> Vec<SourceStatus> {
        // Collected first, as a closure held across the await would make the future not `Send`.
        let polls: Vec<_> = self
            .remotes
            .iter()
            .map(|remote| poll_source(remote, now))
            .collect();
        join_all(polls).await
    }

    /// Lists the services of all sources and environments. A source that is down gives those that it last had.
    pub async fn services_seen(&self) -> Result<Vec<ServiceSeen>> {
        let mut all = if self.remote_signals().len() < Signal::ALL.len() {
            self.local.services().await?
        } else {
            Vec::new()
        };
        all.extend(self.remotes.iter().flat_map(MonitoredSource::services));
        Ok(all)
    }

    /// Lists the services in Sitrep's own store.
    pub async fn own_services(&self) -> Result<Vec<ServiceSeen>> {
        self.local.services().await
    }

    /// Lists a service's versions, the earliest first.
    pub async fn versions(&self, service: &[ServiceId]) -> Result<Vec<VersionSeen>> {
        let local = self.local.versions(service).await?;
        let remote = self.remotes.iter().flat_map(|it| it.versions(service));
        let mut by_version: BTreeMap<String, VersionSeen> = BTreeMap::new();
        for seen in local.into_iter().chain(remote) {
            by_version
                .entry(seen.version.clone())
                .and_modify(|known| known.absorb(&seen))
                .or_insert(seen);
        }
        let mut versions: Vec<VersionSeen> = by_version.into_values().collect();
        versions.sort_by_key(|seen| seen.first_seen);
        Ok(versions)
    }

    pub async fn metric_names(&self, service: &[ServiceId]) -> Result<Vec<String>> {
        self.source_for(Signal::Metrics).metric_names(service).await
    }

    /// Computes a series by a query from the settings, if that is the way to it.
    async fn configured_series(&self, query: SeriesQuery<'_>) -> Result<Option<Series>> {
        let metrics = self.source_for(Signal::Metrics);
        if !metrics.has_query_for(query.metric) || !query.selection.is_everything() {
            return Ok(None);
        }
        let all = self.services_seen().await?;
        let series = metrics.configured_series(in_minutes(query), &all).await?;
        Ok(series.filter(|it| !it.points.is_empty() || !query.metric.is_derived()))
    }

    async fn compute(&self, query: SeriesQuery<'_>) -> Result<Computed> {
        let query = in_minutes(query);
        let metrics = self.source_for(Signal::Metrics);
        match query.metric {
            Metric::Ingested(name) if metrics.has_query_for(query.metric) => Err(Problem::new(
                ErrorCode::Unsupported,
                format!("{name} is a query in the settings, so it cannot be filtered or grouped"),
                "Ask for the metric that the query reads.",
            )),
            Metric::Ingested(name) => metrics.ingested_series(query, name).await,
            _ => standard::compute(metrics, self.source_for(Signal::Traces), query).await,
        }
    }

    /// Computes a series. The query has no grouping. Every figure in the series is finite.
    pub async fn series(&self, query: SeriesQuery<'_>) -> Result<Series> {
        match self.configured_series(query).await? {
            Some(series) => Ok(series.into_finite()),
            None => Ok(self.compute(query).await?.series()),
        }
    }

    /// Computes a series for each of some groups. Without a grouping there are none, and only the whole.
    pub async fn grouped_series(
        &self,
        query: SeriesQuery<'_>,
        choice: GroupChoice<'_>,
    ) -> Result<Grouped> {
        if query.selection.group_by.is_none() {
            return Ok(Grouped {
                all: self.series(query).await?,
                groups: Vec::new(),
            });
        }
        let computed = self.compute(query).await?;
        let mut grouped = computed.grouped(choice);
        if computed.statistic.is_of_levels() {
            let selection = &query.selection.grouped_by(None);
            grouped.all = self.series(SeriesQuery { selection, ..query }).await?;
            if let Some((rest, chosen)) = grouped.groups.split_last_mut()
                && rest.value == OTHER_VALUES
            {
                let values = Vec::from_iter(chosen.iter().map(|it| it.value.clone()));
                let selection = &query.selection.without_groups(&values);
                rest.series = self.series(SeriesQuery { selection, ..query }).await?;
            }
        }
        Ok(grouped)
    }

    /// Computes a series for each group that has points, and none for the whole or the rest.
    pub async fn series_by_group(&self, query: SeriesQuery<'_>) -> Result<Vec<GroupSeries>> {
        Ok(self.compute(query).await?.each_group())
    }

    /// Computes the rate, the errors and the latency of each group in one go. Also returns what they are computed from.
    pub async fn request_figures(
        &self,
        query: SeriesQuery<'_>,
    ) -> Result<(Vec<RequestFigures>, String)> {
        let metric = &Metric::P95Latency;
        let computed = self.compute(SeriesQuery { metric, ..query }).await?;
        Ok((computed.request_figures(), computed.basis))
    }

    /// Counts all requests and the bad ones in each step: those slower than `bound_ms`, or without a bound those that failed.
    pub async fn request_counts(
        &self,
        query: SeriesQuery<'_>,
        bound_ms: Option<f64>,
    ) -> Result<Vec<StepCounts>> {
        let metric = match bound_ms {
            Some(_) => &Metric::P95Latency,
            None => &Metric::ErrorRate,
        };
        let computed = self.compute(SeriesQuery { metric, ..query }).await?;
        Ok(computed.steps.request_counts(bound_ms))
    }

    /// Adds up a counter or a histogram for each group, or with `all_spans` the selected spans. Unlike a series, this
    /// includes the minute that is still being reported.
    pub async fn totals(&self, query: SeriesQuery<'_>) -> Result<Vec<GroupTotals>> {
        if !query.all_spans {
            let computed = self.compute(query).await?;
            if computed.statistic.is_of_levels() {
                return Ok(Vec::new());
            }
            return Ok(GroupTotals::all_of(computed.steps).collect());
        }
        let traces = self.source_for(Signal::Traces);
        let parts = traces
            .operations_from_spans(in_minutes(query), &[OperationKind::OtherRequest])
            .await?;
        let groups = parts.into_iter().map(|it| GroupTotals::all_of(it.steps));
        Ok(groups.flatten().collect())
    }

    /// Lists the service's processes that sent a signal in the window. One may be listed several times.
    pub async fn senders(
        &self,
        signal: Signal,
        service: &[ServiceId],
        window: Window,
    ) -> Result<Vec<SenderSeen>> {
        let source = self.source_for(signal);
        source.senders(signal, service, window).await
    }

    /// Returns the attributes of some of the streams behind a metric, each with those of its resource.
    pub async fn stream_attributes(&self, query: SeriesQuery<'_>) -> Result<Vec<Attributes>> {
        let source = self.source_for(Signal::Metrics);
        source.stream_attributes(in_minutes(query)).await
    }

    /// Does the same for some spans or logs of these services.
    pub async fn record_attributes(
        &self,
        signal: Signal,
        services: &[ServiceId],
        window: Window,
    ) -> Result<Vec<Attributes>> {
        let source = self.source_for(signal);
        source.record_attributes(signal, services, window).await
    }

    pub async fn search_traces(
        &self,
        directory: &Directory,
        mut query: TraceQuery,
    ) -> Result<Matches<TraceSummary>> {
        let limit = one_more(&mut query.limit);
        let source = self.source_for(Signal::Traces);
        Ok(source.search_traces(directory, query).await?.cut_to(limit))
    }

    pub async fn trace(&self, directory: &Directory, id: TraceId) -> Result<Vec<Span>> {
        self.source_for(Signal::Traces).trace(directory, id).await
    }

    /// Samples whole traces. Their logs are included only if one source holds both
    /// signals.
    pub async fn sample(&self, directory: &Directory, query: SampleQuery) -> Result<Sample> {
        let with_logs =
            query.with_logs && self.name_for(Signal::Logs) == self.name_for(Signal::Traces);
        let query = SampleQuery { with_logs, ..query };
        let source = self.source_for(Signal::Traces);
        let with_probes = query.with_probes;
        let mut sample = source.sample(directory, query).await?;
        if !with_probes {
            sampling::keep_real_work(&mut sample);
        }
        Ok(sample)
    }

    pub async fn search_logs(
        &self,
        directory: &Directory,
        mut query: LogQuery,
    ) -> Result<Matches<Log>> {
        let limit = one_more(&mut query.limit);
        let source = self.source_for(Signal::Logs);
        Ok(source.search_logs(directory, query).await?.cut_to(limit))
    }

    pub async fn count_logs(&self, directory: &Directory, query: LogQuery) -> Result<LogCounts> {
        let source = self.source_for(Signal::Logs);
        let trace_id = None;
        source
            .count_logs(directory, LogQuery { trace_id, ..query })
            .await
    }
}

fn in_minutes(query: SeriesQuery) -> SeriesQuery {
    SeriesQuery {
        window: query.window.aligned(MINUTE),
        ..query
    }
}

/// Raises a limit by the row that shows whether there is another page. Returns the limit as it was.
fn one_more(limit: &mut usize) -> usize {
    let asked = *limit;
    *limit += usize::from(asked > 0);
    asked
}

async fn poll_source(remote: &MonitoredSource, now: Time) -> SourceStatus {
    SourceStatus {
        name: remote.source.name(),
        address: remote.source.endpoint().address(),
        signals: remote.signals.clone(),
        found: remote.poll(now).await,
    }
}
