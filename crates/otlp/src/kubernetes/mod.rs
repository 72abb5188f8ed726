//! Reads Kubernetes objects, whether an API server, `kubectl` or a Collector gave them.

mod collector;
mod fields;
mod objects;
mod pods;
mod snapshot;
mod template;

pub use collector::take_updates;
pub use objects::read_object;
pub use snapshot::Snapshot;
