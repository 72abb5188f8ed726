//! The home page, and the lists of incidents and services.

use serde::{Deserialize, Serialize};

use crate::{
    AlertList, Deployment, Found, Health, Incident, Point, Problem, Service, Time, View, Window,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Home {
    pub open_count: usize,
    /// The first few open incidents.
    pub open_incidents: Vec<(Incident, Health, AlertList)>,
    pub fleet: Fleet,
    pub deployments: Vec<Deployment>,
}

impl Home {
    /// Returns whether nothing has arrived yet: no telemetry, alert or change.
    pub fn is_empty(&self) -> bool {
        self.fleet.services.is_empty()
            && self.fleet.trouble.is_none()
            && self.open_incidents.is_empty()
            && self.deployments.is_empty()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IncidentList {
    pub now: Time,
    /// One page of those that the view asks for.
    pub incidents: Found<Incident>,
    pub services: Vec<Service>,
    /// The view, whose service and window fill in the form that declares an incident.
    pub view: View,
    /// As in [`Fleet::environments`]. It chooses where an incident is declared.
    pub environments: Vec<(String, String)>,
}

impl IncidentList {
    pub const ROWS: usize = 50;
}

/// Every service's health.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fleet {
    pub now: Time,
    /// Set when all telemetry is old, as after an import. Health is then as of this window's end.
    pub historic: Option<Window>,
    /// The environment shown, unless it is the default.
    pub environment: Option<String>,
    /// Each environment's name and the URL that switches to it, which is empty for the one shown. With only one
    /// environment, the list is empty.
    pub environments: Vec<(String, String)>,
    /// Each service with its recent error rate, least healthy first.
    pub services: Vec<(Health, Vec<Point>)>,
    /// The error from a source that does not answer. Services may then be missing.
    pub trouble: Option<Problem>,
}
