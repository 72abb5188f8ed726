use serde::{Deserialize, Serialize};

use crate::{Environment, Metric, ServiceId, Time, Window};

/// Keys and values. Values are kept as text, as the Collector's ClickHouse exporter keeps them.
pub type Attributes = Vec<(String, String)>;

/// Returns the value of the first of `keys` that is present. Semantic conventions rename keys, so callers list both the
/// new and the old.
pub fn attribute<'a>(attributes: &'a [(String, String)], keys: &[&str]) -> Option<&'a str> {
    keys.iter()
        .find_map(|key| attributes.iter().find(|(name, _)| name == key))
        .map(|(_, value)| value.as_str())
}

/// Returns the host and the port of a URL. Either is empty if the URL lacks it.
pub fn host_and_port(url: &str) -> (&str, &str) {
    let (_, after_scheme) = url.split_once("://").unwrap_or_default();
    let authority = after_scheme
        .split(['/', '?', '#'])
        .next()
        .unwrap_or_default();
    let address = authority.rsplit('@').next().unwrap_or_default();
    match address.rsplit_once(':') {
        Some((host, port)) if port.bytes().all(|digit| digit.is_ascii_digit()) => (host, port),
        _ => (address, ""),
    }
}

/// The process that sent some telemetry.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Resource {
    pub service: String,
    pub version: Option<String>,
    pub attributes: Attributes,
}

/// A service, and the dates of its telemetry.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Service {
    pub name: String,
    pub seen: Window,
    /// What its records are stored under. There are several where only some state a namespace or an environment.
    #[serde(skip)]
    pub ids: Vec<ServiceId>,
    #[serde(skip)]
    pub environment: Environment,
}

impl Service {
    /// Creates a service that only alerts or changes have named.
    pub fn without_telemetry(environment: Environment, name: String) -> Service {
        Service {
            name,
            seen: Window::NONE,
            ids: Vec::new(),
            environment,
        }
    }

    pub fn dates(&self) -> Option<Window> {
        (self.seen.to > Time::MIN).then_some(self.seen)
    }
}

/// How healthy a service or one of its figures is. The worst sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HealthStatus {
    Critical,
    Degraded,
    /// The source of the figures did not answer.
    Unanswered,
    /// There is data, but too much of it to compute a figure.
    TooLarge,
    /// Some requests failed, but too few to tell a fault from chance.
    LowTraffic,
    /// Few errors, but no earlier figures to judge the latency by.
    NoBaseline,
    Healthy,
    NoData,
}

impl HealthStatus {
    pub fn label(self) -> &'static str {
        match self {
            HealthStatus::Critical => "Critical",
            HealthStatus::Degraded => "Degraded",
            HealthStatus::Unanswered => "Unknown",
            HealthStatus::TooLarge => "Too much data",
            HealthStatus::LowTraffic => "Low traffic",
            HealthStatus::NoBaseline => "No baseline yet",
            HealthStatus::Healthy => "Healthy",
            HealthStatus::NoData => "No data",
        }
    }
}

/// One figure over a window, and the same window a day earlier.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub metric: Metric,
    pub value: Option<f64>,
    pub day_earlier: Option<f64>,
    /// Whether reading `day_earlier` failed, which is not the same as no data. A failure to read `value` shows in
    /// `status`.
    pub day_earlier_unread: bool,
    /// The figure in the last calm period. It is read only for a service without figures from a day earlier.
    pub when_calm: Option<f64>,
    pub status: HealthStatus,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Health {
    pub service: String,
    pub version: Option<String>,
    pub window: Window,
    pub status: HealthStatus,
    /// One reading for each of [`Metric::STANDARD`].
    pub readings: Vec<Reading>,
}
