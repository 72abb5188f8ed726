//! The approval queue, and the page of one request.

use serde::{Deserialize, Serialize};

use crate::{Approval, Citation, CodeChange, Deployment, Incident, Time};

/// An approval request, with all that a person needs to decide on it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub approval: Approval,
    pub evidence: Vec<Citation>,
    /// Its incident, or the one that that was merged into.
    pub incident: Option<Incident>,
    /// The deployments that the request would revert, with their diffs.
    pub undoes: Vec<(Deployment, CodeChange)>,
    /// Why refreshing cannot help, for a stale plan that it cannot help.
    pub refresh_obstacle: Option<String>,
    /// The current wall time, for the countdown.
    pub wall: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Queue {
    /// Oldest first.
    pub waiting: Vec<Request>,
    /// Newest first.
    pub decided: Vec<Approval>,
    /// The current wall time.
    pub wall: Time,
}
