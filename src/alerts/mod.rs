//! Alerts from Alertmanager, Grafana, PagerDuty and Sitrep's own rules, their silences, and the incidents that they open or join.

mod episodes;
mod grouping;
mod labels;
mod listing;
mod log;
pub mod pagerduty;
mod service;
mod settings;
mod silences;
mod splitting;
mod text_map;
mod topologies;
pub mod webhooks;

#[cfg(test)]
mod tests;

pub(crate) use listing::FiringAlert;
pub(crate) use log::log_alerting;
pub(crate) use service::AlertDependencies;
pub use service::{Alerts, Received};
pub use settings::AlertSettings;
pub use silences::NewSilence;
pub(crate) use silences::covers;
