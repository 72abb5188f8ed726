//! The Overview tab. Its parts are read side by side, and one that fails leaves the others.

mod llm_table;

use sitrep_model::page::{Frame, Overview, SignaturePanel};
use sitrep_model::{
    AlertList, Coverage, Deployment, Event, Found, Hypothesis, IncidentMemory, Level, Metric,
    Place, Recall, Result, Time, Window,
};
use sitrep_telemetry::{EVERYTHING, LogQuery};

use super::alerts::brief_notes;
use super::charts::{add_changes, charts, mark_changes, suspected_changes};
use super::infrastructure;
use super::log_lines::log_line;
use super::map::drawing;
use super::tables::service_tables;
use crate::briefs::CHANGE_LOOKBACK;
use crate::incidents::Subject;
use crate::sitrep::Sitrep;
use crate::telemetry::{Deadline, tolerate_source_error};

static CHARTED: [Metric; 2] = [Metric::ErrorRate, Metric::P95Latency];
const ALERTS_SHOWN: usize = 50;
const TIMELINE_ENTRIES: u32 = 200;
const ERROR_LOGS_SHOWN: usize = 3;
const CHANGES_SHOWN: usize = 8;
const OWN_CHANGES_SHOWN: usize = 20;

/// What Sitrep has recorded of an incident.
#[derive(Default)]
struct Records {
    timeline: Vec<Event>,
    own_changes: Vec<Deployment>,
    alerts: AlertList,
    hypotheses: Vec<Hypothesis>,
    coverage: Vec<Coverage>,
    memory: Option<IncidentMemory>,
    signature: Option<SignaturePanel>,
}

async fn records(
    sitrep: &Sitrep,
    now: Time,
    subject: &Subject,
    change_window: Window,
) -> Result<Records> {
    let Some(incident) = subject.own_incident() else {
        return Ok(Records::default());
    };
    Ok(Records {
        memory: sitrep.memories.of_incident(&incident.id).await?,
        signature: sitrep.signatures.panel(now, &incident.id).await?,
        hypotheses: sitrep.hypotheses.list(Some(&incident.id)).await?,
        coverage: sitrep.hypotheses.coverage(incident).await?,
        timeline: sitrep
            .events
            .timeline(&incident.id, TIMELINE_ENTRIES)
            .await?,
        own_changes: sitrep
            .changes
            .list(
                &subject.environment,
                Some(&incident.service),
                change_window,
                OWN_CHANGES_SHOWN,
            )
            .await?
            .items,
        alerts: sitrep
            .alerts
            .of_incident(&incident.id, ALERTS_SHOWN)
            .await?,
    })
}

pub async fn overview(
    sitrep: &Sitrep,
    deadline: Deadline,
    subject: &Subject,
    frame: &Frame,
) -> Result<Overview> {
    let change_window = Window {
        from: frame.window.from - CHANGE_LOOKBACK,
        to: frame.window.to,
    };
    let errors = LogQuery {
        service: frame.service.clone(),
        level: Some(Level::Error),
        limit: ERROR_LOGS_SHOWN,
        ..LogQuery::all_in(frame.window)
    };
    let brief_and_recall = async {
        let shared = deadline
            .bound(sitrep.briefs.cached(frame.now, subject))
            .await;
        let mut recall = Recall::default();
        if let (Some(incident), Ok(shared)) = (subject.own_incident(), &shared) {
            let similar =
                sitrep
                    .memories
                    .recall_with(&shared.signature, frame.now, incident, &shared.brief);
            recall = tolerate_source_error(deadline.bound(similar).await)?.unwrap_or_default();
        }
        Result::<_>::Ok((shared.map(|shared| shared.brief.clone()), recall))
    };
    let tables = async {
        let (Place::Service(_), Some(name)) = (&frame.view.place, &frame.service) else {
            return Ok(Vec::new());
        };
        let service = sitrep.telemetry.service(&subject.environment, name).await?;
        service_tables(sitrep, frame, &service).await
    };
    let pods = async {
        let (Place::Service(_), Some(name)) = (&frame.view.place, &frame.service) else {
            return Ok(Vec::new());
        };
        infrastructure::pods(sitrep, &subject.environment, name, frame).await
    };
    let llm = async {
        let Some(name) = &frame.service else {
            return Ok(None);
        };
        let directory = sitrep.telemetry.directory(&subject.environment).await?;
        Result::<_>::Ok(match directory.find(name) {
            Some(service) => llm_table::read(sitrep, frame, service).await,
            None => None,
        })
    };
    let (llm, tables, pods, charts, error_logs, brief_and_recall, records, changes) = tokio::join!(
        Box::pin(llm),
        Box::pin(tables),
        Box::pin(pods),
        deadline.bound(charts(sitrep, subject, frame, &CHARTED, &EVERYTHING)),
        deadline.bound(sitrep.telemetry.search_logs(&subject.environment, errors)),
        brief_and_recall,
        records(sitrep, frame.now, subject, change_window),
        sitrep
            .changes
            .list(&subject.environment, None, change_window, CHANGES_SHOWN),
    );
    let (brief, recall) = brief_and_recall?;
    let Records {
        timeline,
        own_changes: mut timeline_changes,
        alerts,
        hypotheses,
        coverage,
        memory,
        signature,
    } = records?;
    let mut charts = tolerate_source_error(charts)?;
    let suspected = brief.as_ref().map(suspected_changes).unwrap_or_default();
    if let Ok(charts) = &mut charts {
        mark_changes(charts, &suspected);
    }
    add_changes(&mut timeline_changes, suspected);
    let service = frame.service.as_ref();
    let map = brief
        .as_ref()
        .ok()
        .map(|brief| drawing(&brief.map, service));
    let error_logs = tolerate_source_error(error_logs)?.map(|found| {
        let lines = found.items.iter().zip(found.positions);
        Found {
            total: found.total,
            items: lines
                .map(|(log, it)| log_line(log, it, &frame.view))
                .collect(),
            partial: found.partial,
        }
    });
    let brief_notes = match (subject.own_incident(), &brief) {
        (Some(incident), Ok(brief)) => brief_notes(sitrep, frame.now, incident, brief).await?,
        _ => Vec::new(),
    };
    Ok(Overview {
        brief_notes,
        map,
        tables: tables?,
        pods: pods?,
        llm: llm?,
        error_logs,
        changes: changes?.items,
        charts,
        timeline,
        timeline_changes,
        alerts,
        hypotheses,
        coverage,
        brief,
        recall,
        memory,
        signature,
    })
}
