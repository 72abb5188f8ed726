//! Service level objectives.

use std::sync::Arc;

use crate::alerts::Alerts;
use crate::telemetry::Telemetry;
use crate::workspace_db::WorkspaceDb;

pub struct Slos {
    db: WorkspaceDb,
    alerts: Arc<Alerts>,
    telemetry: Arc<Telemetry>,
}

impl Slos {
    pub(crate) fn new(db: WorkspaceDb, alerts: Arc<Alerts>, telemetry: Arc<Telemetry>) -> Slos {
        Slos {
            db,
            alerts,
            telemetry,
        }
    }
}
