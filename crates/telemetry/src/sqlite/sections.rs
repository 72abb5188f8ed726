//! The container of a block's data: numbered sections, of which a query decompresses only those that it needs.
//!
//! It starts with the length of a compressed header. That holds the lengths of all sections, and the small sections
//! themselves. The others follow, each compressed by itself. The shortest come first, because SQLite reaches the end of
//! a blob through all of its pages, and the long ones, such as ids, are seldom wanted.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use rusqlite::blob::Blob;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sitrep_model::Result;
use sitrep_sqlite::rusqlite_error;

use super::codec;

/// A block of up to this size is all in its header. Compressing has a fixed cost, and most blocks that arrive are small.
const SMALL_BLOCK_BYTES: usize = 96 << 10;
const SMALL_SECTION_BYTES: usize = 256;
const LENGTH_BYTES: usize = size_of::<u32>();
/// What a column of integers is divided by, if all of it can be. Many clocks tick in microseconds or milliseconds.
const UNITS: [u64; 3] = [1, 1_000, 1_000_000];

#[derive(Serialize, Deserialize)]
struct Lengths {
    raw: usize,
    /// Zero for a section that is in the header.
    compressed: usize,
}

#[derive(Default)]
pub struct SectionWriter {
    raw: Vec<u8>,
    /// Where each section ends, and the size of the pieces that are compressed apart.
    sections: Vec<(usize, usize)>,
}

impl SectionWriter {
    /// Returns the number that the next section gets.
    pub fn next_number(&self) -> usize {
        self.sections.len()
    }

    pub fn add(&mut self, value: &impl Serialize) {
        codec::append(&mut self.raw, value);
        self.sections.push((self.raw.len(), usize::MAX));
    }

    pub fn add_bytes(&mut self, bytes: &[u8]) {
        self.raw.extend_from_slice(bytes);
        self.sections.push((self.raw.len(), usize::MAX));
    }

    /// Adds a section that is read as [`Integers`].
    pub fn add_integers(&mut self, values: &[u64]) {
        let divides_all = |unit: &u64| values.iter().all(|value| value % unit == 0);
        let power = UNITS[1..].iter().take_while(|it| divides_all(it)).count();
        let scaled: Cow<[u64]> = match power {
            0 => values.into(),
            _ => values.iter().map(|value| value / UNITS[power]).collect(),
        };
        let bits = u64::BITS - scaled.iter().fold(0, |all, it| all | it).leading_zeros();
        for shift in (0..bits).step_by(8) {
            let plane = scaled.iter().map(|value| (value >> shift) as u8);
            self.raw.extend(plane);
        }
        self.raw.push(power as u8);
        self.sections.push((self.raw.len(), values.len().max(1)));
    }

    /// Returns the block's data, and its size before compression.
    pub fn finish(self) -> (Vec<u8>, usize) {
        let is_small = self.raw.len() <= SMALL_BLOCK_BYTES;
        let mut lengths = Vec::with_capacity(self.sections.len());
        let mut inline = Vec::new();
        let mut compressed = Vec::with_capacity(self.sections.len());
        let mut start = 0;
        for (end, piece_bytes) in self.sections {
            let section = &self.raw[start..end];
            start = end;
            let mut frames = Vec::new();
            if is_small || section.len() <= SMALL_SECTION_BYTES {
                inline.extend_from_slice(section);
            } else {
                for piece in section.chunks(piece_bytes.max(SMALL_SECTION_BYTES)) {
                    frames.extend(codec::compress(piece));
                }
            }
            lengths.push(Lengths {
                raw: section.len(),
                compressed: frames.len(),
            });
            compressed.push(frames);
        }
        compressed.sort_by_key(Vec::len);
        let frames = compressed.concat();
        let header = codec::compress(&[codec::to_bytes(&lengths), inline].concat());
        let header_length = (header.len() as u32).to_le_bytes();
        let data = [&header_length[..], &header, &frames].concat();
        (data, self.raw.len())
    }
}

/// Where a block's data is read from.
pub enum Data<'a> {
    InMemory(&'a [u8]),
    InStore(Blob<'a>),
}

impl Data<'_> {
    fn read(&self, range: Range<usize>) -> Result<Cow<'_, [u8]>> {
        match self {
            Data::InMemory(bytes) if range.end <= bytes.len() => Ok(bytes[range].into()),
            Data::InStore(blob) if range.end <= blob.len() => {
                let mut bytes = vec![0; range.len()];
                blob.read_at_exact(&mut bytes, range.start)
                    .map_err(rusqlite_error)?;
                Ok(bytes.into())
            }
            _ => Err(codec::damaged("a block is shorter than it says")),
        }
    }
}

#[derive(Clone)]
enum Location {
    InHeader(Range<usize>),
    Compressed { range: Range<usize>, raw: usize },
}

pub struct Header {
    bytes: Vec<u8>,
    locations: Vec<Location>,
}

impl Header {
    pub fn memory(&self) -> usize {
        self.bytes.len() + size_of_val(&*self.locations)
    }
}

pub struct Sections<'a> {
    data: Data<'a>,
    pub header: Arc<Header>,
}

impl<'a> Sections<'a> {
    pub fn open(data: Data<'a>) -> Result<Sections<'a>> {
        let mut length = [0; LENGTH_BYTES];
        length.copy_from_slice(&data.read(0..LENGTH_BYTES)?);
        let mut in_data = LENGTH_BYTES + u32::from_le_bytes(length) as usize;
        let packed = data.read(LENGTH_BYTES..in_data)?;
        let header = codec::decompress(&packed, codec::unpacked_size(&packed))?;
        let (lengths, inline): (Vec<Lengths>, _) =
            postcard::take_from_bytes(&header).map_err(codec::damaged)?;
        let mut in_header = header.len() - inline.len();
        let mut shortest_first = Vec::from_iter(0..lengths.len());
        shortest_first.sort_by_key(|number| lengths[*number].compressed);
        let mut locations = vec![Location::InHeader(0..0); lengths.len()];
        for number in shortest_first {
            let Lengths { raw, compressed } = lengths[number];
            locations[number] = if compressed == 0 {
                in_header += raw;
                Location::InHeader(in_header - raw..in_header)
            } else {
                in_data += compressed;
                let range = in_data - compressed..in_data;
                Location::Compressed { range, raw }
            };
        }
        let header = Header {
            bytes: header,
            locations,
        };
        Ok(Sections::with_header(data, Arc::new(header)))
    }

    /// Opens a block whose header has been read before.
    pub fn with_header(data: Data<'a>, header: Arc<Header>) -> Sections<'a> {
        Sections { data, header }
    }

    pub fn last_number(&self) -> usize {
        self.header.locations.len().saturating_sub(1)
    }

    pub fn bytes(&self, number: usize) -> Result<Cow<'_, [u8]>> {
        match self.header.locations.get(number) {
            Some(Location::InHeader(range)) => Ok(self.header.bytes[range.clone()].into()),
            Some(Location::Compressed { range, raw }) => {
                codec::decompress(&self.data.read(range.clone())?, *raw).map(Cow::Owned)
            }
            None => Err(codec::damaged("a block lacks a section")),
        }
    }

    pub fn read<T: DeserializeOwned>(&self, number: usize) -> Result<T> {
        codec::from_bytes(&self.bytes(number)?)
    }

    pub fn integers(&self, number: usize, rows: usize) -> Result<Integers> {
        let mut planes = self.bytes(number)?.into_owned();
        let unit = planes.pop().and_then(|it| UNITS.get(usize::from(it)));
        Ok(Integers {
            unit: *unit.ok_or_else(|| codec::damaged("a column has no unit"))?,
            planes,
            rows,
        })
    }
}

/// A column of integers: the lowest byte of each, then the next byte of each, and so on. Such planes compress well, and
/// one row can be read without the others.
pub struct Integers {
    planes: Vec<u8>,
    rows: usize,
    unit: u64,
}

impl Integers {
    pub fn get(&self, row: usize) -> u64 {
        let mut value = 0;
        let mut shift = 0;
        let mut position = row;
        while let Some(byte) = self.planes.get(position) {
            value |= u64::from(*byte) << shift;
            shift += 8;
            position += self.rows;
        }
        value * self.unit
    }

    /// Decodes a column whose values are all small.
    pub fn to_codes(&self) -> Vec<u32> {
        let mut codes = vec![0; self.rows];
        for (plane, shift) in self.planes.chunks(self.rows).zip([0, 8, 16, 24]) {
            for (code, byte) in codes.iter_mut().zip(plane) {
                *code |= u32::from(*byte) << shift;
            }
        }
        if self.unit > 1 {
            codes.iter_mut().for_each(|code| *code *= self.unit as u32);
        }
        codes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sections_of_any_size_come_back_and_a_cut_block_is_an_error() {
        for rows in [1, 100, 50_000] {
            let columns: [Vec<u64>; 3] = [
                vec![0; rows],
                (0..rows as u64).map(|row| row * 1_000).collect(),
                (0..rows as u64).map(|row| u64::MAX - row * row).collect(),
            ];
            let mut writer = SectionWriter::default();
            writer.add(&"first");
            columns.iter().for_each(|it| writer.add_integers(it));
            let (data, _) = writer.finish();
            let sections = Sections::open(Data::InMemory(&data)).unwrap();
            assert_eq!(sections.read::<String>(0).unwrap(), "first");
            for (column, number) in columns.iter().zip(1..) {
                let read = sections.integers(number, rows).unwrap();
                assert!((0..rows).all(|row| read.get(row) == column[row]));
            }
            let codes = sections.integers(2, rows).unwrap().to_codes();
            assert!(codes.into_iter().map(u64::from).eq(columns[1].clone()));
            let cut = Sections::open(Data::InMemory(&data[..data.len() - 1]));
            let read_all = |cut: Sections| (0..4).try_for_each(|it| cut.bytes(it).map(drop));
            assert!(cut.and_then(read_all).is_err());
        }
    }
}
