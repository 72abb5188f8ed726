//! The executor for Argo CD: pauses an Application's automated sync, and then rolls back the Application or one of its
//! workloads. It needs only the Kubernetes API.

mod history;
mod mask;
mod parents;
mod progress;
mod revision;
mod rollback;
mod sync;

pub use mask::mask_patch;

use std::path::PathBuf;
use std::sync::Arc;

use serde::Deserialize;

use crate::argo_rollouts::ArgoRolloutsSettings;
use crate::executor::{Executor, ExecutorSettings};
use crate::gitops::GitOps;
use crate::kubernetes::KubernetesSettings;
use crate::kubernetes::api::KubeApi;
use crate::kubernetes::client::ClusterAddress;
use crate::kubernetes::manager::Manager;
use crate::kubernetes::object::Kind;
use crate::kubernetes::parent::Parent;
use rollback::ApplicationRollback;
use sync::ArgoCd;

const APPLICATION: Kind = Kind::new("argoproj.io/v1alpha1", "Application", "applications");

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ArgoCdSettings {
    namespace: String,
    application: String,
    kubeconfig: Option<PathBuf>,
    context: Option<String>,
    /// With one of these two, only that workload goes back.
    kubernetes: Option<KubernetesSettings>,
    argo_rollouts: Option<ArgoRolloutsSettings>,
}

impl ExecutorSettings for ArgoCdSettings {
    const NAME: &str = "argo_cd";

    fn build(&self) -> Result<Arc<dyn Executor>, String> {
        let application = APPLICATION.named(&self.namespace, &self.application);
        let parent = Parent {
            cluster: ClusterAddress::new(&self.kubeconfig, &self.context),
            manager: Some(Manager::ArgoCd {
                application: self.application.clone(),
            }),
        };
        let workload: Arc<dyn Executor> = match (&self.kubernetes, &self.argo_rollouts) {
            (None, None) => Arc::new(ApplicationRollback {
                api: KubeApi::new(parent.cluster.clone()),
                application: application.clone(),
            }),
            (Some(deployment), None) => deployment.build_in(&parent),
            (None, Some(rollout)) => rollout.build_in(&parent),
            (Some(_), Some(_)) => {
                return Err("argo_cd: give at most one of kubernetes and argo_rollouts".to_owned());
            }
        };
        Ok(Arc::new(GitOps::new(
            ArgoCd,
            parent.cluster,
            application,
            workload,
        )))
    }
}
