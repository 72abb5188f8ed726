//! Reads the log records of the Collector's `k8sobjects` and `k8s_events` receivers.

use serde_json::{Value, json};
use sitrep_model::{ClusterUpdate, SECOND, Time};

use super::fields::{name, optional_name, without_commands};
use super::objects::read_object;
use crate::conventions::ENVIRONMENT_KEYS;
use crate::masks::Masks;
use crate::wire::{AnyValue, Export, KeyValue, LogRecord};

/// What tells one cluster's Collector from another's, beside the environment.
const CLUSTER_KEYS: [&str; 2] = ["k8s.cluster.uid", "k8s.cluster.name"];

/// Returns what the export's logs say of Kubernetes objects. It takes out the records that hold a whole object other
/// than an event, so that no `env` value and no Secret is stored as a log.
pub fn take_updates(export: &mut Export, arrival: Time, masks: &Masks) -> Vec<ClusterUpdate> {
    let mut updates = Vec::new();
    for sent in &mut export.resource_logs {
        let resource = sent.resource.as_ref().map_or(&[][..], |it| &it.attributes);
        for scope in &mut sent.scope_logs {
            scope.log_records.retain_mut(|record| {
                let time = time_of(record).unwrap_or(arrival);
                let sighting = whole_object(record).or_else(|| event(record, resource, time));
                let Some(Sighting { object, how }) = sighting else {
                    return true;
                };
                let update = update_for(&mut updates, resource, time.floor(SECOND));
                match (how, read_object(&object, masks)) {
                    (_, None) => {}
                    (How::Deleted, Some(read)) => update.deleted.push(read.uid),
                    (How::Changed, Some(read)) => update.objects.push(read),
                    (How::Listed, Some(read)) => {
                        if !update.listed.contains(&read.scope()) {
                            update.listed.push(read.scope());
                        }
                        update.objects.push(read);
                    }
                }
                let is_event = object["kind"] == "Event";
                if is_event && let Some(body) = &mut record.body {
                    mask_event(body);
                }
                is_event
            });
        }
    }
    updates
}

/// Takes out of an event's log what is not stored of any object: annotations, and commands that its message quotes.
fn mask_event(value: &mut AnyValue) {
    if let Some(text) = &mut value.string_value {
        *text = without_commands(text);
    }
    if let Some(map) = &mut value.kvlist_value {
        map.values.retain(|pair| pair.key != "annotations");
        let values = map.values.iter_mut().filter_map(|pair| pair.value.as_mut());
        values.for_each(mask_event);
    }
}

struct Sighting {
    object: Value,
    how: How,
}

enum How {
    /// It came with all others of its kind, in pull mode.
    Listed,
    Changed,
    Deleted,
}

fn time_of(record: &LogRecord) -> Option<Time> {
    let times = [record.time_unix_nano, record.observed_time_unix_nano];
    let nanos = times.into_iter().find(|nanos| *nanos != 0)?;
    Some(Time::from_nanos(nanos.try_into().ok()?))
}

/// Returns the update that a record belongs to. Those of one sender and one second share one.
fn update_for<'a>(
    updates: &'a mut Vec<ClusterUpdate>,
    resource: &[KeyValue],
    time: Time,
) -> &'a mut ClusterUpdate {
    let stated = |key: &&str| optional_name(&field(resource, key));
    let environment = ENVIRONMENT_KEYS.iter().find_map(stated).unwrap_or_default();
    let cluster = CLUSTER_KEYS.iter().find_map(stated).unwrap_or_default();
    let source = format!("collector/{environment}/{cluster}");
    let is_same = |last: &ClusterUpdate| last.source == source && last.time == time;
    if !updates.last().is_some_and(is_same) {
        updates.push(ClusterUpdate {
            source,
            environment,
            time,
            ..ClusterUpdate::default()
        });
    }
    let last = updates.len() - 1;
    &mut updates[last]
}

fn find<'a>(pairs: &'a [KeyValue], key: &str) -> Option<&'a AnyValue> {
    pairs.iter().find(|pair| pair.key == key)?.value.as_ref()
}

fn field(pairs: &[KeyValue], key: &str) -> Value {
    find(pairs, key).map_or(Value::Null, to_json)
}

fn to_json(value: &AnyValue) -> Value {
    if let Some(map) = &value.kvlist_value {
        let entry = |pair: &KeyValue| {
            let value = pair.value.as_ref().map_or(Value::Null, to_json);
            (pair.key.clone(), value)
        };
        return map.values.iter().map(entry).collect();
    }
    if let Some(array) = &value.array_value {
        return array.values.iter().map(to_json).collect();
    }
    (value.string_value.clone().map(Value::from))
        .or(value.bool_value.map(Value::from))
        .or(value.int_value.map(Value::from))
        .or(value.double_value.map(Value::from))
        .unwrap_or_default()
}

/// Reads a record of `k8sobjects`. Its body is the object, or in watch mode `{type, object}`.
fn whole_object(record: &LogRecord) -> Option<Sighting> {
    find(&record.attributes, "k8s.resource.name")?;
    let body = record.body.as_ref()?;
    let fields = &body.kvlist_value.as_ref()?.values;
    let object = to_json(find(fields, "object").unwrap_or(body));
    object.get("metadata")?;
    Some(Sighting {
        object,
        how: match find(fields, "object") {
            None => How::Listed,
            Some(_) if field(fields, "type") == "DELETED" => How::Deleted,
            Some(_) => How::Changed,
        },
    })
}

/// Rebuilds the event that a record of `k8s_events` was made from.
fn event(record: &LogRecord, resource: &[KeyValue], time: Time) -> Option<Sighting> {
    find(&record.attributes, "k8s.event.reason")?;
    let own = |key| field(&record.attributes, key);
    // The receiver writes Go's own format: `2026-03-12 14:02:11 +0000 UTC`.
    let started = name(&own("k8s.event.start_time"));
    let first = match Vec::from_iter(started.split(' '))[..] {
        [day, clock, offset, _] if offset.len() == 5 && offset.is_ascii() => {
            json!(format!("{day}T{clock}{}:{}", &offset[..3], &offset[3..]))
        }
        _ => json!(time),
    };
    let object = json!({
        "kind": "Event",
        "metadata": {
            "uid": own("k8s.event.uid"),
            "name": own("k8s.event.name"),
            "namespace": own("k8s.namespace.name"),
            "creationTimestamp": first,
        },
        "involvedObject": {
            "kind": field(resource, "k8s.object.kind"),
            "name": field(resource, "k8s.object.name"),
            "uid": field(resource, "k8s.object.uid"),
        },
        "type": record.severity_text,
        "reason": own("k8s.event.reason"),
        "message": record.body.as_ref().map(to_json),
        "count": own("k8s.event.count"),
        "lastTimestamp": time,
    });
    Some(Sighting {
        object,
        how: How::Changed,
    })
}
