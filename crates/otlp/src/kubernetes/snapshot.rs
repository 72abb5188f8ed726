//! Gathers the objects of a file that `kubectl get -o json` printed.

use std::collections::BTreeSet;

use serde_json::Value;
use sitrep_model::{ClusterObject, ClusterUpdate, ObjectScope, Time};

use super::fields::time;
use super::objects::read_object;
use crate::masks::Masks;

/// The fields that say when something was last seen to be so. Others, such as a deletion's deadline, can be in the future.
const PAST_TIMES: [&str; 9] = [
    "creationTimestamp",
    "eventTime",
    "finishedAt",
    "lastHeartbeatTime",
    "lastObservedTime",
    "lastTimestamp",
    "lastTransitionTime",
    "lastUpdateTime",
    "startedAt",
];

#[derive(Default)]
pub struct Snapshot {
    objects: Vec<ClusterObject>,
    listed: BTreeSet<ObjectScope>,
    newest: Time,
    /// How many objects were of a kind that Sitrep does not keep.
    pub left_out: usize,
}

impl Snapshot {
    /// Adds an object. One that `is_listed` came with all others of its kind in its namespace.
    pub fn add(&mut self, object: &Value, is_listed: bool, masks: &Masks) {
        let Some(read) = read_object(object, masks) else {
            self.left_out += 1;
            return;
        };
        self.newest = self.newest.max(newest_time(object));
        if is_listed {
            self.listed.insert(read.scope());
        }
        self.objects.push(read);
    }

    /// Returns the update, unless there was no object. A file does not say when it was made, so the newest time in it counts.
    pub fn finish(self, arrival: Time) -> Option<ClusterUpdate> {
        if self.objects.is_empty() {
            return None;
        }
        Some(ClusterUpdate {
            source: String::new(),
            environment: String::new(),
            time: if self.newest == Time::MIN {
                arrival
            } else {
                self.newest
            },
            objects: self.objects,
            deleted: Vec::new(),
            listed: self.listed.into_iter().collect(),
        })
    }
}

fn newest_time(value: &Value) -> Time {
    let field = |(key, value): (&String, &Value)| match time(value) {
        Some(time) if PAST_TIMES.contains(&key.as_str()) => time,
        _ => newest_time(value),
    };
    let newest = match value {
        Value::Object(fields) => fields.iter().map(field).max(),
        Value::Array(items) => items.iter().map(newest_time).max(),
        _ => None,
    };
    newest.unwrap_or_default()
}
