//! The services that Sitrep may roll back, and how. They come from the settings alone: no tool can add one.

use std::sync::Arc;
use std::time::Duration;

use regex::Regex;
use serde::Deserialize;
use sitrep_model::{Comparator, Filter, HOUR, Metric, SECOND, TimeDelta, in_environment};

use crate::executor::{Executor, ExecutorSettings};
use crate::probe::{Probe, ProbeSettings};

pub const DEFAULT_SOAK_TIME: TimeDelta = TimeDelta::minutes(5);

/// Declares [`ServiceSettings`] with one optional table for each executor, and all else that follows from their list.
/// The tables are plain fields because serde cannot refuse unknown keys beside a flattened enum.
macro_rules! service_settings {
    ($($key:ident: $settings:ty,)+) => {
        /// The names that `[gate.executors]` accepts. The last two executors have no settings: they belong to the lab
        /// and the demo.
        pub const EXECUTORS: &[&str] = &[$(<$settings>::NAME,)+ "lab", "simulated"];

        const EXECUTOR_KEYS: &[&str] = &[$(stringify!($key)),+];

        /// One `[services.NAME]` in the configuration.
        #[derive(Clone, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct ServiceSettings {
            $($key: Option<$settings>,)+
            /// The environment that the executor changes. Without one it is the default.
            pub environment: Option<String>,
            versions: Option<String>,
            #[serde(default)]
            checks: Vec<Criterion>,
            #[serde(default, rename = "hold", with = "humantime_serde")]
            soak_time: Option<Duration>,
            #[serde(default, with = "humantime_serde")]
            rollout_timeout: Option<Duration>,
            probe: Option<ProbeSettings>,
            repository: Option<String>,
            /// The team that is responsible for the service.
            pub owner: Option<String>,
        }

        impl ServiceSettings {
            /// Builds every executor that has a table.
            fn executors(&self) -> Vec<Result<Arc<dyn Executor>, String>> {
                [$(self.$key.as_ref().map(ExecutorSettings::build)),+].into_iter().flatten().collect()
            }
        }
    };
}

service_settings! {
    kubernetes: crate::kubernetes::KubernetesSettings,
    argo_cd: crate::argo_cd::ArgoCdSettings,
    argo_rollouts: crate::argo_rollouts::ArgoRolloutsSettings,
    flux: crate::flux::FluxSettings,
    helm: crate::helm::HelmSettings,
    cloudflare: crate::cloudflare::CloudflareSettings,
    webhook: crate::webhook::WebhookSettings,
    by_hand: crate::by_hand::ByHand,
}

/// A condition that must hold after a rollback for the service to count as recovered.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Criterion {
    pub metric: Metric,
    #[serde(default)]
    pub filter: Filter,
    pub op: Comparator,
    pub value: f64,
}

/// A service and its environment, as the settings name them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ServiceKey {
    pub name: String,
    pub environment: Option<String>,
}

impl From<&str> for ServiceKey {
    /// Names a service of the default environment.
    fn from(name: &str) -> ServiceKey {
        ServiceKey {
            name: name.to_owned(),
            environment: None,
        }
    }
}

impl std::fmt::Display for ServiceKey {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            f,
            "{}{}",
            self.name,
            in_environment(self.environment.as_deref())
        )
    }
}

/// A service that Sitrep may roll back.
#[derive(Clone)]
pub struct ManagedService {
    pub executor: Arc<dyn Executor>,
    /// The pattern that a target version must match. A target must also have run before.
    pub versions: Option<Regex>,
    /// Recovery criteria. Each without a filter replaces Sitrep's default for the same metric.
    pub checks: Vec<Criterion>,
    /// How long the criteria must hold before the service counts as recovered.
    pub soak_time: TimeDelta,
    pub rollout_timeout: TimeDelta,
    pub probe: Option<Probe>,
    /// The repository's web address, without a trailing slash or `.git`.
    pub repository: Option<String>,
}

impl ManagedService {
    /// Creates a service with the default settings.
    pub fn new(executor: Arc<dyn Executor>) -> ManagedService {
        ManagedService {
            versions: None,
            checks: Vec::new(),
            soak_time: DEFAULT_SOAK_TIME,
            rollout_timeout: executor.default_rollout_timeout(),
            probe: None,
            repository: None,
            executor,
        }
    }
}

impl ServiceSettings {
    /// Returns the repository's web address, without a trailing slash or `.git`.
    pub fn repository(&self) -> Result<Option<String>, String> {
        self.repository.as_deref().map(repository_url).transpose()
    }

    /// Checks whether the entry gives an owner or a repository, and nothing about rollbacks.
    pub fn only_describes(&self) -> bool {
        let durations = self.soak_time.or(self.rollout_timeout);
        (self.owner.is_some() || self.repository.is_some())
            && self.executors().is_empty()
            && self.versions.is_none()
            && self.checks.is_empty()
            && self.probe.is_none()
            && durations.is_none()
    }

    /// Checks the settings and builds the service, without contacting its deploy system.
    pub fn build(&self) -> Result<ManagedService, String> {
        if self
            .environment
            .as_ref()
            .is_some_and(|name| name.trim().is_empty())
        {
            return Err("environment cannot be empty".to_owned());
        }
        let executor = self.executor()?;
        Ok(ManagedService {
            repository: self.repository()?,
            versions: self.versions.as_deref().map(version_pattern).transpose()?,
            checks: self.checks.clone(),
            soak_time: bounded_duration("hold", self.soak_time, DEFAULT_SOAK_TIME)?,
            rollout_timeout: bounded_duration(
                "rollout_timeout",
                self.rollout_timeout,
                executor.default_rollout_timeout(),
            )?,
            probe: self.probe.as_ref().map(ProbeSettings::build).transpose()?,
            executor,
        })
    }

    fn executor(&self) -> Result<Arc<dyn Executor>, String> {
        if let Ok([only]) = <[_; 1]>::try_from(self.executors()) {
            return only;
        }
        let last = EXECUTOR_KEYS.len() - 1;
        Err(format!(
            "give exactly one of {} and {}",
            EXECUTOR_KEYS[..last].join(", "),
            EXECUTOR_KEYS[last]
        ))
    }
}

fn repository_url(text: &str) -> Result<String, String> {
    let url = sitrep_http::address(text)?;
    Ok(url
        .as_str()
        .trim_end_matches('/')
        .trim_end_matches(".git")
        .to_owned())
}

/// Compiles a pattern that has to match the whole of a version.
fn version_pattern(pattern: &str) -> Result<Regex, String> {
    Regex::new(&format!("^(?:{pattern})$")).map_err(|error| format!("versions: {error}"))
}

fn bounded_duration(
    key: &str,
    configured: Option<Duration>,
    default: TimeDelta,
) -> Result<TimeDelta, String> {
    let duration = configured.map_or(default, TimeDelta::from);
    if !(SECOND..=6 * HOUR).contains(&duration) {
        return Err(format!("{key} must be from 1s to 6h"));
    }
    Ok(duration)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn build(settings: Value) -> Result<ManagedService, String> {
        ServiceSettings::deserialize(settings)
            .map_err(|error| error.to_string())?
            .build()
    }

    #[test]
    fn a_service_needs_exactly_one_executor() {
        let two = json!({ "by_hand": { "command": "undo" }, "kubernetes": { "namespace": "shop", "deployment": "cart" } });
        for settings in [json!({}), two] {
            let error = build(settings).err();
            assert_eq!(
                error.as_deref(),
                Some(
                    "give exactly one of kubernetes, argo_cd, argo_rollouts, flux, helm, cloudflare, webhook and by_hand"
                )
            );
        }
    }

    #[test]
    fn gitops_settings_that_cannot_work_are_refused() {
        let helm = json!({ "namespace": "shop", "release": "cart" });
        for (settings, error) in [
            (
                json!({ "flux": { "namespace": "flux-system", "helm": helm } }),
                "flux: give exactly one of kustomization and helm_release",
            ),
            (
                json!({ "flux": { "namespace": "flux-system", "kustomization": "shop" } }),
                "flux: give exactly one of kubernetes, argo_rollouts and helm",
            ),
            (
                json!({ "flux": { "namespace": "flux-system", "kustomization": "shop", "helm": helm } }),
                "flux: helm needs helm_release",
            ),
            (
                json!({ "helm": { "namespace": "shop", "release": "--debug" } }),
                r#"helm: "--debug" is not a valid name"#,
            ),
        ] {
            assert_eq!(build(settings).err().as_deref(), Some(error));
        }
    }

    #[test]
    fn an_executors_key_is_its_name_at_the_gate() {
        assert_eq!(&EXECUTORS[..EXECUTOR_KEYS.len()], EXECUTOR_KEYS);
    }

    #[test]
    fn the_executor_chooses_the_default_rollout_timeout() {
        let service = build(json!({ "by_hand": { "command": "undo" }, "hold": "2m" })).unwrap();
        assert_eq!(service.rollout_timeout, HOUR);
        assert_eq!(service.soak_time, TimeDelta::minutes(2));
    }
}
