//! Sends notices to the places that the settings name: webhooks, Slack and Teams.

mod bodies;
mod http;
mod settings;
mod slack;
mod target;

pub use settings::NotifySettings;
pub use target::{NoticeTarget, send_tests};
