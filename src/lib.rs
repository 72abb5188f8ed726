//! Sitrep's use cases, without a web framework. Each folder is a feature with its service, its SQL and its tests.
//! `docs/architecture.md` has the code map.

pub mod access;
pub mod alerts;
pub mod allocator;
pub mod briefs;
pub mod changes;
pub mod clusters;
pub mod dashboards;
pub mod demo;
pub mod environments;
pub mod events;
pub mod gate;
pub mod hypotheses;
pub mod incident_file;
pub mod incidents;
pub mod ingest;
pub mod investigator;
pub mod memories;
pub mod notify;
pub mod pages;
pub mod presence;
pub mod report;
pub mod repositories;
pub mod rules;
pub mod signatures;
pub mod slos;
pub mod storage;
pub mod telemetry;
pub mod tools;

mod checks;
mod duration;
mod fingerprint;
mod markdown;
mod mode;
mod priority;
mod sitrep;
mod startup;
pub mod time_source;
mod workspace_db;

#[cfg(test)]
mod testing;

pub use duration::parse_duration;
pub use mode::{ActiveMode, Mode};
pub use sitrep::Sitrep;
pub use startup::Settings;
