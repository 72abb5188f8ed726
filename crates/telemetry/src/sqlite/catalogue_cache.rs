//! Keeps the decoded catalogues of the blocks that were scanned lately. Decoding one takes longer than most scans of it.
//!
//! A block never changes and its id is never used again, so no entry can be out of date.

use std::any::Any;
use std::sync::Arc;

use moka::sync::Cache;
use sitrep_model::Result;

use super::block_scan::BlockScan;
use super::records::{Catalogue, Traits};
use super::sections::{Data, Header, Sections};
use super::writer::Transaction;

/// It holds about an hour of a thousand spans a second, with their logs.
const CACHE_BYTES: u64 = 32 << 20;

#[derive(Clone)]
struct Entry {
    header: Arc<Header>,
    /// A [`Catalogue`] of the block's signal.
    catalogue: Arc<dyn Any + Send + Sync>,
    bytes: usize,
}

pub struct CatalogueCache(Cache<i64, Entry>);

impl Default for CatalogueCache {
    fn default() -> CatalogueCache {
        let weight = |_: &i64, entry: &Entry| u32::try_from(entry.bytes).unwrap_or(u32::MAX);
        let cache = Cache::builder().weigher(weight).max_capacity(CACHE_BYTES);
        CatalogueCache(cache.build())
    }
}

impl CatalogueCache {
    pub fn open<'a, T: Traits>(&self, tx: Transaction<'a>, id: i64) -> Result<BlockScan<'a, T>> {
        let data = Data::InStore(tx.blob("blocks", "data", id)?);
        if let Some(known) = self.0.get(&id)
            && let Ok(catalogue) = known.catalogue.downcast()
        {
            let sections = Sections::with_header(data, known.header);
            return Ok(BlockScan::new(sections, catalogue));
        }
        let sections = Sections::open(data)?;
        let catalogue = Arc::new(Catalogue::<T>::read(&sections)?);
        let entry = Entry {
            header: sections.header.clone(),
            catalogue: catalogue.clone(),
            bytes: sections.header.memory() + catalogue.memory(),
        };
        self.0.insert(id, entry);
        Ok(BlockScan::new(sections, catalogue))
    }
}
