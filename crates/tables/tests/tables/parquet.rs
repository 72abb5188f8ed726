//! A query on a Parquet file gets the window's rows, and fetches little else.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use parquet::basic::Compression;
use parquet::data_type::{
    ByteArrayType, DataType, FixedLenByteArrayType, FloatType, Int32Type, Int64Type,
};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;
use serde_json::{Value, json};
use sitrep_model::Result;
use sitrep_tables::parquet::{FileSpec, RangeSource};
use sitrep_tables::sql::{Files, Job, Output, run};

use crate::csv::sheet;
use crate::sql::job;

/// 2026-03-12 at midnight, in Unix time.
const MIDNIGHT: i64 = 1_773_273_600;

#[derive(Default)]
pub struct InMemory {
    file: Vec<u8>,
    waiting: VecDeque<u8>,
    fetched: usize,
}

impl Read for InMemory {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.waiting.read(buffer)
    }
}

impl RangeSource for InMemory {
    fn request(&mut self, ranges: &[Range<u64>]) -> io::Result<()> {
        for range in ranges {
            let bytes = &self.file[range.start as usize..range.end as usize];
            self.fetched += bytes.len();
            self.waiting.extend(bytes);
        }
        Ok(())
    }
}

impl Files for InMemory {
    fn source(&mut self, _: usize) -> &mut dyn RangeSource {
        self
    }
}

type Group<'a> = SerializedRowGroupWriter<'a, Vec<u8>>;

fn write<T: DataType>(group: &mut Group, values: &[T::T], levels: Option<&[i16]>) {
    let mut column = group.next_column().unwrap().unwrap();
    let repetitions = levels.map(|levels| vec![0; levels.len()]);
    column
        .typed::<T>()
        .write_batch(values, levels, repetitions.as_deref())
        .unwrap();
    column.close().unwrap();
}

fn file(
    schema: &str,
    statistics: EnabledStatistics,
    groups: i64,
    fill: impl Fn(&mut Group, i64),
) -> Vec<u8> {
    let schema = Arc::new(parse_message_type(schema).unwrap());
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(statistics);
    let mut writer =
        SerializedFileWriter::new(Vec::new(), schema, Arc::new(properties.build())).unwrap();
    for number in 0..groups {
        let mut group = writer.next_row_group().unwrap();
        fill(&mut group, number);
        group.close().unwrap();
    }
    writer.into_inner().unwrap()
}

/// A day with an order of 1.50 each second, and a row group each two hours.
fn orders(statistics: EnabledStatistics) -> Vec<u8> {
    let schema = "message m {
        required int64 PlacedAt (TIMESTAMP(MICROS, true));
        required int32 amount (DECIMAL(9, 2));
        required binary customer (STRING);
        required binary remark (STRING);
    }";
    file(schema, statistics, 12, |group, number| {
        let seconds = Vec::from_iter(number * 7200..(number + 1) * 7200);
        let each = |text: fn(&i64) -> String| {
            Vec::from_iter(seconds.iter().map(|it| text(it).as_str().into()))
        };
        let times = Vec::from_iter(seconds.iter().map(|second| (MIDNIGHT + second) * 1_000_000));
        write::<Int64Type>(group, &times, None);
        write::<Int32Type>(group, &[150; 7200], None);
        write::<ByteArrayType>(group, &each(|second| format!("c{}", second % 2)), None);
        write::<ByteArrayType>(group, &each(|second| format!("{:x}", second.pow(3))), None);
    })
}

/// Returns the result, and how many bytes were fetched.
fn ask(file: &[u8], time_column: &str, offset: i64, sql: &str) -> (Result<Output>, usize) {
    let spec = FileSpec {
        name: "orders".to_owned(),
        size: file.len() as u64,
        time_column: time_column.to_owned(),
        offset,
    };
    let job = Job {
        files: vec![spec],
        sheets: vec![sheet("customer,plan\nc1,pro\n")],
        ..job(sql)
    };
    let mut source = InMemory {
        file: file.to_vec(),
        ..InMemory::default()
    };
    (run(job, &mut source), source.fetched)
}

fn rows(result: (Result<Output>, usize)) -> Value {
    json!(result.0.unwrap().table.rows)
}

#[test]
fn only_the_named_columns_of_overlapping_row_groups_are_fetched() {
    let file = orders(EnabledStatistics::Chunk);
    let sum = "SELECT count(*), sum(amount), min(placedat), max(placedat) FROM orders";
    let expected = json!([[1801, 2701.5, "2026-03-12 14:00:00", "2026-03-12 14:30:00"]]);
    let (output, narrow) = ask(&file, "PlacedAt", 0, sum);
    let output = output.unwrap();
    assert_eq!(json!(output.table.rows), expected);
    assert_eq!(
        output.caveats,
        ["orders has only its rows from 2026-03-12 14:00 to 2026-03-12 14:30 UTC."]
    );
    let (_, wide) = ask(&file, "PlacedAt", 0, "SELECT * FROM orders");
    assert!(
        wide < file.len() / 10 && narrow < wide / 2,
        "{narrow} {wide} {}",
        file.len()
    );

    let without_statistics = orders(EnabledStatistics::None);
    assert_eq!(rows(ask(&without_statistics, "PlacedAt", 0, sum)), expected);
}

#[test]
fn a_column_is_read_however_the_query_names_it() {
    let file = orders(EnabledStatistics::Chunk);
    let cases = [
        ("SELECT count(*) FROM orders", 1801),
        ("SELECT count(*) FROM orders JOIN t USING (customer)", 900),
        ("SELECT count(*) FROM t JOIN orders USING (Customer)", 900),
        ("SELECT count(*) FROM t NATURAL JOIN orders", 900),
        (
            "WITH o AS (SELECT * FROM ORDERS) SELECT count(remark) FROM o",
            1801,
        ),
        ("SELECT EXISTS (SELECT 1 FROM \"Orders\")", 1),
        ("SELECT max(rowid) FROM orders", 1801),
    ];
    for (sql, expected) in cases {
        assert_eq!(
            rows(ask(&file, "PlacedAt", 0, sql)),
            json!([[expected]]),
            "{sql}"
        );
    }
}

#[test]
fn each_type_becomes_what_a_csv_file_would_give() {
    let schema = "message m {
        optional int64 at (TIMESTAMP(NANOS, false));
        required int32 day (DATE);
        optional float price;
        required fixed_len_byte_array(16) refund (DECIMAL(38, 2));
        required fixed_len_byte_array(16) id (DECIMAL(38, 0));
        required int32 visits (INTEGER(32, false));
        optional group buyer { optional binary name (STRING); }
        repeated int32 tags;
    }";
    let file = file(schema, EnabledStatistics::Chunk, 1, |group, _| {
        let local = (MIDNIGHT + 15 * 3600 + 60) * 1_000_000_000;
        let wide = |number: i128| vec![number.to_be_bytes().to_vec().into(); 3];
        write::<Int64Type>(group, &[local, local], Some(&[1, 0, 1]));
        write::<Int32Type>(group, &[20_524, 20_524, 20_523], None);
        write::<FloatType>(group, &[19.99, 5.0], Some(&[1, 1, 0]));
        write::<FixedLenByteArrayType>(group, &wide(-2_050), None);
        write::<FixedLenByteArrayType>(group, &wide(9_007_199_254_740_993), None);
        write::<Int32Type>(group, &[-1; 3], None);
        write::<ByteArrayType>(group, &["Müller".into()], Some(&[2, 1, 0]));
        write::<Int32Type>(group, &[], Some(&[0; 3]));
    });
    let output = ask(&file, "at", 3600, "SELECT * FROM orders").0.unwrap();
    let at = "2026-03-12 14:01:00";
    let id = 9_007_199_254_740_993_i64;
    assert_eq!(
        json!(output.table.rows),
        json!([
            [at, "2026-03-12", 19.99, -20.5, id, u32::MAX, "Müller"],
            [at, "2026-03-11", null, -20.5, id, u32::MAX, null]
        ])
    );
    assert_eq!(output.schemas[0].notes, ["SQL cannot read tags."]);
    assert_eq!(
        rows(ask(&file, "day", 0, "SELECT count(*) FROM orders")),
        json!([[2]])
    );

    let wrong = ask(&file, "price", 0, "SELECT 1").0.unwrap_err();
    assert_eq!(wrong.hint, "Set time_column to one of: at, day.");
    for broken in [&file[..file.len() - 1], b"a,b\n"] {
        let problem = ask(broken, "at", 0, "SELECT 1").0.unwrap_err();
        assert!(
            problem
                .message
                .starts_with("The file of orders cannot be read as Parquet")
        );
    }
}
