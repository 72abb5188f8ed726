//! Reads the state of a Kubernetes cluster as an SRE would. docs/kubernetes.md gives the rules.

mod advice;
mod fault;
mod from_events;
mod inventory;
mod pods;
mod rollouts;
mod routing;
mod shared_causes;
mod workloads;

use sitrep_model::Window;

pub use fault::{Fault, Severity};
pub use inventory::{App, Cluster, Inventory, service_name};
pub use pods::status_of;
pub use rollouts::template_diff;

/// Finds what is wrong in the cluster at the end of the window, or was during it. The widest fault comes first.
pub fn diagnose(inventory: &Inventory, window: Window) -> Vec<Fault> {
    let mut own = Vec::new();
    for app in &inventory.apps {
        own.extend(workloads::faults(inventory, app, window));
    }
    own.extend(from_events::faults(inventory, window));
    let mut faults = shared_causes::trace(inventory, own);
    faults.extend(routing::faults(inventory));
    faults.sort_by_key(Fault::rank);
    faults
}
