//! Excel workbooks give the table that their CSV would.

use std::io::{Cursor, Write};

use rust_xlsxwriter::{ExcelDateTime, Format, Formula, Workbook};
use sitrep_model::Choices;
use zip::write::{SimpleFileOptions, ZipWriter};

use crate::csv::{chosen, refusal, sheet};

fn format(code: &str) -> Format {
    Format::new().set_num_format(code)
}

#[test]
fn a_worksheet_gives_the_table_of_its_csv() {
    let mut workbook = Workbook::new();
    let orders = workbook.add_worksheet();
    orders.write(0, 1, "Orders, March").unwrap();
    let headings = [
        "Customer", "Placed", "Amount", "Share", "Zip", "Version", "Typed",
    ];
    orders.write_row(2, 1, headings).unwrap();
    let rows = [
        (
            "Müller",
            "2026-03-12T14:15:00",
            1.234,
            0.07,
            1067,
            2.3,
            "1,5",
        ),
        (
            "Bolt",
            "2026-03-13T09:05:07",
            -0.1 - 0.2,
            0.125,
            80331,
            2.31,
            "2",
        ),
    ];
    for (row, (customer, placed, amount, share, zip, version, typed)) in (3..).zip(rows) {
        let placed = ExcelDateTime::parse_from_str(placed).unwrap();
        orders.write(row, 1, customer).unwrap();
        orders
            .write_with_format(row, 2, &placed, &format("m/d/yy h:mm"))
            .unwrap();
        orders
            .write_with_format(row, 3, amount, &format("$#,##0.00"))
            .unwrap();
        orders
            .write_with_format(row, 4, share, &Format::new().set_num_format_index(9))
            .unwrap();
        orders
            .write_with_format(row, 5, zip, &format("00000"))
            .unwrap();
        orders
            .write_with_format(row, 6, version, &format("0.00"))
            .unwrap();
        orders.write(row, 7, typed).unwrap();
    }
    let total = Formula::new("=SUM(D4:D5)").set_result("0.934");
    orders.write(5, 3, total).unwrap();

    let read = sheet(workbook.save_to_buffer().unwrap());
    let clean = sheet(
        "Customer,Placed,Amount,Share,Zip,Version,Typed\n\
         Müller,2026-03-12 14:15:00,1.234,7%,01067,2.30,1.5\n\
         Bolt,2026-03-13 09:05:07,-0.3,12.5%,80331,2.31,2\n",
    );
    assert_eq!((read.table, read.kinds), (clean.table, clean.kinds));
    assert_eq!(read.notes[0], "Skipped line 6, as a total: 0.934");
}

#[test]
fn a_cover_sheet_asks_for_another_and_hidden_ones_are_not_offered() {
    let mut workbook = Workbook::new();
    workbook.add_worksheet().set_name("Cover").unwrap();
    workbook.add_worksheet().set_hidden(true);
    let orders = workbook.add_worksheet().set_name("Orders").unwrap();
    orders.write(0, 0, "id").unwrap().write(1, 0, 7).unwrap();
    let bytes = workbook.save_to_buffer().unwrap();

    assert_eq!(
        refusal(&bytes),
        "This file is empty. Choose another worksheet"
    );
    let choices = Choices {
        worksheet: Some("Orders".to_owned()),
        ..Choices::default()
    };
    let read = chosen(&bytes, choices);
    assert_eq!(read.table, sheet("id\n7\n").table);
    assert_eq!(read.notes, ["This is the worksheet \"Orders\", one of 2."]);
}

#[test]
fn what_is_no_whole_workbook_or_too_large_says_so() {
    let mut workbook = Workbook::new();
    let far_apart = workbook.add_worksheet();
    for row in 0..1_000 {
        far_apart.write(row, 0, "a").unwrap();
    }
    far_apart.write(1_048_575, 16_383, "b").unwrap();
    let bytes = workbook.save_to_buffer().unwrap();
    assert!(refusal(&bytes).starts_with("A file has at most 200000 rows"));
    assert!(refusal(&bytes[..bytes.len() / 2]).starts_with("This is not a whole .xlsx file"));
    assert!(refusal(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1").starts_with("This is an .xls file"));

    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    let quickly = SimpleFileOptions::default().compression_level(Some(1));
    archive.start_file("xl/sharedStrings.xml", quickly).unwrap();
    archive.write_all(&vec![b' '; 129 << 20]).unwrap();
    assert_eq!(
        refusal(archive.finish().unwrap().into_inner()),
        "A file has at most 128 MiB once unpacked"
    );
}

#[test]
fn a_merged_label_belongs_to_each_of_its_rows() {
    let mut workbook = Workbook::new();
    let losses = workbook.add_worksheet();
    losses.write_row(0, 0, ["region", "lost"]).unwrap();
    losses.write_column(1, 1, [10, 25, 40]).unwrap();
    losses
        .merge_range(1, 0, 2, 0, "EU", &Format::new())
        .unwrap();
    losses.write(3, 0, "US").unwrap();
    let read = sheet(workbook.save_to_buffer().unwrap());
    assert_eq!(
        read.table,
        sheet("region,lost\nEU,10\nEU,25\nUS,40\n").table
    );
}
