//! The service's state, and which signature speaks for an incident.

use std::sync::Arc;

use sitrep_model::{Incident, IncidentId, IncidentSignature, Result, Service};

use super::store;
use crate::briefs::Briefs;
use crate::changes::Changes;
use crate::checks::Evaluator;
use crate::incidents::Incidents;
use crate::telemetry::Telemetry;
use crate::workspace_db::WorkspaceDb;

pub(crate) struct SignatureDependencies {
    /// An incident file can judge a version, and stores nothing.
    pub is_incident_file: bool,
    pub briefs: Arc<Briefs>,
    pub changes: Arc<Changes>,
    pub incidents: Arc<Incidents>,
    pub telemetry: Arc<Telemetry>,
}

pub struct Signatures {
    pub(super) db: WorkspaceDb,
    pub(super) evaluator: Evaluator,
    pub(super) deps: SignatureDependencies,
}

impl Signatures {
    pub(crate) fn new(db: WorkspaceDb, deps: SignatureDependencies) -> Signatures {
        Signatures {
            db,
            evaluator: Evaluator::new(deps.telemetry.clone()),
            deps,
        }
    }

    pub(super) async fn stored(&self, id: &IncidentId) -> Result<Option<IncidentSignature>> {
        store::find(self.db.reader(), id).await
    }

    /// Returns the incident whose signature speaks for this one. A merged incident keeps its own checks, so that a line
    /// in CI keeps its meaning. Without any, it has those of the incident that it was merged into.
    pub(super) async fn owner(&self, id: &IncidentId) -> Result<Incident> {
        let incident = self.deps.incidents.get(id).await?;
        let own = self.stored(id).await?;
        if own.is_some_and(|signature| !signature.checks.is_empty()) {
            return Ok(incident);
        }
        self.deps.incidents.whole_of(id).await
    }

    /// Returns a service of the incident's environment.
    pub(super) async fn service_of(&self, incident: &Incident, name: &str) -> Result<Service> {
        let environment = incident.environment.as_deref();
        self.deps
            .telemetry
            .recorded_service(environment, name)
            .await
    }
}
