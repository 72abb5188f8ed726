//! The event for a change to rules, objectives and silences.

use sitrep_model::{Actor, Clock, EventBody, IncidentId, Result};
use sitrep_sqlite::Transaction;

use crate::events::{NewEvent, append};

pub(crate) async fn log_alerting(
    tx: &mut Transaction,
    clock: Clock,
    actor: &Actor,
    incident_id: Option<&IncidentId>,
    text: String,
) -> Result<()> {
    let event = NewEvent {
        incident_id,
        actor,
        body: EventBody::AlertingChanged { text },
    };
    append(tx, clock, event).await.map(drop)
}
