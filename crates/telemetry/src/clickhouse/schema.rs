//! Describes which of the exporter's tables exist, and in which of its layouts.

use std::collections::BTreeMap;

use serde::Deserialize;

use sitrep_model::{ErrorCode, Problem, Result, Signal, Window};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Table {
    Traces,
    TraceIds,
    Logs,
    Gauge,
    Sum,
    Histogram,
    ExponentialHistogram,
    Summary,
}

const ALL_TABLES: [Table; 8] = [
    Table::Traces,
    Table::TraceIds,
    Table::Logs,
    Table::Gauge,
    Table::Sum,
    Table::Histogram,
    Table::ExponentialHistogram,
    Table::Summary,
];
const COMMON_METRIC_COLUMNS: &str =
    "MetricName MetricUnit ScopeName ResourceAttributes Attributes StartTimeUnix TimeUnix Flags";

impl Table {
    /// Returns every table's name: the one in the settings, or else the exporter's default.
    pub fn names(configured: &BTreeMap<Table, String>) -> BTreeMap<Table, String> {
        let defaults = ALL_TABLES.map(|table| (table, table.default_name().to_owned()));
        let ids = configured
            .get(&Table::Traces)
            .map(|traces| (Table::TraceIds, format!("{traces}_trace_id_ts")));
        defaults
            .into_iter()
            .chain(ids)
            .chain(configured.clone())
            .collect()
    }

    /// Returns the table's key in `[clickhouse.tables]`, which is also the parameter that holds its name.
    pub fn key(self) -> &'static str {
        match self {
            Table::Traces => "traces",
            Table::TraceIds => "trace_ids",
            Table::Logs => "logs",
            Table::Gauge => "gauge",
            Table::Sum => "sum",
            Table::Histogram => "histogram",
            Table::ExponentialHistogram => "exponential_histogram",
            Table::Summary => "summary",
        }
    }

    fn default_name(self) -> &'static str {
        match self {
            Table::Traces => "otel_traces",
            Table::TraceIds => "otel_traces_trace_id_ts",
            Table::Logs => "otel_logs",
            Table::Gauge => "otel_metrics_gauge",
            Table::Sum => "otel_metrics_sum",
            Table::Histogram => "otel_metrics_histogram",
            Table::ExponentialHistogram => "otel_metrics_exponential_histogram",
            Table::Summary => "otel_metrics_summary",
        }
    }

    fn signal(self) -> Option<Signal> {
        match self {
            Table::Traces => Some(Signal::Traces),
            Table::Logs => Some(Signal::Logs),
            Table::TraceIds => None,
            _ => Some(Signal::Metrics),
        }
    }

    /// Lists the columns that the table has in every layout.
    fn required_columns(self) -> impl Iterator<Item = &'static str> {
        let shared = if self.signal() == Some(Signal::Metrics) {
            COMMON_METRIC_COLUMNS
        } else {
            ""
        };
        let own = match self {
            Table::Traces => {
                "Timestamp TraceId SpanId ParentSpanId SpanName SpanKind ServiceName ResourceAttributes \
                              SpanAttributes Duration StatusCode StatusMessage"
            }
            Table::TraceIds => "TraceId Start End",
            Table::Logs => {
                "Timestamp TraceId SpanId SeverityText SeverityNumber ServiceName Body ResourceAttributes \
                            LogAttributes"
            }
            Table::Gauge => "Value",
            Table::Sum => "Value IsMonotonic",
            Table::Histogram => "Count BucketCounts ExplicitBounds Min Max",
            Table::ExponentialHistogram => {
                "Count Scale ZeroCount PositiveOffset PositiveBucketCounts NegativeOffset \
                                            NegativeBucketCounts Min Max"
            }
            Table::Summary => "Count Sum ValueAtQuantiles.Quantile ValueAtQuantiles.Value",
        };
        own.split_whitespace().chain(shared.split_whitespace())
    }
}

/// One table as it was found on the server. Its methods return fragments of SQL.
pub struct TableSchema {
    pub table: Table,
    /// The type of each column, by name.
    columns: BTreeMap<String, String>,
}

impl TableSchema {
    pub fn name(&self) -> String {
        format!(
            "{{database:Identifier}}.{{{}:Identifier}}",
            self.table.key()
        )
    }

    pub fn has(&self, column: &str) -> bool {
        self.columns.contains_key(column)
    }

    pub fn is_json(&self, column: &str) -> bool {
        self.columns
            .get(column)
            .is_some_and(|kind| kind.trim_start_matches("Array(").starts_with("JSON"))
    }

    pub fn time(&self) -> &'static str {
        if self.has("TimeUnix") {
            "TimeUnix"
        } else {
            "Timestamp"
        }
    }

    /// Returns the condition that a row lies in the window that is bound under this name.
    pub fn within(&self, window: &str) -> String {
        let [from, to] =
            ["from", "to"].map(|end| format!("fromUnixTimestamp64Nano({{{window}_{end}:Int64}})"));
        let exact = format!("{time} >= {from} AND {time} < {to}", time = self.time());
        // A table with this column is sorted by it, and not by the exact time.
        if self.has("TimestampTime") {
            format!(
                "(TimestampTime >= toDateTime({from}) AND TimestampTime <= toDateTime({to}) AND {exact})"
            )
        } else {
            format!("({exact})")
        }
    }

    /// Returns the condition that a point is cumulative. An old table without the column is taken
    /// to be, as that is the SDKs' default.
    pub fn is_cumulative(&self) -> String {
        let column = ["AggregationTemporality", "AggTemp"]
            .into_iter()
            .find(|column| self.has(column));
        column.map_or("1".to_owned(), |column| format!("({column} != 1)"))
    }
}

/// A row of `system.columns`.
#[derive(Deserialize)]
pub struct ColumnInfo {
    table: String,
    name: String,
    data_type: String,
}

/// Each table as it was found, or the reason that it cannot be used.
pub struct Schema {
    tables: BTreeMap<Table, Result<TableSchema>>,
    /// A problem for each metric table that exists, but is not the exporter's.
    invalid_metric_tables: Vec<Problem>,
    /// The window in which the names of metrics are looked for.
    pub recent: Window,
}

impl Schema {
    /// Compares the server's columns with those that each named table needs.
    pub fn new(database: &str, names: &BTreeMap<Table, String>, columns: &[ColumnInfo]) -> Schema {
        let mut schema = Schema {
            tables: BTreeMap::new(),
            invalid_metric_tables: Vec::new(),
            recent: Window::ALL,
        };
        for (&table, name) in names {
            let own = columns.iter().filter(|column| column.table == *name);
            let found = TableSchema {
                table,
                columns: own
                    .map(|column| (column.name.clone(), column.data_type.clone()))
                    .collect(),
            };
            let missing: Vec<_> = table
                .required_columns()
                .filter(|column| !found.has(column))
                .collect();
            let checked = if found.columns.is_empty() {
                Err(unusable(
                    table,
                    &format!("has no table {database}.{name} that this user may read"),
                ))
            } else if missing.is_empty() {
                Ok(found)
            } else {
                let what = format!(
                    "has a table {database}.{name}, but not the exporter's: it lacks {}",
                    missing.join(", ")
                );
                let problem = unusable(table, &what);
                if table.signal() == Some(Signal::Metrics) {
                    schema.invalid_metric_tables.push(problem.clone());
                }
                Err(problem)
            };
            schema.tables.insert(table, checked);
        }
        schema
    }

    pub fn table(&self, table: Table) -> Result<&TableSchema> {
        self.tables[&table].as_ref().map_err(Problem::clone)
    }

    /// Lists the usable tables that hold these signals.
    pub fn tables_for<'a>(
        &'a self,
        signals: &'a [Signal],
    ) -> impl Iterator<Item = &'a TableSchema> {
        self.tables.values().flatten().filter(|found| {
            found
                .table
                .signal()
                .is_some_and(|signal| signals.contains(&signal))
        })
    }

    /// Returns what stops the source from answering for one of these signals. Missing metric tables
    /// are no fault, as the figures then come from spans.
    pub fn fault(&self, signals: &[Signal]) -> Option<Problem> {
        signals.iter().find_map(|signal| match signal {
            Signal::Traces => self.table(Table::Traces).err(),
            Signal::Logs => self.table(Table::Logs).err(),
            Signal::Metrics => self.invalid_metric_tables.first().cloned(),
        })
    }
}

fn unusable(table: Table, what: &str) -> Problem {
    let hint = format!(
        "Check clickhouse.database, clickhouse.tables.{} and the user's grants, or set sources.{} to \"sqlite\".",
        table.key(),
        table.signal().unwrap_or(Signal::Traces).name()
    );
    Problem::new(ErrorCode::Unsupported, format!("ClickHouse {what}"), hint)
}
