//! One `[[notify]]` in the settings.

use serde::Deserialize;
use sitrep_core::notify::{NoticeKind, Route};
use sitrep_http::Secret;
use sitrep_model::Severity;

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    #[default]
    Json,
    Slack,
    Teams,
    #[serde(rename = "pagerduty")]
    PagerDuty,
}

/// It has no `Debug`, as the address is often the secret.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NotifySettings {
    /// A webhook's address. With a `token` it is that of Slack's or PagerDuty's API, and may be left out.
    pub url: Option<Secret>,
    #[serde(default)]
    pub format: Format,
    /// A Slack app's bot token, or a key for PagerDuty's REST API.
    pub token: Option<Secret>,
    pub channel: Option<String>,
    /// The address of a user of PagerDuty.
    pub from: Option<String>,
    events: Option<Vec<NoticeKind>>,
    services: Option<Vec<String>>,
    environments: Option<Vec<String>>,
    severities: Option<Vec<Severity>>,
}

impl NotifySettings {
    pub fn route(&self) -> Route {
        Route {
            events: self.events.clone(),
            services: self.services.clone(),
            environments: self.environments.clone(),
            severities: self.severities.clone(),
        }
    }
}
