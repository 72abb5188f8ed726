//! Searches the blocks of logs in a window, or those of one trace.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use sitrep_model::{Level, Log, Result, Time, TraceId};

use super::block_scan::BlockScan;
use super::blocks::{Layout, StoredBlock};
use super::log_columns::{LogBlock, TRACES};
use super::scanner::{self, ListedBlock, Scanner};
use super::service_keys::ServiceFilter;
use super::text_search::TextSearch;
use super::trace_index;
use super::writer::Transaction;
use crate::matches::{GroupCounts, Histogram, Matches, Position, Tally};
use crate::query::LogQuery;

const MAX_LOGS_SCANNED: usize = 20_000_000;

/// A query, with the stored services that it is for.
pub struct LogSearch {
    pub query: LogQuery,
    pub services: ServiceFilter,
    text: Option<TextSearch>,
}

/// A match that may be on the page. In the order of its fields, the logs of one time are in the order of their arrival.
/// A merge keeps that order, as it seals the oldest unsealed blocks.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Hit {
    rank: i64,
    is_unsealed: bool,
    block: i64,
    row: u32,
}

/// What one thread has found.
#[derive(Default)]
struct Findings {
    total: usize,
    /// Of any rank, it has either all hits or none.
    hits: Vec<Hit>,
    /// No hit of a lower rank can be on the page.
    lowest_rank: Option<i64>,
    groups: GroupCounts,
    histogram: Histogram,
}

impl LogSearch {
    pub fn new(query: LogQuery, services: ServiceFilter) -> LogSearch {
        LogSearch {
            text: query.text.as_deref().map(TextSearch::new),
            query,
            services,
        }
    }

    /// Lists the blocks of the window that can have a match, newest first.
    pub fn blocks_in_window(&self, tx: Transaction) -> Result<Vec<ListedBlock>> {
        let window = self.query.window;
        let mut blocks = scanner::list(tx, LogBlock::SIGNAL, window, self.services.keys())?;
        if self.query.level >= Some(Level::Error) {
            blocks.retain(|block| block.errors > 0);
        }
        Ok(blocks)
    }

    /// Lists a block's rows that match all but the query's trace id.
    pub fn matching_rows(&self, scan: &BlockScan<Level>) -> Result<Vec<u32>> {
        let query = &self.query;
        // A trace's id is enough to find its logs, whichever environment it is in.
        let any_service = query.trace_id.is_some() && query.service.is_none();
        let wanted = scan.templates_where(
            |resource| any_service || self.services.matches(scan.catalogue.service_key(resource)),
            |template| query.level.is_none_or(|level| template.traits >= level),
        );
        let mut rows = scan.select(&wanted, query.window, &query.selection.tests)?;
        if let Some(text) = &self.text {
            text.retain_matching(scan, &mut rows)?;
        }
        Ok(rows)
    }

    pub fn run(&self, scanner: Scanner) -> Result<Matches<Log>> {
        let tx = scanner.tx;
        let mut blocks = match self.query.trace_id {
            Some(id) => trace_index::blocks_of(tx, LogBlock::SIGNAL, id)?,
            None => self.blocks_in_window(tx)?,
        };
        if self.query.oldest_first {
            blocks.reverse();
        }
        let mut matches = Matches {
            partial: scanner::limit_to(&mut blocks, MAX_LOGS_SCANNED),
            ..Matches::default()
        };
        let mut hits = Vec::new();
        for found in scanner.scan(&blocks, |found, scanner, block| {
            self.search(found, scanner, block)
        })? {
            matches.total += found.total;
            hits.extend(found.hits);
            matches.groups.merge(found.groups);
            for (cell, tally) in found.histogram {
                matches.histogram.entry(cell).or_default().add(tally);
            }
        }

        let page = self.page_of(hits);
        let mut by_block: BTreeMap<i64, Vec<(Position, u32)>> = BTreeMap::new();
        for (position, hit) in page {
            let rows = by_block.entry(hit.block).or_default();
            rows.push((position, hit.row));
        }
        let mut logs = Vec::new();
        for (id, rows) in by_block {
            let block = LogBlock::open(&StoredBlock::read(tx, id)?, &self.services.directory)?;
            let log = |(position, row)| (position, Log::from(block.row(row as usize)));
            logs.extend(rows.into_iter().map(log));
        }
        logs.sort_unstable_by_key(|(position, _)| Reverse(*position));
        (matches.positions, matches.items) = logs.into_iter().unzip();
        Ok(matches)
    }

    fn rank(&self, time: Time) -> i64 {
        if self.query.oldest_first {
            -time.nanos()
        } else {
            time.nanos()
        }
    }

    /// Chooses the page's hits. Those of one time are numbered from the first to arrive, so later ones change no number.
    fn page_of(&self, mut hits: Vec<Hit>) -> Vec<(Position, Hit)> {
        hits.sort_unstable();
        let mut page = Vec::with_capacity(hits.len());
        for same_time in hits.chunk_by(|a, b| a.rank == b.rank) {
            for (hit, number) in same_time.iter().zip(0u128..) {
                let tie = if self.query.oldest_first {
                    !number
                } else {
                    number
                };
                let rank = hit.rank;
                page.push((Position { rank, tie }, *hit));
            }
        }
        page.retain(|(position, _)| self.query.after.is_none_or(|after| *position < after));
        page.sort_unstable_by_key(|(position, _)| Reverse(*position));
        page.truncate(self.query.limit);
        page
    }

    fn search(&self, found: &mut Findings, scanner: Scanner, block: &ListedBlock) -> Result<()> {
        let scan = block.scan(scanner)?;
        let mut rows = self.matching_rows(&scan)?;
        if let Some(id) = self.query.trace_id {
            retain_trace(&scan, &block.trace_ids(scanner.tx)?, id, &mut rows)?;
        }
        if rows.is_empty() {
            return Ok(());
        }
        found.total += rows.len();
        self.count(found, &scan, &rows)?;

        let highest = self.rank(block.min_time).max(self.rank(block.max_time));
        if self.query.limit == 0 || Some(highest) < found.lowest_rank {
            return Ok(());
        }
        let times = scan.times()?;
        let cursor = self.query.after.map_or(i64::MAX, |after| after.rank);
        let ranks = found.lowest_rank.unwrap_or(i64::MIN)..=cursor;
        let hits = rows.into_iter().map(|row| Hit {
            rank: self.rank(times.get(row as usize)),
            is_unsealed: !block.sealed,
            block: block.id,
            row,
        });
        found
            .hits
            .extend(hits.filter(|it| ranks.contains(&it.rank)));
        // Those at the cursor's own time may all be on earlier pages.
        let mut later: Vec<i64> = found.hits.iter().map(|hit| hit.rank).collect();
        later.retain(|rank| *rank < cursor);
        if later.len() > self.query.limit {
            let last = self.query.limit - 1;
            let (_, lowest, _) = later.select_nth_unstable_by_key(last, |rank| Reverse(*rank));
            found.hits.retain(|hit| hit.rank >= *lowest);
            found.lowest_rank = Some(*lowest);
        }
        Ok(())
    }

    /// Adds the rows to the groups and to the histogram, if the query asks for those.
    fn count(&self, found: &mut Findings, scan: &BlockScan<Level>, rows: &[u32]) -> Result<()> {
        let templates = scan.template_of_rows()?;
        let level = |row: u32| scan.catalogue.templates[templates[row as usize] as usize].traits;
        if let Some(key) = &self.query.selection.group_by {
            let values = scan.values(key, rows)?;
            let mut tallies = vec![Tally::default(); values.texts.len()];
            for (row, code) in rows.iter().zip(values.codes) {
                tallies[code as usize].add(Tally::one(level(*row) >= Level::Error));
            }
            for (value, tally) in values.texts.iter().zip(tallies) {
                if tally.total > 0 {
                    found.groups.add(value, tally);
                }
            }
        }
        if let Some(step) = self.query.histogram_step {
            let times = scan.times()?;
            let start = |row: &u32| times.get(*row as usize).floor(step);
            let mut rest = rows;
            while let Some(first) = rest.first().map(start) {
                let in_step;
                (in_step, rest) = rest.split_at(rest.partition_point(|row| start(row) == first));
                let mut by_level = [Tally::default(); Level::STATED.len() + 1];
                for level in in_step.iter().map(|row| level(*row)) {
                    by_level[level as usize].add(Tally::one(level >= Level::Error));
                }
                for (tally, band) in by_level.into_iter().zip(0..) {
                    if tally.total > 0 {
                        found.histogram.entry((first, band)).or_default().add(tally);
                    }
                }
            }
        }
        Ok(())
    }
}

/// Keeps the rows of one trace. `trace_ids` are the block's.
fn retain_trace(
    scan: &BlockScan<Level>,
    trace_ids: &[u8],
    id: TraceId,
    rows: &mut Vec<u32>,
) -> Result<()> {
    let (ids, _) = trace_ids.as_chunks();
    let number = ids.iter().position(|it| *it == id.bytes());
    let traces = scan.sections.integers(TRACES, scan.catalogue.rows)?;
    let traces = traces.to_codes();
    rows.retain(|row| number.is_some_and(|it| traces[*row as usize] as usize == it + 1));
    Ok(())
}
