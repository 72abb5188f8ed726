//! What is stored of a request after it ran: the verdict on recovery, and the remediation.

use sitrep_model::{Actor, Approval, Clock, EventBody, Problem, Recovery, Remediation, Result};
use sitrep_sqlite::{Sql, Transaction, store_error};
use sqlx::types::Json;

use super::requests::ApprovalStore;
use crate::events::{NewEvent, append};

pub fn already_chosen() -> Problem {
    Problem::conflict(
        "Someone has chosen already",
        "The request's page has the draft.",
    )
}

impl ApprovalStore {
    /// Stores a remediation, unless a person has chosen. A choice is final, so whoever was told of it was told right.
    pub async fn record_remediation(
        &self,
        clock: Clock,
        actor: &Actor,
        approval: &Approval,
        remediation: Remediation,
        text: String,
    ) -> Result<Remediation> {
        let mut tx = self.db.write().await?;
        let updated = sqlx::query(
            "UPDATE approvals SET remediation = ? WHERE id = ? AND remediation ->> 'draft' IS NULL",
        )
        .bind(Json(&remediation))
        .bind(Sql(&approval.id))
        .execute(&mut *tx)
        .await
        .map_err(store_error)?;
        if updated.rows_affected() == 0 {
            return Err(already_chosen());
        }
        let body = EventBody::RemediationChanged {
            approval_id: approval.id.clone(),
            text,
        };
        append(
            &mut tx,
            clock,
            NewEvent {
                incident_id: approval.incident_id.as_ref(),
                actor,
                body,
            },
        )
        .await?;
        self.db.commit(tx).await?;
        Ok(remediation)
    }
}

/// Stores how far an executed request's recovery is verified, with an event if its state has changed.
pub async fn record_recovery(
    tx: &mut Transaction,
    clock: Clock,
    approval: &Approval,
    recovery: &Recovery,
) -> Result<()> {
    let updated = sqlx::query("UPDATE approvals SET recovery = ? WHERE id = ?")
        .bind(Json(recovery))
        .bind(Sql(&approval.id))
        .execute(&mut **tx)
        .await
        .map_err(store_error)?;
    // The request is gone if the demo was reset meanwhile.
    let still_exists = updated.rows_affected() == 1;
    if still_exists
        && approval
            .recovery()
            .is_some_and(|was| was.state != recovery.state)
    {
        let body = EventBody::RecoveryJudged {
            approval_id: approval.id.clone(),
            after: approval.noun_phrase(),
            state: recovery.state,
            why: recovery.why.clone(),
        };
        append(
            tx,
            clock,
            NewEvent {
                incident_id: approval.incident_id.as_ref(),
                actor: &Actor::Sitrep,
                body,
            },
        )
        .await?;
    }
    Ok(())
}
