use serde_json::{Value, json};
use sitrep_model::alerting::RuleDefinition;
use sitrep_model::{Actor, Clock, Incident, IncidentStatus, MINUTE, SECOND, Severity};

use crate::incidents::{Declaration, IncidentEdit};
use crate::rules::RuleRecord;
use crate::testing::*;

pub fn definition(fields: Value) -> RuleDefinition {
    let usual = json!({
        "service": "api", "metric": "error_rate", "op": "above", "value": 20, "for_minutes": 3, "severity": "SEV-2",
    });
    serde_json::from_value(with(usual, fields)).unwrap()
}

/// Both clocks, 20 seconds after so many minutes past noon.
pub fn after(minutes: i64) -> Clock {
    let now = NOON + minutes * MINUTE + 20 * SECOND;
    Clock {
        data_time: now,
        wall_time: now,
    }
}

pub async fn create(live: &Fixture, fields: Value) -> RuleRecord {
    let rules = &live.sitrep.rules;
    rules
        .save(after(0), &person(), None, None, definition(fields))
        .await
        .unwrap()
}

/// Declares an incident on `api` at minute `at`, that began at `from` and ends at `to`.
pub async fn declare(live: &Fixture, at: i64, from: i64, to: i64) -> Incident {
    let declaration = Declaration {
        title: format!("Outage {from}"),
        service: "api".into(),
        environment: None,
        severity: Severity::Sev1,
        from: Some(NOON + from * MINUTE),
        to: (to < at).then_some(NOON + to * MINUTE),
    };
    let incidents = &live.sitrep.incidents;
    let incident = incidents
        .declare(after(at), &person(), declaration)
        .await
        .unwrap();
    resolve(live, to.max(at), &incident).await
}

pub async fn resolve(live: &Fixture, at: i64, incident: &Incident) -> Incident {
    let resolved = IncidentEdit::Status(IncidentStatus::Resolved);
    let incidents = &live.sitrep.incidents;
    incidents
        .edit(
            after(at),
            &Actor::Person(person()),
            &incident.id,
            resolved,
            None,
        )
        .await
        .unwrap()
}
