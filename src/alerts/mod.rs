//! Alerts from Alertmanager, Grafana, PagerDuty and Sitrep's own threshold rules, and the incidents that they open or join.

mod episodes;
mod evaluation;
mod grouping;
mod labels;
mod late_data;
mod listing;
mod minutes;
pub mod pagerduty;
mod rules;
mod service;
mod settings;
mod splitting;
mod text_map;
mod topologies;
pub mod webhooks;

#[cfg(test)]
mod tests;

pub use rules::{Rule, RuleVerdict};
pub(crate) use service::AlertDependencies;
pub use service::{Alerts, Received};
pub use settings::AlertSettings;
