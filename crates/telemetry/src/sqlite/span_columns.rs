//! The layout of spans in a block: a trace's spans together, and traces ordered by their start.

use std::borrow::Cow;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use sitrep_model::{Result, Span, SpanId, SpanKind, Time, TimeDelta, TraceId};
use sitrep_otlp::conventions::{Field, OperationKind, adjusted_count, is_idle_wait};

use super::attribute_columns::RowAttributes;
use super::blocks::{EncodedBlock, Layout, RecordStats, StoredBlock};
use super::codec;
use super::columns::{Dictionary, Offsets};
use super::records::{self, Record, Records, Traits};
use super::sections::{Data, Integers, SectionWriter, Sections};
use super::span_outline::{Outline, TraceShape};
use crate::directory::Directory;
use crate::trace_extent::TraceExtent;

/// The row at which each of the block's traces ends.
pub const TRACE_ENDS: usize = 0;
pub const DURATIONS: usize = 1;
/// Each span's id, and then the ids of the parents that are [`ELSEWHERE`].
const IDS: usize = 2;
/// How many rows earlier each span's parent is, or 0 if it has none.
const PARENTS: usize = 3;
const EXTRA_LENGTHS: usize = 4;
const EXTRAS: usize = 5;

/// The distance of a parent that is not in the rows just before its child.
const ELSEWHERE: u8 = u8::MAX;
const ID_BYTES: usize = size_of::<SpanId>();

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SpanTraits {
    kind: SpanKind,
    entry: bool,
    pub failed: bool,
    /// What the standard figures count it as.
    pub operation: Option<OperationKind>,
    pub is_idle_wait: bool,
    /// The bits of its adjusted count, unless that is 1.
    weight: Option<u64>,
}

impl SpanTraits {
    fn of(span: &Span) -> SpanTraits {
        let operation = OperationKind::of_span(span);
        let weight = adjusted_count(&span.attributes);
        SpanTraits {
            kind: span.kind,
            entry: span.entry,
            failed: span.failed,
            operation,
            is_idle_wait: operation.is_none() && is_idle_wait(span),
            weight: (weight != 1.0).then(|| weight.to_bits()),
        }
    }

    /// Returns the number of spans that a sampled one stands for.
    pub fn weight(self) -> f64 {
        self.weight.map_or(1.0, f64::from_bits)
    }
}

impl Traits for SpanTraits {
    fn field(self, field: &Field) -> &'static str {
        match field {
            Field::SpanKind => self.kind.name(),
            _ => "",
        }
    }
}

pub struct SpanRow<'a> {
    pub trace_id: TraceId,
    id: SpanId,
    parent_id: Option<SpanId>,
    duration: TimeDelta,
    pub record: Record<'a, SpanTraits>,
    /// The encoded status message, events and links. Empty if there are none.
    extras: Cow<'a, [u8]>,
}

impl<'a> From<&'a Span> for SpanRow<'a> {
    fn from(span: &'a Span) -> SpanRow<'a> {
        let mut extras = Vec::new();
        if !(span.status_message.is_empty() && span.events.is_empty() && span.links.is_empty()) {
            extras = codec::to_bytes(&(&span.status_message, &span.events, &span.links));
        }
        SpanRow {
            trace_id: span.trace_id,
            id: span.id,
            parent_id: span.parent_id,
            duration: span.duration,
            record: Record {
                time: span.start,
                resource: &span.resource,
                name: &span.name,
                traits: SpanTraits::of(span),
                attributes: RowAttributes::Incoming(&span.attributes, &span.events),
            },
            extras: extras.into(),
        }
    }
}

impl SpanRow<'_> {
    fn extent(&self) -> TraceExtent {
        TraceExtent::of_span(
            self.record.time,
            self.duration,
            self.record.traits.kind,
            self.parent_id.is_none(),
        )
    }

    pub fn into_span(self) -> Result<Span> {
        let record = self.record;
        let (status_message, events, links) = if self.extras.is_empty() {
            Default::default()
        } else {
            codec::from_bytes(&self.extras)?
        };
        Ok(Span {
            trace_id: self.trace_id,
            id: self.id,
            parent_id: self.parent_id,
            resource: record.resource.clone(),
            name: record.name.to_owned(),
            kind: record.traits.kind,
            entry: record.traits.entry,
            start: record.time,
            duration: self.duration,
            failed: record.traits.failed,
            status_message,
            attributes: record.attributes.to_attributes(),
            events,
            links,
        })
    }
}

/// Splits sorted rows into their traces.
fn traces<'r, 'a>(rows: &'r [&'r SpanRow<'a>]) -> impl Iterator<Item = &'r [&'r SpanRow<'a>]> {
    rows.chunk_by(|a, b| a.trace_id == b.trace_id)
}

fn outline(rows: &[&SpanRow]) -> Outline {
    let mut outline = Outline::default();
    let mut names = Dictionary::default();
    let mut shapes = Dictionary::default();
    for trace in traces(rows) {
        let first = trace[0];
        let lead = trace
            .iter()
            .find(|span| span.parent_id.is_none())
            .unwrap_or(&first);
        let mut services: Vec<(u32, u32)> = Vec::new();
        for SpanRow { record, .. } in trace {
            let service = names.code(record.resource.service.as_str());
            if let Err(index) = services.binary_search_by_key(&service, |(known, _)| *known) {
                services.insert(index, (service, names.code(record.name)));
            }
        }
        let others = trace.iter().map(|span| span.extent());
        outline.push_extent(others.fold(first.extent(), TraceExtent::union));
        let is_root = lead.parent_id.is_none();
        let SpanTraits { kind, entry, .. } = lead.record.traits;
        outline.shape.push(shapes.code(TraceShape {
            failed: trace.iter().any(|span| span.record.traits.failed),
            lead_is_root: is_root,
            is_probe: is_root && kind == SpanKind::Server && !entry,
            lead_service: names.code(&lead.record.resource.service),
            lead_name: names.code(lead.record.name),
            services,
        }));
    }
    outline.names = names.into_values();
    outline.shapes = shapes.into_values();
    outline
}

/// Writes the sections that only spans have.
fn own_sections(rows: &[&SpanRow]) -> SectionWriter {
    let mut trace_ends = Offsets::default();
    let mut ids: Vec<u8> = rows.iter().flat_map(|span| span.id.bytes()).collect();
    let mut parents = Vec::with_capacity(rows.len());
    let mut extras = Vec::new();
    for trace in traces(rows) {
        for (position, span) in trace.iter().enumerate() {
            extras.extend_from_slice(&span.extras);
            let Some(parent_id) = span.parent_id else {
                parents.push(0);
                continue;
            };
            let mut before = trace[..position].iter().rev().zip(1..ELSEWHERE);
            let found = before.find(|(other, _)| other.id == parent_id);
            parents.push(found.map_or(ELSEWHERE, |(_, distance)| distance));
            if found.is_none() {
                ids.extend(parent_id.bytes());
            }
        }
        trace_ends.push(parents.len());
    }
    let column = |value: fn(&SpanRow) -> u64| Vec::from_iter(rows.iter().map(|it| value(it)));
    let mut sections = SectionWriter::default();
    sections.add(&trace_ends);
    sections.add_integers(&column(|span| span.duration.nanos() as u64));
    sections.add_bytes(&ids);
    sections.add_bytes(&parents);
    sections.add_integers(&column(|span| span.extras.len() as u64));
    sections.add_bytes(&extras);
    sections
}

pub struct SpanBlock {
    trace_ids: Vec<TraceId>,
    records: Records<SpanTraits>,
    trace_ends: Offsets,
    durations: Integers,
    ids: Vec<SpanId>,
    /// The position in `ids` of each span's parent.
    parents: Vec<Option<u32>>,
    extra_ends: Offsets,
    extras: Vec<u8>,
}

impl SpanBlock {
    /// Opens a block for a reader, who knows services by their names.
    pub fn open(stored: &StoredBlock, directory: &Directory) -> Result<SpanBlock> {
        let mut block = SpanBlock::unpack(stored)?;
        block.records.name_services(directory);
        Ok(block)
    }

    /// Returns the spans of the trace with this index among the block's traces.
    pub fn trace(&self, index: usize) -> impl Iterator<Item = SpanRow<'_>> {
        let trace_id = self.trace_ids[index];
        self.trace_ends.range(index).map(move |row| SpanRow {
            trace_id,
            id: self.ids[row],
            parent_id: self.parents[row].map(|parent| self.ids[parent as usize]),
            duration: TimeDelta::from_nanos(self.durations.get(row) as i64),
            record: self.records.get(row),
            extras: Cow::Borrowed(&self.extras[self.extra_ends.range(row)]),
        })
    }
}

impl Layout for SpanBlock {
    type Row<'a> = SpanRow<'a>;
    const SIGNAL: &'static str = "spans";
    const BLOCK_RECORDS: usize = 8192;

    fn unpack(stored: &StoredBlock) -> Result<SpanBlock> {
        let sections = Sections::open(Data::InMemory(&stored.data))?;
        let records = Records::read(&sections)?;
        let rows = records.rows();
        let ids = sections.bytes(IDS)?;
        let ids: Option<Vec<SpanId>> = ids.chunks(ID_BYTES).map(SpanId::from_bytes).collect();
        let mut elsewhere = rows as u32..;
        let parent = |(distance, row): (&u8, u32)| match *distance {
            0 => None,
            ELSEWHERE => elsewhere.next(),
            distance => Some(row - u32::from(distance)),
        };
        let parents = sections.bytes(PARENTS)?;
        let extra_lengths = sections.integers(EXTRA_LENGTHS, rows)?.to_codes();
        Ok(SpanBlock {
            trace_ids: stored.trace_ids()?,
            records,
            trace_ends: sections.read(TRACE_ENDS)?,
            durations: sections.integers(DURATIONS, rows)?,
            ids: ids.ok_or_else(|| codec::damaged("an invalid span id"))?,
            parents: parents.iter().zip(0..).map(parent).collect(),
            extra_ends: Offsets::of_lengths(&extra_lengths),
            extras: sections.bytes(EXTRAS)?.into_owned(),
        })
    }

    fn rows(&self) -> impl Iterator<Item = SpanRow<'_>> {
        (0..self.trace_ids.len()).flat_map(|index| self.trace(index))
    }

    fn stats<'a>(span: &Self::Row<'a>) -> RecordStats<'a> {
        let record = span.record;
        RecordStats {
            time: record.time,
            duration: span.duration,
            error: record.traits.failed,
            service: &record.resource.service,
            bytes: record.name.len() + record.attributes.bytes() + span.extras.len(),
        }
    }

    fn sort(rows: &mut [&SpanRow]) {
        let mut starts: HashMap<TraceId, Time> = HashMap::default();
        for span in rows.iter() {
            starts
                .entry(span.trace_id)
                .and_modify(|start| *start = span.record.time.min(*start))
                .or_insert(span.record.time);
        }
        let order = |span: &&SpanRow| {
            (
                starts[&span.trace_id],
                u128::from_be_bytes(span.trace_id.bytes()),
                span.record.time,
            )
        };
        rows.sort_by_cached_key(order);
    }

    fn pack(rows: &[&SpanRow]) -> EncodedBlock {
        let records = rows.iter().map(|span| span.record);
        let (data, raw_bytes) = records::pack(own_sections(rows), records);
        EncodedBlock {
            trace_ids: traces(rows).map(|trace| trace[0].trace_id).collect(),
            outline: codec::to_bytes(&outline(rows)),
            data,
            raw_bytes,
        }
    }
}
