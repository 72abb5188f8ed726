//! The streams that metric points belong to, and the limits on how many there may be.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use rusqlite::params;
use sitrep_otlp::conventions::Labelled;
use xxhash_rust::xxh3::xxh3_64;

use crate::sqlite::service_keys::id_of;
use crate::sqlite::writer::{Transaction, json};
use crate::sqlite::{ARRIVAL_PERIOD, codec};
use sitrep_model::{
    Attributes, HOUR, MILLISECOND, MetricPoints, Resource, Result, StreamKind, Time, TimeDelta,
};

/// Only streams heard from within this count against the limits, so that pods can come and go.
const ACTIVE_WITHIN: TimeDelta = HOUR;
const MAX_ACTIVE_PER_METRIC: i64 = 10_000;
const MAX_ACTIVE: i64 = 200_000;
pub const TOO_MANY: &str =
    "points of new series past the limit of 10000 active for a metric or 200000 in all";

/// One metric's points, with the hashes that stand for their sender and for each one's stream.
#[derive(Clone)]
pub struct HashedMetric {
    pub metric: MetricPoints,
    pub sender: i64,
    pub streams: Vec<i64>,
}

/// Identifies each point's stream. Times are cut to milliseconds, as their noise would be most of a stored point. Those
/// of deltas stay, since nothing else tells two senders of one resource apart.
pub fn hash_streams(metrics: Vec<MetricPoints>) -> Vec<HashedMetric> {
    fn hash(value: impl serde::Serialize) -> i64 {
        xxh3_64(&codec::to_bytes(&value)) as i64
    }
    let mut senders: HashMap<*const Resource, i64> = HashMap::default();
    let identified = |mut metric: MetricPoints| {
        if metric.kind != StreamKind::Delta {
            for (_, point) in &mut metric.points {
                point.time = point.time.floor(MILLISECOND);
            }
        }
        let Resource {
            service,
            version,
            attributes,
        } = &*metric.resource;
        let sender = *senders
            .entry(Arc::as_ptr(&metric.resource))
            .or_insert_with(|| hash((id_of(service).name, version, attributes)));
        let shared = hash((
            sender,
            &metric.scope,
            &metric.name,
            &metric.unit,
            metric.kind,
        ));
        let streams = metric
            .points
            .iter()
            .map(|(attributes, _)| hash((shared, attributes)))
            .collect();
        HashedMetric {
            metric,
            sender,
            streams,
        }
    };
    metrics.into_iter().map(identified).collect()
}

/// Records the streams that are new, as far as there is room. Returns the streams whose points may
/// be stored.
pub fn admit(tx: Transaction, metrics: &[HashedMetric], arrival: Time) -> Result<HashSet<i64>> {
    let period = arrival.floor(ARRIVAL_PERIOD).nanos();
    let active_since = (arrival - ACTIVE_WITHIN).floor(ARRIVAL_PERIOD).nanos();
    let sent: HashSet<i64> = metrics
        .iter()
        .flat_map(|metric| metric.streams.iter().copied())
        .collect();
    let ids = json(&sent);
    let renew = "UPDATE streams SET period = ?2 WHERE id IN (SELECT value FROM json_each(?1)) AND +period < ?2";
    tx.execute(renew, params![ids, period])?;
    let known = tx.rows(
        "SELECT id FROM streams WHERE id IN (SELECT value FROM json_each(?))",
        [ids],
    )?;
    let mut admitted: HashSet<i64> = known.into_iter().map(|(id,)| id).collect();
    if admitted.len() == sent.len() {
        return Ok(admitted);
    }

    let (mut room,): (i64,) = tx.row(
        "SELECT ? - count(*) FROM streams WHERE period >= ?",
        params![MAX_ACTIVE, active_since],
    )?;
    let mut room_by_name = HashMap::default();
    let mut senders = HashSet::default();
    for HashedMetric {
        metric,
        sender,
        streams,
    } in metrics
    {
        if room <= 0 || streams.iter().all(|stream| admitted.contains(stream)) {
            continue;
        }
        let service = &metric.resource.service;
        let name = &metric.name;
        let (mut metric_room,): (i64,) = match room_by_name.get(&(service, name)) {
            Some(known) => (*known,),
            None => tx.row(
                "SELECT ? - count(*) FROM streams WHERE service = ? AND name = ? AND period >= ?",
                params![MAX_ACTIVE_PER_METRIC, service, name, active_since],
            )?,
        };
        let mut new: Vec<(i64, &Attributes)> = Vec::new();
        for (stream, (attributes, _)) in streams.iter().zip(&metric.points) {
            if room.min(metric_room) > 0 && admitted.insert(*stream) {
                new.push((*stream, attributes));
                room -= 1;
                metric_room -= 1;
            }
        }
        room_by_name.insert((service, name), metric_room);
        if new.is_empty() {
            continue;
        }
        if senders.insert(sender) {
            let Resource {
                version,
                attributes,
                ..
            } = &*metric.resource;
            tx.execute(
                "INSERT OR IGNORE INTO senders VALUES (?, ?, ?)",
                params![sender, version, json(attributes)],
            )?;
        }
        tx.execute(
            "INSERT INTO streams SELECT value ->> 0, ?, ?, ?, ?, ? ->> '$', value -> 1, ? FROM json_each(?)",
            params![sender, service, name, metric.unit, json(&metric.kind), period, json(&new)],
        )?;
    }
    Ok(admitted)
}

/// Lists the names of the services' metrics, sorted. Each takes one step in the index, however many streams it has.
pub fn names(tx: Transaction, services: &[String]) -> Result<Vec<String>> {
    let mut names = BTreeSet::new();
    for service in services {
        let found: Vec<(String,)> = tx.rows(
            "WITH RECURSIVE names (found) AS (
                 SELECT min(name) FROM streams WHERE service = ?1
                 UNION ALL
                 SELECT (SELECT min(name) FROM streams WHERE service = ?1 AND name > found) FROM names WHERE found IS NOT NULL)
             SELECT found FROM names WHERE found IS NOT NULL",
            [service],
        )?;
        names.extend(found.into_iter().map(|(name,)| name));
    }
    Ok(names.into_iter().collect())
}

/// A stream as it is read.
pub struct Stream {
    pub id: i64,
    /// The hash of the stream's resource, which only tells senders apart.
    pub sender: i64,
    pub version: Option<String>,
    pub name: String,
    pub unit: String,
    pub kind: StreamKind,
    pub attributes: Attributes,
    /// The attributes of its resource.
    pub resource: Arc<Attributes>,
}

impl Stream {
    pub fn fields(&self) -> Labelled<'_> {
        Labelled {
            attributes: &self.attributes,
            resource: &self.resource,
        }
    }
}

/// The streams that a query has met so far.
#[derive(Default)]
pub struct StreamCache {
    streams: HashMap<i64, Stream>,
    resources: HashMap<i64, Arc<Attributes>>,
}

impl StreamCache {
    pub fn load<'a>(&mut self, tx: Transaction, ids: impl Iterator<Item = &'a i64>) -> Result<()> {
        type Row = (i64, i64, Option<String>, String, String, String, String);
        let missing: Vec<&i64> = ids.filter(|id| !self.streams.contains_key(id)).collect();
        tx.for_each(
            "SELECT streams.id, sender, version, name, unit, json_quote(kind), streams.attributes
             FROM streams JOIN senders ON senders.id = sender WHERE streams.id IN (SELECT value FROM json_each(?))",
            [json(&missing)],
            |(id, sender, version, name, unit, kind, attributes): Row| {
                let resource = match self.resources.entry(sender) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(unknown) => {
                        let select = "SELECT attributes FROM senders WHERE id = ?";
                        let (attributes,): (String,) = tx.row(select, [sender])?;
                        unknown.insert(codec::from_json(&attributes)?)
                    }
                };
                let stream = Stream {
                    resource: resource.clone(),
                    id,
                    sender,
                    version,
                    name,
                    unit,
                    kind: codec::from_json(&kind)?,
                    attributes: codec::from_json(&attributes)?,
                };
                self.streams.insert(id, stream);
                Ok(())
            },
        )
    }

    /// Returns `None` for a stream that retention has deleted before the last of its points.
    pub fn get(&self, id: i64) -> Option<&Stream> {
        self.streams.get(&id)
    }
}
