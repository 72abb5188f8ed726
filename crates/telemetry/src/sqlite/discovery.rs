//! Finds out what a service's records are like: which processes sent them, and which attributes they have.

use foldhash::HashMap;
use rusqlite::params;
use sitrep_model::{Attributes, Level, Resource, Result, Time, Window};

use super::attribute_columns::RowAttributes;
use super::blocks::Layout;
use super::codec;
use super::log_columns::LogBlock;
use super::metrics::chunks;
use super::metrics::streams::StreamCache;
use super::records::{Records, Traits};
use super::scanner::{self, ListedBlock, Scanner};
use super::span_columns::{SpanBlock, SpanTraits};
use super::writer::{Transaction, json};
use crate::query::RECORDS_SAMPLED;
use crate::source::SenderSeen;

const MAX_RECORDS_SCANNED: usize = 100_000_000;
/// A sample is taken from so many blocks, and from so many more that hold errors.
const BLOCKS_SAMPLED: usize = 12;
const ERROR_BLOCKS_SAMPLED: usize = 4;

type LastSeen = HashMap<Resource, Time>;

fn senders_in_blocks<T: Traits>(
    scanner: Scanner,
    signal: &str,
    services: &[String],
    window: Window,
) -> Result<Vec<SenderSeen>> {
    let mut blocks = scanner::list(scanner.tx, signal, window, Some(services))?;
    scanner::limit_to(&mut blocks, MAX_RECORDS_SCANNED);
    let read = |seen: &mut LastSeen, scanner: Scanner, block: &ListedBlock| {
        let scan = block.scan::<T>(scanner)?;
        let catalogue = &scan.catalogue;
        // Blocks come newest first, so most have no news, and their rows stay unread.
        let may_be_newer = |resource| {
            services
                .iter()
                .any(|it| it == catalogue.service_key(resource))
                && seen.get(&catalogue.resource(resource)) < Some(&catalogue.last_time)
        };
        let wanted = scan.templates_where(may_be_newer, |_| true);
        let mut last: HashMap<u32, Time> = HashMap::default();
        for row in scan.select(&wanted, window, &[])? {
            let template = scan.template_of_rows()?[row as usize];
            let resource = catalogue.templates[template as usize].resource;
            let known = last.entry(resource).or_default();
            *known = scan.times()?.get(row as usize).max(*known);
        }
        for (resource, time) in last {
            let known = seen.entry(catalogue.resource(resource)).or_default();
            *known = time.max(*known);
        }
        Ok(())
    };
    let all = scanner.scan(&blocks, read)?.into_iter().flatten();
    let sender = |(resource, last_seen): (Resource, Time)| SenderSeen {
        attributes: resource.attributes,
        last_seen,
    };
    Ok(all.map(sender).collect())
}

pub fn span_senders(scanner: Scanner, keys: &[String], window: Window) -> Result<Vec<SenderSeen>> {
    senders_in_blocks::<SpanTraits>(scanner, SpanBlock::SIGNAL, keys, window)
}

pub fn log_senders(scanner: Scanner, keys: &[String], window: Window) -> Result<Vec<SenderSeen>> {
    senders_in_blocks::<Level>(scanner, LogBlock::SIGNAL, keys, window)
}

/// A process exports all its metrics at once, so this reads only the smallest of those that most processes have.
pub fn metric_senders(tx: Transaction, keys: &[String], window: Window) -> Result<Vec<SenderSeen>> {
    let commonest: Vec<(String,)> = tx.rows(
        "SELECT name FROM streams WHERE service IN (SELECT value FROM json_each(?))
         GROUP BY name ORDER BY count(DISTINCT sender) DESC, count(*) LIMIT 1",
        [json(&keys)],
    )?;
    let names: Vec<&str> = commonest.iter().map(|(name,)| name.as_str()).collect();
    let mut streams = StreamCache::default();
    let mut senders: HashMap<i64, SenderSeen> = HashMap::default();
    chunks::read(tx, keys, &names, window, |slice| {
        streams.load(tx, slice.streams.keys())?;
        for (id, series) in &slice.streams {
            let times = series
                .intervals(slice.window)?
                .into_iter()
                .map(|it| it.time);
            if let (Some(stream), Some(last_seen)) = (streams.get(*id), times.max()) {
                let known = senders.entry(stream.sender).or_insert_with(|| SenderSeen {
                    attributes: Attributes::clone(&stream.resource),
                    last_seen,
                });
                known.last_seen = known.last_seen.max(last_seen);
            }
        }
        Ok(())
    })?;
    Ok(senders.into_values().collect())
}

fn with_resource(own: RowAttributes, resource: &Resource) -> Attributes {
    let mut attributes = Vec::new();
    own.for_each(|_, key, value| attributes.push((key.to_owned(), value.to_owned())));
    attributes.extend_from_slice(&resource.attributes);
    attributes
}

fn sample_blocks<T: Traits>(
    tx: Transaction,
    signal: &str,
    services: &[String],
    window: Window,
    is_error: fn(T) -> bool,
) -> Result<Vec<Attributes>> {
    let listed = scanner::list(tx, signal, window, Some(services))?;
    let stride = listed.len().div_ceil(BLOCKS_SAMPLED).max(1);
    let mut blocks: Vec<&ListedBlock> = listed.iter().step_by(stride).collect();
    let with_errors = listed.iter().filter(|block| block.errors > 0);
    blocks.extend(with_errors.take(ERROR_BLOCKS_SAMPLED));
    blocks.sort_by_key(|block| block.id);
    blocks.dedup_by_key(|block| block.id);
    let mut sample = Vec::new();
    for block in &blocks {
        let records = Records::<T>::read(&block.sections(tx)?)?;
        let own = (0..records.rows())
            .map(|row| records.get(row))
            .filter(|it| window.contains(it.time) && services.contains(&it.resource.service));
        let (errors, others): (Vec<_>, Vec<_>) = own.partition(|it| is_error(it.traits));
        let share = RECORDS_SAMPLED / blocks.len();
        for (records, share) in [(errors, share / 4), (others, share)] {
            // Runs of rows, as single ones at a fixed distance could all be the same step of a request.
            let runs = records.chunks(share / 4);
            let stride = runs.len().div_ceil(4).max(1);
            let chosen = runs.step_by(stride).flatten();
            sample.extend(chosen.map(|it| with_resource(it.attributes, it.resource)));
        }
    }
    Ok(sample)
}

pub fn span_attributes(
    tx: Transaction,
    keys: &[String],
    window: Window,
) -> Result<Vec<Attributes>> {
    let failed = |traits: SpanTraits| traits.failed;
    sample_blocks(tx, SpanBlock::SIGNAL, keys, window, failed)
}

pub fn log_attributes(tx: Transaction, keys: &[String], window: Window) -> Result<Vec<Attributes>> {
    let is_error = |level: Level| level >= Level::Error;
    sample_blocks(tx, LogBlock::SIGNAL, keys, window, is_error)
}

/// Returns the attributes of the metrics' most recent streams.
pub fn stream_attributes(
    tx: Transaction,
    keys: &[String],
    names: &[String],
) -> Result<Vec<Attributes>> {
    let rows: Vec<(String, String)> = tx.rows(
        "SELECT streams.attributes, senders.attributes FROM streams JOIN senders ON senders.id = sender
         WHERE service IN (SELECT value FROM json_each(?)) AND name IN (SELECT value FROM json_each(?))
         ORDER BY period DESC LIMIT ?",
        params![json(&keys), json(&names), RECORDS_SAMPLED as i64],
    )?;
    let joined = |(own, resource): &(String, String)| {
        let both: [Attributes; 2] = [codec::from_json(own)?, codec::from_json(resource)?];
        Ok(both.concat())
    };
    rows.iter().map(joined).collect()
}
