//! Files a call to an upstream tool, or joins the open request for the same one.

use serde_json::{Map, Value};
use sitrep_executors::digest;
use sitrep_model::format::clip;
use sitrep_model::{
    ActionCall, Actor, Approval, ApprovalState, Change, CitedId, Clock, Conditions, Definition,
    Incident, MINUTE, Problem, Result, Time, TimeDelta,
};

use super::proposals::{ATTEMPTS, too_contended};
use super::revisions::PlanChange;
use super::service::Gate;
use super::state::NewRequest;
use super::store::claims::budget_spent;
use super::upstreams::{UsableAction, fingerprint};

const MAX_ARGUMENT_BYTES: usize = 16 << 10;
/// A client whose stream broke sends its call again. For this long after the first one's end, it gets that outcome.
const REPEAT_WINDOW: TimeDelta = MINUTE;

pub struct ActionRequest {
    pub incident: Option<Incident>,
    /// `SERVER.TOOL`.
    pub action: String,
    pub arguments: Map<String, Value>,
    pub reason: Option<String>,
    pub cited: Vec<CitedId>,
    pub asked_by: Actor,
}

/// Checks the arguments, so that nobody is asked to approve what the server would refuse. A schema that cannot be
/// read is left to the server.
fn validate_arguments(action: &str, definition: &Definition, arguments: &Value) -> Result<()> {
    const LOCATION: &str = "urn:sitrep:input-schema";
    let mut compiler = boon::Compiler::new();
    // The schema is untrusted, and the default loader would follow its references into the file system.
    compiler.use_loader(Box::new(boon::SchemeUrlLoader::new()));
    let mut schemas = boon::Schemas::new();
    let Ok(()) = compiler.add_resource(LOCATION, definition.input_schema.clone()) else {
        return Ok(());
    };
    let Ok(schema) = compiler.compile(LOCATION, &mut schemas) else {
        return Ok(());
    };
    schemas.validate(arguments, schema).map_err(|error| {
        // The outermost error says only that the validation failed.
        let mut fault = &error;
        while let (
            boon::ErrorKind::Schema { .. }
            | boon::ErrorKind::Group
            | boon::ErrorKind::Reference { .. },
            Some(cause),
        ) = (&fault.kind, fault.causes.first())
        {
            fault = cause;
        }
        let message = format!(
            "arguments{}: {}",
            fault.instance_location,
            clip(&fault.kind.to_string(), 300)
        );
        Problem::invalid(
            message,
            format!("The schema of {action} is {}", definition.input_schema),
        )
    })
}

impl Gate {
    /// Files a call, or joins the same one. A call that needs no approval is `approved` from the start.
    pub async fn request_action(&self, clock: Clock, request: ActionRequest) -> Result<Approval> {
        let ActionRequest {
            incident,
            action,
            arguments,
            reason,
            cited,
            asked_by,
        } = request;
        let UsableAction {
            server,
            tool,
            definition,
        } = self
            .deps
            .upstreams
            .usable_action(clock.wall_time, &action)
            .await?;
        let arguments = Value::from(arguments);
        let upstream = &self.deps.upstreams.configured()[&server.name];
        let call = ActionCall {
            server: server.name.clone(),
            kind: server.kind,
            is_change: upstream.changes_things(&tool.name),
            address_digest: digest(&upstream.address()),
            tool: tool.name,
            arguments: arguments.to_string(),
            fingerprint: fingerprint(&definition),
            needs_approval: tool.needs_approval,
            resumes: None,
        };
        if call.arguments.len() > MAX_ARGUMENT_BYTES {
            let message = format!(
                "An action's arguments are at most {} KiB",
                MAX_ARGUMENT_BYTES >> 10
            );
            return Err(Problem::invalid(
                message,
                "A person has to be able to read them.",
            ));
        }
        validate_arguments(&action, &definition, &arguments)?;
        let incident_id = incident.as_ref().map(|incident| incident.id.clone());
        let has_reason = reason.is_some();
        let environment = match &incident {
            Some(incident) => Some(self.environment_of(incident).await?),
            None => None,
        };
        let grounds = self
            .grounds(
                environment.as_ref(),
                incident_id,
                reason.unwrap_or_default(),
                cited,
            )
            .await?;
        let conditions = Conditions {
            hypotheses: grounds.hypotheses.clone(),
            ..Conditions::default()
        };
        let conditions = self
            .with_call_criteria(clock.data_time, conditions, &call, incident)
            .await?;

        for _ in 0..ATTEMPTS {
            self.store.close_lapsed(clock).await?;
            let is_agent = matches!(asked_by, Actor::Agent { .. });
            let filed = match self.deps.approvals.same_call(&call).await? {
                Some(known) if known.status().is_open() || known.status().is_undecided() => {
                    self.amend(
                        clock,
                        &asked_by,
                        known,
                        PlanChange::default(),
                        grounds.clone(),
                    )
                    .await?
                }
                Some(known)
                    if is_agent && self.has_just_ended(clock, &known, &server.name).await? =>
                {
                    Some(known)
                }
                _ if server.calls_left == 0 => {
                    return Err(budget_spent(&server.name, server.daily_budget));
                }
                _ if call.needs_approval && !has_reason => {
                    return Err(Problem::invalid(
                        format!("{action} needs approval, and so a reason"),
                        "Say why, for the person who decides.",
                    ));
                }
                _ => {
                    let change = Change::ToolCall(call.clone());
                    let request = NewRequest {
                        incident_id: grounds.incident_id.clone(),
                        policy: self.policy_of(&change).await?,
                        change,
                        conditions: conditions.clone(),
                        reason: grounds.reason.clone(),
                        evidence_ids: grounds.evidence_ids.clone(),
                        proposed_by: asked_by.clone(),
                    };
                    self.store.file(clock, request).await?
                }
            };
            if let Some(approval) = filed {
                return Ok(approval);
            }
        }
        Err(too_contended())
    }

    /// Adds the criteria for the recovery of an open incident's service, if the call may change something.
    pub(super) async fn with_call_criteria(
        &self,
        now: Time,
        conditions: Conditions,
        call: &ActionCall,
        incident: Option<Incident>,
    ) -> Result<Conditions> {
        let whole = match incident {
            Some(incident) => Some(self.deps.incidents.whole_of(&incident.id).await?),
            None => None,
        };
        match whole {
            Some(incident) if call.is_change && !incident.is_resolved() => {
                let environment = self.environment_of(&incident).await?;
                self.deps
                    .recoveries
                    .with_criteria(now, &environment, conditions, &[], Some(incident.service))
                    .await
            }
            _ => Ok(conditions),
        }
    }

    /// Checks whether the same call again would be a repeat. After another change on that server it may well be
    /// meant, as when a flag is turned on, off and on.
    async fn has_just_ended(&self, clock: Clock, known: &Approval, server: &str) -> Result<bool> {
        let last_change = self.deps.approvals.last_change_on(server).await?;
        let ended_at = match &known.state {
            ApprovalState::Rejected { decision, .. } => Some(decision.at),
            state if last_change.is_some_and(|last| last.id == known.id) => {
                state.completion().and_then(|end| end.answered_at)
            }
            _ => None,
        };
        Ok(ended_at.is_some_and(|time| clock.wall_time - time < REPEAT_WINDOW))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn validate(input_schema: Value, arguments: Value) -> Result<(), String> {
        let definition = Definition {
            description: String::new(),
            input_schema,
        };
        validate_arguments("ops.scale", &definition, &arguments).map_err(|problem| problem.message)
    }

    #[test]
    fn a_refusal_names_the_argument_also_behind_a_reference() {
        let schema = json!({
            "type": "object",
            "properties": { "replicas": { "$ref": "#/$defs/count" } },
            "required": ["replicas"],
            "$defs": { "count": { "type": "integer" } },
        });
        assert_eq!(validate(schema.clone(), json!({ "replicas": 3 })), Ok(()));
        assert_eq!(
            validate(schema.clone(), json!({ "replicas": "3" })).unwrap_err(),
            "arguments/replicas: want integer, but got string"
        );
        assert!(
            validate(schema, json!({}))
                .unwrap_err()
                .contains("replicas")
        );
    }

    #[test]
    fn a_schema_cannot_have_a_file_read() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "false").unwrap();
        let schema = json!({ "$ref": format!("file://{}", file.path().display()) });
        assert_eq!(validate(schema, json!({})), Ok(()));
    }
}
