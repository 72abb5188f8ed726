//! Storing and reading the state of clusters.

use std::collections::HashMap;
use std::sync::Arc;

use sitrep_analysis::cluster::Cluster;
use sitrep_model::{Clock, ClusterObject, ClusterUpdate, Environment, ObjectState, Result, Time};
use sitrep_otlp::Masks;
use sitrep_telemetry::{SqliteStore, StoredCluster};
use tokio::sync::Mutex;

use super::changes::Templates;
use crate::changes::Changes;
use crate::environments::Environments;
use crate::telemetry::Telemetry;

pub struct Clusters {
    store: SqliteStore,
    pub(super) telemetry: Arc<Telemetry>,
    pub(super) changes: Arc<Changes>,
    pub(super) masks: Arc<Masks>,
    /// Held while an update is stored, so that changes are recorded in their order.
    templates: Mutex<Templates>,
}

impl Clusters {
    pub(crate) fn new(
        store: SqliteStore,
        masks: Arc<Masks>,
        telemetry: Arc<Telemetry>,
        changes: Arc<Changes>,
    ) -> Clusters {
        Clusters {
            store,
            telemetry,
            changes,
            masks,
            templates: Mutex::default(),
        }
    }

    /// Stores an update, and records the rollouts and the scaling that it shows. Returns how many objects were new or changed.
    pub(crate) async fn apply(&self, arrival: Time, update: ClusterUpdate) -> Result<usize> {
        let mut templates = self.templates.lock().await;
        let clock = Clock {
            data_time: update.time,
            wall_time: arrival,
        };
        let replaced = templates.update(&update);
        let changed = self.store.write_cluster(update, arrival).await?;
        self.record_changes(clock, &changed, &templates, &replaced)
            .await?;
        Ok(changed.len())
    }

    /// Reads every environment's objects, each with the name of its environment.
    pub(super) async fn all_at(
        &self,
        environments: &Environments,
        time: Time,
    ) -> Result<Option<StoredCluster>> {
        let mut stored = self.store.read_cluster(time).await?;
        if let Some(stored) = &mut stored {
            place_in_environments(&mut stored.objects, environments);
        }
        Ok(stored)
    }

    /// Reads an environment's objects as they were at `time`, or `None` if no cluster has shown any.
    pub async fn at(&self, environment: &Environment, time: Time) -> Result<Option<Cluster>> {
        let Some(StoredCluster { as_of, mut objects }) = self.store.read_cluster(time).await?
        else {
            return Ok(None);
        };
        let environments = self.telemetry.environments().await?;
        place_in_environments(&mut objects, &environments);
        let wanted = environment.stored_as.first().map(String::as_str);
        let mut is_own: HashMap<String, bool> = HashMap::new();
        for (name, _) in &objects {
            if !is_own.contains_key(name) {
                is_own.insert(name.clone(), environments.is_same(Some(name), wanted));
            }
        }
        // One cluster's nodes serve all of its namespaces.
        let hosts = std::collections::HashSet::<String>::from_iter(objects.iter().filter_map(
            |(name, object)| match &object.state {
                ObjectState::Pod(pod) if is_own[name] => pod.node.clone(),
                _ => None,
            },
        ));
        objects.retain(|(name, object)| {
            is_own[name] || (object.kind == "Node" && hosts.contains(&object.name))
        });
        if objects.is_empty() {
            return Ok(None);
        }
        let directory = environments.directory(environment);
        Ok(Some(Cluster {
            as_of,
            objects: objects.into_iter().map(|(_, object)| object).collect(),
            services: directory.services().map(|it| it.name.clone()).collect(),
        }))
    }
}

/// Gives each namespace the environment that all of its workloads state, or else the one that it is named for, or else
/// leaves its source's.
fn place_in_environments(objects: &mut [(String, ClusterObject)], environments: &Environments) {
    let mut by_namespace: HashMap<(String, String), Vec<String>> = HashMap::new();
    for (source, object) in objects.iter() {
        let key = (source.clone(), object.namespace.clone());
        let stated = by_namespace.entry(key).or_default();
        if let ObjectState::Workload(workload) = &object.state {
            stated.extend(workload.template.environment.clone());
        }
    }
    for ((_, namespace), stated) in &mut by_namespace {
        stated.dedup();
        if stated.len() != 1 {
            *stated = Vec::from_iter(environments.named_in(namespace));
        }
    }
    for (environment, object) in objects {
        let key = (environment.clone(), object.namespace.clone());
        if let Some(named) = by_namespace[&key].first() {
            *environment = named.clone();
        }
    }
}
