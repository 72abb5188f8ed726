//! Groups the names that telemetry, the workspace and the settings give into environments, and picks the default.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use sitrep_model::{Environment, Problem, Result};
use sitrep_telemetry::{Directory, ServiceSeen};

use super::names::{PRODUCTION, fold, is_like_production, is_non_production};
use super::store::ConfiguredEnvironments;

/// The environments and their services, as they are known at one moment.
#[derive(Clone, Debug)]
pub struct Environments {
    pub(super) services: Vec<ServiceSeen>,
    /// Every spelling, the telemetry's first. An environment goes by the first of its own.
    names: Vec<String>,
    default: Option<String>,
    /// No telemetry names a production environment, so any name that could be one means the default.
    is_default_open: bool,
    /// The settings name no default, and the one that was picked may give way to another.
    is_default_uncertain: bool,
    /// The names that the settings give.
    configured: BTreeSet<String>,
}

/// Picks the default among the environments that the telemetry names. Returns `None` for an unnamed one.
fn pick_default(services: &[ServiceSeen], named: &[String]) -> Option<String> {
    let mut records: BTreeMap<String, u64> = BTreeMap::new();
    for service in services {
        *records.entry(fold(&service.id.environment)).or_default() += service.records;
    }
    let has_unnamed = records.remove("").is_some();
    let best = records.into_iter().max_by_key(|(name, records)| {
        (
            name == PRODUCTION,
            is_like_production(name),
            !is_non_production(name),
            *records,
            Reverse(name.clone()),
        )
    });
    match best {
        Some((name, _)) if !is_non_production(&name) => Some(name),
        _ if named.iter().any(|name| fold(name) == PRODUCTION) => Some(PRODUCTION.to_owned()),
        _ if has_unnamed => None,
        best => best.map(|(name, _)| name),
    }
}

impl Environments {
    /// `named` has the names that incidents and changes gave.
    pub(super) fn new(
        services: Vec<ServiceSeen>,
        mut named: Vec<String>,
        configured: &ConfiguredEnvironments,
    ) -> Environments {
        named.extend(configured.default.iter().chain(&configured.others).cloned());
        let default = match &configured.default {
            Some(name) => Some(fold(name)),
            None => pick_default(&services, &named),
        };
        let reported: BTreeSet<&String> = services.iter().map(|it| &it.id.environment).collect();
        let may_be_production = |name: &&String| !name.is_empty() && !is_non_production(name);
        let in_settings: BTreeSet<String> = configured
            .others
            .iter()
            .chain(&configured.default)
            .filter(may_be_production)
            .map(|name| fold(name))
            .collect();
        let is_default_open = !reported.iter().any(may_be_production)
            && !default.as_deref().is_some_and(is_non_production)
            && in_settings.len() <= 1;

        let is_default_uncertain = configured.default.is_none()
            && default.as_deref().is_some_and(|picked| {
                let is_rival = |name: &&String| {
                    fold(name) != picked
                        && may_be_production(name)
                        && is_like_production(name) == is_like_production(picked)
                };
                is_non_production(picked) || (picked != PRODUCTION && reported.iter().any(is_rival))
            });

        let mut distinct = BTreeSet::new();
        let mut names: Vec<String> = reported.into_iter().cloned().chain(named).collect();
        names.retain(|name| !name.is_empty() && distinct.insert(name.clone()));
        Environments {
            services,
            names,
            default,
            is_default_open,
            is_default_uncertain,
            configured: in_settings,
        }
    }

    /// Returns the name to store with a record that names no environment, if it is not to follow the default. While only
    /// staging reports, such a record is staging's, and must not become production's once that reports too.
    pub(crate) fn name_for_unnamed(&self) -> Option<String> {
        let name = self.of(None).name?;
        (self.is_default_uncertain && is_non_production(&name)).then_some(name)
    }

    /// Checks whether a name can only mean the default, as `prod-eu` does where the telemetry says `production`, and the
    /// other way round. An alert's labels often come from Prometheus's own configuration.
    pub fn is_alias_of_default(&self, name: &str) -> bool {
        let default = self.default.as_deref().unwrap_or_default();
        let folded = fold(name);
        (default == PRODUCTION || folded == PRODUCTION)
            && is_like_production(name)
            && !is_non_production(default)
            && !self.is_default_uncertain
            && !self.is_same(Some(name), None)
            && !self.configured.contains(&folded)
            && !self.has_telemetry(&self.of(Some(name)))
    }

    /// Returns the staging, test or development environment that a Kubernetes namespace is named for, as `shop-staging`
    /// is, if it has telemetry. Kubernetes's stock alerts have no other label that tells.
    pub fn named_in(&self, namespace: &str) -> Option<String> {
        let words: Vec<String> = namespace.split('-').chain([namespace]).map(fold).collect();
        let mut reported = self.services.iter().map(|service| &service.id.environment);
        reported
            .find(|name| is_non_production(name) && words.contains(&fold(name)))
            .cloned()
    }

    /// Returns what all names of one environment have in common. It is empty for the default.
    fn key(&self, name: Option<&str>) -> String {
        let folded = fold(name.unwrap_or_default());
        let is_default = Some(&folded) == self.default.as_ref()
            || self.is_default_open && !is_non_production(&folded);
        if is_default { String::new() } else { folded }
    }

    pub fn is_same(&self, a: Option<&str>, b: Option<&str>) -> bool {
        self.key(a) == self.key(b)
    }

    /// Returns the environment that a record with this name belongs to. It need not be known yet.
    pub fn of(&self, name: Option<&str>) -> Environment {
        let key = self.key(name);
        let mut stored_as = self.names.clone();
        stored_as.retain(|known| self.key(Some(known)) == key);
        let unnamed = key.is_empty().then_some("");
        for name in name.into_iter().chain(unnamed) {
            if stored_as.iter().all(|known| known != name) {
                stored_as.push(name.to_owned());
            }
        }
        let own = if key.is_empty() {
            self.default.as_ref()
        } else {
            Some(&key)
        };
        Environment {
            name: stored_as
                .iter()
                .find(|name| Some(&fold(name)) == own)
                .cloned(),
            stored_as,
            is_uncertain_default: key.is_empty() && self.is_default_uncertain,
        }
    }

    /// Returns the environment that a caller asks for, or with no name the default.
    pub fn find(&self, name: Option<&str>) -> Result<Environment> {
        let Some(name) = name else {
            return Ok(self.of(None));
        };
        let folded = fold(name);
        if let Some(known) = self.names.iter().find(|known| fold(known) == folded) {
            return Ok(self.of(Some(known)));
        }
        if folded == Environment::DEFAULT_LABEL || folded == PRODUCTION && self.is_default_open {
            return Ok(self.of(None));
        }
        let all = self.all();
        let labels: Vec<&str> = all.iter().map(Environment::label).collect();
        Err(Problem::not_found(
            format!("There is no environment {name:?}"),
            format!("Environments: {}.", labels.join(", ")),
        ))
    }

    /// Lists the environments, the default first.
    pub fn all(&self) -> Vec<Environment> {
        let mut keys: BTreeSet<String> = self.names.iter().map(|it| self.key(Some(it))).collect();
        keys.insert(String::new());
        let spelling = |key: &String| self.names.iter().find(|name| fold(name) == *key);
        keys.iter()
            .map(|key| self.of(spelling(key).map(String::as_str)))
            .collect()
    }

    /// Checks whether any source has telemetry of the environment.
    pub fn has_telemetry(&self, environment: &Environment) -> bool {
        self.services
            .iter()
            .any(|service| environment.includes(&service.id.environment))
    }

    pub fn directory(&self, environment: &Environment) -> Directory {
        Directory::new(environment, &self.services)
    }
}
