//! Gives each step of a plan its forecast. A source that is down or slow makes it
//! unknown, and never stands in the way of a rollback.

mod aftermath;
mod outlook;
mod reader;
mod risks;
mod target_run;

use std::time::Duration;

use futures::future::{join_all, try_join};
use sitrep_analysis::forecast::Outlook;
use sitrep_model::{
    Deployment, Environment, Forecast, HOUR, Incident, Place, PlanStep, Result, RollbackCommand,
    Service, Time, View, Window,
};
use tokio::time::timeout;

use self::reader::Reader;
use self::target_run::{TargetRun, count_undone, sole_version};
use super::service::Gate;
use crate::incidents::Subject;
use crate::telemetry::tolerate_source_error;

/// With the wait for the brief, it stays within the time that a tool's call may take.
const READ_LIMIT: Duration = Duration::from_secs(6);
const BRIEF_WAIT: Duration = Duration::from_secs(6);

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
            restores_config: self.deps.targets.keeps_history(&service),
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
