//! Decodes a Parquet column into the values that SQL reads.

use chrono::{DateTime, NaiveTime};
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{ByteArray, DataType};
use parquet::errors::{ParquetError, Result};
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnDescriptor;
use rusqlite::types::Value;
use sitrep_model::ColumnKind;

const SECONDS_A_DAY: i64 = 86_400;

/// A value as the file stores it.
pub enum Stored {
    Integer(i64),
    Float(f64),
    Bytes(ByteArray),
}

/// What a column's stored values stand for.
#[derive(Clone, Copy, PartialEq)]
pub enum Meaning {
    Boolean,
    Integer,
    Unsigned { bits: u32 },
    Float,
    Decimal { scale: i32 },
    Date,
    Timestamp { per_second: i64, is_utc: bool },
    TimeOfDay { per_second: i64 },
    Uuid,
    Text,
}

fn per_second(unit: &TimeUnit) -> i64 {
    match unit {
        TimeUnit::MILLIS => 1_000,
        TimeUnit::MICROS => 1_000_000,
        TimeUnit::NANOS => 1_000_000_000,
    }
}

/// Reads a big-endian two's complement number of any length.
fn big_integer(bytes: &[u8]) -> f64 {
    let is_negative = bytes.first().is_some_and(|byte| *byte >= 0x80);
    let digit = |byte: &u8| f64::from(if is_negative { !*byte } else { *byte });
    let magnitude = bytes
        .iter()
        .fold(0.0, |sum, byte| sum * 256.0 + digit(byte));
    if is_negative {
        -magnitude - 1.0
    } else {
        magnitude
    }
}

fn uuid_text(bytes: &[u8]) -> String {
    let mut text = String::new();
    for (index, byte) in bytes.iter().enumerate() {
        if matches!(index, 4 | 6 | 8 | 10) {
            text.push('-');
        }
        text += &format!("{byte:02x}");
    }
    text
}

fn utc_text(seconds: i64, format: &str) -> Value {
    let time = DateTime::from_timestamp(seconds, 0);
    time.map(|time| time.format(format).to_string()).into()
}

impl Meaning {
    /// Returns `None` for a list, a map, and the few types that SQLite has nothing like.
    pub fn of(column: &ColumnDescriptor) -> Option<Meaning> {
        if column.max_rep_level() > 0 {
            return None;
        }
        let timestamp = |per_second, is_utc| Meaning::Timestamp { per_second, is_utc };
        // Older writers give only the converted type.
        let meaning = match (column.logical_type_ref(), column.converted_type()) {
            (Some(LogicalType::Timestamp(it)), _) => {
                timestamp(per_second(&it.unit), it.is_adjusted_to_u_t_c)
            }
            (Some(LogicalType::Time(it)), _) => Meaning::TimeOfDay {
                per_second: per_second(&it.unit),
            },
            (Some(LogicalType::Uuid), _) => Meaning::Uuid,
            (_, ConvertedType::TIMESTAMP_MILLIS) => timestamp(1_000, true),
            (_, ConvertedType::TIMESTAMP_MICROS) => timestamp(1_000_000, true),
            (_, ConvertedType::DATE) => Meaning::Date,
            (_, ConvertedType::DECIMAL) => Meaning::Decimal {
                scale: column.type_scale(),
            },
            (_, ConvertedType::UINT_32) => Meaning::Unsigned { bits: 32 },
            (_, ConvertedType::UINT_64) => Meaning::Unsigned { bits: 64 },
            _ => match column.physical_type() {
                Type::BOOLEAN => Meaning::Boolean,
                Type::INT32 | Type::INT64 => Meaning::Integer,
                Type::INT96 => timestamp(1, true),
                Type::FLOAT | Type::DOUBLE => Meaning::Float,
                Type::BYTE_ARRAY => Meaning::Text,
                Type::FIXED_LEN_BYTE_ARRAY => return None,
            },
        };
        Some(meaning)
    }

    pub fn kind(self) -> ColumnKind {
        match self {
            Meaning::Boolean => ColumnKind::Boolean,
            Meaning::Integer | Meaning::Unsigned { .. } | Meaning::Decimal { scale: 0 } => {
                ColumnKind::Integer
            }
            Meaning::Float | Meaning::Decimal { .. } => ColumnKind::Number,
            Meaning::Date => ColumnKind::Date,
            Meaning::Timestamp { .. } => ColumnKind::Time,
            Meaning::TimeOfDay { .. } | Meaning::Uuid | Meaning::Text => ColumnKind::Text,
        }
    }

    /// Returns the first and the last second of a date or a timestamp, in Unix time. `offset` is the seconds by which
    /// a time without a zone is ahead of UTC.
    pub fn seconds(self, stored: i64, offset: i64) -> Option<(i64, i64)> {
        match self {
            Meaning::Date => {
                let start = stored.checked_mul(SECONDS_A_DAY)? - offset;
                Some((start, start + SECONDS_A_DAY - 1))
            }
            Meaning::Timestamp { per_second, is_utc } => {
                let second = stored.div_euclid(per_second) - if is_utc { 0 } else { offset };
                Some((second, second))
            }
            _ => None,
        }
    }

    pub fn value(self, stored: &Stored, offset: i64) -> Value {
        match (self, stored) {
            (Meaning::Unsigned { bits: 32 }, Stored::Integer(number)) => {
                Value::Integer(i64::from(*number as u32))
            }
            (Meaning::Unsigned { .. }, Stored::Integer(number)) if *number < 0 => {
                Value::Real(*number as u64 as f64)
            }
            (Meaning::Decimal { scale }, Stored::Integer(number)) if scale != 0 => {
                Value::Real(*number as f64 / 10f64.powi(scale))
            }
            (Meaning::Decimal { scale }, Stored::Bytes(bytes)) => {
                decimal_value(bytes.data(), scale)
            }
            (Meaning::Date, Stored::Integer(days)) => utc_text(days * SECONDS_A_DAY, "%Y-%m-%d"),
            (Meaning::Timestamp { .. }, Stored::Integer(number)) => {
                let seconds = self.seconds(*number, offset);
                seconds.map_or(Value::Null, |(it, _)| utc_text(it, "%Y-%m-%d %H:%M:%S"))
            }
            (Meaning::TimeOfDay { per_second }, Stored::Integer(number)) => {
                let seconds = (number / per_second) as u32;
                let time = NaiveTime::from_num_seconds_from_midnight_opt(seconds, 0);
                time.map(|time| time.to_string()).into()
            }
            (Meaning::Uuid, Stored::Bytes(bytes)) => uuid_text(bytes.data()).into(),
            (_, Stored::Integer(number)) => Value::Integer(*number),
            (_, Stored::Float(number)) => Value::Real(*number),
            (_, Stored::Bytes(bytes)) => String::from_utf8_lossy(bytes.data()).into_owned().into(),
        }
    }
}

/// A warehouse exports its ids as decimals without a fraction, so those stay exact wherever 64 bits hold them.
fn decimal_value(bytes: &[u8], scale: i32) -> Value {
    let sign = bytes.first().map_or(0, |byte| i64::from(*byte as i8 >> 7));
    let exact = bytes.iter().try_fold(sign, |number, byte| {
        number.checked_mul(256)?.checked_add(i64::from(*byte))
    });
    match exact {
        Some(number) if scale == 0 => Value::Integer(number),
        _ => Value::Real(big_integer(bytes) / 10f64.powi(scale)),
    }
}

/// Returns the least and the greatest stored value of a column chunk of dates or timestamps, if its writer noted them.
pub fn bounds(statistics: &Statistics) -> Option<(i64, i64)> {
    match statistics {
        Statistics::Int32(it) => Some(((*it.min_opt()?).into(), (*it.max_opt()?).into())),
        Statistics::Int64(it) => Some((*it.min_opt()?, *it.max_opt()?)),
        _ => None,
    }
}

/// Reads one column of one row group.
pub struct ChunkValues {
    pub reader: ColumnReader,
    /// The definition level of a value that is not null.
    pub present_level: i16,
}

fn read_typed<T: DataType>(
    reader: &mut ColumnReaderImpl<T>,
    rows: usize,
    present_level: i16,
    convert: fn(T::T) -> Stored,
) -> Result<Vec<Option<Stored>>> {
    let mut levels = Vec::new();
    let mut values = Vec::new();
    let (rows_read, _, _) = reader.read_records(rows, Some(&mut levels), None, &mut values)?;
    if rows_read != rows {
        return Err(ParquetError::EOF("a column ends early".to_owned()));
    }
    // A column that cannot be null has no levels.
    levels.resize(rows, present_level);
    let mut values = values.into_iter().map(convert);
    let cell = |level: i16| {
        if level == present_level {
            values.next()
        } else {
            None
        }
    };
    Ok(levels.into_iter().map(cell).collect())
}

impl ChunkValues {
    /// Reads the next rows, with `None` for a null.
    pub fn read(&mut self, rows: usize) -> Result<Vec<Option<Stored>>> {
        let level = self.present_level;
        match &mut self.reader {
            ColumnReader::BoolColumnReader(reader) => {
                read_typed(reader, rows, level, |it| Stored::Integer(it.into()))
            }
            ColumnReader::Int32ColumnReader(reader) => {
                read_typed(reader, rows, level, |it| Stored::Integer(it.into()))
            }
            ColumnReader::Int64ColumnReader(reader) => {
                read_typed(reader, rows, level, Stored::Integer)
            }
            ColumnReader::Int96ColumnReader(reader) => {
                read_typed(reader, rows, level, |it| Stored::Integer(it.to_seconds()))
            }
            // By way of its digits, or 19.99 would become 19.9899997711.
            ColumnReader::FloatColumnReader(reader) => read_typed(reader, rows, level, |it| {
                Stored::Float(it.to_string().parse().unwrap_or(it.into()))
            }),
            ColumnReader::DoubleColumnReader(reader) => {
                read_typed(reader, rows, level, Stored::Float)
            }
            ColumnReader::ByteArrayColumnReader(reader) => {
                read_typed(reader, rows, level, Stored::Bytes)
            }
            ColumnReader::FixedLenByteArrayColumnReader(reader) => {
                read_typed(reader, rows, level, |it| Stored::Bytes(it.into()))
            }
        }
    }
}
