//! The pages of alerts, rules and objectives.

mod brief_notes;
mod cells;
mod overview;
mod rule;
mod slo;

pub(super) use brief_notes::brief_notes;
pub use overview::alerts;
pub use rule::{rule, rule_preview};
pub use slo::slo;
