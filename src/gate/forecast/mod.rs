//! Reads what a forecast goes by, and gives each step of a plan its forecast. A source that is down or slow makes it
//! unknown, and never stands in the way of a rollback.

mod aftermath;
mod reader;
mod risks;
mod target_run;

use std::time::Duration;

use futures::future::{join_all, try_join};
use sitrep_analysis::forecast::{Observed, Outlook, Traffic, failures_starting_in, outlook};
use sitrep_analysis::profile::Traces;
use sitrep_model::{
    Brief, Deployment, ENDPOINT_KEY, Environment, Forecast, HOUR, Incident, MINUTE, Place,
    PlanStep, Problem, Result, RollbackCommand, Service, Share, Time, View, Window,
};
use sitrep_telemetry::SampleQuery;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use self::reader::{Reader, Scope};
use self::target_run::{TargetRun, count_undone, sole_version};
use super::service::Gate;
use crate::incidents::Subject;
use crate::telemetry::{recent, tolerate_source_error};

/// With the wait for the brief, it stays within the time that a tool's call may take.
const READ_LIMIT: Duration = Duration::from_secs(6);
const BRIEF_WAIT: Duration = Duration::from_secs(6);
const SAMPLED_SPANS: usize = 20_000;

/// Returns what was read, or else why it could not be, in a sentence.
async fn in_time<T>(read: impl Future<Output = Result<T>>) -> Result<Result<T, String>> {
    let Ok(answer) = timeout(READ_LIMIT, read).await else {
        return Ok(Err("The telemetry took too long to read.".to_owned()));
    };
    let answer = tolerate_source_error(answer)?;
    Ok(answer.map_err(|problem| format!("{}.", problem.message.trim_end_matches('.'))))
}

/// One step's rollback, with what is known of it before any telemetry is read.
struct Case<'a> {
    reader: Reader<'a>,
    command: &'a RollbackCommand,
    service: Service,
    /// `None` if nothing says when the target ran.
    run: Option<TargetRun>,
    /// Newest first.
    undone: Vec<Deployment>,
    /// The live version, if it has replaced the target. The last minutes can still hold the target's requests.
    sole_version: Option<&'a str>,
    restores_config: bool,
}

impl Case<'_> {
    /// Reads a service's requests now, and when the target last ran.
    async fn compare(&self, service: &Service, trouble: Window) -> Result<(Traffic, Traffic)> {
        let is_own = service.name == self.service.name;
        let live = self.sole_version.filter(|_| is_own);
        let current = self.reader.requests(service, live, self.lately(trouble));
        let target = async {
            let Some(run) = &self.run else {
                return Ok(Traffic::default());
            };
            if is_own {
                let version = run.version.as_deref();
                return self
                    .reader
                    .requests(service, version, run.end(trouble))
                    .await;
            }
            // Another service's telemetry does not say which version answered it, so only the time before counts.
            let replaced_at = self.undone.last().map(|first| first.release.time);
            let alone = run.until(replaced_at.unwrap_or(Time::MAX));
            self.reader
                .requests(service, None, alone.end(trouble))
                .await
        };
        try_join(current, target).await
    }

    /// Returns the last minutes, without any from before the trouble or the newest deployment.
    fn lately(&self, trouble: Window) -> Window {
        let lately = recent(self.reader.now);
        let deployed = self.undone.first().map(|newest| newest.release.time);
        let start = trouble.from.max(deployed.unwrap_or(Time::MIN).ceil(MINUTE));
        Window {
            from: lately.from.max(start.min(lately.to - 2 * MINUTE)),
            ..lately
        }
    }

    async fn is_target_alone(&self) -> Result<bool> {
        let Some(version) = self.run.as_ref().and_then(|run| run.version.as_deref()) else {
            return Ok(false);
        };
        let all = Scope::of(&self.service.ids, recent(self.reader.now));
        let own = Scope {
            version: Some(version),
            ..all
        };
        let (all, own) = try_join(
            self.reader.requests_by(all, ENDPOINT_KEY),
            self.reader.requests_by(own, ENDPOINT_KEY),
        )
        .await?;
        // A version that has only just been deployed may not have reported yet.
        let has_had_time = self
            .undone
            .first()
            .is_some_and(|newest| newest.release.time < recent(self.reader.now).from);
        Ok(has_had_time && own.requests() > 0.0 && own.requests() >= all.requests())
    }

    async fn origins(&self, affected: &str, window: Window) -> Result<Share> {
        let query = SampleQuery {
            window,
            favoured: Some(affected.to_owned()),
            spans: SAMPLED_SPANS,
            with_logs: false,
            with_probes: false,
        };
        let sample = self
            .reader
            .telemetry
            .sample(&self.service.environment, query);
        // A forecast can do without traces.
        let sample = tolerate_source_error(sample.await)?.unwrap_or_default();
        let affected = affected.to_owned();
        let service = self.service.name.clone();
        let spared = self.run.as_ref().and_then(|run| run.version.clone());
        let count = move || {
            failures_starting_in(
                &Traces::from(sample),
                &affected,
                &service,
                spared.as_deref(),
            )
        };
        spawn_blocking(count).await.map_err(Problem::internal)
    }

    /// `alerting` is the incident's service.
    async fn outlook(&self, brief: Option<&Brief>, alerting: Option<&str>) -> Result<Outlook> {
        let trouble = brief.map_or(recent(self.reader.now), |brief| brief.episode);
        let mut affected = self.service.clone();
        let (mut current, mut target) = self.compare(&affected, trouble).await?;
        let shows_trouble = current.is_failing() || current.slower_than(&target).is_some();
        if let Some(name) = alerting.filter(|name| !shows_trouble && *name != affected.name) {
            let environment = self.service.environment.name.as_deref();
            affected = self
                .reader
                .telemetry
                .recorded_service(environment, name)
                .await?;
            (current, target) = self.compare(&affected, trouble).await?;
        }
        let origins = if current.is_failing() {
            self.origins(&affected.name, self.lately(trouble)).await?
        } else {
            Share::default()
        };
        let mut outlook = outlook(&Observed {
            rollback: &self.command.rollback,
            undone: &self.undone,
            restores_config: self.restores_config,
            brief,
            affected: &affected.name,
            current: &current,
            target: &target,
            origins,
            is_target_alone: self.is_target_alone().await?,
        });
        outlook
            .link
            .get_or_insert_with(|| self.link_to_figures(&affected));
        Ok(outlook)
    }

    /// Links to a service's charts by version, or else by endpoint, from the target's last minutes until now.
    fn link_to_figures(&self, service: &Service) -> String {
        let lately = recent(self.reader.now);
        let since = self.run.as_ref().map_or(lately, |run| run.end(lately));
        let has_versions = service.name == self.service.name
            && self.run.as_ref().is_some_and(|run| run.version.is_some());
        let key = if has_versions {
            "service.version"
        } else {
            ENDPOINT_KEY
        };
        let view = View {
            group_by: Some(key.to_owned()),
            ..self.reader.metrics_view(service, since.union(lately))
        };
        view.href()
    }
}

impl Gate {
    /// Returns what the incident's page, or else the service's, shows, so that the forecast shares its brief.
    fn subject(
        now: Time,
        environment: &Environment,
        incident: Option<&Incident>,
        service: &str,
    ) -> Subject {
        if let Some(incident) = incident.filter(|incident| incident.ended_at.is_none()) {
            let view = View::at(Place::Incident(incident.id.clone()));
            return Subject::of_incident(now, view, environment.clone(), incident.clone());
        }
        Subject {
            view: View {
                environment: environment.name_in_url(),
                ..View::at(Place::Service(service.to_owned()))
            },
            incident: None,
            environment: environment.clone(),
            service: Some(service.to_owned()),
            chosen_window: None,
            own_window: Window::ending(now, HOUR),
        }
    }

    async fn forecast(
        &self,
        now: Time,
        subject: &Subject,
        command: &RollbackCommand,
    ) -> Result<Forecast> {
        let service = self.deps.targets.service_of(&command.rollback).await?;
        let mut history = self.deps.recoveries.changes.history(&service).await?;
        let versions = self.deps.telemetry.sources().versions(&service.ids).await;
        let versions = tolerate_source_error(versions)?.unwrap_or_default();
        let run = TargetRun::find(command, &history, &versions);
        let undone_count = count_undone(command, &history, run.as_ref());
        history.truncate(undone_count.unwrap_or(1));
        let case = Case {
            reader: Reader {
                telemetry: &self.deps.telemetry,
                now,
                page: &subject.view,
            },
            command,
            sole_version: sole_version(command, history.first(), &versions),
            undone: history,
            restores_config: self.deps.targets.last_inspected(&service).is_some(),
            service,
            run,
        };
        let outlook = async {
            let brief = self.deps.briefs.within(BRIEF_WAIT, now, subject).await;
            let brief = brief.shared().ok().map(|shared| &shared.brief);
            in_time(case.outlook(brief, subject.service.as_deref())).await
        };
        let (outlook, risks) = try_join(outlook, case.risks(&self.deps.recoveries)).await?;
        let outlook = outlook.unwrap_or_else(Outlook::unknown);
        Ok(Forecast {
            made_at: now,
            verdict: outlook.verdict,
            text: outlook.text,
            link: outlook
                .link
                .unwrap_or_else(|| case.link_to_figures(&case.service)),
            expected: outlook.expected,
            risks,
        })
    }

    pub(super) async fn add_forecasts(
        &self,
        now: Time,
        environment: &Environment,
        incident: Option<&Incident>,
        steps: &mut [PlanStep],
    ) -> Result<()> {
        let Some(first) = steps.first() else {
            return Ok(());
        };
        let subject = &Gate::subject(now, environment, incident, &first.command.rollback.service);
        let mut forecasts = Vec::new();
        for step in steps.iter() {
            forecasts.push(Box::pin(self.forecast(now, subject, &step.command)));
        }
        let forecasts = join_all(forecasts).await;
        for (step, forecast) in steps.iter_mut().zip(forecasts) {
            step.forecast = Some(forecast?);
        }
        Ok(())
    }
}
