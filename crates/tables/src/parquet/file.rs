//! Finds the column chunks that a query needs, and reads their rows.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use parquet::basic::Compression;
use parquet::column::reader::get_column_reader;
use parquet::errors::ParquetError;
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{
    ColumnChunkMetaData, FooterTail, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData,
};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;
use rusqlite::types::Value;
use serde::{Deserialize, Serialize};
use sitrep_model::{ColumnKind, ErrorCode, Problem, Result, Sheet, Window};

use super::columns::{ChunkValues, Meaning, Stored, bounds};
use crate::names::{column_names, identifier};

pub const MAX_FETCHED_BYTES: u64 = 128 << 20;
const MAX_METADATA_BYTES: usize = 32 << 20;
const ROWS_A_BATCH: usize = 4096;

/// Gives parts of one file. After a request, reading gives the bytes of each range in turn.
pub trait RangeSource: Read {
    fn request(&mut self, ranges: &[Range<u64>]) -> io::Result<()>;
}

/// What a reader has to be told of a file. It has no address.
#[derive(Clone, Serialize, Deserialize)]
pub struct FileSpec {
    /// The table's name in SQL.
    pub name: String,
    pub size: u64,
    pub time_column: String,
    /// The seconds by which its times without a zone are ahead of UTC.
    pub offset: i64,
}

#[derive(Clone, Copy)]
struct Column {
    /// Its position among the file's leaf columns.
    index: usize,
    meaning: Meaning,
}

pub struct ParquetFile {
    spec: FileSpec,
    metadata: ParquetMetaData,
    /// In the order of the schema's columns.
    columns: Vec<Column>,
    time_position: usize,
    schema: Sheet,
}

/// One column chunk, at its place in the file.
struct Chunk {
    start: u64,
    bytes: Bytes,
}

impl Chunk {
    fn rest_from(&self, start: u64) -> parquet::errors::Result<Bytes> {
        match start.checked_sub(self.start) {
            Some(skipped) if start <= self.len() => Ok(self.bytes.slice(skipped as usize..)),
            _ => Err(ParquetError::EOF("a page is outside its chunk".to_owned())),
        }
    }
}

impl Length for Chunk {
    fn len(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

impl ChunkReader for Chunk {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(self.rest_from(start)?.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        let rest = self.rest_from(start)?;
        Ok(rest.slice(..length.min(rest.len())))
    }
}

fn range_of(chunk: &ColumnChunkMetaData) -> Range<u64> {
    let (start, length) = chunk.byte_range();
    start..start + length
}

fn next_bytes(source: &mut dyn RangeSource, range: &Range<u64>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    source.read_exact(&mut bytes)?;
    Ok(bytes)
}

fn fetch(source: &mut dyn RangeSource, range: Range<u64>) -> io::Result<Vec<u8>> {
    source.request(std::slice::from_ref(&range))?;
    next_bytes(source, &range)
}

fn read_metadata(size: u64, source: &mut dyn RangeSource) -> Result<ParquetMetaData, ParquetError> {
    let too_short = || ParquetError::EOF("it is too short".to_owned());
    let end = size.checked_sub(FOOTER_SIZE as u64).ok_or_else(too_short)?;
    let length = FooterTail::try_from(&fetch(source, end..size)?[..])?.metadata_length();
    if length > MAX_METADATA_BYTES {
        let message = format!("its footer is over {} MiB", MAX_METADATA_BYTES >> 20);
        return Err(ParquetError::General(message));
    }
    let start = end.checked_sub(length as u64).ok_or_else(too_short)?;
    let metadata = ParquetMetaDataReader::decode_metadata(&fetch(source, start..end)?)?;
    let mut chunks = metadata
        .row_groups()
        .iter()
        .flat_map(|group| group.columns());
    if chunks.any(|chunk| {
        matches!(
            chunk.compression(),
            Compression::BROTLI(_) | Compression::LZO
        )
    }) {
        let message = "it is compressed with Brotli or LZO. Use Snappy or zstd".to_owned();
        return Err(ParquetError::General(message));
    }
    Ok(metadata)
}

fn unreadable(table: &str, cause: impl std::error::Error) -> Problem {
    Problem::invalid(
        format!("The file of {table} cannot be read as Parquet: {cause}"),
        "An operator names the file in the settings.",
    )
}

impl ParquetFile {
    /// Reads the file's footer.
    pub fn open(spec: FileSpec, source: &mut dyn RangeSource) -> Result<ParquetFile> {
        let metadata =
            read_metadata(spec.size, source).map_err(|cause| unreadable(&spec.name, cause))?;
        let mut schema = Sheet::empty(&spec.name);
        let mut columns = Vec::new();
        let mut paths = Vec::new();
        let mut left_out = Vec::new();
        let leaves = metadata.file_metadata().schema_descr().columns();
        for (index, leaf) in leaves.iter().enumerate() {
            match Meaning::of(leaf) {
                Some(meaning) => {
                    columns.push(Column { index, meaning });
                    paths.push(leaf.path().string());
                    schema.kinds.push(meaning.kind());
                }
                None => left_out.extend(leaf.path().parts().first().cloned()),
            }
        }
        schema.table.columns = column_names(paths.iter().map(String::as_str));
        schema.table.total = metadata.file_metadata().num_rows() as usize;
        left_out.dedup();
        if !left_out.is_empty() {
            let names = left_out.join(", ");
            schema.notes.push(format!("SQL cannot read {names}."));
        }
        let time_position = time_column_in(&schema, &spec.time_column)?;
        if let Meaning::Timestamp { is_utc: false, .. } = columns[time_position].meaning
            && spec.offset == 0
        {
            let note = "Its times give no zone, and are read as UTC.";
            schema.notes.push(note.to_owned());
        }
        Ok(ParquetFile {
            spec,
            metadata,
            columns,
            time_position,
            schema,
        })
    }

    /// Returns the table's columns, without rows. Its total is that of the whole file.
    pub fn schema(&self) -> &Sheet {
        &self.schema
    }

    /// Returns the time column's position in the schema.
    pub fn time_position(&self) -> usize {
        self.time_position
    }

    fn time_column(&self) -> Column {
        self.columns[self.time_position]
    }

    /// Checks whether a stored time, or the span from one to another, overlaps the window.
    fn overlaps(&self, (least, greatest): (i64, i64), window: Window) -> bool {
        let seconds = |stored| self.time_column().meaning.seconds(stored, self.spec.offset);
        let (Some((first, _)), Some((_, last))) = (seconds(least), seconds(greatest)) else {
            return false;
        };
        first <= window.to.utc().timestamp() && last >= window.from.utc().timestamp()
    }

    /// Lists the row groups that may have rows in the window. One without statistics always may.
    fn row_groups_in(&self, window: Window) -> Vec<&RowGroupMetaData> {
        let may_overlap = |group: &&RowGroupMetaData| {
            let statistics = group.column(self.time_column().index).statistics();
            let bounds = statistics.and_then(bounds);
            group.num_rows() > 0 && bounds.is_none_or(|bounds| self.overlaps(bounds, window))
        };
        let groups = self.metadata.row_groups().iter();
        groups.filter(may_overlap).collect()
    }

    /// Hands each row of the window to `take`, with the values of the schema's columns at the positions in `wanted`.
    pub fn read<E: From<Problem>>(
        &self,
        source: &mut dyn RangeSource,
        wanted: &[usize],
        window: Window,
        mut take: impl FnMut(Vec<Value>) -> Result<(), E>,
    ) -> Result<(), E> {
        let name = &self.spec.name;
        let wanted = Vec::from_iter(wanted.iter().map(|position| self.columns[*position]));
        let mut fetched = vec![self.time_column().index];
        let others = wanted.iter().map(|column| column.index);
        fetched.extend(others.filter(|index| *index != self.time_column().index));
        let groups = self.row_groups_in(window);
        let chunks = groups
            .iter()
            .flat_map(|group| fetched.iter().map(|index| group.column(*index)));
        let ranges = Vec::from_iter(chunks.map(range_of));
        self.check_size(&ranges, groups.len())?;
        source
            .request(&ranges)
            .map_err(|cause| unreadable(name, cause))?;

        for group in groups {
            let mut readers = Vec::new();
            for index in &fetched {
                let reader = open_chunk(source, group, *index);
                readers.push(reader.map_err(|cause| unreadable(name, cause))?);
            }
            let mut remaining = group.num_rows() as usize;
            while remaining > 0 {
                let length = remaining.min(ROWS_A_BATCH);
                remaining -= length;
                let batch = readers.iter_mut().map(|reader| reader.read(length));
                let batch = batch
                    .collect::<Result<Vec<_>, _>>()
                    .map_err(|cause| unreadable(name, cause))?;
                for (row, time) in batch[0].iter().enumerate() {
                    let &Some(Stored::Integer(time)) = time else {
                        continue;
                    };
                    if !self.overlaps((time, time), window) {
                        continue;
                    }
                    let value = |column: &Column| {
                        let position = fetched.iter().position(|it| *it == column.index)?;
                        let stored = batch[position][row].as_ref()?;
                        Some(column.meaning.value(stored, self.spec.offset))
                    };
                    take(wanted.iter().map(|it| value(it).into()).collect())?;
                }
            }
        }
        Ok(())
    }

    fn check_size(&self, ranges: &[Range<u64>], row_groups: usize) -> Result<()> {
        let bytes: u64 = ranges.iter().map(|range| range.end - range.start).sum();
        if bytes <= MAX_FETCHED_BYTES {
            return Ok(());
        }
        let message = format!(
            "The query needs {} MiB of {}, from {row_groups} of its {} row groups, and the limit is {} MiB",
            bytes >> 20,
            self.spec.name,
            self.metadata.num_row_groups(),
            MAX_FETCHED_BYTES >> 20
        );
        let hint = "Name fewer columns, or have the file written in the order of its time column, with statistics.";
        Err(Problem::new(ErrorCode::TooLarge, message, hint))
    }
}

/// Finds the position of the time column in the schema.
fn time_column_in(schema: &Sheet, time_column: &str) -> Result<usize> {
    let is_time =
        |position: &usize| matches!(schema.kinds[*position], ColumnKind::Date | ColumnKind::Time);
    let times = Vec::from_iter((0..schema.kinds.len()).filter(is_time));
    let name_at = |position: &usize| schema.table.columns[*position].as_str();
    let wanted = identifier(time_column);
    if let Some(position) = times.iter().find(|position| name_at(position) == wanted) {
        return Ok(*position);
    }
    let hint = match Vec::from_iter(times.iter().map(name_at)).join(", ") {
        names if names.is_empty() => "Write the file with a timestamp column.".to_owned(),
        names => format!("Set time_column to one of: {names}."),
    };
    let message = format!(
        "{} has no timestamp or date column called {time_column:?}",
        schema.name
    );
    Err(Problem::invalid(message, hint))
}

/// Takes the next chunk from the source.
fn open_chunk(
    source: &mut dyn RangeSource,
    group: &RowGroupMetaData,
    column: usize,
) -> Result<ChunkValues, ParquetError> {
    let metadata = group.column(column);
    let range = range_of(metadata);
    let chunk = Chunk {
        start: range.start,
        bytes: next_bytes(source, &range)?.into(),
    };
    let rows = group.num_rows() as usize;
    let pages = SerializedPageReader::new(Arc::new(chunk), metadata, rows, None)?;
    Ok(ChunkValues {
        reader: get_column_reader(metadata.column_descr_ptr(), Box::new(pages)),
        present_level: metadata.column_descr().max_def_level(),
    })
}
