//! All that the demo asks of a scenario.

use std::collections::BTreeMap;

use sitrep_analysis::llm::Prices;
use sitrep_executors::Upstream;
use sitrep_model::{ActionCall, ChangeKind, Release, ScenarioId, Time, Window};
use sitrep_otlp::wire::Export;

use super::calendar::{FROZEN_AT, at};
use super::cast::Cast;
use super::incident::ScenarioIncident;
use super::unrelated_deploy::{self, Parameters};
use super::{checkout, operations};

/// One variant of a synthetic incident.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Scenario {
    pub id: ScenarioId,
    /// Any seed but 0 renames the services, and varies the traffic, the timing and the severity. The checkout scenario
    /// has only one variant.
    pub seed: u64,
}

impl From<ScenarioId> for Scenario {
    fn from(id: ScenarioId) -> Scenario {
        Scenario { id, seed: 0 }
    }
}

impl Scenario {
    /// Returns the deployments and other changes that precede the demo, oldest first.
    pub fn changes(self) -> Vec<(ChangeKind, Release)> {
        match self.id {
            ScenarioId::Checkout => checkout::releases()
                .into_iter()
                .map(|release| (ChangeKind::Deploy, release))
                .collect(),
            _ => unrelated_deploy::changes(&self.parameters()),
        }
    }

    pub fn incidents(self) -> Vec<ScenarioIncident> {
        match self.id {
            ScenarioId::Checkout => checkout::incidents(),
            _ => vec![unrelated_deploy::incident(&self.parameters())],
        }
    }

    /// Returns the windows that have telemetry when the demo starts.
    pub fn history(self) -> Vec<Window> {
        match self.id {
            ScenarioId::Checkout => vec![Window {
                from: at(1, 0, 0),
                to: FROZEN_AT,
            }],
            _ => vec![
                Window {
                    from: at(1, 12, 50),
                    to: at(1, 14, 50),
                },
                Window {
                    from: at(0, 12, 50),
                    to: FROZEN_AT,
                },
            ],
        }
    }

    /// Generates all that the services send in `window`, given the `releases` so far, oldest first, and the actions that
    /// have been run.
    pub fn telemetry(
        self,
        window: Window,
        releases: &[Release],
        calls: &[(Time, ActionCall)],
    ) -> Export {
        match self.id {
            ScenarioId::Checkout => checkout::telemetry(window, releases),
            _ => unrelated_deploy::telemetry(&self.parameters(), window, releases, calls),
        }
    }

    /// Returns the Kubernetes objects at `time`, given the `releases` so far. Most scenarios have none.
    pub fn cluster(self, time: Time, releases: &[Release]) -> Vec<serde_json::Value> {
        if self.id != ScenarioId::FailedRollout {
            return Vec::new();
        }
        let parameters = self.parameters();
        let is_rolled_back = unrelated_deploy::is_rolled_back(&parameters, releases, time);
        unrelated_deploy::cluster::objects(&parameters, time, is_rolled_back)
    }

    /// Returns the prices of the demo's models, which are as synthetic as the models.
    pub fn prices() -> Prices {
        unrelated_deploy::assistant::prices()
    }

    /// Returns the demo's MCP servers, by name.
    pub fn upstreams(self) -> BTreeMap<String, Upstream> {
        operations::upstreams(Cast::of(self))
    }

    fn parameters(self) -> Parameters {
        Parameters::new(self.id, self.seed)
    }
}

impl Cast {
    pub fn of(scenario: Scenario) -> Cast {
        scenario.parameters().cast
    }
}
