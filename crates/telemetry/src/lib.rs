//! The sources that telemetry is read from: Sitrep's own store, and remote ones such as ClickHouse.
//!
//! A source returns bounded aggregates and samples, never everything. [`Sources`] routes each query
//! to the source that holds its signal, and `registry.rs` lists the remote sources.

mod clickhouse;
mod description;
mod directory;
mod distribution;
mod endpoint;
mod endpoint_settings;
mod grouped;
mod matches;
mod monitor;
mod prometheus;
mod query;
mod registry;
mod remote;
mod sampling;
mod selection;
mod series_builder;
mod settings;
mod sketch;
mod source;
mod sources;
mod sqlite;
mod standard;
mod total;
mod totals;
mod trace_extent;
mod with_sources;

pub use directory::{Directory, ServiceSeen};
pub use grouped::{GroupChoice, GroupSeries, Grouped, RequestFigures};
pub use matches::{Histogram, Matches, Position, Tally, band_start_ms};
pub use query::{
    LogQuery, MAX_TRACE_SPANS, Quantity, SampleQuery, SeriesQuery, TraceQuery, step_for,
};
pub use selection::{EVERYTHING, Selection};
pub use series_builder::StepCounts;
pub use settings::SourceSettings;
pub use source::{SenderSeen, VersionSeen};
pub use sources::{RemoteSources, SourceStatus, Sources};
pub use sqlite::{ObjectChange, Retention, SqliteStore, StoredCluster, Written, extract};
pub use totals::{GroupTotals, Totals};
pub use with_sources::WithSources;
