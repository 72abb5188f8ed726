//! Decodes the blocks of format 1, for the upgrade.

use std::sync::Arc;

use serde::Deserialize;
use sitrep_model::{
    Attributes, Level, Log, Resource, Result, Span, SpanId, SpanKind, Time, TimeDelta,
};

use super::blocks::StoredBlock;
use super::codec;
use super::columns::{DeltaEncoded, DictionaryCodes, Offsets, StringColumn};

/// Each row's attributes, as codes of distinct key-value pairs.
#[derive(Deserialize)]
struct AttributeColumn {
    keys: StringColumn,
    pair_keys: Vec<u32>,
    pair_values: StringColumn,
    ends: Offsets,
    pairs: DictionaryCodes,
}

impl AttributeColumn {
    fn get(&self, row: usize) -> Attributes {
        let owned = |pair: &u32| {
            let key = self.keys.get(self.pair_keys[*pair as usize]);
            (key.to_owned(), self.pair_values.get(*pair).to_owned())
        };
        let pairs = &self.pairs.0[self.ends.range(row)];
        pairs.iter().map(owned).collect()
    }
}

#[derive(Deserialize)]
struct SpanTemplate {
    resource: u32,
    name: u32,
    status_message: u32,
    kind: SpanKind,
    entry: bool,
    failed: bool,
}

#[derive(Deserialize)]
struct SpanColumns {
    resources: Vec<Arc<Resource>>,
    texts: StringColumn,
    templates: Vec<SpanTemplate>,
    trace_ends: Offsets,
    id: Vec<SpanId>,
    parent_id: Vec<Option<SpanId>>,
    start: DeltaEncoded,
    duration: Vec<TimeDelta>,
    template: Vec<u32>,
    attributes: AttributeColumn,
    extra_ends: Offsets,
    extras: Vec<u8>,
}

pub fn spans(stored: &StoredBlock) -> Result<Vec<Span>> {
    let columns: SpanColumns = codec::unpack(&stored.data)?;
    let mut spans = Vec::new();
    for (index, trace_id) in stored.trace_ids()?.into_iter().enumerate() {
        for row in columns.trace_ends.range(index) {
            let template = &columns.templates[columns.template[row] as usize];
            let (events, links) = match &columns.extras[columns.extra_ends.range(row)] {
                [] => Default::default(),
                extras => codec::from_bytes(extras)?,
            };
            spans.push(Span {
                trace_id,
                id: columns.id[row],
                parent_id: columns.parent_id[row],
                resource: columns.resources[template.resource as usize].clone(),
                name: columns.texts.get(template.name).to_owned(),
                kind: template.kind,
                entry: template.entry,
                start: Time::from_nanos(columns.start.0[row]),
                duration: columns.duration[row],
                failed: template.failed,
                status_message: columns.texts.get(template.status_message).to_owned(),
                attributes: columns.attributes.get(row),
                events,
                links,
            });
        }
    }
    Ok(spans)
}

#[derive(Deserialize)]
struct LogOutline {
    time: DeltaEncoded,
    level: Vec<Level>,
    _services: StringColumn,
    _service: Vec<u32>,
    messages: StringColumn,
    message: DictionaryCodes,
}

#[derive(Deserialize)]
struct LogColumns {
    resources: Vec<Arc<Resource>>,
    resource: Vec<u32>,
    trace: Vec<Option<u32>>,
    span_id: Vec<Option<SpanId>>,
    attributes: AttributeColumn,
}

pub fn logs(stored: &StoredBlock) -> Result<Vec<Log>> {
    let outline: LogOutline = codec::unpack(&stored.outline)?;
    let columns: LogColumns = codec::unpack(&stored.data)?;
    let trace_ids = stored.trace_ids()?;
    let log = |row: usize| Log {
        time: Time::from_nanos(outline.time.0[row]),
        level: outline.level[row],
        resource: columns.resources[columns.resource[row] as usize].clone(),
        message: outline.messages.get(outline.message.0[row]).to_owned(),
        trace_id: columns.trace[row].map(|index| trace_ids[index as usize]),
        span_id: columns.span_id[row],
        attributes: columns.attributes.get(row),
    };
    Ok((0..outline.level.len()).map(log).collect())
}
