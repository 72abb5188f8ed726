//! The states of Kubernetes objects. A row is written only when a state changes, and says from when until when it held.

use rusqlite::params;
use sitrep_model::{
    ClusterObject, ClusterUpdate, HOUR, MINUTE, ObjectScope, ObjectState, Result, Time, TimeDelta,
};

use super::codec;
use super::store::SqliteStore;
use super::writer::{Transaction, json};

/// An event counts for this long after it last happened, although the cluster forgets it after an hour.
const EVENT_LIFETIME: TimeDelta = TimeDelta::hours(6);
/// A source that was last seen this long before another has stopped. By default the Collector pulls once an hour.
const SOURCE_LIFETIME: TimeDelta = TimeDelta::hours(2);

/// An object that is new or in another state.
pub struct ObjectChange {
    pub before: Option<ClusterObject>,
    pub after: ClusterObject,
}

/// The objects of all clusters at one time.
#[derive(Default)]
pub struct StoredCluster {
    /// When a cluster was last seen.
    pub as_of: Time,
    /// Each object, with the environment that its source gave it.
    pub objects: Vec<(String, ClusterObject)>,
}

impl SqliteStore {
    /// Stores what was seen of a cluster, and returns what that changed.
    pub async fn write_cluster(
        &self,
        update: ClusterUpdate,
        arrival: Time,
    ) -> Result<Vec<ObjectChange>> {
        self.with_writer(move |writer| {
            writer.transaction(|tx| {
                let write = Write {
                    tx,
                    update: &update,
                    arrival,
                };
                write.all()
            })
        })
        .await
    }

    /// Reads the objects as they were at `time`, or `None` if no cluster had been seen. A first sighting up to an hour
    /// later stands in, as people take a snapshot once they know of the trouble.
    pub async fn read_cluster(&self, time: Time) -> Result<Option<StoredCluster>> {
        let read = move |tx: Transaction| {
            let (before, after): (Option<i64>, Option<i64>) = tx.row(
                "SELECT (SELECT max(time) FROM cluster_sightings WHERE time <= ?1),
                        (SELECT min(time) FROM cluster_sightings WHERE time > ?1 AND time <= ?2)",
                [time.nanos(), (time + HOUR).nanos()],
            )?;
            let recent = before.filter(|seen| *seen > (time - HOUR).nanos());
            let Some(as_of) = recent.or(after).or(before).map(Time::from_nanos) else {
                return Ok(None);
            };
            let rows: Vec<(String, String)> = tx.rows(
                "SELECT environment, state FROM cluster_objects WHERE valid_to > ?1 AND valid_from <= ?1
                 AND source IN (SELECT source FROM cluster_sightings WHERE time BETWEEN ?2 AND ?1)",
                [as_of.max(time).nanos(), (as_of - SOURCE_LIFETIME).nanos()],
            )?;
            let mut objects = Vec::new();
            for (environment, state) in rows {
                objects.push((environment, codec::from_json(&state)?));
            }
            Ok(Some(StoredCluster { as_of, objects }))
        };
        self.0.snapshots.read(read).await
    }
}

struct Write<'a> {
    tx: Transaction<'a>,
    update: &'a ClusterUpdate,
    arrival: Time,
}

impl Write<'_> {
    fn all(&self) -> Result<Vec<ObjectChange>> {
        let mut changes = Vec::new();
        for object in &self.update.objects {
            changes.extend(self.store(object)?);
        }
        for uid in &self.update.deleted {
            self.end(uid)?;
        }
        for scope in &self.update.listed {
            self.end_others(scope)?;
            self.note_sighting(&scope.kind, &scope.namespace)?;
        }
        self.note_sighting("", "")?;
        Ok(changes)
    }

    fn store(&self, object: &ClusterObject) -> Result<Option<ObjectChange>> {
        let ClusterUpdate {
            source,
            environment,
            time,
            ..
        } = self.update;
        let state = json(object);
        let held: Vec<(i64, String)> = self.tx.rows(
            "SELECT id, state FROM cluster_objects WHERE uid = ?1 AND valid_from <= ?2 AND valid_to > ?2",
            params![object.uid, time.nanos()],
        )?;
        let mut before = None;
        if let Some((id, held_state)) = held.first() {
            if *held_state == state {
                self.tx.execute(
                    "UPDATE cluster_objects SET listed_at = ?1, source = iif(?2 = '', source, ?2) WHERE id = ?3 AND listed_at < ?1",
                    params![time.nanos(), source, id],
                )?;
                return Ok(None);
            }
            before = Some(codec::from_json(held_state)?);
            self.tx.execute(
                "UPDATE cluster_objects SET valid_to = ?, arrived_at = ? WHERE id = ?",
                params![time.nanos(), self.arrival.nanos(), id],
            )?;
        }
        let expiry = match &object.state {
            ObjectState::Event(event) => event.last + EVENT_LIFETIME,
            _ => Time::MAX,
        };
        if expiry <= *time {
            return Ok(None);
        }
        // Files are imported in any order, so what was seen later bounds this state.
        self.tx.execute(
            "INSERT INTO cluster_objects (source, environment, kind, namespace, uid, valid_from, valid_to, listed_at, arrived_at, state)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, min(?7,
                 coalesce((SELECT min(valid_from) FROM cluster_objects WHERE uid = ?5 AND valid_from > ?6), ?7),
                 coalesce((SELECT min(time) FROM cluster_sightings
                           WHERE source = ?1 AND kind = ?3 AND ?3 != 'Event' AND namespace IN ('', ?4) AND time > ?6), ?7)
             ), ?6, ?8, ?9)",
            params![
                source,
                environment,
                object.kind,
                object.namespace,
                object.uid,
                time.nanos(),
                expiry.nanos(),
                self.arrival.nanos(),
                state
            ],
        )?;
        let after = object.clone();
        Ok(Some(ObjectChange { before, after }))
    }

    /// Notes that an object is gone. An event stays, as it happened.
    fn end(&self, uid: &str) -> Result<()> {
        self.tx.execute(
            "UPDATE cluster_objects SET valid_to = ?2, arrived_at = ?3
             WHERE uid = ?1 AND kind != 'Event' AND valid_from <= ?2 AND valid_to > ?2",
            params![uid, self.update.time.nanos(), self.arrival.nanos()],
        )?;
        Ok(())
    }

    /// Ends the objects that a listing lacks, also imported ones. A Collector can send one listing in parts, which all have the same time.
    fn end_others(&self, scope: &ObjectScope) -> Result<()> {
        let ClusterUpdate { source, time, .. } = self.update;
        self.tx.execute(
            "UPDATE cluster_objects SET valid_to = ?1, arrived_at = ?2
             WHERE valid_to > ?1 AND listed_at < ?1 AND source IN (?3, '') AND kind = ?4 AND kind != 'Event' AND ?5 IN ('', namespace)",
            params![time.nanos(), self.arrival.nanos(), source, scope.kind, scope.namespace],
        )?;
        Ok(())
    }

    /// Notes a listing, or with no kind that the source was seen. Of those in one minute the last is kept.
    fn note_sighting(&self, kind: &str, namespace: &str) -> Result<()> {
        let ClusterUpdate { source, time, .. } = self.update;
        self.tx.execute(
            "INSERT INTO cluster_sightings VALUES (?, ?, ?, ?, ?, ?)
             ON CONFLICT DO UPDATE SET time = max(time, excluded.time), arrived_at = excluded.arrived_at",
            params![
                source,
                kind,
                namespace,
                time.floor(MINUTE).nanos(),
                time.nanos(),
                self.arrival.nanos()
            ],
        )?;
        Ok(())
    }
}
