//! Records rollouts and scaling as changes.

use std::collections::{BTreeSet, HashMap};

use sitrep_analysis::cluster::{Cluster, service_name, template_diff};
use sitrep_model::{
    Actor, ChangeKind, Clock, ClusterObject, ClusterUpdate, Deployment, ErrorCode, ObjectState,
    Origin, PodTemplate, Release, Result, Time, TimeDelta, Workload,
};
use sitrep_telemetry::ObjectChange;

use super::service::Clusters;
use crate::changes::NewChange;
use crate::environments::Environments;

/// Rollouts that were this old when they were first seen are history, and would only fill the log.
const MAX_AGE: TimeDelta = TimeDelta::hours(24);
/// A report of the same version within this time of a rollout is a report of that rollout.
const SAME_DEPLOYMENT: TimeDelta = TimeDelta::minutes(10);
const MAX_TEMPLATES: usize = 20_000;

/// The pod templates that this process has seen, by uid. Unlike stored ones they can tell which masked value changed.
#[derive(Default)]
pub(super) struct Templates(HashMap<String, PodTemplate>);

fn workload_of(object: &ClusterObject) -> Option<&Workload> {
    match &object.state {
        ObjectState::Workload(workload) | ObjectState::ReplicaSet(workload) => Some(workload),
        _ => None,
    }
}

impl Templates {
    /// Takes in an update's templates, and returns those that they replace.
    pub fn update(&mut self, update: &ClusterUpdate) -> Templates {
        if self.0.len() > MAX_TEMPLATES {
            self.0.clear();
        }
        for uid in &update.deleted {
            self.0.remove(uid);
        }
        let mut replaced = Templates::default();
        for object in &update.objects {
            if let Some(workload) = workload_of(object)
                && let Some(old) = self.0.insert(object.uid.clone(), workload.template.clone())
            {
                replaced.0.insert(object.uid.clone(), old);
            }
        }
        replaced
    }

    fn of<'a>(&'a self, object: &ClusterObject, stored: &'a Workload) -> &'a PodTemplate {
        self.0.get(&object.uid).unwrap_or(&stored.template)
    }
}

/// A change to a workload, before it is given to a service.
struct WorkloadChange<'a> {
    object: &'a ClusterObject,
    /// The workload's name, which for a ReplicaSet is its owner's.
    name: &'a str,
    time: Time,
    template: &'a PodTemplate,
    what: What<'a>,
}

enum What<'a> {
    Rollout {
        previous: &'a PodTemplate,
        previous_time: Time,
        revision: Option<u64>,
    },
    Scaling {
        from: u32,
        to: u32,
    },
}

/// Checks whether an object's new state can be a rollout or scaling. Most are only a new status.
fn may_be_a_change(ObjectChange { before, after }: &ObjectChange) -> bool {
    let old = before.as_ref().and_then(workload_of);
    match (&after.state, old) {
        (ObjectState::ReplicaSet(new), old) => {
            new.revision > Some(1) && old.is_none_or(|old| old.revision != new.revision)
        }
        (ObjectState::Workload(new), Some(old)) => {
            let has_own_template = after.kind != "Deployment";
            new.desired != old.desired
                || has_own_template
                    && (after.changed != before.as_ref().and_then(|it| it.changed)
                        || !template_diff("", &old.template, &new.template).is_empty())
        }
        _ => false,
    }
}

struct Finder<'a> {
    cluster: &'a Cluster,
    /// Each workload and its ReplicaSets, by the workload's uid.
    families: HashMap<&'a str, Vec<&'a ClusterObject>>,
    now: Time,
    templates: &'a Templates,
    replaced: &'a Templates,
}

fn families(cluster: &Cluster) -> HashMap<&str, Vec<&ClusterObject>> {
    let mut families: HashMap<&str, Vec<&ClusterObject>> = HashMap::new();
    for object in &cluster.objects {
        let head = match (&object.state, &object.owner) {
            (ObjectState::Workload(_), _) => &object.uid,
            (ObjectState::ReplicaSet(_), Some(owner)) => &owner.uid,
            _ => continue,
        };
        families.entry(head).or_default().push(object);
    }
    families
}

impl<'a> Finder<'a> {
    /// Finds the rollout that gave a ReplicaSet its revision.
    fn of_replica_set(&self, change: &'a ObjectChange) -> Option<WorkloadChange<'a>> {
        let object = &change.after;
        let ObjectState::ReplicaSet(set) = &object.state else {
            return None;
        };
        // The gate records its own rollbacks, with who approved them.
        let owner = object.owner.as_ref()?;
        let family = self.families.get(owner.uid.as_str())?;
        if family
            .iter()
            .any(|it| it.uid == owner.uid && it.is_changed_by_sitrep)
        {
            return None;
        }
        let siblings = family.iter().copied().filter(|it| it.uid != owner.uid);
        let (previous_object, previous) = siblings
            .filter_map(|sibling| Some((sibling, workload_of(sibling)?)))
            .filter(|(_, sibling)| sibling.revision < set.revision)
            .max_by_key(|(_, sibling)| sibling.revision)?;
        // A rollback gives an old ReplicaSet a new revision, and only a watch sees when.
        let time = match change.before {
            Some(_) => self.now,
            None if object.created >= previous_object.created => object.created,
            None => return None,
        };
        Some(WorkloadChange {
            object,
            name: &owner.name,
            time,
            template: &set.template,
            what: What::Rollout {
                previous: self.templates.of(previous_object, previous),
                previous_time: previous_object.created,
                revision: set.revision,
            },
        })
    }

    fn of_workload(&self, change: &'a ObjectChange) -> Vec<WorkloadChange<'a>> {
        let object = &change.after;
        let old = change.before.as_ref().and_then(workload_of);
        let (ObjectState::Workload(new), Some(old)) = (&object.state, old) else {
            return Vec::new();
        };
        let mut found = Vec::new();
        // An autoscaler reacts to trouble more often than it causes any, and does so all day.
        if new.desired != old.desired
            && object.kind != "DaemonSet"
            && !self.cluster.is_autoscaled(object)
        {
            found.push(What::Scaling {
                from: old.desired,
                to: new.desired,
            });
        }
        let previous = self.replaced.of(object, old);
        if object.kind != "Deployment" && !template_diff("", previous, &new.template).is_empty() {
            found.push(What::Rollout {
                previous,
                previous_time: object.created,
                revision: None,
            });
        }
        let change = |what| WorkloadChange {
            object,
            name: &object.name,
            time: self.now,
            template: &new.template,
            what,
        };
        found.into_iter().map(change).collect()
    }
}

impl Clusters {
    pub(super) async fn record_changes(
        &self,
        clock: Clock,
        changed: &[ObjectChange],
        templates: &Templates,
        replaced: &Templates,
    ) -> Result<()> {
        let changed = Vec::from_iter(changed.iter().filter(|it| may_be_a_change(it)));
        if changed.is_empty() {
            return Ok(());
        }
        let environments = self.telemetry.environments().await?;
        let stored = self.all_at(&environments, clock.data_time).await?;
        let mut environment_of = HashMap::new();
        let mut cluster = Cluster::default();
        for (environment, object) in stored.unwrap_or_default().objects {
            environment_of.insert(object.uid.clone(), environment);
            cluster.objects.push(object);
        }
        let finder = Finder {
            cluster: &cluster,
            families: families(&cluster),
            now: clock.data_time,
            templates,
            replaced,
        };
        let mut found = Vec::new();
        for change in changed {
            found.extend(finder.of_replica_set(change));
            found.extend(finder.of_workload(change));
        }
        found.retain(|change| clock.data_time - change.time < MAX_AGE);
        found.sort_by_key(|change| change.time);
        for change in &found {
            let environment = environment_of.get(&change.object.uid);
            let environment = environment.filter(|name| !name.is_empty()).cloned();
            match self.record(clock, &environments, environment, change).await {
                // Two namespaces have a service of that name, and nothing says which this is.
                Err(problem) if problem.code == ErrorCode::InvalidArguments => {}
                outcome => outcome?,
            }
        }
        Ok(())
    }

    async fn record(
        &self,
        clock: Clock,
        environments: &Environments,
        environment: Option<String>,
        change: &WorkloadChange<'_>,
    ) -> Result<()> {
        let WorkloadChange {
            object,
            name,
            time,
            template,
            what,
        } = change;
        let directory = environments.directory(&environments.of(environment.as_deref()));
        let known = BTreeSet::from_iter(directory.services().map(|it| it.name.clone()));
        let stated = template.service_name.as_deref();
        let service = service_name(&object.namespace, name, stated, &template.labels, &known);
        let record =
            async |kind, version: String, time: Time, message: String, diff: Option<String>| {
                let change = NewChange {
                    kind,
                    environment: environment.clone(),
                    digest: format!("{}/{name} {version} {time}", object.namespace),
                    release: Release {
                        service: service.clone(),
                        version,
                        time,
                        message,
                        author: None,
                        diff,
                        origin: Origin::Reported,
                    },
                    is_dated: true,
                };
                self.changes
                    .record(clock.at(time), &Actor::Sitrep, change)
                    .await
                    .map(drop)
            };
        let (previous, previous_time, revision) = match what {
            What::Scaling { from, to } => {
                let message = format!("Scale {name} from {from} to {to} replicas");
                return record(
                    ChangeKind::Config,
                    format!("scale to {to}"),
                    *time,
                    message,
                    None,
                )
                .await;
            }
            What::Rollout {
                previous,
                previous_time,
                revision,
            } => (previous, previous_time, revision),
        };
        let diff = template_diff(&format!("{}/{name}", object.namespace), previous, template);
        let diff = Some(diff).filter(|diff| !diff.is_empty());
        let title = revision.map_or("rollout".to_owned(), |it| {
            format!("rollout of revision {it}")
        });
        let message = format!("Kubernetes {title} of {name}");
        let recorded = self
            .telemetry
            .recorded_service(environment.as_deref(), &service)
            .await?;
        let history = self.changes.history(&recorded).await?;
        let versions = Vec::from_iter(history.iter().map(|it| it.release.version.as_str()));
        let Some(version) = deployed_version(&previous.version, &template.version, &versions)
        else {
            return record(ChangeKind::Config, title, *time, message, diff).await;
        };
        // A pipeline or a person says more of a deployment than its pod template does.
        let is_reported = |known: &Deployment| {
            let release = &known.release;
            let replaced_it = |later: &Deployment| {
                let later = &later.release;
                later.version != version && release.time < later.time && later.time <= *time
            };
            !history.iter().any(replaced_it)
                && release.origin != Origin::Telemetry
                && release.version == version
                && (release.time - *time).abs() < SAME_DEPLOYMENT
        };
        if history.iter().any(is_reported) {
            return Ok(());
        }
        if history.is_empty() {
            let message = format!("Kubernetes rollout of {name}");
            record(
                ChangeKind::Deploy,
                previous.version.clone(),
                *previous_time,
                message,
                None,
            )
            .await?;
        }
        record(ChangeKind::Deploy, version, *time, message, diff).await
    }
}

/// Returns the version that a rollout deploys, spelled as the service's `known` versions are. It is `None` if the version
/// stays, or if the service names its versions in another way: two names for one version would look like two deployments.
fn deployed_version(old: &str, new: &str, known: &[&str]) -> Option<String> {
    let bare = |version: &str| version.trim_start_matches('v').to_owned();
    if old == new {
        None
    } else if known.is_empty() || known.contains(&old) {
        Some(new.to_owned())
    } else {
        known.contains(&bare(old).as_str()).then(|| bare(new))
    }
}
