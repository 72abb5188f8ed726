//! The result of `get_service`.

use serde::{Deserialize, Serialize};

use super::rollback::RollbackSummary;
use crate::{HealthStatus, LlmUsage, MapRole, Metric, Time, Window};

/// The name of the tool that returns a [`ServiceResult`].
pub const GET_SERVICE: &str = "get_service";

/// The result of `get_service`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServiceResult {
    pub service: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    pub version: Option<String>,
    pub deployed_at: Option<Time>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub canary: Option<Canary>,
    pub health: HealthSummary,
    pub dependencies: Dependencies,
    /// Those with the most failures first, and then the busiest.
    pub endpoints: Vec<EndpointRow>,
    pub endpoints_total: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub endpoints_from: Option<String>,
    /// Present if the service called models in the window.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub llm: Option<LlmUsage>,
    pub instances: Vec<InstanceRow>,
    pub instances_total: usize,
    /// Present if a cluster runs the service.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kubernetes: Option<KubernetesSummary>,
    /// Those that are not ready first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pods: Vec<PodRow>,
    /// Kubernetes's events about its workloads and pods: the warnings first, and then the latest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<ClusterEventRow>,
    pub filter_keys: FilterKeys,
    pub metrics: Vec<String>,
    /// The service's newest rollback request, if that belongs to no incident.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<RollbackSummary>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EndpointRow {
    pub name: String,
    pub request_rate: Option<f64>,
    pub error_rate: Option<f64>,
    pub p95_latency: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InstanceRow {
    pub id: String,
    /// Its pod or host, unless that is its id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub version: Option<String>,
    pub last_seen: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KubernetesSummary {
    /// When the cluster was last seen.
    pub as_of: Time,
    pub ready: u32,
    pub desired: u32,
    pub pods_total: usize,
    pub events_total: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PodRow {
    pub name: String,
    pub status: String,
    pub ready: bool,
    pub restarts: u32,
    /// Why a container last ended, such as `OOMKilled`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_exit: Option<String>,
    pub node: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClusterEventRow {
    pub time: Time,
    pub warning: bool,
    pub reason: String,
    pub object: String,
    pub message: String,
    pub count: u32,
}

/// The keys that tell a service's records apart, the most telling first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FilterKeys {
    /// Those of its request metrics and spans.
    pub requests: Vec<String>,
    pub logs: Vec<String>,
}

/// A service's standard metrics over a window.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HealthSummary {
    pub status: HealthStatus,
    pub window: Window,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_rate: Option<ReadingSummary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub p95_latency: Option<ReadingSummary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub db_latency: Option<ReadingSummary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_rate: Option<ReadingSummary>,
}

impl HealthSummary {
    /// Returns the figures of a standard metric, or `None` for any other.
    pub fn reading(&self, metric: &Metric) -> Option<&ReadingSummary> {
        match metric {
            Metric::ErrorRate => self.error_rate.as_ref(),
            Metric::P95Latency => self.p95_latency.as_ref(),
            Metric::DbLatency => self.db_latency.as_ref(),
            Metric::RequestRate => self.request_rate.as_ref(),
            Metric::P50Latency | Metric::P99Latency | Metric::Ingested(_) => None,
        }
    }
}

/// A metric now and a day earlier. The flags tell a figure that could not be read from one that has no data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReadingSummary {
    pub value: Option<f64>,
    pub day_earlier: Option<f64>,
    /// The figure in the last calm period, for a service without a day of history.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub when_calm: Option<f64>,
    pub unit: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub too_large_to_compute: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub source_did_not_answer: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub day_earlier_unread: bool,
}

/// A newer version that serves beside the stable one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Canary {
    pub version: String,
    pub percent_of_requests: f64,
}

/// A service's neighbours on the service map.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Dependencies {
    /// The map could not be computed, so the empty lists prove nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unavailable: bool,
    pub role: Option<MapRole>,
    pub called_by: Vec<String>,
    /// The services that it calls, without the databases.
    pub calls: Vec<String>,
    pub databases: Vec<String>,
    /// Its outgoing calls, the troubled ones first.
    pub links: Vec<DependencyRow>,
    pub traces_sampled: usize,
}

/// The sampled calls to one service or database.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DependencyRow {
    pub to: String,
    pub role: Option<MapRole>,
    pub troubled: bool,
    pub calls: usize,
    pub failed: usize,
    pub p95_ms: Option<f64>,
}
