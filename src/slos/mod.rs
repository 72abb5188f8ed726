//! Service level objectives: their lasting counts, error budgets and burn-rate alerts.

mod budget;
mod burn;
mod counting;
mod counts;
mod service;
mod spending;

#[cfg(test)]
mod tests;

pub(crate) use budget::{Budget, share_text};
pub(crate) use burn::{BurnState, Urgency};
pub use service::Slos;
