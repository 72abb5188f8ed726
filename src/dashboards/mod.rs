//! Boards of saved queries.

use std::sync::Arc;

use crate::telemetry::Telemetry;
use crate::workspace_db::WorkspaceDb;

pub struct Dashboards {
    db: WorkspaceDb,
    telemetry: Arc<Telemetry>,
}

impl Dashboards {
    pub(crate) fn new(db: WorkspaceDb, telemetry: Arc<Telemetry>) -> Dashboards {
        Dashboards { db, telemetry }
    }
}
