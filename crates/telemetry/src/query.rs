//! The queries that every source takes, and their limits.

use std::ops::Range;

use sitrep_model::{
    Level, MILLISECOND, MINUTE, Metric, ServiceId, Time, TimeDelta, TraceId, TraceOrder,
    TraceStatus, Window,
};

use crate::matches::Position;
use crate::selection::{EVERYTHING, Selection};

/// The most points in a series. Longer windows get longer steps.
const MAX_POINTS: i64 = 360;
/// The most spans that are read of one trace.
pub const MAX_TRACE_SPANS: usize = 200_000;
/// How far outside the window of a search the other parts of a trace are looked for.
pub const TRACE_MARGIN: TimeDelta = TimeDelta::minutes(10);

/// The most groups in a series from spans. With more values, those count that add most failures, time or requests.
pub const MAX_SPAN_GROUPS: usize = 500;
/// About how many records a sample of attributes has.
pub const RECORDS_SAMPLED: usize = 800;

/// What a query adds up. Only [`crate::Sources::totals`] takes any but the usual.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quantity {
    /// Events, and their durations or values.
    Usual,
    /// The sum of a histogram's values, in place of their count.
    HistogramSum,
    /// The number in the first of these attributes that a span has, in place of 1 for each span.
    AttributeSum(&'static [&'static str]),
    /// The seconds in the first of these attributes that a span has, in place of its duration.
    AttributeSeconds(&'static [&'static str]),
}

/// Asks for one metric of one service over time.
#[derive(Clone, Copy, Debug)]
pub struct SeriesQuery<'a> {
    /// The ids of one service, as a [`crate::Directory`] gives them.
    pub service: &'a [ServiceId],
    /// Keeps only what this `service.version` sent.
    pub version: Option<&'a str>,
    pub metric: &'a Metric,
    pub window: Window,
    /// The current time. A rate leaves out the minute that is still being reported.
    pub now: Time,
    pub selection: &'a Selection,
    /// Takes every selected span for a request, but for those that only wait. Metrics are then not read.
    pub all_spans: bool,
    pub quantity: Quantity,
}

impl<'a> SeriesQuery<'a> {
    /// Builds a query for all that the service sent.
    pub fn new(
        service: &'a [ServiceId],
        metric: &'a Metric,
        window: Window,
        now: Time,
    ) -> SeriesQuery<'a> {
        SeriesQuery {
            service,
            version: None,
            metric,
            window,
            now,
            selection: &EVERYTHING,
            all_spans: false,
            quantity: Quantity::Usual,
        }
    }
}

/// Returns the shortest whole number of minutes that covers `window` in a bounded number of points.
pub fn step_for(window: Window) -> TimeDelta {
    ((window.length() / MINUTE + MAX_POINTS - 1) / MAX_POINTS).max(1) * MINUTE
}

/// Asks for the traces that start in the window.
#[derive(Clone, Debug)]
pub struct TraceQuery {
    /// Matches any service that took part, not only the root span's.
    pub service: Option<String>,
    pub status: Option<TraceStatus>,
    pub min_duration_ms: Option<f64>,
    /// Only traces that took less.
    pub max_duration_ms: Option<f64>,
    /// A trace matches if one of its spans does, which has to be of `service` if there is one.
    pub selection: Selection,
    pub window: Window,
    pub order: TraceOrder,
    /// The position of the last row of the page before.
    pub after: Option<Position>,
    pub limit: usize,
    /// Asks for a histogram with steps of this length.
    pub histogram_step: Option<TimeDelta>,
}

impl TraceQuery {
    /// Builds a query that matches every trace in the window and returns none, for counting.
    pub fn all_in(window: Window) -> TraceQuery {
        TraceQuery {
            service: None,
            status: None,
            min_duration_ms: None,
            max_duration_ms: None,
            selection: Selection::default(),
            window,
            order: TraceOrder::Slowest,
            after: None,
            limit: 0,
            histogram_step: None,
        }
    }

    /// Returns the durations that match.
    pub(crate) fn durations(&self) -> Range<TimeDelta> {
        let length =
            |ms: f64| TimeDelta::from_nanos((ms * MILLISECOND.nanos() as f64).ceil() as i64);
        length(self.min_duration_ms.unwrap_or(0.0))
            ..length(self.max_duration_ms.unwrap_or(f64::MAX))
    }
}

/// Asks for whole traces that start in the window, chosen without regard to their outcome.
#[derive(Clone, Debug)]
pub struct SampleQuery {
    pub window: Window,
    /// The service whose traces make up half of the sample, so that it is not lost among busier
    /// ones.
    pub favoured: Option<String>,
    /// The approximate number of spans in the sample.
    pub spans: usize,
    pub with_logs: bool,
    /// Whether probes and idle waits stay in the sample, as they do in a search.
    pub with_probes: bool,
}

/// Asks for the logs in the window.
#[derive(Clone, Debug)]
pub struct LogQuery {
    pub service: Option<String>,
    /// A substring of the message or of an attribute's value, in any letter case.
    pub text: Option<String>,
    /// The lowest level that matches.
    pub level: Option<Level>,
    pub trace_id: Option<TraceId>,
    pub selection: Selection,
    pub window: Window,
    pub oldest_first: bool,
    /// The position of the last row of the page before.
    pub after: Option<Position>,
    pub limit: usize,
    /// Asks for a histogram with steps of this length.
    pub histogram_step: Option<TimeDelta>,
}

impl LogQuery {
    /// Builds a query that matches every log in the window and returns none, for counting.
    pub fn all_in(window: Window) -> LogQuery {
        LogQuery {
            service: None,
            text: None,
            level: None,
            trace_id: None,
            selection: Selection::default(),
            window,
            oldest_first: false,
            after: None,
            limit: 0,
            histogram_step: None,
        }
    }
}
