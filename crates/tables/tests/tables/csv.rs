//! CSV as people really save it.

use serde_json::{Value, json};
use sitrep_model::{Choices, DateOrder, Decimal, Sheet};
use sitrep_tables::spreadsheet::read;

const CLEAN: &str = "Order ID,Placed,Customer,Amount,Zip\n1,2026-03-12 14:15:00,\"Café, Nord\",1234.5,01067\n2,2026-03-13 09:05:00,\"Two\nlines\",-7,80331\n";

pub fn chosen(bytes: impl AsRef<[u8]>, choices: Choices) -> Sheet {
    let (sheet, interpretation) = read("t", bytes.as_ref(), choices).unwrap();
    assert_eq!(interpretation.questions, [""; 0]);
    sheet
}

pub fn sheet(bytes: impl AsRef<[u8]>) -> Sheet {
    chosen(bytes, Choices::default())
}

/// Returns the error, or else the first question.
pub fn refusal(bytes: impl AsRef<[u8]>) -> String {
    match read("t", bytes.as_ref(), Choices::default()) {
        Ok((_, mut interpretation)) => interpretation.questions.remove(0),
        Err(problem) => problem.message,
    }
}

fn rows(text: &str, choices: Choices) -> Value {
    json!(chosen(text, choices).table.rows)
}

#[test]
fn a_clean_file_gets_its_types() {
    let clean = sheet(CLEAN);
    assert_eq!(
        clean.signature(),
        "t(order_id integer, placed time, customer text, amount number, zip text)"
    );
    let expected = json!([
        [1, "2026-03-12 14:15:00", "Café, Nord", 1234.5, "01067"],
        [2, "2026-03-13 09:05:00", "Two\nlines", -7.0, "80331"]
    ]);
    assert_eq!(json!(clean.table.rows), expected);
}

#[test]
fn other_ways_to_save_it_give_the_same_table() {
    let with = |separator: &str, first: [&str; 2], second: [&str; 2]| {
        let lines = [
            ["Order ID", "Placed", "Customer", "Amount", "Zip"],
            ["1", first[0], "\"Café, Nord\"", first[1], "01067"],
            ["2", second[0], "\"Two\nlines\"", second[1], "=\"80331\""],
        ];
        lines.map(|cells| cells.join(separator)).join("\n")
    };
    let utf16 = [0xfeff]
        .into_iter()
        .chain(CLEAN.encode_utf16())
        .flat_map(u16::to_le_bytes)
        .collect();
    let texts = [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        format!(
            "Orders, March\n\nExported,2026-03-14,,,\n,,,,\n{CLEAN},,,,\n\nTotal,,,1227.5,\nReport made by the shop\n"
        ),
        format!("{CLEAN}Order ID,Placed,Customer,Amount,Zip\n"),
        format!(
            "sep=;\n{}",
            with(
                ";",
                ["12.03.2026 14:15", "1.234,50 €"],
                ["13.03.2026 09:05", "-7,00 €"]
            )
        ),
        with(
            "\t",
            ["3/12/26 2:15 PM", "$1,234.50"],
            ["3/13/26 9:05 AM", "($7.00)"],
        ),
        with(
            "|",
            ["12 Mar 2026 14:15", "1 234,5"],
            ["13-Mar-26 09:05", "−7"],
        ),
        with(
            ",",
            ["2026-03-12T15:15:00+01:00", "1.2345E3"],
            ["\"March 13, 2026 9:05\"", " -7 "],
        ),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        let (read, clean) = (sheet(&bytes), sheet(CLEAN));
        assert_eq!(
            (read.kinds, read.table),
            (clean.kinds, clean.table),
            "{}",
            String::from_utf8_lossy(&bytes)
        );
    }
}

#[test]
fn what_is_ambiguous_is_named_and_a_hint_settles_it() {
    let (dates, amounts) = (
        "id,day\n1,01/01/2026\n2,03/12/2026\n",
        "id;amount\n1;1.234\n",
    );
    assert_eq!(
        refusal(dates),
        "\"03/12/2026\", in day on line 3, can be read with the day or the month first"
    );
    assert!(refusal(amounts).starts_with("\"1.234\", in amount on line 2"));
    assert_eq!(
        rows(
            dates,
            Choices {
                dates: Some(DateOrder::MonthFirst),
                ..Choices::default()
            }
        )[1][1],
        "2026-03-12"
    );
    assert_eq!(
        rows(
            amounts,
            Choices {
                decimal: Some(Decimal::Comma),
                ..Choices::default()
            }
        ),
        json!([[1, 1234]])
    );
    assert_eq!(
        rows("amount;share\n1.234;0,5\n", Choices::default()),
        json!([[1234, 0.5]])
    );
    let local = Choices {
        offset: Some("+01:00".to_owned()),
        ..Choices::default()
    };
    assert_eq!(
        rows("id,at\n1,2026-03-12 00:15\n", local)[0][1],
        "2026-03-11 23:15:00"
    );
}

#[test]
fn what_cannot_be_read_says_why() {
    let cases: [(&[u8], &str); 6] = [
        (b"", "is empty"),
        (b"name\nCaf\xe9\n", "not text in UTF-8"),
        (
            b"1,2026-03-12\n2,2026-03-13\n",
            "Line 1 should name the columns",
        ),
        (b"a,b\n1,2\n3,4,5\n1,2\n", "Line 3 has 3 cells"),
        (b"a,b,c\n1,\"open,3\n4,5,6\n", "starts on line 2"),
        (&[b'x'; (10 << 20) + 1], "at most 10 MiB"),
    ];
    for (bytes, cause) in cases {
        assert!(
            refusal(bytes).contains(cause),
            "{cause}: {}",
            refusal(bytes)
        );
    }
    let mixed = sheet(
        "id,amount,price,card\n1,5,$1,12345678901234567890\n2,6,€2,12345678901234567891\n3,tbd,$3,12345678901234567892\n",
    );
    assert!(sheet("id,placed\n1,46094.59375\n").notes[0].contains("spreadsheet's date"));
    assert_eq!(
        sheet(format!("```csv\n{CLEAN}```\n")).table,
        sheet(CLEAN).table
    );
    assert_eq!(
        mixed.signature(),
        "t(id integer, amount text, price text, card text)"
    );
    assert_eq!(
        mixed.notes,
        [
            "amount is text, as line 4 has \"tbd\".",
            "price is text, as it mixes $ and €."
        ]
    );
}

/// The values of a file's last column.
fn last_column(text: &str) -> Value {
    let rows = sheet(text).table.rows.into_iter();
    rows.map(|mut row| row.pop()).collect()
}

#[test]
fn a_total_is_known_by_its_arithmetic() {
    let orders = "customer,item,amount\nAcme,a,1100.50\nAcme,b,349.50\nBolt,c,2000.00\n";
    let with_subtotals = "customer,item,amount\nAcme,a,1100.50\nAcme,b,349.50\nAcme Total,,1450.00\nBolt,c,2000.00\nBolt Total,,2000.00\n";
    let endings = [
        ",,3450.00",
        "Total revenue,all,3450.00",
        "Gesamtergebnis,,3450.00",
        "Yhteensä,,3450.01",
    ];
    for text in endings
        .into_iter()
        .flat_map(|end| [orders, with_subtotals].map(|start| format!("{start}{end}\n")))
    {
        assert_eq!(last_column(&text), json!([1100.5, 349.5, 2000.0]), "{text}");
        assert!(sheet(&text).notes[0].starts_with("Skipped line"), "{text}");
    }
    let with_footer = "customer,amount\nA,100\nB,200\n,300\nExported 12 March\n";
    assert_eq!(last_column(with_footer), json!([100, 200]));
    let numbered = "id,customer,amount\n1,Acme,100\n2,Beta,40\n3,Total Wine,75\n";
    assert_eq!(last_column(numbered), json!([100, 40, 75]));
    for with_figures in [
        "name,lost\nTotal,65\na,10\nb,20\nc,35\n",
        "name,lost\na,10\nb,20\nc,35\nTotal,65\nAverage,21.67\n",
    ] {
        assert_eq!(last_column(with_figures), json!([10, 20, 35]));
    }
    assert_eq!(
        sheet("name,tickets,note\na,1,x\nb,2,y\nc,3,\n").table.total,
        3
    );
    let german = "Kunde;Betrag\nA;1.100,50\nB;349,50\nGesamt;1.450,00\n";
    assert_eq!(last_column(german), json!([1100.5, 349.5]));

    for real in [
        "Total Wine,d,12.00",
        ",d,12.00",
        "Total Wine,d,12.00\nTotal Wine,e,13.00",
    ] {
        assert_eq!(last_column(&format!("{orders}{real}\n"))[3], 12.0, "{real}");
    }
    assert_eq!(
        last_column("id,note,amount\n1,a,5\n2,b,6\n3,,7\n"),
        json!([5, 6, 7])
    );
    let by_chance = sheet(format!("{orders}Crane,d,3450.00\n"));
    assert_eq!(by_chance.table.total, 4);
    assert!(by_chance.notes[0].starts_with("Line 5 equals the sum"));
}

#[test]
fn amounts_are_numbers_in_each_format_of_money() {
    for amounts in [
        ["$1,100.50", "$-", "$(20.00)"],
        [" $ 1,100.50 ", " $ -   ", " $ (20.00)"],
        ["1.100,50 EUR", "0,00 EUR", "-20,00 EUR"],
        ["1.100,50 €", "- €", "20,00- €"],
        ["USD 1100.5", "USD 0", "(USD 20)"],
        ["１，１００．５", "０", "－２０"],
    ] {
        let lines = String::from_iter(amounts.map(|amount| format!("a;{amount}\n")));
        assert_eq!(
            last_column(&format!("name;amount\n{lines}")),
            json!([1100.5, 0.0, -20.0]),
            "{amounts:?}"
        );
    }
    let mixed = sheet("name,amount\na,5 EUR\nb,6 USD\n");
    assert_eq!(mixed.notes, ["amount is text, as it mixes EUR and USD."]);
    assert_eq!(last_column("name,part\na,SKU 12\n"), json!(["SKU 12"]));
}

#[test]
fn a_zones_name_gives_its_offset_or_a_refusal() {
    for time in [
        "07:20:00 PDT",
        "15:20:00 CET",
        "15:20 GMT+1",
        "7:50 PM UTC+5:30",
        "07:20:00 GMT-0700",
        "14:20Z",
    ] {
        assert_eq!(
            last_column(&format!("id,at\n1,2026-03-12 {time}\n")),
            json!(["2026-03-12 14:20:00"]),
            "{time}"
        );
    }
    let unclear = "id,at\n1,2026-03-12 22:20 CST\n";
    assert!(
        refusal(unclear).ends_with("on line 2, can be read with more than one offset from UTC")
    );
    let china = Choices {
        offset: Some("+08:00".to_owned()),
        ..Choices::default()
    };
    assert_eq!(rows(unclear, china)[0][1], "2026-03-12 14:20:00");
}

#[test]
fn versions_stay_text_units_are_skipped_and_a_last_name_is_kept() {
    assert_eq!(
        last_column("id,App Version\n1,2.30\n2,2.3\n"),
        json!(["2.30", "2.3"])
    );
    assert_eq!(
        last_column("name,took,amount\n-,(ms),EUR\na,12,5\nb,14,6\n"),
        json!([5, 6])
    );
    let people = "name,orders,amount\nAda One,1,5\nBo Two,4,7\n";
    assert_eq!(
        last_column(&format!("{people}Cy Three,,\n")),
        json!([5, 7, null])
    );
    for remark in ["\nExported today", "This report was made by the shop"] {
        assert_eq!(
            last_column(&format!("{people}{remark}\n")),
            json!([5, 7]),
            "{remark}"
        );
    }
}
