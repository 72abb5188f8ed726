//! The conventions for generative AI, under the names of every release, and the spellings of common libraries.

mod calls;
mod content;
mod groups;
mod metrics;

pub use calls::{
    CACHED_TOKENS, FINISH_REASONS, FIRST_CHUNK_SECONDS, INPUT_TOKENS, ModelCall, ModelFailure,
    OPERATION, OUTPUT_TOKENS, PROVIDER, REQUEST_MODEL, RESPONSE_MODEL, agent_name, finish_reason,
    is_cut_off, is_model_operation, tool_name,
};
pub use content::{
    CONTENT_EVENTS, EVENT_NAME_KEY, describes_event, is_content_key, is_content_key_of_call,
};
pub use groups::CallGroup;
pub use metrics::{CallFigure, CallMetric};
