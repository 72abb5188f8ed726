//! A language model in place of the rules. All that it can do is ask for tool calls, which go through the dispatcher.

mod conversation;
mod endpoint;
mod reply;

pub use conversation::{Drafts, INVESTIGATION_PROMPT, run};
pub use endpoint::{Endpoint, ModelSettings};
