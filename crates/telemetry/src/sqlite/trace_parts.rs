//! Joins the parts that traces have in several blocks, from the blocks' outlines.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicUsize, Ordering};

use foldhash::HashSet;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use sitrep_model::{Result, TraceId, TraceStatus, TraceSummary, Window};

use super::codec;
use super::scanner::{ListedBlock, Scanner};
use super::service_keys::ServiceFilter;
use super::span_outline::{Outline, TraceShape};
use super::writer::Transaction;
use crate::trace_extent::TraceExtent;

pub const MAX_TRACES_SCANNED: usize = 900_000;

pub type IdBytes = [u8; size_of::<TraceId>()];

/// A row in the outline of one of the blocks that were read.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct PartRef {
    block: u32,
    row: u32,
}

/// What a search asks of a part, or of a whole trace.
#[derive(Clone, Copy)]
pub struct Facts {
    pub failed: bool,
    pub is_in_environment: bool,
    /// Whether the service that is searched for took part.
    pub has_service: bool,
}

struct OutlinedBlock {
    trace_ids: Vec<u8>,
    outline: Outline,
    /// The facts of each of the outline's shapes.
    facts: Vec<Facts>,
    /// The rows that count, if not all do.
    rows: Option<Vec<u32>>,
}

impl OutlinedBlock {
    /// Reads the outline, unless `wants` rejects all of the block's traces.
    fn read(
        tx: Transaction,
        block: &ListedBlock,
        services: &ServiceFilter,
        wants: Option<impl Fn(&IdBytes) -> bool>,
    ) -> Result<Option<OutlinedBlock>> {
        let trace_ids = block.trace_ids(tx)?;
        let rows = wants.map(|wants| {
            let ids = trace_ids.as_chunks().0.iter().zip(0..);
            Vec::from_iter(ids.filter(|(id, _)| wants(id)).map(|(_, row)| row))
        });
        if rows.as_ref().is_some_and(Vec::is_empty) {
            return Ok(None);
        }
        let outline: Outline = codec::from_bytes(&tx.whole_blob("blocks", "outline", block.id)?)?;
        let of_names = |test: fn(&ServiceFilter, &str) -> bool| {
            Vec::from_iter(outline.names.iter().map(|key| test(services, key)))
        };
        let in_environment = of_names(ServiceFilter::is_in_environment);
        let is_named = of_names(ServiceFilter::is_named_service);
        let facts = |shape: &TraceShape| {
            let any = |holds: &[bool]| shape.services.iter().any(|(it, _)| holds[*it as usize]);
            Facts {
                failed: shape.failed,
                is_in_environment: any(&in_environment),
                has_service: any(&is_named),
            }
        };
        Ok(Some(OutlinedBlock {
            facts: outline.shapes.iter().map(facts).collect(),
            trace_ids,
            outline,
            rows,
        }))
    }

    fn id(&self, row: u32) -> &IdBytes {
        &self.trace_ids.as_chunks().0[row as usize]
    }

    fn rows(&self) -> impl Iterator<Item = u32> {
        let count = self
            .rows
            .as_ref()
            .map_or(self.outline.shape.len(), Vec::len);
        (0..count).map(|it| self.rows.as_ref().map_or(it as u32, |rows| rows[it]))
    }
}

/// The traces that have a span in a block of the window.
pub struct Traces {
    blocks: Vec<OutlinedBlock>,
    hasher: RandomState,
    /// Each trace's number, by its id.
    numbers: HashTable<u32>,
    /// The part of each trace that was met first.
    first_parts: Vec<PartRef>,
    /// All other parts, sorted by their trace's number. Most traces have none.
    other_parts: Vec<(u32, PartRef)>,
    /// Whether some blocks of the window were left unread.
    pub partial: bool,
}

/// One trace among [`Traces`].
#[derive(Clone, Copy)]
pub struct JoinedTrace<'a> {
    traces: &'a Traces,
    pub number: u32,
    other_parts: &'a [(u32, PartRef)],
}

impl Traces {
    /// Reads the traces, or `only` some. A block outside the window just adds to those that are known.
    pub fn read(
        scanner: Scanner,
        blocks: &[ListedBlock],
        window: Window,
        services: &ServiceFilter,
        only: Option<&HashSet<IdBytes>>,
    ) -> Result<Traces> {
        let (inside, outside): (Vec<ListedBlock>, Vec<ListedBlock>) =
            blocks.iter().partition(|block| block.overlaps(window));
        let rows_held = AtomicUsize::new(0);
        let read_inside = |read: &mut Vec<OutlinedBlock>, scanner: Scanner, block: &ListedBlock| {
            if rows_held.load(Ordering::Relaxed) < MAX_TRACES_SCANNED {
                let wants = only.map(|only| |id: &IdBytes| only.contains(id));
                let found = OutlinedBlock::read(scanner.tx, block, services, wants)?;
                let rows = found.as_ref().map_or(0, |it| it.outline.shape.len());
                rows_held.fetch_add(rows, Ordering::Relaxed);
                read.extend(found);
            }
            Ok(())
        };
        let inside = scanner.scan(&inside, read_inside)?;
        let rows = inside.iter().flatten().map(|it| it.rows().count()).sum();
        let mut traces = Traces {
            blocks: Vec::new(),
            hasher: RandomState::default(),
            numbers: HashTable::with_capacity(rows),
            first_parts: Vec::with_capacity(rows),
            other_parts: Vec::new(),
            partial: rows_held.into_inner() >= MAX_TRACES_SCANNED,
        };
        inside.into_iter().flatten().for_each(|it| traces.add(it));

        let read_outside =
            |read: &mut Vec<OutlinedBlock>, scanner: Scanner, block: &ListedBlock| {
                let is_known = |id: &IdBytes| traces.number_of(id).is_some();
                read.extend(OutlinedBlock::read(
                    scanner.tx,
                    block,
                    services,
                    Some(is_known),
                )?);
                Ok(())
            };
        let outside = scanner.scan(&outside, read_outside)?;
        outside.into_iter().flatten().for_each(|it| traces.add(it));
        traces.other_parts.sort_unstable();
        Ok(traces)
    }

    fn add(&mut self, added: OutlinedBlock) {
        let block = self.blocks.len() as u32;
        self.blocks.push(added);
        let Traces { blocks, hasher, .. } = self;
        let added = &blocks[block as usize];
        for row in added.rows() {
            let id = added.id(row);
            let id_of = |number: &u32| {
                let first = self.first_parts[*number as usize];
                blocks[first.block as usize].id(first.row)
            };
            let part = PartRef { block, row };
            let is_same = |number: &u32| id_of(number) == id;
            let hash = |number: &u32| hasher.hash_one(u128::from_ne_bytes(*id_of(number)));
            let own_hash = hasher.hash_one(u128::from_ne_bytes(*id));
            match self.numbers.entry(own_hash, is_same, hash) {
                Entry::Occupied(known) => self.other_parts.push((*known.get(), part)),
                Entry::Vacant(unknown) => {
                    unknown.insert(self.first_parts.len() as u32);
                    self.first_parts.push(part);
                }
            }
        }
    }

    fn id_of(&self, number: u32) -> &IdBytes {
        let first = self.first_parts[number as usize];
        self.blocks[first.block as usize].id(first.row)
    }

    pub fn number_of(&self, id: &IdBytes) -> Option<u32> {
        let hash = self.hasher.hash_one(u128::from_ne_bytes(*id));
        let found = self.numbers.find(hash, |number| self.id_of(*number) == id);
        found.copied()
    }

    pub fn count(&self) -> usize {
        self.first_parts.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = JoinedTrace<'_>> {
        let mut rest = self.other_parts.as_slice();
        (0..self.count() as u32).map(move |number| {
            let own = rest.iter().take_while(|(it, _)| *it == number).count();
            let other_parts;
            (other_parts, rest) = rest.split_at(own);
            JoinedTrace {
                traces: self,
                number,
                other_parts,
            }
        })
    }
}

impl<'a> JoinedTrace<'a> {
    fn part(self, part: PartRef) -> (&'a OutlinedBlock, usize) {
        (&self.traces.blocks[part.block as usize], part.row as usize)
    }

    fn first_part(self) -> (&'a OutlinedBlock, usize) {
        self.part(self.traces.first_parts[self.number as usize])
    }

    fn other_parts(self) -> impl Iterator<Item = (&'a OutlinedBlock, usize)> {
        self.other_parts.iter().map(move |(_, it)| self.part(*it))
    }

    pub fn id(self) -> &'a IdBytes {
        self.traces.id_of(self.number)
    }

    pub fn facts(self) -> Facts {
        let of_part = |(block, row): (&OutlinedBlock, usize)| -> Facts {
            block.facts[block.outline.shape[row] as usize]
        };
        let others = self.other_parts().map(of_part);
        others.fold(of_part(self.first_part()), |a, b| Facts {
            failed: a.failed || b.failed,
            is_in_environment: a.is_in_environment || b.is_in_environment,
            has_service: a.has_service || b.has_service,
        })
    }

    pub fn extent(self) -> TraceExtent {
        let of_part = |(block, row): (&OutlinedBlock, usize)| block.outline.extent(row);
        let others = self.other_parts().map(of_part);
        others.fold(of_part(self.first_part()), TraceExtent::union)
    }

    /// The root span names the trace, or else its earliest span.
    pub fn summary(self, services: &ServiceFilter) -> Option<TraceSummary> {
        let mut parts = Vec::new();
        for (block, row) in [self.first_part()].into_iter().chain(self.other_parts()) {
            let outline = &block.outline;
            let shape = &outline.shapes[outline.shape[row] as usize];
            parts.push((outline.start.0[row], shape, &outline.names));
        }
        parts.sort_by_key(|(start, ..)| *start);
        let root = parts.iter().find(|(_, shape, _)| shape.lead_is_root);
        let (_, lead, names) = root.or(parts.first())?;
        let operation = parts.iter().find_map(|(_, shape, names)| {
            let mut own = shape.services.iter();
            let (_, name) = own.find(|(key, _)| services.is_named_service(names.get(*key)))?;
            Some(names.get(*name).to_owned())
        });
        let failed = self.facts().failed;
        let (start, duration) = self.extent().corrected(failed);
        Some(TraceSummary {
            trace_id: TraceId::from_bytes(self.id())?,
            service: services.name_of(names.get(lead.lead_service)),
            name: names.get(lead.lead_name).to_owned(),
            operation,
            start,
            duration,
            status: TraceStatus::of(failed),
        })
    }
}
