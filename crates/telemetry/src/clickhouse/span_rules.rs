//! Says in SQL what a span counts as, by the rules of intake and of [`OperationKind::of_span`].

use sitrep_model::Span;
use sitrep_otlp::conventions::{
    CURSOR_READ, FAILURE, HTTP_KEYS, IDLE_CALL, MESSAGING_KEYS, OperationKind, POLL_LOOP, PROBE,
    RABBITMQ, RECEIVE, RPC_KEYS, SAMPLE_RATE_KEYS, SOCKET_OR_FILE, TRACE_STATE,
};

use super::schema::TableSchema;

// Rows from before 2024 have the longer names.
pub const HAS_ERROR_STATUS: &str = "(StatusCode IN ('Error', 'STATUS_CODE_ERROR'))";
pub const HAS_OK_STATUS: &str = "(StatusCode IN ('Ok', 'STATUS_CODE_OK'))";
/// A span's duration. That of a span which ended before it started is stored wrapped around.
pub const LENGTH: &str = "greatest(toInt64(Duration), 0)";
pub const IS_ROOT: &str = "(ParentSpanId = '')";
/// The value of [`operation`] for a span that counts as none.
const NO_OPERATION: u8 = u8::MAX;

/// Returns the condition that a span is of one of these kinds, which are written as in `Server`.
pub fn is_kind(kinds: &[&str]) -> String {
    let spellings = |kind: &&str| format!("'{kind}', 'SPAN_KIND_{}'", kind.to_uppercase());
    let all: Vec<String> = kinds.iter().map(spellings).collect();
    format!("(SpanKind IN ({}))", all.join(", "))
}

pub fn failed(traces: &TableSchema) -> String {
    let failure = traces.meets(&FAILURE);
    format!("({HAS_ERROR_STATUS} OR (NOT {HAS_OK_STATUS} AND {failure}))")
}

/// Returns the condition that a span's parent is in the same process, and is no call. Parents are looked for among the
/// rows that meet `candidates`.
fn has_local_parent(traces: &TableSchema, candidates: &str) -> String {
    format!(
        "(ParentSpanId != SpanId AND cityHash64(TraceId, ParentSpanId, {process}) GLOBAL IN (
             SELECT cityHash64(TraceId, SpanId, {process}) FROM {name} WHERE {candidates} AND NOT {is_call}))",
        process = traces.attributes_hash("ResourceAttributes"),
        name = traces.name(),
        is_call = is_kind(&["Client", "Producer"]),
    )
}

/// Returns the condition that a span has a child among the `candidates` that processes a message in the same process.
fn wraps_a_message(traces: &TableSchema, candidates: &str) -> String {
    format!(
        "(cityHash64(TraceId, SpanId, {process}) GLOBAL IN (
             SELECT cityHash64(TraceId, ParentSpanId, {process}) FROM {name}
             WHERE {candidates} AND {consumer} AND NOT {IS_ROOT} AND ParentSpanId != SpanId AND NOT {is_wait}))",
        process = traces.attributes_hash("ResourceAttributes"),
        name = traces.name(),
        consumer = is_kind(&["Consumer"]),
        is_wait = waits_for_a_message(traces),
    )
}

fn waits_for_a_message(traces: &TableSchema) -> String {
    format!(
        "({} AND ({IS_ROOT} OR NOT {}))",
        traces.meets(&RECEIVE),
        traces.meets(&RABBITMQ)
    )
}

/// Returns the condition for [`sitrep_otlp::conventions::is_idle_wait`].
fn is_idle_wait(traces: &TableSchema) -> String {
    format!(
        "if({}, {} OR ({IS_ROOT} AND {}), ({} AND {}) OR {})",
        traces.has_attribute("SpanAttributes", &Span::DATABASE_KEYS),
        traces.meets(&IDLE_CALL),
        traces.meets(&CURSOR_READ),
        is_kind(&["Internal"]),
        traces.meets(&POLL_LOOP),
        waits_for_a_message(traces),
    )
}

/// Returns SQL like that of [`operation`], which takes every span but an idle wait for a request.
pub fn any_work(traces: &TableSchema) -> String {
    let request = OperationKind::OtherRequest as u8;
    format!("if({}, {NO_OPERATION}, {request})", is_idle_wait(traces))
}

/// Returns a condition that every span meets which counts as an operation, and that is quick to test.
pub fn may_be_operation(traces: &TableSchema) -> String {
    format!(
        "({IS_ROOT} OR NOT {} OR {})",
        is_kind(&["Internal", "Client", "Producer"]),
        traces.has_attribute("SpanAttributes", &Span::DATABASE_KEYS)
    )
}

/// Returns SQL for a span's [`OperationKind`] as a number, or [`NO_OPERATION`]. Its parent and its children are looked
/// for among the rows that meet `candidates`.
pub fn operation(traces: &TableSchema, candidates: &str) -> String {
    let has = |keys| traces.has_attribute("SpanAttributes", keys);
    let [database, http, rpc, messaging] =
        [&Span::DATABASE_KEYS, HTTP_KEYS, RPC_KEYS, MESSAGING_KEYS].map(has);
    let [server, consumer, internal] = ["Server", "Consumer", "Internal"].map(|it| is_kind(&[it]));
    let is_call = is_kind(&["Client", "Producer"]);
    let is_probe = traces.meets(&PROBE);
    let is_idle_wait = is_idle_wait(traces);
    let is_other_work = format!(
        "multiIf({consumer} OR ({internal} AND {IS_ROOT} AND NOT {database}), {}, {database} AND NOT {server}, 1,
                 {IS_ROOT}, 0, {internal} OR {is_call}, 1, {})",
        wraps_a_message(traces, candidates),
        has_local_parent(traces, candidates),
    );
    let is_socket_or_file = traces.meets(&SOCKET_OR_FILE);
    let kinds = [
        (consumer.clone(), OperationKind::Message),
        (is_call, OperationKind::OutgoingCall),
        (format!("{http} AND {rpc}"), OperationKind::OtherRequest),
        (http, OperationKind::Http),
        (rpc, OperationKind::Rpc),
        (messaging, OperationKind::Message),
        (
            format!("{internal} AND {is_socket_or_file}"),
            OperationKind::OutgoingCall,
        ),
        (internal, OperationKind::Job),
    ];
    let branches = kinds.map(|(condition, kind)| format!("{condition}, {}", kind as u8));
    format!(
        "multiIf(NOT {consumer} AND ({server} OR NOT {database}) AND {is_probe}, if({server}, {}, {NO_OPERATION}),
                 {is_idle_wait}, {NO_OPERATION},
                 {is_other_work}, if({database}, {}, {NO_OPERATION}),
                 {}, {})",
        OperationKind::Probe as u8,
        OperationKind::DatabaseCall as u8,
        branches.join(", "),
        OperationKind::OtherRequest as u8,
    )
}

/// Returns SQL for a span's [`sitrep_otlp::conventions::adjusted_count`].
pub fn adjusted_count(traces: &TableSchema) -> String {
    let mut state = traces.attribute("SpanAttributes", &[TRACE_STATE]);
    if traces.has("TraceState") {
        state = format!("if(TraceState != '', TraceState, {state})");
    }
    let field = |pattern: &str| {
        format!(r"extract({state}, '(?:^|,) *ot=(?:[^,]*;)?{pattern} *(?:[;,]|$)')")
    };
    let threshold = field("th:([0-9a-fA-F]{1,14})");
    let power = field("p:([0-9]{1,2})");
    let rate = traces.attribute("SpanAttributes", SAMPLE_RATE_KEYS);
    let all = 1u64 << 56;
    let declared = format!(
        "multiIf({state} != '' AND {threshold} != '', {all} / ({all} - reinterpretAsUInt64(reverse(unhex(rightPad({threshold}, 14, '0'))))),
                 {state} != '' AND {power} != '', exp2(toUInt8OrZero({power})), toFloat64OrZero({rate}))"
    );
    format!("if({declared} BETWEEN 1 AND {all}, {declared}, 1)")
}
