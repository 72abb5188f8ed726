//! Threshold rules: those of the settings file and those that people save, their evaluation, backtests and proposals.

mod backtest;
mod editing;
mod evaluation;
mod history;
mod incidents;
mod judge;
mod late_data;
mod minutes;
mod proposals;
mod rule;
mod service;
mod settings;
mod store;
mod suggestions;
mod thresholds;
mod wording;

#[cfg(test)]
mod tests;

pub(crate) use history::Freshness;
pub use rule::{Rule, RuleVerdict};
pub(crate) use service::RuleDependencies;
pub use service::{RuleRecord, Rules};
pub(crate) use thresholds::starting_bound;
pub(crate) use wording::{backtest_summary, catch_phrase, times};
