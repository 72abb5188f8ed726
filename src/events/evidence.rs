//! Tool calls in the log, and the copies of their results that serve as evidence.

use serde_json::Value;
use sitrep_model::{
    Actor, Citation, Clock, EventBody, Evidence, EvidenceId, IncidentId, Problem, Result, ToolCall,
    View,
};
use sitrep_sqlite::{RowExt, Sql, store_error};
use sqlx::Row;
use sqlx::sqlite::SqliteRow;

use super::evidence_store::{self, Document};
use super::expiry;
use super::store::{EventLog, NewEvent, append};

pub(crate) struct NewEvidence<'a> {
    pub view: View,
    pub result: &'a Value,
}

/// A query that someone ran during an incident.
pub(crate) struct RecordedQuery {
    pub actor: Actor,
    pub tool: String,
    /// The URL of the view that shows it.
    pub focus: String,
}

impl EventLog {
    /// Records a call together with a copy of its result, and returns the copy's id.
    pub(crate) async fn record_call(
        &self,
        clock: Clock,
        incident_id: Option<&IncidentId>,
        actor: &Actor,
        mut call: ToolCall,
        evidence: Option<NewEvidence<'_>>,
    ) -> Result<Option<EvidenceId>> {
        let mut tx = self.db.write().await?;
        let mut evidence_id = None;
        if let Some(evidence) = evidence
            && let Ok(finding) = &mut call.outcome
        {
            let number = evidence_store::next_number(&mut tx).await?;
            let id = EvidenceId::numbered(number);
            let query = evidence_store::query_hash(&call.tool, &evidence.view);
            let view = View {
                evidence: Some(id.clone()),
                ..evidence.view
            };
            let document = Document {
                actor: actor.clone(),
                tool: call.tool.clone(),
                summary: finding.summary.clone(),
                link: view.href(),
                result: evidence.result.clone(),
            };
            evidence_store::insert(&mut tx, number, clock.data_time, &query, &document).await?;
            finding.evidence = Some(Citation {
                id: id.clone(),
                // It is the finding's, and is filled in when the event is read.
                summary: String::new(),
                link: document.link,
            });
            evidence_id = Some(id);
        }
        append(
            &mut tx,
            clock,
            NewEvent {
                incident_id,
                actor,
                body: EventBody::ToolCalled(Box::new(call)),
            },
        )
        .await?;
        self.db.commit(tx).await?;
        Ok(evidence_id)
    }

    pub async fn evidence(&self, id: &EvidenceId) -> Result<Evidence> {
        let unknown = || {
            Problem::not_found(
                format!("There is no evidence {id:?}"),
                "Use the evidence_id of an earlier query's result.",
            )
        };
        let number = id.number().ok_or_else(unknown)?;
        let Some((time, document)) = evidence_store::read(self.db.reader(), number).await? else {
            if number > expiry::progress(self.db.reader()).await?.expired {
                return Err(unknown());
            }
            return Err(Problem::not_found(
                format!(
                    "Evidence {id} has expired, as nothing cited it within the retention period"
                ),
                "Run the query again for new evidence. The audit log still has the call.",
            ));
        };
        Ok(Evidence {
            citation: Citation {
                id: id.clone(),
                summary: document.summary,
                link: document.link,
            },
            time,
            actor: document.actor,
            tool: document.tool,
            result: document.result,
        })
    }

    /// Stores each piece of evidence whole, so that a copy of some of it holds nothing of the rest.
    pub(crate) async fn expand_evidence(&self) -> Result<()> {
        let mut tx = self.db.write().await?;
        evidence_store::expand_all(&mut tx).await?;
        self.db.commit_without_events(tx).await
    }

    /// Looks up each id, and fails on the first that names nothing.
    pub async fn citations(&self, ids: &[EvidenceId]) -> Result<Vec<Citation>> {
        let mut citations = Vec::new();
        for id in ids {
            citations.push(self.evidence(id).await?.citation);
        }
        Ok(citations)
    }

    /// Lists each distinct query of an incident once, in the order of its first run.
    pub(crate) async fn recorded_queries(
        &self,
        incident_id: &IncidentId,
    ) -> Result<Vec<RecordedQuery>> {
        let query_from = |row: SqliteRow| {
            Ok(RecordedQuery {
                actor: row.json("actor")?,
                tool: row.try_get("tool")?,
                focus: row.try_get("focus")?,
            })
        };
        sqlx::query(
            "SELECT actor, body ->> 'tool' AS tool, body ->> '$.outcome.Ok.focus' AS focus FROM events
             WHERE incident_id IN (SELECT part FROM incident_parts WHERE whole = ?1)
               AND body ->> '$.outcome.Ok.evidence' IS NOT NULL
             GROUP BY 1, 2, 3 ORDER BY min(seq)",
        )
        .bind(Sql(incident_id))
        .try_map(query_from)
        .fetch_all(self.db.reader())
        .await
        .map_err(store_error)
    }
}
