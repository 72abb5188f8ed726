//! What each tool returns. The order of a struct's fields is the order of the JSON keys, and callers rely on both.
//!
//! The dispatcher adds `hint`, `source`, `window`, `truncated`, `next_cursor`, `focus`, `warning` and `evidence_id` after a result's own
//! fields, so a result must not have top-level fields with those names.

mod actions;
mod brief;
mod dashboards;
mod deployments;
mod incident;
mod logs;
mod metrics;
mod recovery;
mod report;
mod rollback;
mod service;
mod traces;

pub use actions::*;
pub use brief::*;
pub use dashboards::*;
pub use deployments::*;
pub use incident::*;
pub use logs::*;
pub use metrics::*;
pub use recovery::*;
pub use report::*;
pub use rollback::*;
pub use service::*;
pub use traces::*;
