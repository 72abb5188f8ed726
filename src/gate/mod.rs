//! The gate: nothing reaches production until a person approves it, and only while its evidence holds.
//!
//! A request changes only by the pure functions in `state`, which `store` applies under the write lock. `channel` sends
//! only a `Claim`, which `store` grants only for a `Revalidated`, which only `revalidation` can make.

mod actions;
mod approvals;
mod baseline;
mod channel;
mod criteria;
mod decisions;
mod drafting;
mod execution;
mod forecast;
mod grounds;
mod in_flight;
mod policy;
mod proposals;
mod recovery;
mod refresh_obstacles;
mod related_incident;
mod remediation;
mod revalidation;
mod revisions;
mod rollout;
mod service;
mod serving;
mod state;
mod store;
mod sync;
mod targets;
mod upstreams;
mod verdict;
mod watch;

#[cfg(test)]
mod tests;

pub use actions::ActionRequest;
pub use approvals::Approvals;
pub use criteria::Recoveries;
pub use in_flight::Pause;
pub use proposals::RollbackRequest;
pub use revisions::PlanChange;
pub use service::Gate;
pub(crate) use service::{GateDependencies, Reach};
pub use targets::Targets;
pub use upstreams::{DefinitionChange, Upstreams};
