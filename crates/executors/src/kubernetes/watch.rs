//! Follows a cluster's objects. It only lists and watches, and never asks for a Secret or a ConfigMap.

use std::path::PathBuf;

use futures::stream::{BoxStream, select_all};
use futures::{Stream, StreamExt};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client};
use serde::Deserialize;
use serde_json::{Value, json};
use sitrep_http::{DEFAULT_TIMEOUT, innermost};
use sitrep_model::ObjectScope;
use tokio::time::timeout;

use super::client::connect;
use crate::error::ExecutorError;

/// The group, version and kind of all that is watched. Pods come first, as they show whether the cluster can be read.
const KINDS: [[&str; 3]; 11] = [
    ["", "v1", "Pod"],
    ["", "v1", "Event"],
    ["", "v1", "Node"],
    ["", "v1", "PersistentVolumeClaim"],
    ["", "v1", "ResourceQuota"],
    ["", "v1", "Service"],
    ["apps", "v1", "DaemonSet"],
    ["apps", "v1", "Deployment"],
    ["apps", "v1", "ReplicaSet"],
    ["apps", "v1", "StatefulSet"],
    ["autoscaling", "v2", "HorizontalPodAutoscaler"],
];

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClusterSettings {
    /// If absent, Sitrep uses the service account of its own pod.
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    /// If empty, all namespaces are watched.
    pub namespaces: Vec<String>,
    /// The environment of the workloads that name none.
    pub environment: Option<String>,
}

impl ClusterSettings {
    /// Names the cluster, for messages and to tell its objects from another's.
    pub fn name(&self) -> String {
        let file = self.kubeconfig.as_ref().map(|it| it.display().to_string());
        match (file, &self.context) {
            (Some(file), Some(context)) => format!("{context} in {file}"),
            (Some(file), None) => file,
            (None, _) => "the pod's own cluster".to_owned(),
        }
    }
}

/// What the watch of one scope reports.
pub enum WatchEvent {
    /// All objects of the scope follow, at the start and whenever the watch has fallen behind.
    ListingBegan,
    Listed(Value),
    ListingEnded,
    Changed(Value),
    Deleted(String),
    /// The watch tries again by itself.
    Failed(String),
}

pub struct ClusterWatch {
    scopes: Vec<Scope>,
}

struct Scope {
    objects: ObjectScope,
    resource: ApiResource,
    api: Api<DynamicObject>,
}

impl ClusterWatch {
    pub async fn connect(settings: &ClusterSettings) -> Result<ClusterWatch, ExecutorError> {
        let client = connect(settings.kubeconfig.as_deref(), settings.context.as_deref()).await?;
        let mut scopes = Vec::new();
        for [group, version, kind] in KINDS {
            let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
            if settings.namespaces.is_empty() || kind == "Node" {
                scopes.push(Scope::new(&client, &resource, ""));
                continue;
            }
            for namespace in &settings.namespaces {
                scopes.push(Scope::new(&client, &resource, namespace));
            }
        }
        Ok(ClusterWatch { scopes })
    }

    /// Checks that the pods can be read.
    pub async fn probe(&self) -> Result<(), String> {
        self.scopes[0].probe().await
    }

    /// Returns why each scope that cannot be read cannot.
    pub async fn unreadable(&self) -> Vec<String> {
        let mut problems = Vec::new();
        for scope in &self.scopes {
            problems.extend(scope.probe().await.err());
        }
        problems
    }

    /// Watches every scope. The stream never ends.
    pub fn events(&self) -> impl Stream<Item = (ObjectScope, WatchEvent)> + use<> {
        select_all(self.scopes.iter().map(Scope::events))
    }
}

impl Scope {
    fn new(client: &Client, resource: &ApiResource, namespace: &str) -> Scope {
        Scope {
            objects: ObjectScope {
                kind: resource.kind.clone(),
                namespace: namespace.to_owned(),
            },
            resource: resource.clone(),
            api: match namespace {
                "" => Api::all_with(client.clone(), resource),
                _ => Api::namespaced_with(client.clone(), namespace, resource),
            },
        }
    }

    async fn probe(&self) -> Result<(), String> {
        let one = ListParams::default().limit(1);
        let reason = match timeout(DEFAULT_TIMEOUT, self.api.list_metadata(&one)).await {
            Ok(Ok(_)) => return Ok(()),
            Ok(Err(error)) => innermost(&error),
            Err(_) => "it timed out".to_owned(),
        };
        Err(format!("cannot list {}: {reason}", self.resource.plural))
    }

    fn events(&self) -> BoxStream<'static, (ObjectScope, WatchEvent)> {
        let scope = self.objects.clone();
        let resource = self.resource.clone();
        let translate = move |event: watcher::Result<Event<DynamicObject>>| {
            // The items of a list do not repeat their kind.
            let whole = |object: DynamicObject| {
                let mut value = json!(object);
                value["apiVersion"] = json!(resource.api_version);
                value["kind"] = json!(resource.kind);
                value
            };
            let event = match event {
                Ok(Event::Init) => WatchEvent::ListingBegan,
                Ok(Event::InitApply(object)) => WatchEvent::Listed(whole(object)),
                Ok(Event::InitDone) => WatchEvent::ListingEnded,
                Ok(Event::Apply(object)) => WatchEvent::Changed(whole(object)),
                Ok(Event::Delete(object)) => {
                    WatchEvent::Deleted(object.metadata.uid.unwrap_or_default())
                }
                Err(error) => WatchEvent::Failed(innermost(&error)),
            };
            (scope.clone(), event)
        };
        watcher::watcher(self.api.clone(), watcher::Config::default())
            .default_backoff()
            .map(translate)
            .boxed()
    }
}
