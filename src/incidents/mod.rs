//! Incidents: declaring, editing and finding them.

mod search;
mod service;
mod store;
mod subject;

pub use service::{Declaration, IncidentEdit, Incidents};
pub(crate) use store::{find_ongoing, incident_from, insert_incident, raise_severity};
pub use subject::Subject;
