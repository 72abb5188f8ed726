use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Attributes, Log, Resource, SpanId, Time, TimeDelta, TraceId, attribute};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SpanKind {
    Unspecified,
    Internal,
    Server,
    Client,
    Producer,
    Consumer,
}

impl SpanKind {
    /// Returns the kind in lower case, or empty text if the span states none.
    pub fn name(self) -> &'static str {
        match self {
            SpanKind::Unspecified => "",
            SpanKind::Internal => "internal",
            SpanKind::Server => "server",
            SpanKind::Client => "client",
            SpanKind::Producer => "producer",
            SpanKind::Consumer => "consumer",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub trace_id: TraceId,
    pub id: SpanId,
    pub parent_id: Option<SpanId>,
    pub resource: Arc<Resource>,
    pub name: String,
    pub kind: SpanKind,
    /// Whether a request entered the service at this span. Such spans count towards the request rate.
    pub entry: bool,
    pub start: Time,
    pub duration: TimeDelta,
    pub failed: bool,
    pub status_message: String,
    pub attributes: Attributes,
    pub events: Vec<SpanEvent>,
    pub links: Vec<SpanLink>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SpanEvent {
    pub time: Time,
    pub name: String,
    pub attributes: Attributes,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SpanLink {
    pub trace_id: TraceId,
    pub span_id: SpanId,
    pub attributes: Attributes,
}

impl Span {
    pub const DATABASE_KEYS: [&str; 2] = ["db.system.name", "db.system"];

    pub fn end(&self) -> Time {
        self.start + self.duration
    }

    /// Returns the database system that this span calls, if it calls one.
    pub fn database(&self) -> Option<&str> {
        attribute(&self.attributes, &Span::DATABASE_KEYS)
    }

    /// Names the database that this span calls, as "name (system)", or by its system if the span gives no name.
    pub fn database_name(&self) -> Option<String> {
        let system = self.database()?;
        let name = attribute(&self.attributes, &["db.namespace", "db.name"]);
        Some(name.map_or_else(|| system.to_owned(), |name| format!("{name} ({system})")))
    }

    /// Names the queue that this span sends to, as "name (system)", or by its system if the span gives no name.
    pub fn queue_name(&self) -> Option<String> {
        let system = attribute(&self.attributes, &["messaging.system"]);
        let system =
            system.filter(|_| matches!(self.kind, SpanKind::Producer | SpanKind::Client))?;
        let name = attribute(
            &self.attributes,
            &["messaging.destination.name", "messaging.destination"],
        );
        let name = name.filter(|name| !name.is_empty());
        Some(name.map_or_else(|| system.to_owned(), |name| format!("{name} ({system})")))
    }

    /// Returns why a failed span failed: its status message, or else the message of an exception that it recorded.
    pub fn failure(&self) -> Option<&str> {
        if !self.failed {
            return None;
        }
        if !self.status_message.is_empty() {
            return Some(&self.status_message);
        }
        self.events
            .iter()
            .find_map(|event| attribute(&event.attributes, &["exception.message"]))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum TraceStatus {
    Ok,
    Error,
}

impl TraceStatus {
    pub fn of(failed: bool) -> TraceStatus {
        if failed {
            TraceStatus::Error
        } else {
            TraceStatus::Ok
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            TraceStatus::Ok => "ok",
            TraceStatus::Error => "error",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum TraceOrder {
    #[default]
    Slowest,
    Newest,
}

impl TraceOrder {
    pub const ALL: [TraceOrder; 2] = [TraceOrder::Slowest, TraceOrder::Newest];

    pub fn name(self) -> &'static str {
        match self {
            TraceOrder::Slowest => "slowest",
            TraceOrder::Newest => "newest",
        }
    }
}

/// A trace as a search lists it. It failed if any of its spans did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TraceSummary {
    pub trace_id: TraceId,
    pub service: String,
    pub name: String,
    /// The operation of the service that was searched for. It tells traces apart behind a gateway, where every root
    /// span has the same name.
    pub operation: Option<String>,
    pub start: Time,
    pub duration: TimeDelta,
    pub status: TraceStatus,
}

/// A whole trace, with parents before their children and siblings by start time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    pub summary: TraceSummary,
    pub span_count: usize,
    pub spans: Vec<PlacedSpan>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlacedSpan {
    pub span: Span,
    pub depth: usize,
    /// The part of the span that none of its children covers.
    pub self_time: TimeDelta,
    /// The part of the self time that is on the trace's critical path.
    pub critical_time: TimeDelta,
    /// Whether the span names a parent that is missing from the trace.
    pub orphan: bool,
}

/// The first few matches of a search.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Found<T> {
    pub total: usize,
    pub items: Vec<T>,
    /// Whether the search stopped at its limit of work, so that `total` is a lower bound.
    pub partial: bool,
}

/// The matches of a search that have one value of a key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Group {
    /// Empty for the matches that lack the key.
    pub value: String,
    pub total: usize,
    /// How many are traces in which a span with that value failed, or logs of level error and above.
    pub errors: usize,
}

/// A sample of whole traces. Its spans are in no order, and each span id occurs once.
#[derive(Clone, Debug, Default)]
pub struct Sample {
    pub spans: Vec<Span>,
    /// All logs of those traces, if they were asked for and are not too many.
    pub logs: Option<Vec<Log>>,
}
