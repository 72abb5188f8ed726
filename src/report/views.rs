//! The views of an incident's telemetry that SQL can read beside the attached tables.

use sitrep_model::ColumnKind::{self, Boolean, Number, Text, Time};
use sitrep_model::{Problem, Result, Sheet, Table};
use sitrep_tables::identifier;

#[derive(Clone, Copy)]
pub(super) enum TelemetryView {
    Incident,
    Metrics,
    Requests,
    Logs,
    Changes,
}

fn empty_sheet(name: &str, description: &str, columns: &[(&str, ColumnKind)]) -> Sheet {
    Sheet {
        name: name.to_owned(),
        kinds: columns.iter().map(|(_, kind)| *kind).collect(),
        table: Table {
            columns: columns.iter().map(|(name, _)| (*name).to_owned()).collect(),
            ..Table::default()
        },
        notes: vec![description.to_owned()],
        caveats: Vec::new(),
    }
}

impl TelemetryView {
    pub const ALL: [TelemetryView; 5] = [
        TelemetryView::Incident,
        TelemetryView::Metrics,
        TelemetryView::Requests,
        TelemetryView::Logs,
        TelemetryView::Changes,
    ];

    /// Returns the view's name and columns, without rows.
    pub fn schema(self) -> Sheet {
        match self {
            TelemetryView::Incident => empty_sheet(
                "incident",
                "One row. ended_at is null while it goes on.",
                &[
                    ("id", Text),
                    ("service", Text),
                    ("opened_at", Time),
                    ("ended_at", Time),
                    ("now", Time),
                ],
            ),
            TelemetryView::Metrics => empty_sheet(
                "metrics",
                "Each service, minute by minute. Its figures count every request, also where traces are sampled.",
                &[
                    ("time", Time),
                    ("service", Text),
                    ("error_rate", Number),
                    ("p95_latency", Number),
                    ("db_latency", Number),
                    ("request_rate", Number),
                ],
            ),
            TelemetryView::Requests => empty_sheet(
                "requests",
                "Each traced request into a service. attributes is JSON.",
                &[
                    ("time", Time),
                    ("trace_id", Text),
                    ("service", Text),
                    ("name", Text),
                    ("version", Text),
                    ("duration_ms", Number),
                    ("failed", Boolean),
                    ("attributes", Text),
                ],
            ),
            TelemetryView::Logs => empty_sheet(
                "logs",
                "Each log line.",
                &[
                    ("time", Time),
                    ("trace_id", Text),
                    ("service", Text),
                    ("level", Text),
                    ("message", Text),
                ],
            ),
            TelemetryView::Changes => empty_sheet(
                "changes",
                "Deploys, flag flips and configuration changes.",
                &[
                    ("time", Time),
                    ("service", Text),
                    ("kind", Text),
                    ("version", Text),
                    ("message", Text),
                ],
            ),
        }
    }
}

/// Lists the views, without their rows.
pub fn views() -> Vec<Sheet> {
    TelemetryView::ALL.map(TelemetryView::schema).to_vec()
}

/// Fails unless SQL can use this name for a table, without quotes.
pub(super) fn check_table_name(name: &str) -> Result<()> {
    let is_taken = name.starts_with("sqlite_") || views().iter().any(|view| view.name == name);
    if name.is_empty() || is_taken || identifier(name) != name {
        return Err(Problem::invalid(
            format!("A table cannot be called {name:?}"),
            "Give it another name.",
        ));
    }
    Ok(())
}
