//! Counts log lines by their shape. Past a limit of work, the counts are scaled up from evenly
//! spaced lines.

use foldhash::HashMap;
use sitrep_model::{Level, LogCounts, NANOSECOND, Result, ShapeKey, Time, Window, shape};

use super::columns::{DictionaryCodes, StringColumn};
use super::log_columns::{MESSAGE_CODES, MESSAGES};
use super::log_search::LogSearch;
use super::scanner::{ListedBlock, Scanner};

const MAX_RECORDS_READ: usize = 400_000;

/// The matching lines of one block.
struct Lines {
    /// The name of each resource's service.
    services: Vec<String>,
    messages: StringColumn,
    lines: Vec<Line>,
}

struct Line {
    time: Time,
    level: Level,
    resource: u32,
    message: u32,
}

fn read(scanner: Scanner, search: &LogSearch, block: &ListedBlock) -> Result<Option<Lines>> {
    let scan = block.scan::<Level>(scanner)?;
    let rows = search.matching_rows(&scan)?;
    if rows.is_empty() {
        return Ok(None);
    }
    let catalogue = &scan.catalogue;
    let times = scan.times()?;
    let templates = scan.template_of_rows()?;
    let DictionaryCodes(messages) = scan.sections.read(MESSAGE_CODES)?;
    let line = |row: &u32| {
        let row = *row as usize;
        let template = &catalogue.templates[templates[row] as usize];
        Line {
            time: times.get(row),
            level: template.traits,
            resource: template.resource,
            message: messages[row],
        }
    };
    let service = |resource| search.services.name_of(catalogue.service_key(resource));
    Ok(Some(Lines {
        services: catalogue.resources().map(service).collect(),
        messages: scan.sections.read(MESSAGES)?,
        lines: rows.iter().rev().map(line).collect(),
    }))
}

pub fn count(scanner: Scanner, search: &LogSearch) -> Result<LogCounts> {
    let mut listed = search.blocks_in_window(scanner.tx)?;
    listed.sort_by_key(|block| block.sealed);
    let records: usize = listed.iter().map(|block| block.records).sum();
    let block_stride = records / MAX_RECORDS_READ + 1;
    let mut blocks = Vec::new();
    for block in listed.iter().step_by(block_stride) {
        blocks.extend(read(scanner, search, block)?);
    }

    let matches = blocks
        .iter()
        .flat_map(|block| block.lines.iter().map(move |line| (block, line)));
    let (errors, others): (Vec<_>, Vec<_>) =
        matches.partition(|(_, line)| line.level >= Level::Error);
    let mut shapes = HashMap::<ShapeKey, (usize, Window)>::default();
    let stride = |lines: &[_]| lines.len() / LogCounts::LINES_SHAPED + 1;
    let scales = [&errors, &others].map(|lines| stride(lines) * block_stride);
    for lines in [errors, others] {
        // A hash picks the line of each run, as lines often come in a fixed cycle.
        for (run, number) in lines.chunks(stride(&lines)).zip(0u64..) {
            let (block, line) =
                run[xxhash_rust::xxh3::xxh3_64(&number.to_le_bytes()) as usize % run.len()];
            let mut key = ShapeKey {
                service: block.services[line.resource as usize].clone(),
                level: line.level,
                shape: shape(block.messages.get(line.message)).text,
            };
            if shapes.len() >= LogCounts::MAX_SHAPES && !shapes.contains_key(&key) {
                key.shape = LogCounts::OTHER_SHAPES.to_owned();
            }
            let moment = Window {
                from: line.time,
                to: line.time + NANOSECOND,
            };
            let (count, seen) = shapes.entry(key).or_insert((0, moment));
            *count += run.len() * block_stride;
            *seen = seen.union(moment);
        }
    }
    Ok(LogCounts {
        window: search.query.window,
        scales,
        shapes: shapes.into_iter().collect(),
    })
}
