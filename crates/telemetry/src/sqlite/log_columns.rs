//! The layout of logs in a block. They are ordered by time, and those of one time by their arrival.

use sitrep_model::{Level, Log, Result, SpanId, TimeDelta, TraceId};
use sitrep_otlp::conventions::Field;

use super::attribute_columns::RowAttributes;
use super::blocks::{EncodedBlock, Layout, RecordStats, StoredBlock};
use super::columns::{Dictionary, DictionaryCodes, StringColumn};
use super::records::{self, Record, Records, Traits};
use super::sections::{Data, SectionWriter, Sections};
use crate::directory::Directory;

/// The distinct messages, so that each is searched only once.
pub const MESSAGES: usize = 0;
pub const MESSAGE_CODES: usize = 1;
/// Each log's position among the block's trace ids, counted from 1. It is 0 for a log without a trace.
pub const TRACES: usize = 2;
/// Each log's span id, which is all zeros if it has none.
const SPAN_IDS: usize = 3;

const ID_BYTES: usize = size_of::<SpanId>();

impl Traits for Level {
    fn field(self, field: &Field) -> &'static str {
        match field {
            Field::Level => self.name(),
            _ => "",
        }
    }
}

pub struct LogRow<'a> {
    pub record: Record<'a, Level>,
    message: &'a str,
    pub trace_id: Option<TraceId>,
    span_id: Option<SpanId>,
}

impl<'a> From<&'a Log> for LogRow<'a> {
    fn from(log: &'a Log) -> LogRow<'a> {
        LogRow {
            record: Record {
                time: log.time,
                resource: &log.resource,
                name: "",
                traits: log.level,
                attributes: RowAttributes::Incoming(&log.attributes, &[]),
            },
            message: &log.message,
            trace_id: log.trace_id,
            span_id: log.span_id,
        }
    }
}

impl From<LogRow<'_>> for Log {
    fn from(row: LogRow) -> Log {
        Log {
            time: row.record.time,
            level: row.record.traits,
            resource: row.record.resource.clone(),
            message: row.message.to_owned(),
            trace_id: row.trace_id,
            span_id: row.span_id,
            attributes: row.record.attributes.to_attributes(),
        }
    }
}

pub struct LogBlock {
    trace_ids: Vec<TraceId>,
    records: Records<Level>,
    messages: StringColumn,
    message_codes: DictionaryCodes,
    traces: Vec<u32>,
    span_ids: Vec<u8>,
}

impl LogBlock {
    /// Opens a block for a reader, who knows services by their names.
    pub fn open(stored: &StoredBlock, directory: &Directory) -> Result<LogBlock> {
        let mut block = LogBlock::unpack(stored)?;
        block.records.name_services(directory);
        Ok(block)
    }

    pub fn row(&self, row: usize) -> LogRow<'_> {
        let trace = self.traces[row].checked_sub(1);
        LogRow {
            record: self.records.get(row),
            message: self.messages.get(self.message_codes.0[row]),
            trace_id: trace.map(|index| self.trace_ids[index as usize]),
            span_id: SpanId::from_bytes(&self.span_ids[row * ID_BYTES..][..ID_BYTES]),
        }
    }
}

impl Layout for LogBlock {
    type Row<'a> = LogRow<'a>;
    const SIGNAL: &'static str = "logs";
    const BLOCK_RECORDS: usize = 4096;

    fn unpack(stored: &StoredBlock) -> Result<LogBlock> {
        let sections = Sections::open(Data::InMemory(&stored.data))?;
        let records = Records::read(&sections)?;
        Ok(LogBlock {
            trace_ids: stored.trace_ids()?,
            messages: sections.read(MESSAGES)?,
            message_codes: sections.read(MESSAGE_CODES)?,
            traces: sections.integers(TRACES, records.rows())?.to_codes(),
            span_ids: sections.bytes(SPAN_IDS)?.into_owned(),
            records,
        })
    }

    fn rows(&self) -> impl Iterator<Item = LogRow<'_>> {
        (0..self.records.rows()).map(|row| self.row(row))
    }

    fn stats<'a>(log: &Self::Row<'a>) -> RecordStats<'a> {
        let record = log.record;
        RecordStats {
            time: record.time,
            duration: TimeDelta::ZERO,
            error: record.traits >= Level::Error,
            service: &record.resource.service,
            bytes: log.message.len() + record.attributes.bytes(),
        }
    }

    fn sort(rows: &mut [&LogRow]) {
        rows.sort_by_key(|log| log.record.time);
    }

    fn pack(rows: &[&LogRow]) -> EncodedBlock {
        let mut messages = Dictionary::with_capacity(rows.len());
        let mut trace_ids = Dictionary::with_capacity(rows.len());
        let mut message_codes = Vec::with_capacity(rows.len());
        let mut traces = Vec::with_capacity(rows.len());
        let mut span_ids = Vec::with_capacity(rows.len() * ID_BYTES);
        for log in rows {
            message_codes.push(messages.code(log.message));
            let trace = log.trace_id.map_or(0, |id| trace_ids.code(id) + 1);
            traces.push(u64::from(trace));
            span_ids.extend(log.span_id.map_or([0; ID_BYTES], SpanId::bytes));
        }
        let mut sections = SectionWriter::default();
        sections.add(&messages.into_values::<StringColumn>());
        sections.add(&DictionaryCodes(message_codes));
        sections.add_integers(&traces);
        sections.add_bytes(&span_ids);
        let (data, raw_bytes) = records::pack(sections, rows.iter().map(|log| log.record));
        EncodedBlock {
            trace_ids: trace_ids.into_values(),
            outline: Vec::new(),
            data,
            raw_bytes,
        }
    }
}
