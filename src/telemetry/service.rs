//! Series, traces and logs.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use sitrep_analysis::llm::Prices;
use sitrep_analysis::trace;
use sitrep_executors::ServiceKey;
use sitrep_model::{
    DEPENDENCY_KEY, Environment, Log, LogCounts, MINUTE, Metric, Problem, Result, Sample, Series,
    Service, Time, TimeDelta, Trace, TraceId, TraceSummary, Window,
};
use tokio::sync::Mutex;

use sitrep_telemetry::{
    EVERYTHING, GroupChoice, Grouped, LogQuery, Matches, RemoteSources, SampleQuery, Selection,
    SeriesQuery, SourceStatus, Sources, SqliteStore, TraceQuery, step_for,
};

use crate::changes::Changes;
use crate::environments::ConfiguredEnvironments;
use crate::workspace_db::WorkspaceDb;

/// The `source` of every result that comes from the demo's data.
pub const SYNTHETIC: &str = "synthetic";
/// How far back "now" reaches when health is judged.
const RECENT: TimeDelta = TimeDelta::minutes(5);

pub(crate) fn recent(now: Time) -> Window {
    Window::ending(now, RECENT)
}

/// What a series is of.
#[derive(Clone, Copy)]
pub(crate) struct Measure<'a> {
    pub service: &'a Service,
    pub metric: &'a Metric,
    pub version: Option<&'a str>,
    pub selection: &'a Selection,
}

impl<'a> Measure<'a> {
    pub fn of(service: &'a Service, metric: &'a Metric) -> Measure<'a> {
        Measure {
            service,
            metric,
            version: None,
            selection: &EVERYTHING,
        }
    }

    /// Checks whether it is of the service's own calls, which only spans name, and not of the requests that it serves.
    fn is_of_calls(self) -> bool {
        let is_of_requests = self.metric.is_derived() && *self.metric != Metric::DbLatency;
        is_of_requests && self.selection.keys().any(|key| key.name == DEPENDENCY_KEY)
    }

    fn query(self, now: Time, mut window: Window) -> SeriesQuery<'a> {
        // A window of years around a few hours of data would give one point, so it is narrowed to the data. That is
        // widened first, as a point's interval can begin before the service was seen.
        let with_data = self.service.seen.widened(RECENT);
        if step_for(window) > MINUTE && window.overlaps(with_data) {
            window = Window {
                from: window.from.max(with_data.from),
                to: window.to.min(with_data.to),
            };
        }
        SeriesQuery {
            version: self.version,
            selection: self.selection,
            all_spans: self.is_of_calls(),
            ..SeriesQuery::new(&self.service.ids, self.metric, window, now)
        }
    }
}

pub(crate) struct TelemetrySettings {
    /// The services that the settings name.
    pub services: Vec<ServiceKey>,
    pub environments: ConfiguredEnvironments,
    /// Replaces the name of every source, for the demo and for an incident file.
    pub source_label: Option<String>,
    pub is_server: bool,
    pub prices: Prices,
}

pub struct Telemetry {
    pub(super) db: WorkspaceDb,
    store: SqliteStore,
    sources: Sources,
    /// Counts the polls of remote sources, whose data can change at any time.
    polls: AtomicI64,
    pub(super) changes: Arc<Changes>,
    pub(super) settings: TelemetrySettings,
    pub(super) reconciling: Mutex<()>,
}

impl Telemetry {
    pub(crate) fn new(
        db: WorkspaceDb,
        store: SqliteStore,
        remote: RemoteSources,
        changes: Arc<Changes>,
        settings: TelemetrySettings,
    ) -> Telemetry {
        let sources = Sources::new(store.clone(), remote);
        Telemetry {
            db,
            store,
            sources,
            polls: AtomicI64::new(0),
            changes,
            settings,
            reconciling: Mutex::default(),
        }
    }

    pub fn sources(&self) -> &Sources {
        &self.sources
    }

    /// Asks each remote source whether it answers, and which services it knows.
    pub async fn poll(&self, now: Time) -> Vec<SourceStatus> {
        let statuses = self.sources.poll(now).await;
        self.polls.fetch_add(1, Ordering::Relaxed);
        statuses
    }

    /// Returns a number that changes whenever there may be new telemetry.
    pub async fn revision(&self) -> Result<i64> {
        Ok(self.store.revision().await? + self.polls.load(Ordering::Relaxed))
    }

    /// Returns what a result gives as its `source`, unless it came from one source alone.
    pub fn source_label(&self) -> &str {
        self.label_for(&self.sources.name)
    }

    /// Returns what results call the source of that name.
    pub fn label_for<'a>(&'a self, source: &'a str) -> &'a str {
        self.settings.source_label.as_deref().unwrap_or(source)
    }

    /// Checks whether the data is the demo's, also when it came from an incident file that was made from the demo.
    pub fn is_synthetic(&self) -> bool {
        self.source_label() == SYNTHETIC
    }

    /// Checks whether every remote source has said which services it has.
    pub(super) fn has_all_answers(&self) -> bool {
        self.sources.remote_signals().is_empty()
            || self.polls.load(Ordering::Relaxed) > 0 && self.sources.problems().is_empty()
    }

    pub(crate) async fn ensure_metric(&self, service: &Service, metric: &Metric) -> Result<()> {
        let Metric::Ingested(name) = metric else {
            return Ok(());
        };
        let ingested = self.sources.metric_names(&service.ids).await?;
        if ingested.contains(name) {
            return Ok(());
        }
        let known: Vec<String> = Metric::derived()
            .map(String::from)
            .chain(ingested)
            .collect();
        Err(Problem::not_found(
            format!("{} has no metric {name:?}", service.name),
            format!("Its metrics: {}.", known.join(", ")),
        ))
    }

    pub async fn series(
        &self,
        now: Time,
        service: &Service,
        metric: &Metric,
        window: Window,
    ) -> Result<Series> {
        self.series_of(now, Measure::of(service, metric), window)
            .await
    }

    pub(crate) async fn series_of(
        &self,
        now: Time,
        measure: Measure<'_>,
        window: Window,
    ) -> Result<Series> {
        self.ensure_metric(measure.service, measure.metric).await?;
        self.sources.series(measure.query(now, window)).await
    }

    pub(crate) async fn grouped_series(
        &self,
        now: Time,
        measure: Measure<'_>,
        window: Window,
        choice: GroupChoice<'_>,
    ) -> Result<Grouped> {
        self.ensure_metric(measure.service, measure.metric).await?;
        let query = measure.query(now, window);
        self.sources.grouped_series(query, choice).await
    }

    /// Returns a metric's value over the whole window.
    pub(crate) async fn overall(
        &self,
        now: Time,
        service: &Service,
        metric: &Metric,
        window: Window,
    ) -> Result<Option<f64>> {
        Ok(self.series(now, service, metric, window).await?.overall)
    }

    pub async fn search_logs(
        &self,
        environment: &Environment,
        query: LogQuery,
    ) -> Result<Matches<Log>> {
        let directory = self.directory(environment).await?;
        self.sources.search_logs(&directory, query).await
    }

    pub async fn count_logs(
        &self,
        environment: &Environment,
        query: LogQuery,
    ) -> Result<LogCounts> {
        let directory = self.directory(environment).await?;
        self.sources.count_logs(&directory, query).await
    }

    pub async fn search_traces(
        &self,
        environment: &Environment,
        query: TraceQuery,
    ) -> Result<Matches<TraceSummary>> {
        let directory = self.directory(environment).await?;
        self.sources.search_traces(&directory, query).await
    }

    pub async fn sample(&self, environment: &Environment, query: SampleQuery) -> Result<Sample> {
        let directory = self.directory(environment).await?;
        self.sources.sample(&directory, query).await
    }

    /// Reads a trace of any environment. Its services are named as `environment` names them.
    pub async fn trace(&self, environment: &Environment, id: TraceId) -> Result<Trace> {
        let directory = self.directory(environment).await?;
        let hint = "It may have been sampled away or not have arrived yet. Search the traces for ids that are stored.";
        trace::assemble(self.sources.trace(&directory, id).await?)
            .ok_or_else(|| Problem::not_found(format!("There is no trace {id}"), hint))
    }
}
