//! The five tabs of an incident, a service or the explorer.

use std::time::Duration;

use sitrep_model::page::{Actions, Frame, OpenDeployment, TabContent, Workspace};
use sitrep_model::{
    ChangeKind, Clock, Deployment, DeploymentId, Environment, Health, Incident, MINUTE, Metric,
    NANOSECOND, Origin, Permission, Result, Service, Signal, Tab, Time, View, Window,
};
use sitrep_telemetry::Selection;
use tokio::time::timeout;

use super::charts::{charts, mark_changes, services_in_view, suspected_changes};
use super::dependencies;
use super::environments::environment_links;
use super::filter_bar::unknown_key_notice;
use super::overview::overview;
use super::searches::{Noted, logs, traces};
use super::tables::service_tables;
use crate::incidents::Subject;
use crate::sitrep::Sitrep;
use crate::telemetry::{Deadline, recent};

const DEFAULT_ROWS: usize = 50;
const MERGE_TARGETS_SHOWN: usize = 50;
const ACTIONS_SHOWN: u32 = 3;
const BRIEF_WAIT: Duration = Duration::from_secs(2);

async fn frame(sitrep: &Sitrep, now: Time, view: &View, subject: &Subject) -> Result<Frame> {
    let services = sitrep.telemetry.services(&subject.environment).await?;
    let directory = sitrep.telemetry.directory(&subject.environment).await?;
    let shown = subject.shown_service().map(|name| directory.name_for(name));
    // While a source does not answer, nothing is known of what it lacks.
    let all_answer = sitrep.telemetry.sources().problems().is_empty();
    let is_silent =
        |service: &Service| Some(service.name.as_str()) == shown && service.dates().is_none();
    Ok(Frame {
        now,
        view: view.clone(),
        service: shown.map(str::to_owned),
        environments: environment_links(sitrep, &subject.environment, view).await?,
        window: subject.window(),
        beyond_bundle: sitrep
            .mode
            .incident_file()
            .and_then(|file| file.missing_data_warning(subject.window())),
        stored: if all_answer {
            services
                .iter()
                .filter_map(Service::dates)
                .reduce(Window::union)
        } else {
            None
        },
        silent: all_answer && services.iter().any(is_silent),
        services: services.into_iter().map(|service| service.name).collect(),
    })
}

/// What an incident's heading shows beside the incident itself.
#[derive(Default)]
struct Related {
    waiting_requests: usize,
    merge_targets: Vec<Incident>,
    merged_into: Option<Incident>,
    runbook: Option<String>,
}

async fn related(sitrep: &Sitrep, incident: &Incident) -> Result<Related> {
    let mut merge_targets = sitrep.incidents.merge_targets(incident).await?;
    merge_targets.truncate(MERGE_TARGETS_SHOWN);
    let merged_into = match &incident.merged_into {
        // An incident file does not hold the other.
        Some(id) if sitrep.mode.incident_file().is_none() => Some(sitrep.incidents.get(id).await?),
        _ => None,
    };
    Ok(Related {
        waiting_requests: sitrep.approvals.waiting_in(&incident.id).await?.len(),
        merge_targets,
        merged_into,
        runbook: sitrep.alerts.runbook_of(&incident.id).await?,
    })
}

pub async fn workspace(sitrep: &Sitrep, clock: Clock, view: &View) -> Result<Workspace> {
    let now = clock.data_time;
    let subject = sitrep.incidents.subject(now, view).await?;
    let deadline = Deadline::for_parts();
    let incident = subject.own_incident().cloned();
    let frame = frame(sitrep, now, view, &subject).await?;
    let evidence = match &view.evidence {
        Some(id) => Some(sitrep.events.evidence(id).await?),
        None => None,
    };
    let responders = sitrep.access.people_who_may(Permission::Manage).await?;
    let actions = match &incident {
        Some(incident) if view.action.is_some() => Some(Actions {
            servers: sitrep.upstreams.states(clock.wall_time).await?,
            recent: sitrep
                .approvals
                .tool_calls(Some(&incident.id), ACTIONS_SHOWN)
                .await?,
        }),
        _ => None,
    };
    let content = async {
        match view.tab {
            // The Overview bounds each of its parts by itself.
            Tab::Overview if !view.place.is_of_dependencies() => {
                Box::pin(tab_content(sitrep, deadline, &subject, &frame)).await
            }
            _ => {
                deadline
                    .bound(tab_content(sitrep, deadline, &subject, &frame))
                    .await
            }
        }
    };
    let (health, content) = tokio::join!(subject_health(sitrep, deadline, now, &subject), content);
    let health = health?;
    let mut straddled = None;
    if let Some(Health {
        service, window, ..
    }) = &health
    {
        let inside = Window {
            from: window.from.floor(MINUTE) + NANOSECOND,
            to: window.to,
        };
        straddled = sitrep
            .changes
            .deployments(&subject.environment, Some(service), inside, 1)
            .await?
            .items
            .pop();
    }
    let related = match &incident {
        Some(incident) => related(sitrep, incident).await?,
        None => Related::default(),
    };
    let owner = match &health {
        Some(health) => {
            sitrep
                .alerts
                .owner_of(&subject.environment, &health.service)
                .await?
        }
        None => None,
    };
    let (content, key_notice) = match content {
        Ok((content, notice)) => (Ok(content), notice),
        Err(problem) => (Err(problem), None),
    };
    Ok(Workspace {
        key_notice,
        waiting_requests: related.waiting_requests,
        merge_targets: related.merge_targets,
        merged_into: related.merged_into,
        runbook: related.runbook,
        owner,
        actions,
        content,
        responders,
        frame,
        incident,
        health,
        straddled,
        evidence,
    })
}

async fn subject_health(
    sitrep: &Sitrep,
    deadline: Deadline,
    now: Time,
    subject: &Subject,
) -> Result<Option<Health>> {
    let telemetry = &sitrep.telemetry;
    if let Some(incident) = subject.own_incident() {
        return telemetry
            .incident_health_within(deadline, now, incident)
            .await
            .map(Some);
    }
    let Some(name) = &subject.service else {
        return Ok(None);
    };
    let service = telemetry.service(&subject.environment, name).await?;
    telemetry
        .health_within(
            deadline,
            now,
            &service,
            subject.chosen_window.unwrap_or(recent(now)),
        )
        .await
        .map(Some)
}

async fn tab_content(
    sitrep: &Sitrep,
    deadline: Deadline,
    subject: &Subject,
    frame: &Frame,
) -> Result<Noted> {
    let view = &frame.view;
    let environment = &subject.environment;
    if view.place.is_of_dependencies() {
        return Ok((
            dependencies::content(sitrep, environment, frame).await?,
            None,
        ));
    }
    // An incident's own service may be ambiguous, and its page must still open.
    if let Some(name) = &frame.service
        && frame.service != subject.service
    {
        sitrep.telemetry.service(environment, name).await?;
    }
    let limit = view.limit.unwrap_or(DEFAULT_ROWS).clamp(1, View::MAX_LIMIT);
    let content = match view.tab {
        Tab::Overview => {
            TabContent::Overview(overview(sitrep, deadline, subject, frame).await?.into())
        }
        Tab::Metrics => return metrics(sitrep, subject, frame).await,
        Tab::Traces if view.group && view.trace.is_none() => {
            outliers(sitrep, subject, frame).await?
        }
        Tab::Traces => return traces(sitrep, environment, frame, limit).await,
        Tab::Logs => return logs(sitrep, environment, frame, limit).await,
        Tab::Deployments => deployments(sitrep, environment, frame, limit).await?,
    };
    Ok((content, None))
}

async fn metrics(sitrep: &Sitrep, subject: &Subject, frame: &Frame) -> Result<Noted> {
    let view = &frame.view;
    let environment = &subject.environment;
    let mut metrics = Metric::STANDARD.to_vec();
    if let Some(other) = view.metric.as_ref().filter(|it| !metrics.contains(it)) {
        metrics.insert(0, other.clone());
    }
    let selection = Selection::new(&view.filter, view.group_by.as_deref())?;
    let tables = async {
        let Some(name) = &frame.service else {
            return Ok(Vec::new());
        };
        let service = (sitrep.telemetry)
            .recorded_service(environment.name.as_deref(), name)
            .await?;
        service_tables(sitrep, frame, &service).await
    };
    let charts = charts(sitrep, subject, frame, &metrics, &selection);
    let (mut set, tables) = tokio::try_join!(Box::pin(charts), Box::pin(tables))?;
    // The charts are worth showing without the brief, and must not wait long for it.
    if subject.own_incident().is_some()
        && let Ok(Ok(shared)) = timeout(BRIEF_WAIT, sitrep.briefs.cached(frame.now, subject)).await
    {
        mark_changes(&mut set, &suspected_changes(&shared.brief));
    }
    let charts = || set.services.iter().flat_map(|it| &it.charts);
    let has_matches = charts().any(|chart| chart.selected.is_some());
    let values = charts()
        .flat_map(|chart| &chart.groups)
        .map(|it| it.value.clone());
    let outcome = (has_matches, values.collect());
    let notice = unknown_key_notice(
        sitrep,
        environment,
        frame,
        Signal::Metrics,
        &selection,
        outcome,
    );
    let notice = notice.await?;
    let charts = Some(set);
    Ok((TabContent::Metrics { charts, tables }, notice))
}

async fn outliers(sitrep: &Sitrep, subject: &Subject, frame: &Frame) -> Result<TabContent> {
    let least_healthy = services_in_view(sitrep, subject, frame).await?.remove(0);
    sitrep
        .briefs
        .outliers(
            frame.now,
            &subject.environment,
            &least_healthy,
            Selection::new(&frame.view.filter, None)?,
            frame.window,
        )
        .await
        .map(TabContent::Outliers)
}

async fn deployments(
    sitrep: &Sitrep,
    environment: &Environment,
    frame: &Frame,
    limit: usize,
) -> Result<TabContent> {
    let found = sitrep
        .changes
        .list(environment, frame.service.as_deref(), Window::ALL, limit)
        .await?;
    let open = match frame
        .view
        .deployment
        .as_ref()
        .or(found.items.first().map(|newest| &newest.id))
    {
        Some(id) => Some(Box::new(
            open_deployment(sitrep, environment, frame, id).await?,
        )),
        None => None,
    };
    let mut inspected = None;
    if let Some(name) = &frame.service {
        let service = sitrep
            .telemetry
            .recorded_service(environment.name.as_deref(), name)
            .await?;
        inspected = sitrep.targets.last_inspected(&service);
    }
    Ok(TabContent::Deployments {
        found,
        open,
        inspected,
    })
}

async fn open_deployment(
    sitrep: &Sitrep,
    environment: &Environment,
    frame: &Frame,
    id: &DeploymentId,
) -> Result<OpenDeployment> {
    let mut deployment = sitrep.changes.get(environment, id).await?;
    let code = sitrep
        .briefs
        .read_code(environment, &mut deployment, frame.window.to, &frame.view)
        .await?;
    let release = &deployment.release;
    let service = sitrep
        .telemetry
        .recorded_service(environment.name.as_deref(), &release.service)
        .await?;
    let target = if deployment.live {
        deployment.previous_version.clone()
    } else {
        Some(release.version.clone())
    };
    let is_its_rollback = |other: &Deployment| {
        other.live
            && other.release.origin == Origin::Rollback
            && other.previous_version.as_ref() == Some(&release.version)
    };
    let was_rolled_back = !deployment.live
        && sitrep
            .changes
            .history(&service)
            .await?
            .iter()
            .any(is_its_rollback);
    let rollback_to = match (sitrep.targets.last_known_state(&service).await, target) {
        _ if deployment.kind != ChangeKind::Deploy => {
            Err("Only a deployment can be rolled back. Undo this where it was made.".to_owned())
        }
        _ if was_rolled_back => Err(format!("{} has been rolled back.", release.version)),
        (_, Some(version)) if deployment.live && release.origin == Origin::Rollback => Err(
            format!("This is a rollback. Undoing it would bring {version} back."),
        ),
        (Err(problem), _) => Err(problem.to_string()),
        (_, None) => Err("No earlier version is known.".to_owned()),
        (Ok(live), Some(version)) if version == live.version => Err(format!("{version} is live.")),
        (Ok(live), Some(version))
            if live.targets.iter().any(|target| target.version == version) =>
        {
            Ok(version)
        }
        (_, Some(version)) => Err(format!(
            "{version} is not among the versions that it may go back to."
        )),
    };
    Ok(OpenDeployment {
        deployment,
        code,
        rollback_to,
    })
}
