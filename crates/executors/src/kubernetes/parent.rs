//! What a workload's executor takes from the GitOps executor whose settings contain it.

use std::path::PathBuf;

use sitrep_model::FLUX_FIELD_MANAGER;

use super::api::KubeApi;
use super::client::ClusterAddress;
use super::manager::Manager;
use crate::error::ExecutorError;

/// The default is for an executor that stands alone.
#[derive(Clone, Default)]
pub struct Parent {
    pub cluster: ClusterAddress,
    /// The resource whose sync is paused before a rollback.
    pub manager: Option<Manager>,
}

impl Parent {
    /// Returns the workload's cluster, which is the parent's unless the workload's settings say otherwise.
    pub fn cluster_or(
        &self,
        kubeconfig: &Option<PathBuf>,
        context: &Option<String>,
    ) -> ClusterAddress {
        if kubeconfig.is_some() {
            return ClusterAddress::new(kubeconfig, context);
        }
        ClusterAddress {
            kubeconfig: self.cluster.kubeconfig.clone(),
            context: context.clone().or(self.cluster.context.clone()),
        }
    }

    /// Creates a client that writes the workload in a way that the parent can undo later.
    pub fn api(&self, cluster: ClusterAddress) -> KubeApi {
        match self.manager {
            // Flux removes a field that is not in Git only if its manager's name starts with "kubectl". Otherwise a
            // variable that the rollback brought back would outlive every later release.
            Some(Manager::Kustomization { .. }) => {
                KubeApi::with_field_manager(cluster, FLUX_FIELD_MANAGER.to_owned())
            }
            _ => KubeApi::new(cluster),
        }
    }

    /// Refuses a `kind` whose manager is `found`, unless that one will be paused. `workload` is its table of settings.
    pub fn check_manager(
        &self,
        found: Option<Manager>,
        kind: &str,
        workload: &str,
    ) -> Result<(), ExecutorError> {
        match (found, &self.manager) {
            (None, _) => Ok(()),
            (Some(found), Some(paused)) if found.is(paused) => Ok(()),
            (Some(found), _) => Err(found.refusal(kind, workload)),
        }
    }
}
