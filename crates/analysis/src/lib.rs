//! Pure functions over what a telemetry source returns. docs/analysis.md gives the reason for each threshold.

pub mod brief;
mod call_graph;
pub mod calm;
pub mod clock_skew;
pub mod cluster;
pub mod compare;
pub mod diff;
pub mod exceptions;
pub mod flags;
pub mod forecast;
pub mod grouping;
pub mod health;
pub mod llm;
pub mod map_layout;
pub mod onset;
pub mod outliers;
pub mod patterns;
pub mod profile;
pub mod signature;
pub mod similarity;
mod stats;
pub mod trace;
