//! The reads of telemetry that tools, pages and other features share, whichever source holds the data.

mod breakdown;
mod canaries;
mod catalogue;
mod health;
mod keys;
pub(crate) mod limits;
mod llm;
mod searches;
mod service;

#[cfg(test)]
mod tests;

pub(crate) use breakdown::{Breakdown, Instance};
pub(crate) use catalogue::ensure_unambiguous;
pub(crate) use health::failed_requests;
pub(crate) use keys::{KeyScope, KeySummary};
pub(crate) use limits::{Deadline, tolerate_source_error, within_time_limit};
pub use llm::LlmSettings;
pub(crate) use searches::{Cursor, Search};
pub(crate) use service::{Measure, TelemetrySettings, recent};
pub use service::{SYNTHETIC, Telemetry};
