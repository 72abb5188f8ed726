//! Whether a rollback's target is what now serves. Without that, good figures say nothing of the rollback.

use sitrep_executors::Progress;
use sitrep_model::{Approval, Recovery, Release, Result, Rollback, Time, TimeDelta, Window};
use sitrep_telemetry::VersionSeen;

use super::criteria::{Recoveries, evaluation_window};
use super::store::rows::find_exact;

/// How long after a pipeline's report the new version may first show in telemetry.
const REPORT_LEAD: TimeDelta = TimeDelta::minutes(3);

/// What telemetry says of a service's versions. It may name them differently from the deploy system.
struct Sightings<'a> {
    versions: &'a [VersionSeen],
    /// The deployments before the rollback, newest first. It is empty where an executor keeps its own history.
    history: &'a [Release],
    began_at: Time,
}

impl<'a> Sightings<'a> {
    fn last_seen(&self, version: &str) -> Option<Time> {
        let seen = self.versions.iter().find(|seen| seen.version == version)?;
        Some(seen.last_seen)
    }

    /// Returns the version that telemetry had as the newest at that time.
    fn reported_at(&self, time: Time) -> Option<&'a str> {
        let is_reported =
            |release: &&Release| release.time <= time && self.last_seen(&release.version).is_some();
        self.history
            .iter()
            .find(is_reported)
            .map(|release| release.version.as_str())
    }

    /// Returns telemetry's name for a rollback's target, if that is known.
    fn name_of_target(&self, rollback: &'a Rollback) -> Option<&'a str> {
        let target = rollback.to_version.as_str();
        if self.last_seen(target).is_some() {
            return Some(target);
        }
        if self.last_seen(rollback.plain_target()).is_some() {
            return Some(rollback.plain_target());
        }
        let deployed = self
            .history
            .iter()
            .find(|release| release.version == target)?;
        self.reported_at(deployed.time + REPORT_LEAD)
            .filter(|name| *name != rollback.from_version)
    }

    /// Says how the versions that report in the window contradict the rollback, if they do.
    fn contradiction(&self, rollback: &'a Rollback, window: Window) -> Option<String> {
        let Rollback {
            service,
            from_version,
            to_version,
            ..
        } = rollback;
        let target = self.name_of_target(rollback);
        let replaced = match self.last_seen(from_version) {
            Some(_) => from_version.as_str(),
            None => self.reported_at(self.began_at)?,
        };
        // Telemetry cannot tell two deployments apart that report one version.
        let is_only_version = self.versions.len() == 1 && replaced != from_version;
        if target == Some(replaced) || is_only_version {
            return None;
        }
        let replaced_until = self.last_seen(replaced)?;
        // Instances of the old version may drain early in the window.
        if replaced_until >= window.from + window.length() / 2 {
            return Some(format!(
                "{service} still reports {replaced}, so the rollback to {to_version} has not taken effect."
            ));
        }
        let names_one_now = self
            .versions
            .iter()
            .any(|seen| seen.last_seen >= window.from && seen.version != replaced);
        let is_missing = match target.and_then(|target| self.last_seen(target)) {
            // A service that named its version up to the rollback is expected to name it afterwards too.
            Some(time) => {
                time < window.from
                    && (names_one_now || replaced_until >= self.began_at - window.length())
            }
            None => names_one_now && replaced == from_version,
        };
        is_missing.then(|| {
            format!("{service} does not report {to_version}, so the rollback has not taken effect.")
        })
    }
}

impl Recoveries {
    /// Describes a service of the plan whose telemetry shows another version than its target.
    pub(super) async fn other_version_in_telemetry(
        &self,
        now: Time,
        approval: &Approval,
        recovery: &Recovery,
    ) -> Result<Option<String>> {
        let window = evaluation_window(now, approval.conditions.soak_time);
        let began_at = recovery.began_at;
        for step in approval.steps() {
            let rollback = &step.command.rollback;
            let service = &self.targets.service_of(rollback).await?;
            let versions = self.telemetry.sources().versions(&service.ids).await?;
            let mut history = Vec::new();
            if !self.targets.keeps_history(service) {
                let deployments = self.changes.history(service).await?;
                history.extend(deployments.into_iter().map(|deployment| deployment.release));
                history.retain(|release| release.time < began_at);
            }
            let sightings = Sightings {
                versions: &versions,
                history: &history,
                began_at,
            };
            if let Some(why) = sightings.contradiction(rollback, window) {
                return Ok(Some(why));
            }
        }
        Ok(None)
    }

    /// Describes a service of the plan that does not run its target, by its telemetry or by its deploy system.
    pub(super) async fn target_not_serving(
        &self,
        now: Time,
        approval: &Approval,
        recovery: &Recovery,
    ) -> Result<Option<String>> {
        if let Some(why) = self
            .other_version_in_telemetry(now, approval, recovery)
            .await?
        {
            return Ok(Some(why));
        }
        // An executor compares what runs with the exact payload.
        let exact = find_exact(self.db.reader(), &approval.id).await?;
        for step in exact.steps() {
            if let Some(executor) = self.targets.executor_of(&step.command).await?
                && let Ok(Some(Progress::Elsewhere(description))) =
                    executor.progress(&step.command).await
            {
                return Ok(Some(format!(
                    "What was rolled back to is no longer what runs. {description}"
                )));
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use sitrep_model::{MINUTE, Origin};

    use super::*;

    /// Judges a rollback at minute 100 on the ten minutes after it. `seen` has the minute in which each version was
    /// last seen, and `deployed` that of each deployment, oldest first.
    fn judge(from: &str, to: &str, deployed: &[(&str, i64)], seen: &[(&str, i64)]) -> String {
        let at = |minute| Time::MIN + minute * MINUTE;
        let rollback = Rollback {
            service: "shop".into(),
            environment: None,
            from_version: from.into(),
            to_version: to.into(),
        };
        let versions = Vec::from_iter(seen.iter().map(|(version, minute)| VersionSeen {
            service: sitrep_model::ServiceId::named("shop"),
            records: 1,
            version: (*version).into(),
            first_seen: at(0),
            last_seen: at(*minute),
        }));
        let history = Vec::from_iter(deployed.iter().rev().map(|(version, minute)| Release {
            service: "shop".into(),
            version: (*version).into(),
            time: at(*minute),
            message: String::new(),
            author: None,
            diff: None,
            origin: Origin::Telemetry,
        }));
        let sightings = Sightings {
            versions: &versions,
            history: &history,
            began_at: at(100),
        };
        sightings
            .contradiction(
                &rollback,
                Window {
                    from: at(100),
                    to: at(110),
                },
            )
            .unwrap_or_default()
    }

    #[test]
    fn the_target_has_to_serve_and_the_replaced_version_has_to_be_gone() {
        let judge = |seen| judge("v3", "v1", &[("v1", 0), ("v2", 30), ("v3", 60)], seen);
        assert_eq!(judge(&[("v1", 109), ("v3", 101)]), "");
        for seen in [
            &[("v1", 30), ("v3", 109)][..],
            &[("v1", 109), ("v3", 109)],
            &[("v3", 109)],
        ] {
            assert!(judge(seen).contains("still reports v3"), "{seen:?}");
        }
        for seen in [
            &[("v1", 30), ("v2", 109), ("v3", 99)][..],
            &[("v2", 109), ("v3", 99)],
            &[("v1", 30), ("v3", 99)],
        ] {
            assert!(judge(seen).contains("does not report v1"), "{seen:?}");
        }
    }

    #[test]
    fn a_pipelines_own_names_are_matched_with_the_versions_that_reported_then() {
        let deployed = [
            ("abc", 0),
            ("1.0", 1),
            ("2.0", 59),
            ("def", 60),
            ("ghi", 90),
        ];
        assert_eq!(
            judge("ghi", "abc", &deployed, &[("1.0", 109), ("2.0", 99)]),
            ""
        );
        let unchanged = [("1.0", 59), ("2.0", 109)];
        assert!(judge("ghi", "abc", &deployed, &unchanged).contains("still reports 2.0"));
        assert_eq!(
            judge("ghi", "def", &deployed, &unchanged),
            "",
            "both commits report 2.0"
        );
    }

    #[test]
    fn telemetry_that_cannot_tell_the_versions_apart_contradicts_nothing() {
        assert_eq!(judge("v2", "v1", &[], &[]), "");
        assert_eq!(
            judge("v2", "v1", &[], &[("v1", 2), ("v2", 5)]),
            "",
            "only a start-up log names one"
        );
        assert_eq!(judge("v2", "v2@7", &[], &[("v1", 2), ("v2", 109)]), "");
        assert_eq!(
            judge(
                "def",
                "abc",
                &[("abc", 0), ("1.0", 50), ("def", 60)],
                &[("1.0", 109)]
            ),
            ""
        );
    }
}
