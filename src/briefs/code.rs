//! Finds which of a deployment's changed files are named by the exceptions that came with it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use sitrep_analysis::diff;
use sitrep_analysis::exceptions::{self, Located};
use sitrep_model::format::clip;
use sitrep_model::{
    Blame, Brief, Claim, CodeChange, Commit, Deployment, DeploymentId, Environment, HOUR, Level,
    Place, Problem, Release, Result, Tab, Time, TimeDelta, View, Window,
};
use sitrep_telemetry::{LogQuery, SampleQuery};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::service::Briefs;
use crate::telemetry::tolerate_source_error;

const LOOKBACK: TimeDelta = TimeDelta::minutes(30);
/// The exceptions are read again once the time in question has moved on by this much.
const STEP: TimeDelta = TimeDelta::seconds(15);
/// A plan must open also while a source is slow.
const WAIT: Duration = Duration::from_secs(5);
const SAMPLED_SPANS: usize = 10_000;
const LOGS_READ: usize = 100;
const KINDS_EXAMINED: usize = 5;
const CHANGES_EXAMINED: usize = 2;
const FILES_NAMED: usize = 2;
const MAX_CACHED: usize = 200;

type Exceptions = Arc<Vec<Located>>;

/// The new exceptions of each deployment, as of a time.
#[derive(Default)]
pub(super) struct ExceptionCache(Mutex<HashMap<(DeploymentId, Time), Exceptions>>);

impl ExceptionCache {
    pub fn entries(&self) -> MutexGuard<'_, HashMap<(DeploymentId, Time), Exceptions>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Line numbers and messages change with every release and request, so neither tells two exceptions apart.
fn is_same(one: &Located, other: &Located) -> bool {
    one.exception.type_name == other.exception.type_name && one.files.first() == other.files.first()
}

fn sentence(
    located: &Located,
    files: &[String],
    deployment: &Deployment,
    commit: Option<&Commit>,
) -> String {
    let type_name = located
        .exception
        .type_name
        .as_deref()
        .unwrap_or("exception");
    let named = Vec::from_iter(files.iter().take(FILES_NAMED).map(|path| clip(path, 100)));
    let changer = match commit {
        Some(commit) => commit.name(),
        None => clip(&deployment.release.version, 40),
    };
    let mut text = format!(
        "The stack trace of a new {} names {}, which {changer} changed.",
        clip(type_name, 80),
        named[0]
    );
    text.extend(
        named
            .get(1)
            .map(|next| format!(" It also names the changed {next}.")),
    );
    text
}

/// Keeps one exception of each kind, the most frequent first.
fn kinds_of(found: Vec<Located>) -> Vec<Located> {
    let mut kinds: Vec<(usize, Located)> = Vec::new();
    for located in found {
        match kinds.iter_mut().find(|(_, known)| is_same(known, &located)) {
            Some((count, _)) => *count += 1,
            None => kinds.push((1, located)),
        }
    }
    kinds.sort_by_key(|(count, _)| std::cmp::Reverse(*count));
    kinds.into_iter().map(|(_, located)| located).collect()
}

impl Briefs {
    async fn span_exceptions(
        &self,
        environment: &Environment,
        service: &str,
        window: Window,
    ) -> Result<Vec<Located>> {
        let query = SampleQuery {
            window,
            favoured: Some(service.to_owned()),
            spans: SAMPLED_SPANS,
            with_logs: false,
            with_probes: false,
        };
        let sample = self.telemetry.sample(environment, query).await?;
        let mut failed = sample.spans;
        // A trace that starts just before a deployment can reach the new version.
        failed.retain(|span| {
            span.failed && span.resource.service == service && span.start < window.to
        });
        let read = move || {
            failed
                .iter()
                .filter_map(exceptions::located_in_span)
                .collect()
        };
        spawn_blocking(read).await.map_err(Problem::internal)
    }

    /// Reads the newest error logs, or only those that have `text`.
    async fn logged_exceptions(
        &self,
        environment: &Environment,
        service: &str,
        window: Window,
        text: Option<String>,
    ) -> Result<Vec<Located>> {
        let query = LogQuery {
            service: Some(service.to_owned()),
            level: Some(Level::Error),
            text,
            limit: LOGS_READ,
            ..LogQuery::all_in(window)
        };
        let found = self.telemetry.search_logs(environment, query).await?;
        Ok(found
            .items
            .iter()
            .filter_map(exceptions::located_in_log)
            .collect())
    }

    /// Lists the kinds of exception in a deployment's last half hour up to `until` that the hour before the deployment lacks.
    async fn new_exceptions(
        &self,
        environment: &Environment,
        deployment: &Deployment,
        until: Time,
    ) -> Result<Vec<Located>> {
        let Release { service, time, .. } = &deployment.release;
        let since = Window {
            from: (until - LOOKBACK).max(*time),
            to: until,
        };
        let mut found = self.span_exceptions(environment, service, since).await?;
        found.extend(
            self.logged_exceptions(environment, service, since, None)
                .await?,
        );
        if found.is_empty() {
            return Ok(found);
        }
        let before = Window::ending(*time, HOUR);
        let usual = kinds_of(self.span_exceptions(environment, service, before).await?);
        let unusual = kinds_of(found)
            .into_iter()
            .filter(|kind| !usual.iter().any(|it| is_same(it, kind)));
        let mut new = Vec::new();
        for kind in Vec::from_iter(unusual.take(KINDS_EXAMINED)) {
            // By its type, as a rare exception is not among the newest logs.
            let logged = self
                .logged_exceptions(
                    environment,
                    service,
                    before,
                    kind.exception.type_name.clone(),
                )
                .await?;
            if !logged.iter().any(|it| is_same(it, &kind)) {
                new.push(kind);
            }
        }
        Ok(new)
    }

    async fn cached_exceptions(
        &self,
        environment: &Environment,
        deployment: &Deployment,
        until: Time,
    ) -> Result<Exceptions> {
        let service = self
            .telemetry
            .recorded_service(environment.name.as_deref(), &deployment.release.service)
            .await?;
        let history = self.changes.history(&service).await?;
        let replaced_at = history
            .iter()
            .map(|it| it.release.time)
            .filter(|time| *time > deployment.release.time)
            .min();
        let until = replaced_at.unwrap_or(until).min(until);
        if until <= deployment.release.time {
            return Ok(Exceptions::default());
        }
        let key = (deployment.id.clone(), until.floor(STEP));
        if let Some(known) = self.exceptions.entries().get(&key) {
            return Ok(known.clone());
        }
        let found = timeout(WAIT, self.new_exceptions(environment, deployment, until)).await;
        // Without both periods, nothing can be called new.
        let found =
            Arc::new(tolerate_source_error(found.unwrap_or(Ok(Vec::new())))?.unwrap_or_default());
        let mut entries = self.exceptions.entries();
        if entries.len() >= MAX_CACHED {
            entries.clear();
        }
        entries.insert(key, found.clone());
        Ok(found)
    }

    /// Gives a deployment its diff, and returns its commits. The files that a new exception names, as of `until`, lead the
    /// diff, and their commits lead the list. The claim links to the deployment in `place`.
    pub(crate) async fn read_code(
        &self,
        environment: &Environment,
        deployment: &mut Deployment,
        until: Time,
        place: &View,
    ) -> Result<CodeChange> {
        let mut code = CodeChange {
            range: self.changes.commit_range(&deployment.id).await?,
            named_files: None,
        };
        deployment.release.diff = self.changes.diff(&deployment.id).await?;
        let text = deployment.release.diff.clone().unwrap_or_default();
        let changed = Vec::from_iter(
            diff::files(&text)
                .into_iter()
                .map(|file| file.path)
                .filter(|path| path.contains('.')),
        );
        if changed.is_empty() {
            return Ok(code);
        }
        let new = self
            .cached_exceptions(environment, deployment, until)
            .await?;
        let mut matches = new
            .iter()
            .map(|it| (it, exceptions::changed_among(&it.files, &changed)));
        let Some((located, files)) = matches.find(|(_, files)| !files.is_empty()) else {
            return Ok(code);
        };
        let mut commit = None;
        if let Some(Ok(range)) = &mut code.range {
            let rank = |commit: &Commit| files.iter().position(|path| commit.files.contains(path));
            range
                .commits
                .sort_by_key(|commit| rank(commit).unwrap_or(usize::MAX));
            commit = range
                .commits
                .first()
                .filter(|first| !range.is_reversal && rank(first) == Some(0));
        }
        let view = View {
            service: Some(deployment.release.service.clone()),
            deployment: Some(deployment.id.clone()),
            ..place.linked_to(Tab::Deployments)
        };
        code.named_files = Some(Claim::new(
            sentence(located, &files, deployment, commit),
            view.href(),
        ));
        deployment.release.diff = Some(diff::with_first(&text, &files));
        Ok(code)
    }

    /// Puts the changed files that new exceptions name at the head of their suspects' evidence.
    pub(super) async fn name_files(
        &self,
        environment: &Environment,
        brief: &mut Brief,
    ) -> Result<()> {
        let page = View::parse(&brief.summary.link).unwrap_or_else(|_| View::at(Place::Explore));
        let plausible = brief
            .changes
            .iter_mut()
            .filter(|it| it.blame != Blame::Unlikely);
        for weighed in plausible.take(CHANGES_EXAMINED) {
            let mut deployment = weighed.change.clone();
            let code = self
                .read_code(environment, &mut deployment, brief.window.to, &page)
                .await?;
            let suspect = brief
                .suspects
                .iter_mut()
                .find(|it| it.service == deployment.release.service);
            if let (Some(suspect), Some(claim)) = (suspect, &code.named_files) {
                suspect.evidence.insert(0, claim.clone());
            }
            weighed.named_files = code.named_files;
        }
        Ok(())
    }
}
