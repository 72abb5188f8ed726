//! Connects to a Kubernetes API server.

use std::path::Path;

use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

use crate::error::ExecutorError;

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
