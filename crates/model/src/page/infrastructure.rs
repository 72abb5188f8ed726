//! The page of nodes, workloads and hosts.

use serde::{Deserialize, Serialize};

use crate::{Claim, HealthStatus, Time};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Infrastructure {
    pub now: Time,
    pub title: String,
    /// Each environment's name and the URL that switches to it, as on the list of services.
    pub environments: Vec<(String, String)>,
    /// When the cluster was last seen, if any was.
    pub as_of: Option<Time>,
    /// The ways out of a view of one service or of an earlier time.
    pub links: Vec<Claim>,
    /// What is wrong, the widest fault first: each one's sentence, and what Kubernetes says of it.
    pub faults: Vec<(Claim, String)>,
    pub tables: Vec<StatusTable>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StatusTable {
    pub title: String,
    pub note: String,
    pub columns: Vec<String>,
    pub rows: Vec<Vec<StatusCell>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StatusCell {
    /// A time of day in it ends in `UTC`, and is shown in the viewer's zone.
    pub text: String,
    /// Shown after the text, and fainter.
    pub detail: String,
    pub href: Option<String>,
    pub status: Option<HealthStatus>,
    /// The share of a limit that is in use, in percent.
    pub percent: Option<u32>,
}
