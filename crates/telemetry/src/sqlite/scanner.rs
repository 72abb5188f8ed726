//! Lists the blocks of a window, and shares the reading of them among the cores.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use rusqlite::params;
use sitrep_model::{Problem, Result, Time, Window};

use super::block_scan::BlockScan;
use super::records::Traits;
use super::sections::{Data, Sections};
use super::snapshots::Connections;
use super::writer::{Transaction, json};

const MAX_THREADS: usize = 4;
/// Another thread is worth starting for this many sealed blocks.
const BLOCKS_PER_THREAD: usize = 8;

static THREADS: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, |it| it.get().min(MAX_THREADS)));

#[derive(Clone, Copy)]
pub struct ListedBlock {
    pub id: i64,
    pub sealed: bool,
    pub min_time: Time,
    pub max_time: Time,
    pub records: usize,
    pub errors: usize,
}

/// The columns of `blocks` that [`ListedBlock::from`] takes.
pub const LISTED_COLUMNS: &str = "id, sealed, min_time, max_time, records, errors";
pub type ListedRow = (i64, bool, i64, i64, i64, i64);

impl From<ListedRow> for ListedBlock {
    fn from((id, sealed, min_time, max_time, records, errors): ListedRow) -> ListedBlock {
        ListedBlock {
            id,
            sealed,
            min_time: Time::from_nanos(min_time),
            max_time: Time::from_nanos(max_time),
            records: records as usize,
            errors: errors as usize,
        }
    }
}

impl ListedBlock {
    pub fn overlaps(&self, window: Window) -> bool {
        self.max_time >= window.from && self.min_time < window.to
    }

    pub fn sections<'a>(&self, tx: Transaction<'a>) -> Result<Sections<'a>> {
        Sections::open(Data::InStore(tx.blob("blocks", "data", self.id)?))
    }

    pub fn scan<'a, T: Traits>(&self, scanner: Scanner<'a>) -> Result<BlockScan<'a, T>> {
        scanner.connections.catalogues.open(scanner.tx, self.id)
    }

    /// Reads the ids of its traces, sixteen bytes each.
    pub fn trace_ids(&self, tx: Transaction) -> Result<Vec<u8>> {
        tx.whole_blob("blocks", "trace_ids", self.id)
    }
}

/// Lists a signal's blocks that overlap the window, newest first. With `services`, only those that hold any of them.
pub fn list(
    tx: Transaction,
    signal: &str,
    window: Window,
    services: Option<&[String]>,
) -> Result<Vec<ListedBlock>> {
    let rows: Vec<ListedRow> = tx.rows(
        &format!(
            "SELECT {LISTED_COLUMNS} FROM blocks WHERE signal = ?1 AND max_time >= ?2 AND min_time < ?3
               AND (?4 IS NULL OR EXISTS (SELECT 1 FROM json_each(services) WHERE value IN (SELECT value FROM json_each(?4))))
             ORDER BY max_time DESC"
        ),
        params![
            signal,
            window.from.nanos(),
            window.to.nanos(),
            services.map(|keys| json(&keys))
        ],
    )?;
    Ok(rows.into_iter().map(ListedBlock::from).collect())
}

/// Keeps the first blocks, until they hold `records`. Returns whether any were left out.
pub fn limit_to(blocks: &mut Vec<ListedBlock>, records: usize) -> bool {
    let listed = blocks.len();
    let mut before = 0;
    blocks.retain(|block| {
        let has_room = before < records;
        before += block.records;
        has_room
    });
    blocks.len() < listed
}

/// One snapshot of the store, with the means to read it on several threads.
#[derive(Clone, Copy)]
pub struct Scanner<'a> {
    pub tx: Transaction<'a>,
    pub connections: &'a Connections,
}

impl Scanner<'_> {
    /// Visits the blocks, roughly in order, and returns the state of each thread.
    ///
    /// Other threads have later snapshots, from which a merge may have taken an unsealed block. So they read only
    /// sealed blocks, which stay until retention deletes them.
    pub fn scan<S: Default + Send>(
        self,
        blocks: &[ListedBlock],
        visit: impl Fn(&mut S, Scanner, &ListedBlock) -> Result<()> + Sync,
    ) -> Result<Vec<S>> {
        let (sealed, unsealed): (Vec<&ListedBlock>, Vec<&ListedBlock>) =
            blocks.iter().partition(|block| block.sealed);
        let next = AtomicUsize::new(0);
        let shared = || std::iter::from_fn(|| sealed.get(next.fetch_add(1, Ordering::Relaxed)));
        let connections = self.connections;
        let help = || {
            connections.with_snapshot(|tx| {
                let mut state = S::default();
                for block in shared() {
                    let exists = "SELECT EXISTS (SELECT 1 FROM blocks WHERE id = ?)";
                    if tx.row::<(bool,)>(exists, [block.id])?.0 {
                        visit(&mut state, Scanner { tx, connections }, block)?;
                    }
                }
                Ok(state)
            })
        };
        let helpers = (sealed.len() / BLOCKS_PER_THREAD).min(*THREADS - 1);
        thread::scope(|scope| {
            let helpers: Vec<_> = (0..helpers).map(|_| scope.spawn(help)).collect();
            let mut state = S::default();
            for block in unsealed.iter().chain(shared()) {
                visit(&mut state, self, block)?;
            }
            let mut states = vec![state];
            for helper in helpers {
                let joined = helper.join();
                states.push(joined.map_err(|_| Problem::internal("a scan panicked"))??);
            }
            Ok(states)
        })
    }
}
