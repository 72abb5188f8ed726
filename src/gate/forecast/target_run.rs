//! When a rollback's target ran, and what the rollback takes back.

use sitrep_model::{Deployment, MINUTE, RollbackCommand, TimeDelta, Window};
use sitrep_telemetry::VersionSeen;

/// How much of a run's end stands for how the version did.
const END_LENGTH: TimeDelta = TimeDelta::minutes(30);
/// How far apart a deploy system's record and Sitrep's own can be for one deployment.
const REPORT_LAG: TimeDelta = TimeDelta::minutes(3);

pub(super) struct TargetRun {
    /// Its `service.version`, if that tells its telemetry from the live version's.
    pub version: Option<String>,
    /// All of its time. With a `version`, others may have run in it too.
    pub window: Window,
    /// The whole minutes from its last deployment to the next, in which no other version ran.
    pub alone: Option<Window>,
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

/// Finds when the target was last the deployed version, by the deploy system's history or by Sitrep's.
fn last_deployed(command: &RollbackCommand, history: &[Deployment]) -> Option<Window> {
    let rollback = &command.rollback;
    let targets = &command.live.targets;
    let listed = targets
        .iter()
        .position(|it| it.version == rollback.to_version);
    let mut run = listed.and_then(|index| targets[index].last_run);
    if run.is_none() && !rollback.keeps_version() {
        // The deploy system's previous version is telemetry's previous one, whatever each calls it.
        let previous = history.get(1).filter(|_| listed == Some(0));
        run = last_run_in(history, rollback.plain_target())
            .or_else(|| last_run_in(history, &previous?.release.version));
    }
    let minutes = Window {
        from: run?.from.ceil(MINUTE),
        to: run?.to.floor(MINUTE),
    };
    (minutes.from < minutes.to).then_some(minutes)
}

/// Returns the last minutes of a run, or its part of the trouble if it lasted through some of that.
pub(super) fn end_of(run: Window, trouble: Window) -> Window {
    let mut from = run.from.max(run.to - END_LENGTH);
    if run.to - trouble.from >= 3 * MINUTE {
        from = from.max(trouble.from);
    }
    Window { from, ..run }
}

impl TargetRun {
    /// Goes by the target's name where telemetry knows it, and else by the times at which it was deployed and replaced.
    pub fn find(
        command: &RollbackCommand,
        history: &[Deployment],
        versions: &[VersionSeen],
    ) -> Option<TargetRun> {
        let rollback = &command.rollback;
        let name = rollback.plain_target();
        let alone = last_deployed(command, history);
        let sighting = versions
            .iter()
            .find(|seen| !rollback.keeps_version() && seen.version == name);
        let seen = sighting.map(|seen| Window {
            from: seen.first_seen.floor(MINUTE),
            to: seen.last_seen.floor(MINUTE) + MINUTE,
        });
        Some(TargetRun {
            version: seen.map(|_| name.to_owned()),
            window: seen.or(alone)?,
            alone,
        })
    }
}

/// Counts the deployments since the target's, in a history that is newest first. It is `None` if they cannot be told.
pub(super) fn count_undone(
    command: &RollbackCommand,
    history: &[Deployment],
    run: Option<&TargetRun>,
) -> Option<usize> {
    let target = command.rollback.plain_target();
    let by_name = history.iter().position(|it| it.release.version == target);
    by_name.or_else(|| {
        let replaced_at = run?.window.to - REPORT_LAG;
        Some(history.partition_point(|it| it.release.time >= replaced_at))
    })
}

/// Returns the live version if telemetry knows it, and the target stopped in the first half of its time. A canary's
/// stable version goes on reporting.
pub(super) fn sole_version<'a>(
    command: &'a RollbackCommand,
    newest: Option<&Deployment>,
    versions: &[VersionSeen],
) -> Option<&'a str> {
    let last_seen = |name: &str| Some(versions.iter().find(|seen| seen.version == name)?.last_seen);
    let live = command.rollback.from_version.as_str();
    let deployed = newest?.release.time;
    let live_for = last_seen(live)? - deployed;
    let beside_for = last_seen(command.rollback.plain_target())? - deployed;
    (live_for > TimeDelta::ZERO && beside_for < live_for / 2).then_some(live)
}
