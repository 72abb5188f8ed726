//! Reads telemetry in place from the tables of the OpenTelemetry Collector's ClickHouse exporter.
//!
//! No value is ever written into a query: each is a bound parameter, as are the names of the
//! database and the tables. Regular expressions are the exception, which are written from their parsed form, as are
//! the hashes of a sample's traces.

mod attributes;
mod catalogue;
mod client;
mod conditions;
mod counts;
mod discovery;
mod gauges;
mod health;
mod identity;
mod levels;
mod logs;
mod metrics;
mod points;
mod query;
mod re2;
mod sample;
mod schema;
mod selection;
mod settings;
mod shared_runs;
mod source;
mod span_minutes;
mod span_rows;
mod span_rules;
mod span_series;
mod spans;
mod text_search;

pub use settings::ClickHouseSettings;

const NAME: &str = "clickhouse";
