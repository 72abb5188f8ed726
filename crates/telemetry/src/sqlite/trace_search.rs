//! Searches for traces, and reads one trace's spans.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use foldhash::HashSet;
use indexmap::IndexSet;
use sitrep_model::{OTHER_VALUES, Result, Span, TraceId, TraceOrder, TraceStatus, TraceSummary};
use sitrep_otlp::conventions::Key;

use super::block_scan::BlockScan;
use super::blocks::{Layout, StoredBlock};
use super::columns::Offsets;
use super::scanner::{self, ListedBlock, Scanner};
use super::service_keys::ServiceFilter;
use super::span_columns::{SpanBlock, SpanTraits, TRACE_ENDS};
use super::trace_index;
use super::trace_parts::{IdBytes, JoinedTrace, MAX_TRACES_SCANNED, Traces};
use super::writer::Transaction;
use crate::directory::Directory;
use crate::matches::{GroupCounts, MAX_VALUES, Matches, Position, Tally, duration_band};
use crate::query::{MAX_TRACE_SPANS, TRACE_MARGIN, TraceQuery};

/// For up to this many traces, the index finds their blocks sooner than reading the ids of every block does.
const FEW_TRACES: usize = 500;
const MAX_SPANS_FILTERED: usize = 100_000_000;

pub struct TraceSearch {
    pub query: TraceQuery,
    pub services: ServiceFilter,
}

/// The values that one thread has found in the matching traces.
#[derive(Default)]
struct ValuesFound {
    values: IndexSet<String, foldhash::fast::RandomState>,
    /// A trace's number, the position of one of its values, and whether a span with that value succeeded.
    pairs: Vec<(u32, u32, bool)>,
}

impl ValuesFound {
    fn position_of(&mut self, value: &str) -> u32 {
        let has_room = self.values.len() < MAX_VALUES;
        let position = self.values.get_index_of(value).unwrap_or_else(|| {
            let value = if has_room { value } else { OTHER_VALUES };
            self.values.insert_full(value.to_owned()).0
        });
        position as u32
    }
}

/// Visits the traces that have any of the rows, each with the positions in `rows` of its own.
fn for_each_trace(
    scan: &BlockScan<SpanTraits>,
    trace_ids: &[u8],
    rows: &[u32],
    mut visit: impl FnMut(&IdBytes, std::ops::Range<usize>),
) -> Result<()> {
    let ends: Offsets = scan.sections.read(TRACE_ENDS)?;
    let mut first = 0;
    for (trace, id) in trace_ids.as_chunks().0.iter().enumerate() {
        let end = ends.range(trace).end as u32;
        let own = rows[first..].iter().take_while(|row| **row < end).count();
        if own > 0 {
            visit(id, first..first + own);
        }
        first += own;
    }
    Ok(())
}

impl TraceSearch {
    pub fn run(&self, scanner: Scanner) -> Result<Matches<TraceSummary>> {
        let query = &self.query;
        let near = query.window.widened(TRACE_MARGIN);
        // No block can be skipped by service or by errors: its spans may lengthen a trace that matches in another.
        let mut blocks = scanner::list(scanner.tx, SpanBlock::SIGNAL, near, None)?;
        let mut matches = Matches::default();
        let mut filtered = None;
        if !query.selection.tests.is_empty() {
            matches.partial = scanner::limit_to(&mut blocks, MAX_SPANS_FILTERED);
            let ids = self.traces_with_a_match(scanner, &blocks)?;
            if ids.is_empty() {
                return Ok(matches);
            }
            matches.partial |= ids.len() >= MAX_TRACES_SCANNED;
            if ids.len() <= FEW_TRACES {
                let holding = trace_index::sealed_blocks_of(scanner.tx, SpanBlock::SIGNAL, &ids)?;
                blocks.retain(|block| !block.sealed || holding.contains(&block.id));
            }
            filtered = Some(ids);
        }
        let services = &self.services;
        let traces = Traces::read(scanner, &blocks, query.window, services, filtered.as_ref())?;
        matches.partial |= traces.partial;

        let mut page: Vec<(Position, JoinedTrace)> = Vec::new();
        let mut last_on_page = None;
        let cut = |page: &mut Vec<(Position, JoinedTrace)>| {
            page.sort_unstable_by_key(|(position, _)| Reverse(*position));
            page.truncate(query.limit);
            page.last().map(|(position, _)| *position)
        };
        // Whether each trace failed, if it is a match.
        let mut outcomes: Vec<Option<bool>> = vec![None; traces.count()];
        for trace in traces.iter() {
            let facts = trace.facts();
            let status = TraceStatus::of(facts.failed);
            let is_wanted = facts.is_in_environment
                && (query.service.is_none() || facts.has_service)
                && query.status.is_none_or(|wanted| wanted == status);
            if !is_wanted {
                continue;
            }
            let (start, duration) = trace.extent().corrected(facts.failed);
            if !query.window.contains(start) || !query.durations().contains(&duration) {
                continue;
            }
            matches.total += 1;
            outcomes[trace.number as usize] = Some(facts.failed);
            if let Some(step) = query.histogram_step {
                let cell = (start.floor(step), duration_band(duration));
                let tally = matches.histogram.entry(cell).or_default();
                tally.add(Tally::one(facts.failed));
            }
            let position = Position {
                rank: match query.order {
                    TraceOrder::Slowest => duration.nanos(),
                    TraceOrder::Newest => start.nanos(),
                },
                tie: !u128::from_be_bytes(*trace.id()),
            };
            if Some(position) > last_on_page && query.after.is_none_or(|after| position < after) {
                page.push((position, trace));
                if page.len() > 2 * query.limit {
                    last_on_page = cut(&mut page);
                }
            }
        }
        cut(&mut page);
        for (position, trace) in page {
            if let Some(summary) = trace.summary(services) {
                matches.push(position, summary);
            }
        }
        if let Some(key) = &query.selection.group_by
            && matches.total > 0
        {
            matches.groups = self.count_groups(scanner, &blocks, key, &traces, &outcomes)?;
        }
        Ok(matches)
    }

    /// Lists a block's spans that match the filter, of the service if the query names one.
    fn matching_rows(&self, scan: &BlockScan<SpanTraits>) -> Result<Vec<u32>> {
        let is_wanted = |resource| {
            let key = scan.catalogue.service_key(resource);
            self.query.service.is_none() || self.services.is_named_service(key)
        };
        let near = self.query.window.widened(TRACE_MARGIN);
        let wanted = scan.templates_where(is_wanted, |_| true);
        scan.select(&wanted, near, &self.query.selection.tests)
    }

    fn traces_with_a_match(
        &self,
        scanner: Scanner,
        blocks: &[ListedBlock],
    ) -> Result<HashSet<IdBytes>> {
        let found = AtomicUsize::new(0);
        let search = |ids: &mut Vec<IdBytes>, scanner: Scanner, block: &ListedBlock| {
            // Twice the limit, as a trace can have matches in several blocks.
            if found.load(Ordering::Relaxed) >= 2 * MAX_TRACES_SCANNED {
                return Ok(());
            }
            let scan = block.scan(scanner)?;
            let rows = self.matching_rows(&scan)?;
            if !rows.is_empty() {
                let before = ids.len();
                for_each_trace(&scan, &block.trace_ids(scanner.tx)?, &rows, |id, _| {
                    ids.push(*id)
                })?;
                found.fetch_add(ids.len() - before, Ordering::Relaxed);
            }
            Ok(())
        };
        Ok(scanner.scan(blocks, search)?.concat().into_iter().collect())
    }

    /// Counts each matching trace under every value that its matching spans have, or else as one without the key. In a
    /// search for failed traces, the values of failed spans go before those of the rest.
    fn count_groups(
        &self,
        scanner: Scanner,
        blocks: &[ListedBlock],
        key: &Key,
        traces: &Traces,
        outcomes: &[Option<bool>],
    ) -> Result<GroupCounts> {
        let matching = |id: &IdBytes| {
            let number = traces.number_of(id)?;
            outcomes[number as usize].map(|_| number)
        };
        let read = |found: &mut ValuesFound, scanner: Scanner, block: &ListedBlock| {
            let trace_ids = block.trace_ids(scanner.tx)?;
            let (ids, _) = trace_ids.as_chunks();
            if !ids.iter().any(|id| matching(id).is_some()) {
                return Ok(());
            }
            let scan = block.scan(scanner)?;
            let rows = self.matching_rows(&scan)?;
            let values = scan.values(key, &rows)?;
            let templates = scan.template_of_rows()?;
            let mut positions: Vec<Option<u32>> = vec![None; values.texts.len()];
            for_each_trace(&scan, &trace_ids, &rows, |id, own| {
                let Some(number) = matching(id) else { return };
                let outcome = |at: usize| {
                    let template = &scan.catalogue.templates[templates[rows[at] as usize] as usize];
                    (values.codes[at], !template.traits.failed)
                };
                let mut codes = Vec::from_iter(own.map(outcome));
                codes.sort_unstable();
                codes.dedup();
                for (code, succeeded) in codes {
                    let value = values.texts.get(code);
                    if !value.is_empty() {
                        let known = &mut positions[code as usize];
                        let position = *known.get_or_insert_with(|| found.position_of(value));
                        found.pairs.push((number, position, succeeded));
                    }
                }
            })
        };
        let mut threads = scanner.scan(blocks, read)?.into_iter();
        let mut all = threads.next().unwrap_or_default();
        for found in threads {
            let positions = Vec::from_iter(found.values.iter().map(|it| all.position_of(it)));
            let moved = |(number, position, succeeded): (u32, u32, bool)| {
                (number, positions[position as usize], succeeded)
            };
            all.pairs.extend(found.pairs.into_iter().map(moved));
        }
        all.pairs.sort_unstable();
        // A failure sorts first, and so stays.
        all.pairs
            .dedup_by_key(|(number, position, _)| (*number, *position));

        let mut without_key = outcomes.to_vec();
        let mut tallies: BTreeMap<u32, Tally> = BTreeMap::new();
        let is_for_failures = self.query.status == Some(TraceStatus::Error);
        for of_trace in all.pairs.chunk_by(|a, b| a.0 == b.0) {
            let only_failed = is_for_failures && of_trace.iter().any(|(.., succeeded)| !succeeded);
            for &(number, position, succeeded) in of_trace {
                if !(only_failed && succeeded) {
                    tallies
                        .entry(position)
                        .or_default()
                        .add(Tally::one(!succeeded));
                }
                without_key[number as usize] = None;
            }
        }
        let mut groups = GroupCounts::default();
        for failed in without_key.into_iter().flatten() {
            groups.add("", Tally::one(failed));
        }
        for (position, tally) in tallies {
            groups.add(&all.values[position as usize], tally);
        }
        Ok(groups)
    }
}

/// Reads a trace's spans, each span id once.
pub fn spans_of(tx: Transaction, directory: &Directory, id: TraceId) -> Result<Vec<Span>> {
    let mut seen = HashSet::default();
    let mut spans = Vec::new();
    for block in trace_index::blocks_of(tx, SpanBlock::SIGNAL, id)? {
        if spans.len() >= MAX_TRACE_SPANS {
            break;
        }
        let stored = StoredBlock::read(tx, block.id)?;
        let Some(index) = stored.trace_ids()?.iter().position(|stored| *stored == id) else {
            continue;
        };
        for row in SpanBlock::open(&stored, directory)?.trace(index) {
            let span = row.into_span()?;
            if seen.insert(span.id) {
                spans.push(span);
            }
        }
    }
    spans.truncate(MAX_TRACE_SPANS);
    Ok(spans)
}
