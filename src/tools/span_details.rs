//! A span's attributes as `get_trace` returns them: a few for each key span, and all for one that is asked for.

use serde_json::{Map, Value};
use sitrep_model::format::clip_middle;
use sitrep_model::results::{EventRow, FullSpan, LinkRow};
use sitrep_model::{
    Attributes, HTTP_STATUS, Problem, RPC_STATUS, Result, Span, SpanId, Trace, attribute,
};

use super::figures::rounded_millis;

/// The attributes that tell spans of one name apart. Of each list, the first that a span has counts.
const TELLING: [&[&str]; 2] = [&HTTP_STATUS, &RPC_STATUS];
const ROUTE: &[&str] = &["http.route"];
const TELLING_OF_RESOURCE: [&[&str]; 3] = [
    &["service.instance.id"],
    &["k8s.pod.name", "host.name"],
    &["service.version"],
];
const TELLING_CHARACTERS: usize = 80;
/// A result cannot lose the end of a map to fit its budget, as it can that of a list.
const MAX_ATTRIBUTES: usize = 150;
const KEY_CHARACTERS: usize = 100;
const VALUE_CHARACTERS: usize = 16_000;

pub fn telling_attributes(span: &Span) -> Map<String, Value> {
    let own = TELLING
        .into_iter()
        .chain([ROUTE])
        .map(|it| (&span.attributes, it));
    let of_resource = TELLING_OF_RESOURCE.map(|it| (&span.resource.attributes, it));
    let mut telling = Map::new();
    for (attributes, keys) in own.chain(of_resource) {
        let mut found = keys
            .iter()
            .filter_map(|key| Some((*key, attribute(attributes, &[key])?)));
        let Some((key, value)) = found.next() else {
            continue;
        };
        let value = Value::from(clip_middle(value, TELLING_CHARACTERS));
        // A pod's name is often the instance's id too.
        if telling.get("service.instance.id") != Some(&value) {
            telling.insert(key.to_owned(), value);
        }
    }
    telling
}

fn as_map(attributes: &Attributes) -> Map<String, Value> {
    let entry = |(key, value): &(String, String)| {
        let value = clip_middle(value, VALUE_CHARACTERS);
        (clip_middle(key, KEY_CHARACTERS), value.into())
    };
    let mut map: Map<String, Value> = attributes.iter().take(MAX_ATTRIBUTES).map(entry).collect();
    if attributes.len() > MAX_ATTRIBUTES {
        let left_out = attributes.len() - MAX_ATTRIBUTES;
        map.insert("sitrep.attributes_left_out".to_owned(), left_out.into());
    }
    map
}

pub fn full_span(trace: &Trace, id: SpanId) -> Result<FullSpan> {
    let found = trace.spans.iter().find(|placed| placed.span.id == id);
    let span = &found
        .ok_or_else(|| {
            Problem::not_found(
                format!("The trace {} has no span {id}", trace.summary.trace_id),
                "Leave span_id out to see the ids of its key spans.",
            )
        })?
        .span;
    let children = trace
        .spans
        .iter()
        .filter(|it| it.span.parent_id == Some(id));
    Ok(FullSpan {
        span_id: id,
        parent_id: span.parent_id,
        name: span.name.clone(),
        service: span.resource.service.clone(),
        kind: span.kind,
        time: span.start,
        duration_ms: rounded_millis(span.duration),
        failed: span.failed,
        status_message: span.status_message.clone(),
        attributes: as_map(&span.attributes),
        resource: as_map(&span.resource.attributes),
        events: Vec::from_iter(span.events.iter().map(|event| EventRow {
            time: event.time,
            name: event.name.clone(),
            attributes: as_map(&event.attributes),
        })),
        links: Vec::from_iter(span.links.iter().map(|link| LinkRow {
            trace_id: link.trace_id,
            span_id: link.span_id,
        })),
        children: children.map(|placed| placed.span.id).take(100).collect(),
    })
}
