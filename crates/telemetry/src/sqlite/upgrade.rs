//! Converts the rows of format 1, which the second migration has set aside.
//!
//! Each step moves some rows in one transaction, so a process that is killed loses nothing, and the next one goes on.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use rusqlite::params;
use sitrep_model::{Batch, MINUTE, Measurement, MetricPoints, Resource, Result, Time};
use sitrep_otlp::conventions::service_id;
use sitrep_otlp::reclassify;

use super::blocks::{self, Layout, NewBlock, StoredBlock};
use super::log_columns::{LogBlock, LogRow};
use super::metrics::streams::HashedMetric;
use super::metrics::{compaction, intake, rollups};
use super::service_keys::{id_of, key_of};
use super::span_columns::{SpanBlock, SpanRow};
use super::writer::{Transaction, Writer};
use super::{codec, format1_blocks, service_versions, span_rollups, trace_index};

/// Steps in one transaction. A row of points is far smaller than a block.
const BLOCKS_PER_STEP: usize = 8;
const POINT_ROWS_PER_STEP: usize = 256;

const DROP_TABLES: &str = "
    DROP TABLE format1_blocks; DROP TABLE format1_points; DROP TABLE format1_streams;
    DROP TABLE format1_span_rollups; DROP TABLE format1_sightings";

pub fn run(writer: &Writer) -> Result<()> {
    let mut steps = 0;
    while writer.transaction(step)? {
        steps += 1;
        if steps == 100 {
            tracing::warn!(
                "Converting telemetry.db to the new format. This is done once, and can take minutes."
            );
        }
    }
    Ok(())
}

/// Checks whether there is anything to convert. Another process may be converting too.
pub fn is_pending(tx: Transaction) -> Result<bool> {
    let (is_pending,) = tx.row(
        "SELECT EXISTS (SELECT 1 FROM sqlite_schema WHERE name = 'format1_blocks')",
        [],
    )?;
    Ok(is_pending)
}

/// Returns whether there is more to do.
fn step(tx: Transaction) -> Result<bool> {
    if !is_pending(tx)? {
        return Ok(false);
    }
    if convert_blocks(tx)? || convert_points(tx)? {
        return Ok(true);
    }
    if compaction::merge_next(tx, i64::MAX)? || rollups::repair_next(tx)? {
        return Ok(true);
    }
    keep_sightings(tx)?;
    tx.execute_each(DROP_TABLES, &[])?;
    Ok(false)
}

/// Gives a resource its key. One that was stored under another name, because of a limit, keeps that name.
fn keyed(resource: &Resource) -> Arc<Resource> {
    let mut id = service_id(&resource.attributes);
    if resource.service == super::cardinality::OTHER_SERVICES {
        id = id_of(&resource.service);
    }
    Arc::new(Resource {
        service: key_of(&id),
        ..resource.clone()
    })
}

fn add_keys(batch: &mut Batch) {
    let mut known: HashMap<Arc<Resource>, Arc<Resource>> = HashMap::default();
    let mut last: Option<(Arc<Resource>, Arc<Resource>)> = None;
    for resource in batch.resources_mut() {
        let converted = match &last {
            Some((old, new)) if Arc::ptr_eq(old, resource) => new.clone(),
            _ => known
                .entry(resource.clone())
                .or_insert_with(|| keyed(resource))
                .clone(),
        };
        last = Some((std::mem::replace(resource, converted.clone()), converted));
    }
}

fn add_sightings(tx: Transaction, batch: &Batch, arrival: Time) -> Result<()> {
    for seen in service_versions::in_batch(batch, arrival) {
        service_versions::add(tx, &seen, arrival)?;
    }
    Ok(())
}

fn convert_blocks(tx: Transaction) -> Result<bool> {
    type Row = (i64, String, bool, i64, Vec<u8>, Vec<u8>, Vec<u8>);
    let rows: Vec<Row> = tx.rows(
        "SELECT id, signal, sealed, arrived_at, trace_ids, outline, data FROM format1_blocks ORDER BY id LIMIT ?",
        [BLOCKS_PER_STEP as i64],
    )?;
    let found_any = !rows.is_empty();
    for (id, signal, sealed, arrival, trace_ids, outline, data) in rows {
        let arrival = Time::from_nanos(arrival);
        let stored = StoredBlock {
            trace_ids,
            outline,
            data,
        };
        let converted = match decode(&signal, &stored) {
            Ok(batch) if signal == SpanBlock::SIGNAL => convert_spans(tx, batch, arrival)?,
            Ok(batch) => convert_logs(tx, batch, arrival)?,
            Err(_) => {
                set_aside(tx, &signal, &stored)?;
                Vec::new()
            }
        };
        for block in converted {
            let new_id = blocks::insert(tx, &block, sealed, arrival)?;
            if sealed {
                let entries = trace_index::Entries::of_traces([block.packed.trace_ids.as_slice()]);
                trace_index::add(tx, &signal, entries, new_id, arrival)?;
            }
        }
        tx.execute("DELETE FROM format1_blocks WHERE id = ?", [id])?;
    }
    Ok(found_any)
}

fn decode(signal: &str, stored: &StoredBlock) -> Result<Batch> {
    let mut batch = Batch::default();
    if signal == SpanBlock::SIGNAL {
        batch.spans = format1_blocks::spans(stored)?;
    } else {
        batch.logs = format1_blocks::logs(stored)?;
    }
    Ok(batch)
}

/// Keeps the blobs of a damaged row in a table of their own. One such row must not keep Sitrep from starting.
fn set_aside(tx: Transaction, signal: &str, row: &StoredBlock) -> Result<()> {
    tracing::warn!(
        signal,
        "a damaged row of telemetry.db was moved to the table damaged_rows"
    );
    tx.execute_each(
        "CREATE TABLE IF NOT EXISTS damaged_rows (signal TEXT, trace_ids BLOB, outline BLOB, data BLOB);
         INSERT INTO damaged_rows VALUES (?, ?, ?, ?)",
        params![signal, row.trace_ids, row.outline, row.data],
    )
    .map(drop)
}

fn convert_spans(tx: Transaction, mut batch: Batch, arrival: Time) -> Result<Vec<NewBlock>> {
    reclassify(&mut batch.spans);
    // An incident file also holds the rest of the traces that cross its edges. Those minutes had no figures.
    let mut had_figures = HashMap::default();
    let mut is_counted = Vec::with_capacity(batch.spans.len());
    for span in &batch.spans {
        let key = (
            span.resource.service.as_str(),
            span.start.floor(MINUTE).nanos(),
        );
        if let Entry::Vacant(unknown) = had_figures.entry(key) {
            let exists = "SELECT EXISTS (SELECT 1 FROM format1_span_rollups WHERE service = ? AND minute = ?)";
            unknown.insert(tx.row::<(bool,)>(exists, key)?.0);
        }
        is_counted.push(had_figures[&key]);
    }
    add_keys(&mut batch);
    add_sightings(tx, &batch, arrival)?;
    let rows: Vec<SpanRow> = batch.spans.iter().map(SpanRow::from).collect();
    let traits = rows.iter().map(|row| row.record.traits);
    let spans = batch.spans.iter().zip(traits).zip(is_counted);
    let counted = spans.filter_map(|(span, is_counted)| is_counted.then_some(span));
    span_rollups::add(tx, span_rollups::of_spans(counted), arrival)?;
    Ok(blocks::encode::<SpanBlock>(&rows))
}

fn convert_logs(tx: Transaction, mut batch: Batch, arrival: Time) -> Result<Vec<NewBlock>> {
    add_keys(&mut batch);
    add_sightings(tx, &batch, arrival)?;
    let rows: Vec<LogRow> = batch.logs.iter().map(LogRow::from).collect();
    Ok(blocks::encode::<LogBlock>(&rows))
}

fn convert_points(tx: Transaction) -> Result<bool> {
    let rows: Vec<(i64, i64, Vec<u8>)> = tx.rows(
        "SELECT id, arrived_at, data FROM format1_points ORDER BY id LIMIT ?",
        [POINT_ROWS_PER_STEP as i64],
    )?;
    let found_any = !rows.is_empty();
    let mut streams: HashMap<i64, Option<HashedMetric>> = HashMap::default();
    for (id, arrival, data) in rows {
        let arrival = Time::from_nanos(arrival);
        let mut metrics = Vec::new();
        let points: Vec<(i64, Measurement)> = match codec::unpack(&data) {
            Ok(points) => points,
            Err(_) => {
                let row = StoredBlock {
                    data,
                    ..StoredBlock::default()
                };
                set_aside(tx, "points", &row)?;
                Vec::new()
            }
        };
        for (stream, point) in points {
            if let Entry::Vacant(unknown) = streams.entry(stream) {
                unknown.insert(convert_stream(tx, stream, &point)?);
            }
            if let Some(mut hashed) = streams[&stream].clone() {
                hashed.metric.points[0].1 = point;
                metrics.push(hashed);
            }
        }
        let ids: HashSet<i64> = metrics.iter().map(|hashed| hashed.streams[0]).collect();
        intake::store(tx, &metrics, &ids, arrival)?;
        let batch = Batch {
            metrics: metrics.into_iter().map(|hashed| hashed.metric).collect(),
            ..Batch::default()
        };
        add_sightings(tx, &batch, arrival)?;
        tx.execute("DELETE FROM format1_points WHERE id = ?", [id])?;
    }
    Ok(found_any)
}

/// Records a stream under its service's key, and returns it as a metric with this one point. Its id stays, so that its
/// next points continue it. Returns `None` if retention has deleted it.
fn convert_stream(tx: Transaction, id: i64, point: &Measurement) -> Result<Option<HashedMetric>> {
    type Row = (
        i64,
        String,
        Option<String>,
        String,
        String,
        String,
        String,
        String,
    );
    let row: Option<Row> = tx
        .rows(
            "SELECT sender, service, version, senders.attributes, name, unit, json_quote(kind), streams.attributes
             FROM format1_streams AS streams JOIN senders ON senders.id = sender WHERE streams.id = ?",
            [id],
        )?
        .pop();
    let Some((sender, service, version, resource, name, unit, kind, attributes)) = row else {
        return Ok(None);
    };
    let resource = keyed(&Resource {
        service,
        version,
        attributes: codec::from_json(&resource)?,
    });
    tx.execute(
        "INSERT OR IGNORE INTO streams SELECT id, sender, ?, name, unit, kind, attributes, period FROM format1_streams WHERE id = ?",
        params![resource.service, id],
    )?;
    Ok(Some(HashedMetric {
        metric: MetricPoints {
            resource,
            scope: String::new(),
            name,
            unit,
            kind: codec::from_json(&kind)?,
            points: vec![(codec::from_json(&attributes)?, point.clone())],
        },
        sender,
        streams: vec![id],
    }))
}

/// Keeps what format 1 knew of a version beyond its stored records, as an incident file does, wherever the service has
/// turned out to be in one environment and namespace.
fn keep_sightings(tx: Transaction) -> Result<()> {
    let mut keys_by_name: HashMap<String, Vec<String>> = HashMap::default();
    for (key,) in tx.rows::<(String,)>("SELECT DISTINCT service FROM sightings", [])? {
        keys_by_name.entry(id_of(&key).name).or_default().push(key);
    }
    for (name, keys) in keys_by_name {
        let [key] = keys.as_slice() else { continue };
        tx.execute(
            "INSERT INTO sightings SELECT ?1, version, first_seen, last_seen, period, 0 FROM format1_sightings WHERE service = ?2
             ON CONFLICT DO UPDATE SET first_seen = min(first_seen, excluded.first_seen), last_seen = max(last_seen, excluded.last_seen)",
            params![key, name],
        )?;
    }
    Ok(())
}
