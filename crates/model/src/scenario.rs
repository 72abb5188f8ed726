use serde::{Deserialize, Serialize};

/// The incidents that the demo can play.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ScenarioId {
    #[default]
    Checkout,
    DependencyOutage,
    TrafficSpike,
    BadZone,
    ConfigChange,
    TelemetryGap,
    FailedRollout,
    ModelChange,
}

impl ScenarioId {
    pub const ALL: [ScenarioId; 8] = [
        ScenarioId::Checkout,
        ScenarioId::DependencyOutage,
        ScenarioId::TrafficSpike,
        ScenarioId::BadZone,
        ScenarioId::ConfigChange,
        ScenarioId::TelemetryGap,
        ScenarioId::FailedRollout,
        ScenarioId::ModelChange,
    ];

    pub fn name(self) -> &'static str {
        match self {
            ScenarioId::Checkout => "checkout",
            ScenarioId::DependencyOutage => "dependency-outage",
            ScenarioId::TrafficSpike => "traffic-spike",
            ScenarioId::BadZone => "bad-zone",
            ScenarioId::ConfigChange => "config-change",
            ScenarioId::TelemetryGap => "telemetry-gap",
            ScenarioId::FailedRollout => "failed-rollout",
            ScenarioId::ModelChange => "model-change",
        }
    }

    pub fn named(name: &str) -> Option<ScenarioId> {
        ScenarioId::ALL.into_iter().find(|id| id.name() == name)
    }

    pub fn label(self) -> &'static str {
        match self {
            ScenarioId::Checkout => "Bad deploy",
            ScenarioId::DependencyOutage => "Dependency outage",
            ScenarioId::TrafficSpike => "Traffic spike",
            ScenarioId::BadZone => "Bad zone",
            ScenarioId::ConfigChange => "Config change",
            ScenarioId::TelemetryGap => "Telemetry gap",
            ScenarioId::FailedRollout => "Failed rollout",
            ScenarioId::ModelChange => "Change of model",
        }
    }
}
