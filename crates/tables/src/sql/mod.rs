//! SQL from people and agents. Each query is meant to have a process of its own, which is given copies of its tables
//! and opens no file. So it can be ended at any moment, and SQLite's cap on memory, which holds for a whole process,
//! hurts no store.

mod errors;
mod load;
mod protocol;
mod query;
mod sums;
mod worker;

pub use errors::too_slow;
pub use protocol::{FromWorker, Job, Output, TIME_LIMIT, words_in};
pub use query::{Files, run};
pub use worker::work;
