//! Forecasts a rollback: whether it will help, and what it may break.

mod figures;
mod origins;
mod outlook;
mod risks;

#[cfg(test)]
mod tests;

pub use figures::{Figures, Traffic};
pub use origins::failures_starting_in;
pub use outlook::{Observed, Outlook, outlook};
pub use risks::{SCHEMA_CHANGE, gone_dependencies, is_lasting_schema_change, names, never_served};
