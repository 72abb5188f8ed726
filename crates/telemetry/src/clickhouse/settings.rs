//! The `[clickhouse]` section of the settings.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::Deserialize;
use sitrep_http::Secret;
use sitrep_model::{Signal, TimeDelta};
use sitrep_otlp::Masks;

use super::NAME;
use super::client::ClickHouse;
use super::schema::Table;
use super::text_search::TextSearch;
use crate::endpoint::Endpoint;
use crate::endpoint_settings::EndpointSettings;
use crate::remote::{DEFAULT_HISTORY, RemoteSource, SourceConfig};

const DEFAULT_MAX_ROWS: u64 = 2_000_000_000;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClickHouseSettings {
    /// Checked only on connecting, as it may come from a variable that is read after the file.
    #[serde(default)]
    url: String,
    user: Option<String>,
    password: Option<Secret>,
    #[serde(default)]
    headers: BTreeMap<String, Secret>,
    database: Option<String>,
    #[serde(default)]
    tables: BTreeMap<Table, String>,
    #[serde(default, with = "humantime_serde")]
    timeout: Option<Duration>,
    max_rows: Option<u64>,
    #[serde(default, with = "humantime_serde")]
    history: Option<Duration>,
}

impl SourceConfig for ClickHouseSettings {
    const NAME: &str = NAME;
    const TITLE: &str = "ClickHouse";
    const SIGNALS: &[Signal] = &Signal::ALL;
    const NUMBER_KEYS: &[&str] = &["max_rows"];

    fn connect(&self, masks: &Masks) -> Result<Box<dyn RemoteSource>, String> {
        let endpoint = EndpointSettings {
            url: &self.url,
            user: self.user.as_deref(),
            password: self.password.as_ref(),
            token: None,
            headers: &self.headers,
            timeout: self.timeout,
        };
        Ok(Box::new(ClickHouse {
            endpoint: Endpoint::new(Self::NAME, Self::TITLE, endpoint)?,
            database: self.database.as_deref().unwrap_or("default").to_owned(),
            tables: Table::names(&self.tables),
            max_rows: self.max_rows.unwrap_or(DEFAULT_MAX_ROWS),
            history: self.history.map_or(DEFAULT_HISTORY, TimeDelta::from),
            masks: Arc::new(masks.clone()),
            text_search: TextSearch::new(masks)?,
            span_minutes: Default::default(),
            schema: Mutex::default(),
        }))
    }
}
