//! When a rollback's target ran, and what the rollback takes back.

use sitrep_model::{Deployment, MINUTE, RollbackCommand, Time, TimeDelta, Window};
use sitrep_telemetry::VersionSeen;

/// How much of a run's end stands for how the version did.
const END_LENGTH: TimeDelta = TimeDelta::minutes(30);
/// How far apart a deploy system's record and Sitrep's own can be for one deployment.
const REPORT_LAG: TimeDelta = TimeDelta::minutes(3);

pub(super) struct TargetRun {
    /// Its `service.version`, if that tells its telemetry from the live version's.
    pub version: Option<String>,
    pub window: Window,
}

/// Returns the time from a version's last deployment to the next. `history` is newest first.
fn last_run_in(history: &[Deployment], version: &str) -> Option<Window> {
    let pair = history
        .windows(2)
        .find(|pair| pair[1].release.version == version)?;
    Some(Window {
        from: pair[1].release.time,
        to: pair[0].release.time,
    })
}

impl TargetRun {
    /// Goes by the target's name where telemetry knows it, and else by the times at which it was deployed and replaced.
    pub fn find(
        command: &RollbackCommand,
        history: &[Deployment],
        versions: &[VersionSeen],
    ) -> Option<TargetRun> {
        let name = &command.rollback.to_version;
        let sightings = versions.iter().filter(|seen| seen.version == *name);
        let seen = sightings.map(|seen| Window {
            from: seen.first_seen,
            to: seen.last_seen,
        });
        if let Some(window) = seen.reduce(Window::union) {
            return Some(TargetRun {
                version: Some(name.clone()),
                window: Window {
                    from: window.from.floor(MINUTE),
                    to: window.to.floor(MINUTE) + MINUTE,
                },
            });
        }
        let listed = command.live.targets.iter().find(|it| it.version == *name);
        let run = listed.and_then(|target| target.last_run);
        let run = run.or_else(|| last_run_in(history, name))?;
        // Only whole minutes are all the target's.
        let window = Window {
            from: run.from.ceil(MINUTE),
            to: run.to.floor(MINUTE),
        };
        (window.from < window.to).then_some(TargetRun {
            version: None,
            window,
        })
    }

    /// Returns the whole minutes of it before that time, or all of it if there are none.
    pub fn until(&self, time: Time) -> TargetRun {
        let to = self.window.to.min(time).floor(MINUTE);
        TargetRun {
            version: self.version.clone(),
            window: Window {
                to: if to > self.window.from {
                    to
                } else {
                    self.window.to
                },
                ..self.window
            },
        }
    }

    /// Returns its last minutes, or its part of the trouble if it served through some of that.
    pub fn end(&self, trouble: Window) -> Window {
        let mut from = self.window.from.max(self.window.to - END_LENGTH);
        if self.window.to - trouble.from >= 3 * MINUTE {
            from = from.max(trouble.from);
        }
        Window {
            from,
            ..self.window
        }
    }
}

/// Returns the deployments since the target's, newest first. Where those cannot be told, it is the live one.
pub(super) fn undone_by(
    command: &RollbackCommand,
    mut history: Vec<Deployment>,
    run: Option<&TargetRun>,
) -> Vec<Deployment> {
    let target = &command.rollback.to_version;
    let by_name = history.iter().position(|it| it.release.version == *target);
    let by_time = || {
        let replaced_at = run?.window.to - REPORT_LAG;
        Some(history.partition_point(|it| it.release.time >= replaced_at))
    };
    let count = by_name.or_else(by_time).unwrap_or(1).max(1);
    history.truncate(count);
    history
}
