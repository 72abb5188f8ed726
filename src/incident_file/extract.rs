//! Copies one incident's rows into a new pair of stores.

use std::path::Path;

use serde_json::json;
use sitrep_analysis::similarity;
use sitrep_model::{
    Clock, DAY, Incident, IncidentId, Place, Result, Time, TimeDelta, View, Window,
};
use sitrep_sqlite::Extract;

use super::manifest::Manifest;
use super::scrub::scrub;

use crate::mode::Mode;
use crate::sitrep::Sitrep;
use crate::startup::Settings;
use crate::storage::{TELEMETRY_FILE, WORKSPACE_FILE};
use crate::telemetry::{recent, tolerate_source_error};

/// Covers all that a brief looks back on, and the hour of calm before that.
const KEPT_BEFORE: TimeDelta = TimeDelta::minutes(4 * 60 + 5);
const KEPT_A_DAY_EARLIER: TimeDelta = TimeDelta::minutes(80);
const KEPT_AFTER: TimeDelta = TimeDelta::minutes(30);
/// How many other incidents to copy. `get_incident` lists the same number.
const OTHERS_NAMED: usize = 5;

/// The rows to copy. It is an allowlist, so people, credentials, passkeys and any table added later stay behind.
/// `?1` is JSON: the incident, its environment, the others that are recalled for it or only named, the request that it
/// shares, and the objectives whose budget it spent.
const WORKSPACE: &[Extract] = &[
    ("incidents", "?1 ->> 'id' IN (id, merged_into) OR id IN (SELECT value FROM json_each(?1, '$.recalled') UNION SELECT value FROM json_each(?1, '$.named'))"),
    ("memories", "incident_id = ?1 ->> 'id' OR incident_id IN (SELECT value FROM json_each(?1, '$.recalled'))"),
    ("approvals", "incident_id IN (SELECT part FROM main.incident_parts WHERE whole = ?1 ->> 'id') OR id = ?1 ->> 'request'"),
    ("events", OF_OUR_PARTS),
    ("alerts", OF_OUR_PARTS),
    ("hypotheses", OF_OUR_PARTS),
    ("signatures", OF_OUR_PARTS),
    ("signature_verdicts", OF_OUR_PARTS),
    ("slos", "id IN (SELECT value FROM json_each(?1, '$.slos'))"),
    ("slo_counts", "slo_id IN (SELECT id FROM main.slos) AND ?1 NOTNULL"),
    ("report_entries", OURS),
    ("report_changes", OURS),
    ("report_drafts", OURS),
    ("change_sets", OURS),
    ("attachments", "incident_id = ?1 ->> 'id' AND is_attached"),
    ("releases", IN_OUR_ENVIRONMENT),
    ("adjustments", IN_OUR_ENVIRONMENT),
    ("diffs", "change_id IN (SELECT id FROM main.changes) AND ?1 NOTNULL"),
    ("commit_ranges", "change_id IN (SELECT id FROM main.changes) AND ?1 NOTNULL"),
    ("environments", "name IN (SELECT environment FROM main.incidents UNION SELECT environment FROM main.changes) AND ?1 NOTNULL"),
    (
        "evidence",
        "'ev-' || number IN (SELECT atom FROM (SELECT body AS json FROM main.events UNION ALL SELECT evidence_ids FROM main.approvals
                UNION ALL SELECT content FROM main.report_changes UNION ALL SELECT rows FROM main.change_sets) AS kept, json_tree(kept.json)
                WHERE atom LIKE 'ev-%') AND ?1 NOTNULL",
    ),
    ("evidence_bases", "id IN (SELECT base FROM main.evidence) AND ?1 NOTNULL"),
    ("evidence_expiry", "?1 NOTNULL"),
];
const IN_OUR_ENVIRONMENT: &str =
    "environment IN (SELECT value FROM json_each(?1, '$.environment'))";
const OURS: &str = "incident_id = ?1 ->> 'id'";
const OF_OUR_PARTS: &str =
    "incident_id IN (SELECT part FROM main.incident_parts WHERE whole = ?1 ->> 'id')";
const BLANK_THE_NAMED: &str = "UPDATE main.incidents SET title = '', service = '', commander = NULL, merge_reason = NULL
    WHERE id != ?1 ->> 'id' AND merged_into IS NOT ?1 ->> 'id' AND id NOT IN (SELECT value FROM json_each(?1, '$.recalled'))";

/// Lists the earlier incidents that are recalled for this one.
async fn recalled_incidents(
    sitrep: &Sitrep,
    now: Time,
    incident: &Incident,
) -> Result<Vec<IncidentId>> {
    let page = View::at(Place::Incident(incident.id.clone()));
    let subject = sitrep.incidents.subject(now, &page).await?;
    let brief = sitrep.briefs.of(now, &subject).await?;
    let Ok(signature) =
        tolerate_source_error(sitrep.memories.signature(now, incident, &brief).await)?
    else {
        return Ok(Vec::new());
    };
    let mut memories = sitrep.memories.before(incident).await?;
    memories.retain(|memory| similarity::recall(&signature, vec![memory.clone()]).total > 0);
    Ok(memories
        .into_iter()
        .map(|memory| memory.incident.id)
        .collect())
}

/// Writes stores with only that incident into an empty `folder`, while a server goes on.
pub async fn extract(
    sitrep: &Sitrep,
    clock: Clock,
    incident_id: &IncidentId,
    folder: &Path,
) -> Result<Manifest> {
    let now = clock.data_time;
    let incident = sitrep.incidents.get(incident_id).await?;
    let Window { from, to } = incident.window(now);
    let own = Window {
        from: from - KEPT_BEFORE,
        to: (to + KEPT_AFTER).min(now),
    };
    let baseline = Window {
        from: from - KEPT_A_DAY_EARLIER,
        ..own
    }
    .earlier(DAY);
    let windows = vec![own, baseline, recent(now), recent(now).earlier(DAY)];

    let others = sitrep.incidents.list_referenced().await?;
    let named: Vec<&IncidentId> = others
        .iter()
        .map(|other| &other.id)
        .filter(|id| *id != incident_id)
        .take(OTHERS_NAMED)
        .collect();
    let recalled = recalled_incidents(sitrep, now, &incident).await?;
    let environments = sitrep.telemetry.environments().await?;
    let environment = environments.of(incident.environment.as_deref());
    let request = sitrep
        .approvals
        .latest_rollback(&environment, Some(incident_id))
        .await?
        .map(|approval| approval.id);

    let brief = sitrep.memories.onset_brief(now, &incident).await?;
    let spends = sitrep.slos.spent_by(now, &incident, Some(&brief)).await?;
    let slos = Vec::from_iter(spends.iter().map(|spend| &spend.slo_id));

    let chosen = json!({
        "id": incident_id, "environment": environment.stored_as, "recalled": recalled, "named": named, "request": request,
        "slos": slos,
    });
    let remote_signals = sitrep.telemetry.sources().remote_signals();
    if !remote_signals.is_empty() {
        // The copy would have no telemetry to draft the report from.
        sitrep.reports.open(clock, incident_id).await?;
    }
    sitrep.reports.bring_up_to_date(clock, &incident).await?;

    Sitrep::open(folder, Settings::for_mode(Mode::Command))
        .await?
        .close()
        .await;
    let paths = |file: &str| (sitrep.storage.folder().join(file), folder.join(file));
    sitrep_sqlite::extract(
        paths(WORKSPACE_FILE),
        WORKSPACE,
        Some(BLANK_THE_NAMED),
        chosen.to_string(),
    )
    .await?;
    let copy = Sitrep::open(folder, Settings::for_mode(Mode::Command)).await?;
    let expanded = copy.events.expand_evidence().await;
    copy.close().await;
    expanded?;
    scrub(folder.join(WORKSPACE_FILE)).await?;
    let (from, to) = paths(TELEMETRY_FILE);
    let mut objects = Vec::new();
    for time in windows
        .iter()
        .map(|window| window.to)
        .chain([incident.window(clock.data_time).to])
    {
        let cluster = sitrep
            .clusters
            .at(&environment, time)
            .await?
            .unwrap_or_default();
        objects.extend(cluster.objects.into_iter().map(|object| object.uid));
    }
    sitrep_telemetry::extract(from, to, environment.clone(), objects, &windows).await?;
    let manifest = Manifest {
        incident_id: incident.id,
        now,
        source: sitrep.telemetry.source_label().to_owned(),
        default_environment: (environments.all().len() > 1)
            .then(|| environments.of(None).label().to_owned()),
        windows,
        remote_signals,
    };
    // The report is drafted now, so that it stays the same whatever a later release would write.
    let copy = Sitrep::open(
        folder,
        Settings::for_mode(Mode::IncidentFile(manifest.clone())),
    )
    .await?;
    let drafted = copy.reports.open(clock, incident_id).await;
    copy.close().await;
    drafted?;
    Ok(manifest)
}
