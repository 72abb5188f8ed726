//! The pages for alerts, rules, silences and objectives.

mod editing;
mod fields;
pub mod functions;
mod overview;
mod rule;
mod slo;
mod track_record;

pub use overview::AlertsPage;
pub use rule::RulePage;
pub use slo::SloPage;
