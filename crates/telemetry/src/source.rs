//! The trait that every source implements.

use std::collections::BTreeSet;

use async_trait::async_trait;
use sitrep_model::{
    Attributes, ErrorCode, Log, LogCounts, Metric, NANOSECOND, Problem, Result, Sample, Series,
    ServiceId, Signal, Span, Time, TraceId, TraceSummary, Window,
};
use sitrep_otlp::conventions::OperationKind;

use crate::directory::{Directory, ServiceSeen};
use crate::grouped::Computed;
use crate::matches::Matches;
use crate::query::{LogQuery, SampleQuery, SeriesQuery, TraceQuery};
use crate::series_builder::SeriesBuilder;

/// The first and last time at which a service reported a version.
#[derive(Clone, Debug)]
pub struct VersionSeen {
    pub service: ServiceId,
    /// Empty for telemetry without a `service.version`.
    pub version: String,
    pub first_seen: Time,
    pub last_seen: Time,
    /// About how many records it sent.
    pub records: u64,
}

impl VersionSeen {
    /// Adds another sighting of the same version.
    pub(crate) fn absorb(&mut self, other: &VersionSeen) {
        self.first_seen = self.first_seen.min(other.first_seen);
        self.last_seen = self.last_seen.max(other.last_seen);
        self.records += other.records;
    }

    pub(crate) fn window(&self) -> Window {
        Window {
            from: self.first_seen,
            to: self.last_seen + NANOSECOND,
        }
    }
}

/// The count, the failures and the durations in milliseconds of one kind of operation, without probes and idle waits.
pub struct Measured {
    pub kind: OperationKind,
    /// The metrics that they were read from. It is empty for spans.
    pub metric_names: Vec<String>,
    /// Whether it counts only for the steps in which no other metric measures its kind.
    pub is_fallback: bool,
    pub steps: SeriesBuilder,
    /// The keys of the selection that any of the metrics' streams has, or any of the selected spans.
    pub keys_found: BTreeSet<String>,
}

impl Measured {
    pub fn of_spans(kind: OperationKind, steps: SeriesBuilder) -> Measured {
        Measured {
            kind,
            metric_names: Vec::new(),
            is_fallback: false,
            steps,
            keys_found: BTreeSet::new(),
        }
    }
}

/// A process that reported.
#[derive(Clone, Debug)]
pub struct SenderSeen {
    /// Those of its resource.
    pub attributes: Attributes,
    pub last_seen: Time,
}

/// A store of telemetry. The default methods refuse a signal that the source does not hold.
///
/// A series' window is whole minutes. A search sees only its directory's environment, unless it is for one trace, and
/// every service in its result has the name that the directory gives it.
#[async_trait]
pub trait TelemetrySource: Send + Sync {
    /// Returns the name by which results refer to this source.
    fn name(&self) -> &'static str;

    /// Lists the names under which the service's metrics were ingested, sorted.
    async fn metric_names(&self, service: &[ServiceId]) -> Result<Vec<String>>;

    /// Computes the series of a metric by the name that it was ingested under.
    async fn ingested_series(&self, query: SeriesQuery<'_>, name: &str) -> Result<Computed>;

    /// Lists the processes of the service that sent the signal in the window. One may be listed several times.
    async fn senders(
        &self,
        signal: Signal,
        service: &[ServiceId],
        window: Window,
    ) -> Result<Vec<SenderSeen>>;

    /// Returns the attributes of some of the streams behind a metric, each with those of its resource.
    async fn stream_attributes(&self, query: SeriesQuery<'_>) -> Result<Vec<Attributes>>;

    /// Does the same for some spans or logs of these services. Errors get more than their share.
    async fn record_attributes(
        &self,
        signal: Signal,
        _services: &[ServiceId],
        _: Window,
    ) -> Result<Vec<Attributes>> {
        Err(unsupported_signal(self.name(), signal))
    }

    /// Checks whether the settings have a query for the metric.
    fn has_query_for(&self, _: &Metric) -> bool {
        false
    }

    /// Computes the series by a query from the settings, if they have one for the metric. It refuses to mix the service
    /// with any of the same name among `all`.
    async fn configured_series(
        &self,
        _: SeriesQuery<'_>,
        _all: &[ServiceSeen],
    ) -> Result<Option<Series>> {
        Ok(None)
    }

    /// Measures these kinds of operation from the service's duration histograms. The durations may be left out unless
    /// the query is for a latency.
    async fn operations_from_metrics(
        &self,
        query: SeriesQuery<'_>,
        kinds: &[OperationKind],
    ) -> Result<Vec<Measured>>;

    /// Does the same from spans, each weighted by the sampling that it declares.
    async fn operations_from_spans(
        &self,
        _: SeriesQuery<'_>,
        _: &[OperationKind],
    ) -> Result<Vec<Measured>> {
        Err(unsupported_signal(self.name(), Signal::Traces))
    }

    async fn search_traces(&self, _: &Directory, _: TraceQuery) -> Result<Matches<TraceSummary>> {
        Err(unsupported_signal(self.name(), Signal::Traces))
    }

    /// Reads a trace's spans: each span id once, in no order, and at most
    /// [`crate::MAX_TRACE_SPANS`].
    async fn trace(&self, _: &Directory, _: TraceId) -> Result<Vec<Span>> {
        Err(unsupported_signal(self.name(), Signal::Traces))
    }

    async fn sample(&self, _: &Directory, _: SampleQuery) -> Result<Sample> {
        Err(unsupported_signal(self.name(), Signal::Traces))
    }

    async fn search_logs(&self, _: &Directory, _: LogQuery) -> Result<Matches<Log>> {
        Err(unsupported_signal(self.name(), Signal::Logs))
    }

    /// Counts the matching logs by their shape. The query has no trace id, and its order and limit do not matter.
    async fn count_logs(&self, _: &Directory, _: LogQuery) -> Result<LogCounts> {
        Err(unsupported_signal(self.name(), Signal::Logs))
    }
}

fn unsupported_signal(source: &str, signal: Signal) -> Problem {
    let signal = signal.name();
    Problem::new(
        ErrorCode::Unsupported,
        format!("{source} holds no {signal}"),
        format!("Set sources.{signal} to another source."),
    )
}
