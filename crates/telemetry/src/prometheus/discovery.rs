//! Finds the services that have reported, and the names of their series.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{MutexGuard, PoisonError};

use futures::future::try_join_all;
use sitrep_model::{MINUTE, Result, ServiceId, Time, Window};

use super::client::{Prometheus, time_of};
use super::identity::{Identity, Labels, TARGET_INFO, describes, target_of};
use super::operations;
use super::promql::{SeriesSet, duration};
use crate::endpoint::CachePolicy;
use crate::source::VersionSeen;

const MAX_SERVICES: usize = 20_000;

/// Each service that was found, with the names that the labels of its series give it. Those differ from its own name
/// where only `target_info` has that.
pub type KnownServices = BTreeMap<ServiceId, BTreeSet<String>>;

/// The series that may be a service's.
pub struct Catalogue {
    /// Each name of a series, with the matchers under which it was found.
    pub names: BTreeMap<String, Vec<String>>,
    /// The service's `target_info`.
    pub info: SeriesSet,
}

/// The first and the last sample of a sender.
struct Sighting {
    labels: Labels,
    first: Time,
    last: Time,
}

impl Prometheus {
    fn known_services(&self) -> MutexGuard<'_, KnownServices> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn catalogue(&self, service: &[ServiceId]) -> Result<Catalogue> {
        let mut stated = BTreeSet::new();
        for id in service {
            stated.insert(id.name.clone());
            stated.extend(self.known_services().get(id).into_iter().flatten().cloned());
        }
        let mut names: BTreeMap<String, Vec<String>> = BTreeMap::new();
        if stated.is_empty() {
            let info = SeriesSet::all();
            return Ok(Catalogue { names, info });
        }
        let recent = *self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        let selectors = self.labels.selectors(&stated);
        let lookups = selectors
            .iter()
            .map(|selector| self.series_names(selector, recent, CachePolicy::Long));
        let found = try_join_all(Vec::from_iter(lookups)).await?;
        for (selector, found) in selectors.iter().zip(found) {
            for name in found {
                names.entry(name).or_default().push(selector.clone());
            }
        }
        let any = selectors.iter().map(|it| SeriesSet::matching(it));
        let any = any.reduce(|all, next| all.or(&next));
        let info = SeriesSet::named(TARGET_INFO).and(&any.unwrap_or_else(SeriesSet::all));
        Ok(Catalogue { names, info })
    }

    /// Lists the services and versions of the senders that have a `target_info` or a histogram of durations.
    pub async fn discover(&self, window: Window) -> Result<Vec<VersionSeen>> {
        let counts = operations::count_names_matcher();
        let mut names = self
            .series_names(&counts, window, CachePolicy::Never)
            .await?;
        if self.labels.is_configured {
            names.insert("up".to_owned());
        }
        let infos = self.sightings(TARGET_INFO, window).await?;
        let mut by_target: BTreeMap<_, Vec<&Labels>> = BTreeMap::new();
        let mut seen = Vec::new();
        for info in &infos {
            let labels = &info.labels;
            by_target.entry(target_of(labels)).or_default().push(labels);
            if let Some(identity) = self.labels.identify(labels, Some(labels)) {
                self.remember(&identity.service, self.labels.stated_names(labels, true));
                seen.push(info.of(identity));
            }
        }
        for name in names {
            for series in self.sightings(&name, window).await? {
                let labels = &series.labels;
                let infos = by_target.get(&target_of(labels)).into_iter().flatten();
                let infos: Vec<_> = infos.filter(|info| describes(info, labels)).collect();
                // A target with several has changed within the window, and only they say when.
                if infos.len() > 1 {
                    continue;
                }
                let info = infos.first().map(|info| **info);
                if let Some(identity) = self.labels.identify(labels, info) {
                    let stated = self.labels.stated_names(labels, info.is_some());
                    self.remember(&identity.service, stated.into_iter().take(1).collect());
                    seen.push(series.of(identity));
                }
            }
        }
        Ok(seen)
    }

    fn remember(&self, service: &ServiceId, names: Vec<&str>) {
        let mut known = self.known_services();
        if known.len() < MAX_SERVICES || known.contains_key(service) {
            let all = known.entry(service.clone()).or_default();
            all.extend(names.into_iter().map(str::to_owned));
        }
    }

    async fn sightings(&self, name: &str, window: Window) -> Result<Vec<Sighting>> {
        let window = window.aligned(MINUTE);
        let newest = format!(
            "(max by ({}) {})[{}:1m]",
            self.labels.of_sender(&BTreeSet::new()),
            SeriesSet::named(name).each(|selector| format!("timestamp({selector})")),
            duration(window.length()),
        );
        let [earliest, latest] = ["min", "max"].map(|end| format!("{end}_over_time({newest})"));
        let firsts = self.query(&earliest, window.to, CachePolicy::Never).await?;
        let lasts = self.query(&latest, window.to, CachePolicy::Never).await?;
        let sighting = |(labels, last): (Labels, f64)| Sighting {
            first: time_of(firsts.get(&labels).copied().unwrap_or(last)),
            last: time_of(last),
            labels,
        };
        Ok(lasts.into_iter().map(sighting).collect())
    }
}

impl Sighting {
    fn of(&self, Identity { service, version }: Identity) -> VersionSeen {
        VersionSeen {
            service,
            version,
            first_seen: self.first,
            last_seen: self.last,
            // One for each minute, which weighs a service by its replicas.
            records: ((self.last - self.first) / MINUTE).unsigned_abs() + 1,
        }
    }
}
