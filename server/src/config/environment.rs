//! `SITREP_` variables, each of which overrides one key of the configuration.

use std::collections::BTreeMap;
use std::ffi::OsString;

use sitrep_telemetry::SourceSettings;
use toml::{Table, Value};

use crate::logging;

/// Names the settings file, so it is not a key in it.
pub const FILE_VARIABLE: &str = "SITREP_CONFIG";
const PREFIX: &str = "SITREP_";
const KEYS: [&str; 11] = [
    "data",
    "default_environment",
    "listen",
    "otlp_http",
    "otlp_grpc",
    "public_url",
    "allowed_hosts",
    "trusted_proxies",
    "mask",
    "rules",
    "notify",
];
const SECTIONS: [&str; 7] = [
    "alerts",
    "gate",
    "github",
    "llm",
    "model",
    "oidc",
    "retention",
];
/// The keys whose values are numbers or booleans.
const TYPED_KEYS: [&str; 3] = ["keep_content", "max_steps", "max_tokens"];

pub struct Override {
    pub variable: String,
    section: Option<&'static str>,
    key: String,
    value: Value,
}

/// Returns our variables and their values. An empty one counts as unset, as in most shells' and containers' templates.
fn variables() -> BTreeMap<String, String> {
    let text = |text: OsString| text.to_string_lossy().into_owned();
    let all = std::env::vars_os().map(|(name, value)| (text(name), text(value)));
    all.filter(|(name, value)| name.starts_with(PREFIX) && !value.is_empty())
        .collect()
}

pub fn overrides() -> impl Iterator<Item = Override> {
    variables()
        .into_iter()
        .filter_map(|(name, text)| Override::parse(&name, &text))
}

/// Returns the variables that look like settings, but that nothing reads.
pub fn unused_variables() -> impl Iterator<Item = String> {
    let is_read_elsewhere =
        |name: &str| name == FILE_VARIABLE || logging::VARIABLES.contains(&name);
    variables()
        .into_iter()
        .filter(move |(name, text)| {
            !is_read_elsewhere(name) && Override::parse(name, text).is_none()
        })
        .map(|(name, _)| name)
}

impl Override {
    /// Returns `None` for a name outside every section. That is no error, as Kubernetes sets
    /// `SITREP_PORT` and more for a Service of this name.
    fn parse(variable: &str, text: &str) -> Option<Override> {
        let name = variable.strip_prefix(PREFIX)?.to_ascii_lowercase();
        let in_section = |section| {
            Some((
                Some(section),
                name.strip_prefix(section)?.strip_prefix('_')?,
            ))
        };
        let (section, key) = if KEYS.contains(&name.as_str()) {
            (None, name.as_str())
        } else {
            SECTIONS
                .iter()
                .chain(SourceSettings::SECTIONS)
                .copied()
                .find_map(in_section)?
        };
        // A key or a secret is text, also where it looks like a number.
        let is_typed = |value: &Value| {
            value.is_array()
                || value.is_table()
                || TYPED_KEYS.contains(&key)
                || SourceSettings::is_number_key(key)
        };
        let value = text
            .parse()
            .ok()
            .filter(is_typed)
            .unwrap_or_else(|| text.into());
        Some(Override {
            variable: variable.to_owned(),
            section,
            key: key.to_owned(),
            value,
        })
    }

    pub fn apply(&self, settings: &mut Table) {
        let table = match self.section {
            Some(section) => settings
                .entry(section)
                .or_insert(Table::new().into())
                .as_table_mut(),
            None => Some(settings),
        };
        if let Some(table) = table {
            table.insert(self.key.clone(), self.value.clone());
        }
    }
}
