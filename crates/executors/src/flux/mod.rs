//! The executor for Flux: suspends a Kustomization or a HelmRelease, and then rolls its workload back.

mod source;
mod sync;

use std::path::PathBuf;
use std::sync::Arc;

use serde::Deserialize;

use crate::argo_rollouts::ArgoRolloutsSettings;
use crate::executor::{Executor, ExecutorSettings};
use crate::gitops::GitOps;
use crate::helm::HelmSettings;
use crate::kubernetes::KubernetesSettings;
use crate::kubernetes::client::ClusterAddress;
use crate::kubernetes::manager::Manager;
use crate::kubernetes::object::Kind;
use crate::kubernetes::parent::Parent;
use sync::Flux;

const KUSTOMIZATION: Kind = Kind::new(
    "kustomize.toolkit.fluxcd.io/v1",
    "Kustomization",
    "kustomizations",
);
const HELM_RELEASE: Kind = Kind::new("helm.toolkit.fluxcd.io/v2", "HelmRelease", "helmreleases");

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FluxSettings {
    namespace: String,
    kustomization: Option<String>,
    helm_release: Option<String>,
    kubeconfig: Option<PathBuf>,
    context: Option<String>,
    kubernetes: Option<KubernetesSettings>,
    argo_rollouts: Option<ArgoRolloutsSettings>,
    helm: Option<HelmSettings>,
}

impl ExecutorSettings for FluxSettings {
    const NAME: &str = "flux";

    fn build(&self) -> Result<Arc<dyn Executor>, String> {
        let namespace = self.namespace.clone();
        let (resource, manager) = match (self.kustomization.clone(), self.helm_release.clone()) {
            (Some(name), None) => (
                KUSTOMIZATION.named(&namespace, &name),
                Manager::Kustomization { namespace, name },
            ),
            (None, Some(name)) => (
                HELM_RELEASE.named(&namespace, &name),
                Manager::HelmRelease { namespace, name },
            ),
            _ => return Err("flux: give exactly one of kustomization and helm_release".to_owned()),
        };
        let parent = Parent {
            cluster: ClusterAddress::new(&self.kubeconfig, &self.context),
            manager: Some(manager),
        };
        let workload = match (&self.kubernetes, &self.argo_rollouts, &self.helm) {
            (Some(deployment), None, None) => deployment.build_in(&parent),
            (None, Some(rollout), None) => rollout.build_in(&parent),
            (None, None, Some(release)) if resource.kind == HELM_RELEASE => {
                release.build_in(&parent)?
            }
            (None, None, Some(_)) => return Err("flux: helm needs helm_release".to_owned()),
            _ => {
                return Err(
                    "flux: give exactly one of kubernetes, argo_rollouts and helm".to_owned(),
                );
            }
        };
        Ok(Arc::new(GitOps::new(
            Flux,
            parent.cluster,
            resource,
            workload,
        )))
    }
}
