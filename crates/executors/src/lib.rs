//! The only code that changes production: an [`Executor`] for each deploy system, and the client for upstream MCP
//! servers. Only the gate calls it to make a change.

mod allowlist;
mod argo_cd;
mod argo_rollouts;
mod by_hand;
mod child_process;
mod cloudflare;
mod error;
mod executor;
mod flux;
mod gitops;
mod helm;
mod kubernetes;
mod mask;
mod probe;
mod redact;
mod upstream;
mod versions;
mod webhook;

pub use allowlist::{
    Criterion, DEFAULT_SOAK_TIME, EXECUTORS, ManagedService, ServiceKey, ServiceSettings,
};
pub use error::ExecutorError;
pub use executor::{
    Executor, PreparedCommand, Progress, SendOutcome, SyncControl, SyncStatus, digest, moved,
};
pub use kubernetes::{ClusterSettings, ClusterWatch, WatchEvent};
pub use mask::mask_payload;
pub use probe::Probe;
pub use upstream::{CallOutcome, Connection, Upstream, UpstreamSettings};
