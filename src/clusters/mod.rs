//! Kubernetes: takes in what a watch, a Collector or a file shows of a cluster, and gives its state at any time.

mod changes;
mod service;
mod usage;
mod watch;

#[cfg(test)]
mod tests;

pub use service::Clusters;
pub(crate) use usage::{Usage, UsageOf};
