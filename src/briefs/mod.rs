//! Gathers the telemetry that the brief and the comparisons are computed from. `sitrep-analysis` does the computing.

mod cache;
mod code;
mod comparisons;
mod gauges;
mod service;
mod sharing;
mod vitals;

#[cfg(test)]
mod tests;

pub use service::Briefs;
pub(crate) use service::CHANGE_LOOKBACK;
