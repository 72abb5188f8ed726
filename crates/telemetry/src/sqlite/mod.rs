//! Sitrep's own store, `telemetry.db`: spans and logs as compressed blocks, metric points as compressed series, and
//! rollups of both by minute.

mod attribute_columns;
mod block_scan;
mod blocks;
mod cardinality;
mod catalogue_cache;
mod checkpoints;
mod cluster;
mod codec;
mod columns;
mod deduplication;
mod discovery;
mod extract;
mod format1_blocks;
mod group_commit;
mod ingest;
mod log_columns;
mod log_counts;
mod log_search;
mod merge;
mod metrics;
mod records;
mod retention;
mod sample;
mod scanner;
mod sections;
mod service_keys;
mod service_versions;
mod snapshots;
mod source;
mod span_columns;
mod span_outline;
mod span_rollups;
mod span_series;
mod store;
mod stored_query;
mod text_search;
mod trace_index;
mod trace_parts;
mod trace_search;
mod upgrade;
mod writer;

pub use cluster::{ObjectChange, StoredCluster};
pub use extract::extract;
pub use ingest::Written;
pub(crate) use metrics::counts::{Counter, SenderState};
pub(crate) use metrics::series_codec::Interval;
pub(crate) use metrics::writers::{FASTEST_AFTER_RESTART, FORKED_WITHIN};
pub use retention::Retention;
pub use store::SqliteStore;

use sitrep_model::TimeDelta;
use stored_query::StoredQuery;

pub const NAME: &str = "sqlite";
/// Rows that every payload would otherwise have to update keep their arrival only to this precision.
const ARRIVAL_PERIOD: TimeDelta = TimeDelta::minutes(10);
