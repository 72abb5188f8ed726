//! Incidents: declaring, editing, merging and finding them.

mod merging;
mod search;
mod service;
mod store;
mod subject;

pub(crate) use merging::{merge, record_move};
pub use service::{Declaration, IncidentEdit, Incidents};
pub(crate) use store::{
    find as find_incident, find_ongoing, incident_from, insert_incident, raise_severity,
    resolve_if_quiet,
};
pub use subject::Subject;
