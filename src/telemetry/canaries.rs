//! Tells a canary, which serves beside the stable version, from a version that has replaced it.

use std::collections::BTreeMap;

use sitrep_model::results::Canary;
use sitrep_model::{MINUTE, Metric, Origin, Result, Series, Service, Time, TimeDelta, Window};

use super::service::{Measure, Telemetry, recent};

/// Two versions that overlap for less than this are a rollout under way.
const ROLLOUT: TimeDelta = TimeDelta::minutes(2);
/// A version that served this many requests while the other served none had the service to itself.
const REQUESTS_ALONE: f64 = 20.0;
/// The most of the requests that a canary serves. It leaves an even split some room for chance.
const LARGEST_SHARE: f64 = 0.55;

/// A version that serves about half of the requests or more, although a newer one has been deployed.
pub struct Stable {
    pub version: String,
    pub canary: Canary,
}

fn requests_by_step(rate: &Series) -> BTreeMap<Time, f64> {
    let minutes = rate.step.ratio(MINUTE);
    let busy = rate.points.iter().filter(|(_, rate)| *rate > 0.0);
    busy.map(|(time, rate)| (*time, rate * minutes)).collect()
}

impl Telemetry {
    async fn requests(
        &self,
        now: Time,
        service: &Service,
        version: &str,
        window: Window,
    ) -> Result<BTreeMap<Time, f64>> {
        let measure = Measure {
            version: Some(version),
            ..Measure::of(service, &Metric::RequestRate)
        };
        Ok(requests_by_step(
            &self.series_of(now, measure, window).await?,
        ))
    }

    /// Checks whether `stable` kept serving all through the window in which `newer` ran.
    pub(crate) async fn served_beside(
        &self,
        service: &Service,
        stable: &str,
        newer: &str,
        window: Window,
    ) -> Result<bool> {
        let of_stable = self.requests(Time::MAX, service, stable, window).await?;
        let of_newer = self.requests(Time::MAX, service, newer, window).await?;
        let alone = of_newer
            .iter()
            .filter(|(time, _)| !of_stable.contains_key(time));
        let alone: f64 = alone.map(|(_, requests)| requests).sum();
        let all: f64 = of_newer.values().sum();
        Ok(!of_stable.is_empty() && alone < REQUESTS_ALONE && alone <= all / 2.0)
    }

    /// Returns the stable version, if the service's newest deployment is a canary at that time.
    pub async fn stable_version(
        &self,
        now: Time,
        service: &Service,
        at: Time,
    ) -> Result<Option<Stable>> {
        let window = recent(at);
        let mut versions = self.sources().versions(&service.ids).await?;
        let reporting = versions.iter().filter(|seen| seen.last_seen >= window.from);
        if versions.len() < 2 || reporting.count() == 0 {
            return Ok(None);
        }
        let history = self.changes.history(service).await?;
        let mut releases = history
            .into_iter()
            .map(|it| it.release)
            .filter(|it| it.time <= at);
        let Some(release) = releases.next() else {
            return Ok(None);
        };
        versions.retain(|seen| seen.version == release.version || seen.last_seen >= at - ROLLOUT);
        let is_seen = |version: &String| versions.iter().any(|seen| seen.version == *version);
        // The version before may be an earlier canary, which this one has replaced.
        let mut earlier = releases.map(|earlier| earlier.version);
        let Some(stable) = earlier.find(|version| *version != release.version && is_seen(version))
        else {
            return Ok(None);
        };
        if release.origin == Origin::Rollback
            || at - release.time <= ROLLOUT
            || !is_seen(&release.version)
        {
            return Ok(None);
        }
        let since = Window {
            from: window.from.max(release.time.ceil(MINUTE)),
            ..window
        };
        let of_stable: f64 = self
            .requests(now, service, &stable, since)
            .await?
            .values()
            .sum();
        let of_canary: f64 = self
            .requests(now, service, &release.version, since)
            .await?
            .values()
            .sum();
        // An empty sum is -0.
        let share = of_canary.abs() / (of_stable + of_canary);
        Ok((share <= LARGEST_SHARE).then(|| Stable {
            version: stable,
            canary: Canary {
                version: release.version,
                percent_of_requests: (1000.0 * share).round() / 10.0,
            },
        }))
    }
}
