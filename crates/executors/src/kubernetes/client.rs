//! Connects to a Kubernetes API server.

use std::path::{Path, PathBuf};

use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

use crate::error::ExecutorError;

/// Which cluster to talk to.
#[derive(Clone, Default)]
pub struct ClusterAddress {
    /// If absent, Sitrep uses the service account of its own pod.
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

impl ClusterAddress {
    pub fn new(kubeconfig: &Option<PathBuf>, context: &Option<String>) -> ClusterAddress {
        ClusterAddress {
            kubeconfig: kubeconfig.clone(),
            context: context.clone(),
        }
    }

    /// Returns the address of something in the cluster, for `Executor::address`.
    pub fn address_of(&self, namespace: &str, name: &str) -> String {
        serde_json::json!([namespace, name, self.kubeconfig, self.context]).to_string()
    }

    /// Names something in the cluster for the approver, such as "the Deployment shop/cart in prod".
    pub fn describe(&self, what: impl std::fmt::Display) -> String {
        match &self.context {
            Some(context) => format!("the {what} in {context}"),
            None => format!("the {what}"),
        }
    }
}

fn described(error: impl std::error::Error + Send + Sync + 'static) -> ExecutorError {
    ExecutorError::new(error.to_string()).with_source(error)
}

/// Connects through a kubeconfig, or without one as the service account of Sitrep's own pod. It never uses the default
/// kubeconfig, which points at whichever cluster a shell last chose.
pub async fn connect(
    kubeconfig: Option<&Path>,
    context: Option<&str>,
) -> Result<Client, ExecutorError> {
    let mut config = match kubeconfig {
        Some(path) => {
            let kubeconfig = Kubeconfig::read_from(path).map_err(described)?;
            let options = KubeConfigOptions {
                context: context.map(str::to_owned),
                ..Default::default()
            };
            Config::from_custom_kubeconfig(kubeconfig, &options)
                .await
                .map_err(described)?
        }
        None => Config::incluster().map_err(|error| {
            ExecutorError::new(format!("{error}. Outside a pod, set kubeconfig")).with_source(error)
        })?,
    };
    config.default_retry = false;
    Client::try_from(config).map_err(|error| match error {
        // kube's message quotes the proxy's URL, which can hold a password.
        kube::Error::ProxyProtocolUnsupported { .. } => {
            ExecutorError::new("the proxy's URL must start with http://, https:// or socks5://")
        }
        error => described(error),
    })
}
