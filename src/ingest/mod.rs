//! The one path by which telemetry is stored, whether it comes from a sender, a file or a scenario.

mod flags;
mod import;
mod lateness;
mod models;
mod service;
mod versions;

#[cfg(test)]
mod tests;

pub use service::{Ingest, Stored};
