//! Sends notices to the places that the settings name: webhooks, Slack, Teams and PagerDuty.

mod bodies;
mod delivery;
mod http;
mod pagerduty;
mod settings;
mod slack;
mod target;

pub use settings::NotifySettings;
pub use target::{NoticeTarget, send_tests};
