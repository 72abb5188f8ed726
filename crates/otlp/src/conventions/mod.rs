//! What OpenTelemetry's semantic conventions say that a record means.
//!
//! The rules are data. Intake evaluates them, and each remote source writes them in its own query language, so that a
//! record means the same wherever it is stored.

mod condition;
mod durations;
mod failures;
mod flags;
mod gauges;
pub mod gen_ai;
mod identity;
mod keys;
mod operations;
mod probes;
mod sampling;
mod units;

pub use condition::{Condition, Matcher, Record, SPAN_NAME};
pub use durations::{DURATION_METRICS, DurationMetric, Naming, duration_metric};
pub use failures::FAILURE;
pub use flags::{FlagEvaluation, flag_evaluation};
pub use gauges::{SplitMetric, is_up_down_counter, split_metric};
pub use identity::{
    ENVIRONMENT_KEYS, HOST_KEYS, NAMESPACE_KEY, UNKNOWN_SERVICE, WORKLOAD_KEYS, service_id,
};
pub use keys::{
    Derivation, EVENT_KEYS, Field, Fields, INSTANCE_KEYS, JOINED_BY, KIND_KEY, Key, LEVEL_KEY,
    Labelled, USUAL_PORTS, in_events,
};
pub use operations::{
    CURSOR_READ, HTTP_KEYS, IDLE_CALL, MESSAGING_KEYS, OperationKind, POLL_LOOP, RABBITMQ, RECEIVE,
    RPC_KEYS, SOCKET_OR_FILE, is_idle_wait,
};
pub use probes::{PROBE, is_probe};
pub use sampling::{SAMPLE_RATE_KEYS, TRACE_STATE, adjusted_count, sampling_attribute};
pub use units::{millis_per_unit, unit_from_name};
