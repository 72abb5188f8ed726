//! Deployments, flag flips and configuration changes.

mod commits;
mod placement;
mod record;
mod report;
mod store;

#[cfg(test)]
mod tests;

pub(crate) use commits::{DeployedCommit, Lookup};
pub(crate) use record::NewChange;
pub use record::Recorded;
pub use report::ChangeReport;
pub use store::Changes;
pub(crate) use store::{HistoryChange, history, insert_release};
