//! Copies one environment's telemetry of some windows into an empty store. A block or a chunk that reaches outside them is
//! encoded again, so that nothing else is ever written to the copy.

use std::path::PathBuf;

use foldhash::HashSet;
use rusqlite::types::Value;
use rusqlite::{Params, Row, Statement, params, params_from_iter};
use sitrep_model::{Environment, MINUTE, Problem, Result, Time, TraceId, Window};
use sitrep_sqlite::rusqlite_error;
use tokio::task::spawn_blocking;

use super::blocks::{self, Layout, StoredBlock};
use super::codec;
use super::log_columns::LogBlock;
use super::metrics::chunks::{Chunk, NewChunk};
use super::metrics::point_selection::PointSelection;
use super::metrics::rollups;
use super::service_keys::id_of;
use super::snapshots::open_read_only;
use super::span_columns::SpanBlock;
use super::trace_index::{self, Entries};
use super::writer::{Transaction, Writer, json};
use crate::query::TRACE_MARGIN;
use crate::series_builder::LOOKBACK;

/// The condition that a row's times overlap one of the windows in `?1`.
const OVERLAPS: &str = "EXISTS (SELECT 1 FROM json_each(?1) WHERE max_time >= value ->> 0 AND min_time <= value ->> 1)";

/// Copies from one snapshot of the store at `from` into the empty store at `to`. The windows are widened to whole
/// minutes. From outside them it takes only the rest of a trace that crosses an edge, and the counts that are needed to
/// compute a rate up to an edge. `objects` are the uids of the Kubernetes objects to copy.
pub async fn extract(
    from: PathBuf,
    to: PathBuf,
    environment: Environment,
    objects: Vec<String>,
    windows: &[Window],
) -> Result<()> {
    let windows: Vec<Window> = windows
        .iter()
        .map(|window| window.aligned(MINUTE))
        .collect();
    let copy = move || {
        let mut source = open_read_only(&from)?;
        let source = source.transaction().map_err(rusqlite_error)?;
        let keys: Vec<(String,)> =
            Transaction::on(&source).rows("SELECT DISTINCT service FROM sightings", [])?;
        let mut services: HashSet<String> = keys.into_iter().map(|(key,)| key).collect();
        services.retain(|key| environment.includes(&id_of(key).environment));
        let writer = Writer::open(&to)?;
        let copied = writer.transaction(|tx| {
            let extraction = Extraction {
                source: &source,
                tx,
                services,
                objects,
                windows: &windows,
            };
            extraction.copy_all()
        });
        writer.close();
        copied
    };
    spawn_blocking(copy).await.map_err(Problem::internal)?
}

/// Writes windows as the JSON that [`OVERLAPS`] reads.
fn bounds(windows: impl Iterator<Item = Window>) -> String {
    let pairs: Vec<[i64; 2]> = windows
        .map(|window| [window.from.nanos(), window.to.nanos()])
        .collect();
    json(&pairs)
}

fn cells_from(row: &Row) -> rusqlite::Result<Vec<Value>> {
    let statement: &Statement = row.as_ref();
    (0..statement.column_count())
        .map(|column| row.get(column))
        .collect()
}

struct SourceBlock {
    id: i64,
    sealed: bool,
    min_time: Time,
    max_time: Time,
    arrival: Time,
    /// A JSON array of keys.
    services: String,
    stored: StoredBlock,
}

fn block_from(row: &Row) -> rusqlite::Result<SourceBlock> {
    Ok(SourceBlock {
        id: row.get("id")?,
        sealed: row.get("sealed")?,
        min_time: Time::from_nanos(row.get("min_time")?),
        max_time: Time::from_nanos(row.get("max_time")?),
        arrival: Time::from_nanos(row.get("arrived_at")?),
        services: row.get("services")?,
        stored: StoredBlock {
            trace_ids: row.get("trace_ids")?,
            outline: row.get("outline")?,
            data: row.get("data")?,
        },
    })
}

/// A row of the table `chunks`.
struct PointsRow {
    service: String,
    name: String,
    arrived_at: i64,
    data: Vec<u8>,
}

fn points_from(row: &Row) -> rusqlite::Result<PointsRow> {
    Ok(PointsRow {
        service: row.get("service")?,
        name: row.get("name")?,
        arrived_at: row.get("arrived_at")?,
        data: row.get("data")?,
    })
}

struct Extraction<'a> {
    source: &'a rusqlite::Transaction<'a>,
    tx: Transaction<'a>,
    /// The keys of the environment's services.
    services: HashSet<String>,
    /// The uids of the environment's Kubernetes objects.
    objects: Vec<String>,
    windows: &'a [Window],
}

impl Extraction<'_> {
    fn copy_all(&self) -> Result<()> {
        self.copy_spans()?;
        self.copy_blocks::<LogBlock>(|log| self.contains(LogBlock::stats(log).time))?;
        self.copy_rows(
            "span_rollups",
            "EXISTS (SELECT 1 FROM json_each(?1) WHERE minute >= value ->> 0 AND minute < value ->> 1)
             AND service IN (SELECT value FROM json_each(?2))",
            [bounds(self.windows.iter().copied()), json(&self.services)],
        )?;
        self.copy_cluster()?;
        self.copy_metric_rollups()?;
        let streams = self.copy_points()?;
        self.copy_rows(
            "streams",
            "id IN (SELECT value FROM json_each(?))",
            [json(&streams)],
        )?;
        let (senders, services): (String, String) = self.tx.row(
            "SELECT (SELECT json_group_array(DISTINCT sender) FROM streams),
                    (SELECT json_group_array(service) FROM (
                         SELECT service FROM streams UNION SELECT value FROM blocks, json_each(services)))",
            [],
        )?;
        self.copy_rows(
            "senders",
            "id IN (SELECT value FROM json_each(?))",
            [senders],
        )?;
        self.copy_rows(
            "sightings",
            "service IN (SELECT value FROM json_each(?))",
            [services],
        )
    }

    /// Copies the chosen Kubernetes objects, in the states that they had during the windows.
    fn copy_cluster(&self) -> Result<()> {
        let windows = bounds(self.windows.iter().copied());
        self.copy_rows(
            "cluster_objects",
            "EXISTS (SELECT 1 FROM json_each(?1) WHERE valid_to > value ->> 0 AND valid_from <= value ->> 1)
             AND uid IN (SELECT value FROM json_each(?2))",
            [&windows, &json(&self.objects)],
        )?;
        self.copy_rows(
            "cluster_sightings",
            "kind = '' AND time <= (SELECT max(value ->> 1) FROM json_each(?1))
             AND time >= coalesce((SELECT max(time) FROM cluster_sightings
                                   WHERE time <= (SELECT min(value ->> 0) FROM json_each(?1))), 0)",
            [&windows],
        )
    }

    fn contains(&self, time: Time) -> bool {
        self.windows.iter().any(|window| window.contains(time))
    }

    /// Reads the source's rows one at a time, so that a large store never has to fit in memory.
    fn for_each<T>(
        &self,
        query: &str,
        values: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
        mut visit: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let mut statement = self.source.prepare_cached(query).map_err(rusqlite_error)?;
        for row in statement.query_map(values, read).map_err(rusqlite_error)? {
            visit(row.map_err(rusqlite_error)?)?;
        }
        Ok(())
    }

    fn copy_rows(&self, table: &str, condition: &str, values: impl Params) -> Result<()> {
        let query = format!("SELECT * FROM {table} WHERE {condition}");
        self.for_each(&query, values, cells_from, |cells| {
            let places = vec!["?"; cells.len()].join(", ");
            let insert = format!("INSERT INTO {table} VALUES ({places})");
            self.tx.execute(&insert, params_from_iter(cells)).map(drop)
        })
    }

    /// Visits the signal's blocks that overlap one of the `bounds`, in the order of their ids.
    fn for_each_block(
        &self,
        signal: &str,
        bounds: String,
        visit: impl FnMut(SourceBlock) -> Result<()>,
    ) -> Result<()> {
        let query = format!(
            "SELECT * FROM blocks WHERE id IN (SELECT id FROM blocks WHERE signal = ?2 AND {OVERLAPS}) ORDER BY id"
        );
        self.for_each(&query, params![bounds, signal], block_from, visit)
    }

    fn copy_spans(&self) -> Result<()> {
        let edges: Vec<Window> = self
            .windows
            .iter()
            .flat_map(|window| [window.from, window.to])
            .map(|edge| {
                Window {
                    from: edge,
                    to: edge,
                }
                .widened(TRACE_MARGIN)
            })
            .collect();
        let is_near_edge = |time: Time| edges.iter().any(|edge| edge.contains(time));
        // The traces that have a span just inside a window, and so may have others just outside it.
        let mut at_edge: HashSet<TraceId> = HashSet::default();
        self.for_each_block(SpanBlock::SIGNAL, bounds(edges.iter().copied()), |block| {
            let spans = SpanBlock::unpack(&block.stored)?;
            for span in spans.rows() {
                let start = SpanBlock::stats(&span).time;
                if self.contains(start) && is_near_edge(start) {
                    at_edge.insert(span.trace_id);
                }
            }
            Ok(())
        })?;
        self.copy_blocks::<SpanBlock>(|span| {
            let start = SpanBlock::stats(span).time;
            self.contains(start) || (is_near_edge(start) && at_edge.contains(&span.trace_id))
        })
    }

    /// Copies the blocks that lie within a window as they are, and of the others the records that `keep` accepts.
    fn copy_blocks<L: Layout>(&self, keep: impl Fn(&L::Row<'_>) -> bool) -> Result<()> {
        let near = bounds(
            self.windows
                .iter()
                .map(|window| window.widened(TRACE_MARGIN)),
        );
        self.for_each_block(L::SIGNAL, near, |block| {
            let is_inside = self
                .windows
                .iter()
                .any(|window| window.contains(block.min_time) && window.contains(block.max_time));
            let services: HashSet<String> = codec::from_json(&block.services)?;
            if is_inside && services.is_subset(&self.services) {
                self.tx.execute(
                    "INSERT INTO blocks VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    params_from_iter(self.block_cells(block.id)?),
                )?;
                return self.index(
                    L::SIGNAL,
                    &block,
                    self.tx.last_id(),
                    &block.stored.trace_ids()?,
                );
            }
            let records = L::unpack(&block.stored)?;
            let kept: Vec<L::Row<'_>> = records
                .rows()
                .filter(|row| self.services.contains(L::stats(row).service) && keep(row))
                .collect();
            for part in blocks::encode::<L>(&kept) {
                let id = blocks::insert(self.tx, &part, block.sealed, block.arrival)?;
                self.index(L::SIGNAL, &block, id, &part.packed.trace_ids)?;
            }
            Ok(())
        })
    }

    /// Reads a block's columns after its id.
    fn block_cells(&self, id: i64) -> Result<Vec<Value>> {
        let mut cells = self
            .source
            .query_row("SELECT * FROM blocks WHERE id = ?", [id], cells_from)
            .map_err(rusqlite_error)?;
        Ok(cells.split_off(1))
    }

    /// Adds the copy of a sealed block to the trace index.
    fn index(
        &self,
        signal: &str,
        original: &SourceBlock,
        id: i64,
        traces: &[TraceId],
    ) -> Result<()> {
        if !original.sealed {
            return Ok(());
        }
        trace_index::add(
            self.tx,
            signal,
            Entries::of_traces([traces]),
            id,
            original.arrival,
        )
    }

    /// Copies the points, and returns the ids of their streams.
    fn copy_points(&self) -> Result<HashSet<i64>> {
        let mut selection = PointSelection::new(self.windows);
        self.for_each(
            "SELECT id, kind FROM streams",
            [],
            |row| Ok((row.get::<_, i64>("id")?, row.get::<_, String>("kind")?)),
            |(stream, kind)| {
                let kind = serde_json::from_value(kind.into()).map_err(codec::damaged)?;
                selection.add_stream(stream, kind);
                Ok(())
            },
        )?;
        let query = format!(
            "SELECT * FROM chunks WHERE id IN (SELECT id FROM chunks WHERE {OVERLAPS}) ORDER BY id"
        );
        let near = bounds(self.windows.iter().map(|window| window.widened(LOOKBACK)));
        self.for_each(&query, [&near], points_from, |row| {
            for (stream, point) in Chunk::unpack(&row.data)?.points()? {
                selection.consider(stream, &point);
            }
            Ok(())
        })?;
        let mut streams = HashSet::default();
        self.for_each(&query, [&near], points_from, |row| {
            if !self.services.contains(&row.service) {
                return Ok(());
            }
            let mut points = Chunk::unpack(&row.data)?.points()?;
            points.retain(|(stream, point)| selection.keeps(*stream, point));
            streams.extend(points.iter().map(|(stream, _)| *stream));
            let kept = NewChunk::of_points(points.iter().map(|(stream, point)| (*stream, point)));
            kept.map_or(Ok(()), |chunk| {
                chunk.insert(
                    self.tx,
                    &row.service,
                    &row.name,
                    Time::from_nanos(row.arrived_at),
                )
            })
        })?;
        Ok(streams)
    }

    fn copy_metric_rollups(&self) -> Result<()> {
        let source = Transaction::on(self.source);
        let services: Vec<(String, i64)> = source.rows(
            "SELECT service, max(arrived_at) FROM metric_rollups GROUP BY service",
            [],
        )?;
        let own = services
            .into_iter()
            .filter(|(service, _)| self.services.contains(service));
        for (service, arrival) in own {
            for window in disjoint(self.windows) {
                let kept = rollups::load(source, &service, window)?;
                rollups::add(self.tx, &service, kept, Time::from_nanos(arrival))?;
            }
        }
        Ok(())
    }
}

/// Joins the windows that overlap.
fn disjoint(windows: &[Window]) -> Vec<Window> {
    let mut windows = windows.to_vec();
    windows.sort_by_key(|window| window.from);
    windows.dedup_by(|next, kept| {
        let overlaps = next.overlaps(*kept);
        if overlaps {
            *kept = kept.union(*next);
        }
        overlaps
    });
    windows
}
