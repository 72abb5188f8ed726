//! The `[prometheus]` section of the settings.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use serde::Deserialize;
use sitrep_http::Secret;
use sitrep_model::{HOUR, SECOND, Signal, TimeDelta, Window};
use sitrep_otlp::Masks;
use tokio::sync::OnceCell;

use super::NAME;
use super::client::Prometheus;
use super::identity::ServiceLabels;
use super::template::Template;
use crate::endpoint::Endpoint;
use crate::endpoint_settings::EndpointSettings;
use crate::remote::{DEFAULT_HISTORY, RemoteSource, SourceConfig};

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PrometheusSettings {
    /// Checked only on connecting, as it may come from a variable that is read after the file.
    #[serde(default)]
    url: String,
    user: Option<String>,
    password: Option<Secret>,
    token: Option<Secret>,
    #[serde(default)]
    headers: BTreeMap<String, Secret>,
    service_label: Option<String>,
    #[serde(default)]
    queries: BTreeMap<String, Template>,
    /// The time between two samples of the series that `queries` read.
    #[serde(default, with = "humantime_serde")]
    interval: Option<Duration>,
    #[serde(default, with = "humantime_serde")]
    timeout: Option<Duration>,
    #[serde(default, with = "humantime_serde")]
    history: Option<Duration>,
}

impl SourceConfig for PrometheusSettings {
    const NAME: &str = NAME;
    const TITLE: &str = "Prometheus";
    const SIGNALS: &[Signal] = &[Signal::Metrics];
    const NUMBER_KEYS: &[&str] = &[];

    fn connect(&self, masks: &Masks) -> Result<Box<dyn RemoteSource>, String> {
        for (name, template) in &self.queries {
            template
                .check()
                .map_err(|cause| format!("queries.{name}: {cause}"))?;
        }
        let endpoint = EndpointSettings {
            url: &self.url,
            user: self.user.as_deref(),
            password: self.password.as_ref(),
            token: self.token.as_ref(),
            headers: &self.headers,
            timeout: self.timeout,
        };
        Ok(Box::new(Prometheus {
            endpoint: Endpoint::new(Self::NAME, Self::TITLE, endpoint)?,
            labels: ServiceLabels::new(self.service_label.as_deref())?,
            masks: masks.clone(),
            templates: self.queries.clone(),
            interval: self
                .interval
                .map(|interval| TimeDelta::from(interval).clamp(SECOND, HOUR)),
            history: self.history.map_or(DEFAULT_HISTORY, TimeDelta::from),
            recent: Mutex::new(Window::ALL),
            oldest: OnceCell::new(),
            known: Mutex::default(),
        }))
    }
}
