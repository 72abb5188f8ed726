//! Calls to language models: a trace's steps, a service's usage and its cost, and changes of model.

mod model_history;
mod prices;
mod steps;

pub use model_history::{ModelHistory, Replacement};
pub use prices::{Price, Prices, Tokens};
pub(crate) use steps::repeated_calls;
pub use steps::summarise;
