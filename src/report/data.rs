//! Impact in business terms: SQL over an incident's attached tables and a few views of its telemetry.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Value, json};
use sitrep_model::{
    Deployment, Environment, HOUR, Incident, Log, MINUTE, Metric, NANOSECOND, Result, Sheet, Span,
    Table, Time, TraceId, Window, format,
};
use sitrep_tables::sql::{Job, words_in};
use sitrep_telemetry::{LogQuery, SampleQuery, TraceQuery};

use super::parquet_tables::ParquetTable;
use super::service::Reports;
use super::views::TelemetryView;

const SPANS_READ: usize = 60_000;
const LOGS_READ: usize = 20_000;
const SERVICES_READ: usize = 100;
const CHANGES_READ: usize = 1_000;

type Row = Vec<Value>;

pub struct QueryOutput {
    pub table: Table,
    pub window: Window,
    /// Says what could make the result mislead, such as a view that holds only a part of the window.
    pub caveats: Vec<String>,
}

/// Writes a time as SQLite's date functions do, so that times compare as text.
fn timestamp(time: Time) -> Value {
    time.utc().format("%Y-%m-%d %H:%M:%S").to_string().into()
}

fn request_row(span: &Span) -> Row {
    let resource = &span.resource;
    let attributes: Value = resource
        .attributes
        .iter()
        .chain(&span.attributes)
        .map(|(key, value)| (key.as_str(), value.as_str()))
        .collect();
    vec![
        timestamp(span.start),
        json!(span.trace_id),
        json!(resource.service),
        json!(span.name),
        json!(resource.version),
        json!(span.duration.as_millis_f64()),
        json!(span.failed),
        json!(attributes.to_string()),
    ]
}

fn log_row(log: &Log) -> Row {
    vec![
        timestamp(log.time),
        json!(log.trace_id),
        json!(log.resource.service),
        json!(log.level),
        json!(log.message),
    ]
}

fn change_row(Deployment { kind, release, .. }: &Deployment) -> Row {
    vec![
        timestamp(release.time),
        json!(release.service),
        json!(kind.name()),
        json!(release.version),
        json!(release.message),
    ]
}

impl Reports {
    async fn metric_rows(
        &self,
        now: Time,
        environment: &Environment,
        window: Window,
        caveats: &mut Vec<String>,
    ) -> Result<Vec<Row>> {
        let services = self.deps.telemetry.reporting_services(environment).await?;
        if services.len() > SERVICES_READ {
            caveats.push(format!(
                "metrics has only the first {SERVICES_READ} services."
            ));
        }
        let mut figures: BTreeMap<(Time, &String), [Value; 4]> = BTreeMap::new();
        for service in services.iter().take(SERVICES_READ) {
            for (column, metric) in Metric::STANDARD.iter().enumerate() {
                let series = self
                    .deps
                    .telemetry
                    .series(now, service, metric, window)
                    .await?;
                let coarse = format!("metrics has a row every {}.", format::duration(series.step));
                if series.step > MINUTE && !caveats.contains(&coarse) {
                    caveats.push(coarse);
                }
                for (time, value) in series.points {
                    figures.entry((time, &service.name)).or_default()[column] = value.into();
                }
            }
        }
        Ok(figures
            .into_iter()
            .map(|((time, service), figures)| {
                [timestamp(time), json!(service)]
                    .into_iter()
                    .chain(figures)
                    .collect()
            })
            .collect())
    }

    async fn request_rows(
        &self,
        environment: &Environment,
        window: Window,
        incident: &Incident,
        caveats: &mut Vec<String>,
    ) -> Result<Vec<Row>> {
        let telemetry = &self.deps.telemetry;
        let query = SampleQuery {
            window,
            favoured: Some(incident.service.clone()),
            spans: SPANS_READ,
            with_logs: false,
            with_probes: true,
        };
        let mut spans = telemetry.sample(environment, query).await?.spans;
        let sampled = spans
            .iter()
            .map(|span| span.trace_id)
            .collect::<HashSet<TraceId>>()
            .len();
        let stored = telemetry
            .search_traces(environment, TraceQuery::all_in(window))
            .await?
            .total;
        if sampled < stored {
            caveats.push(format!(
                "requests is a sample, from {sampled} of the {stored} stored traces."
            ));
        }
        spans.retain(|span| span.entry);
        spans.sort_by_key(|span| (span.start, span.id));
        Ok(spans.iter().map(request_row).collect())
    }

    async fn log_rows(
        &self,
        environment: &Environment,
        window: Window,
        caveats: &mut Vec<String>,
    ) -> Result<Vec<Row>> {
        let found = self
            .deps
            .telemetry
            .search_logs(
                environment,
                LogQuery {
                    limit: LOGS_READ,
                    ..LogQuery::all_in(window)
                },
            )
            .await?;
        if found.partial || found.total > found.items.len() {
            caveats.push(format!(
                "logs has only the newest {} lines.",
                found.items.len()
            ));
        }
        Ok(found.items.iter().rev().map(log_row).collect())
    }

    async fn view_rows(
        &self,
        now: Time,
        view: TelemetryView,
        incident: &Incident,
        window: Window,
        caveats: &mut Vec<String>,
    ) -> Result<Vec<Row>> {
        let environment = &self.environment_of(incident).await?;
        match view {
            TelemetryView::Incident => Ok(vec![vec![
                json!(incident.id),
                json!(incident.service),
                timestamp(incident.opened_at),
                json!(incident.ended_at.map(timestamp)),
                timestamp(now),
            ]]),
            TelemetryView::Metrics => self.metric_rows(now, environment, window, caveats).await,
            TelemetryView::Requests => {
                self.request_rows(environment, window, incident, caveats)
                    .await
            }
            TelemetryView::Logs => self.log_rows(environment, window, caveats).await,
            TelemetryView::Changes => {
                let found = self
                    .deps
                    .changes
                    .list(
                        environment,
                        None,
                        Window {
                            to: window.to + NANOSECOND,
                            ..window
                        },
                        CHANGES_READ,
                    )
                    .await?;
                Ok(found.items.iter().rev().map(change_row).collect())
            }
        }
    }

    /// Runs a query. The views cover the incident and the hour before it. Only the tables that `sql` names are read.
    pub async fn query_data(
        &self,
        now: Time,
        incident: &Incident,
        sql: &str,
        limit: usize,
    ) -> Result<QueryOutput> {
        let window = Window {
            from: incident.window(now).from - HOUR,
            ..incident.window(now)
        };
        let words = words_in(sql);
        let mut all_names = Vec::new();
        let mut sheets = Vec::new();
        let mut caveats = Vec::new();
        for attachment in self
            .attachments(&incident.id)
            .await?
            .into_iter()
            .filter(|attachment| attachment.is_attached)
        {
            all_names.push(attachment.preview.name.clone());
            if words.contains(attachment.preview.name.as_str()) {
                sheets.push(self.full_sheet(attachment).await?);
            }
        }
        for view in TelemetryView::ALL {
            let mut sheet = view.schema();
            all_names.push(sheet.name.clone());
            if words.contains(sheet.name.as_str()) {
                sheet.table.rows = self
                    .view_rows(now, view, incident, window, &mut caveats)
                    .await?;
                sheets.push(sheet);
            }
        }
        let mut files = Vec::new();
        // An attached table hides one that the settings have named since.
        for table in &self.parquet_tables {
            if !all_names.contains(&table.name) {
                all_names.push(table.name.clone());
                files.extend(words.contains(&table.name).then_some(table));
            }
        }
        let job = Job {
            sheets,
            files: Vec::new(),
            window,
            table_names: all_names,
            sql: sql.to_owned(),
            limit,
        };
        let output = self.sandbox.run(job, &files).await?;
        caveats.extend(output.caveats);
        Ok(QueryOutput {
            table: output.table,
            window,
            caveats,
        })
    }

    async fn read_schema(&self, table: &ParquetTable) -> Result<Sheet> {
        let job = Job {
            sheets: Vec::new(),
            files: Vec::new(),
            window: Window::NONE,
            table_names: Vec::new(),
            sql: "SELECT 1".to_owned(),
            limit: 1,
        };
        let mut output = self.sandbox.run(job, &[table]).await?;
        Ok(output.schemas.remove(0))
    }

    /// Reads the columns of each Parquet file in the settings, or why that fails.
    pub async fn file_schemas(&self) -> Vec<(&str, Result<Sheet>)> {
        let mut schemas = Vec::new();
        for table in &self.parquet_tables {
            let schema = table.cached_schema(self.read_schema(table)).await;
            schemas.push((table.name.as_str(), schema));
        }
        schemas
    }

    /// Lists the Parquet files as tables. One that cannot be read has no columns, and a note that says why.
    pub async fn files(&self) -> Vec<Sheet> {
        let or_note = |(name, schema): (&str, Result<Sheet>)| {
            schema.unwrap_or_else(|problem| Sheet {
                notes: vec![problem.to_string()],
                ..Sheet::empty(name)
            })
        };
        self.file_schemas().await.into_iter().map(or_note).collect()
    }
}
