//! The service's state.

use std::path::PathBuf;
use std::sync::Arc;

use super::parquet_tables::ParquetTables;
use super::sandbox::Sandbox;
use crate::briefs::Briefs;
use crate::changes::Changes;
use crate::events::EventLog;
use crate::gate::Approvals;
use crate::hypotheses::Hypotheses;
use crate::incidents::Incidents;
use crate::memories::Memories;
use crate::signatures::Signatures;
use crate::slos::Slos;
use crate::telemetry::Telemetry;
use crate::workspace_db::WorkspaceDb;
use sitrep_model::{Environment, Incident, Result};

pub(crate) struct ReportDependencies {
    pub origin: String,
    /// An incident file shows its report as it was exported.
    pub is_incident_file: bool,
    pub approvals: Arc<Approvals>,
    pub briefs: Arc<Briefs>,
    pub changes: Arc<Changes>,
    pub events: Arc<EventLog>,
    pub hypotheses: Arc<Hypotheses>,
    pub incidents: Arc<Incidents>,
    pub memories: Arc<Memories>,
    pub signatures: Arc<Signatures>,
    pub slos: Arc<Slos>,
    pub telemetry: Arc<Telemetry>,
}

pub struct Reports {
    pub(super) db: WorkspaceDb,
    pub(super) sandbox: Sandbox,
    pub(super) parquet_tables: ParquetTables,
    pub(super) deps: ReportDependencies,
}

impl Reports {
    pub(crate) fn new(
        db: WorkspaceDb,
        sql_worker: Option<PathBuf>,
        parquet_tables: ParquetTables,
        deps: ReportDependencies,
    ) -> Reports {
        Reports {
            db,
            sandbox: Sandbox::new(sql_worker),
            parquet_tables,
            deps,
        }
    }

    pub(super) async fn environment_of(&self, incident: &Incident) -> Result<Environment> {
        self.deps
            .telemetry
            .environment_of(incident.environment.as_deref())
            .await
    }
}
