//! What each page is drawn from. A page's reads use the same services as the tools, and do not fill the log.

mod alerts;
mod approvals;
mod audit;
mod charts;
mod dashboards;
mod density;
mod dependencies;
mod environments;
mod filter_bar;
mod home;
mod infrastructure;
mod investigation;
mod log_lines;
mod map;
mod overview;
mod panels;
mod searches;
mod settings;
mod tables;
#[cfg(test)]
mod tests;
mod trace;
mod workspace;

pub use alerts::{alerts, rule, rule_preview, slo};
pub use approvals::{queue, request};
pub use audit::audit;
pub use dashboards::{board, dashboards, slow_panels};
pub use filter_bar::completions;
pub use home::{home, incidents, services};
pub use infrastructure::infrastructure;
pub use investigation::investigation;
pub use settings::settings;
pub use workspace::workspace;

pub use crate::telemetry::limits::within_time_limit;
