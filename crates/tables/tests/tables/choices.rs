//! What a person can choose in the preview.

use serde_json::json;
use sitrep_model::{Choices, ColumnChoice, ColumnKind, RowChoice};
use sitrep_tables::spreadsheet::read;

use crate::csv::{chosen, refusal, sheet};

fn keeping(line: u64, keep: bool) -> Choices {
    Choices {
        rows: vec![RowChoice {
            line,
            keep: Some(keep),
        }],
        ..Choices::default()
    }
}

pub fn typed(name: &str, kind: ColumnKind) -> Choices {
    Choices {
        columns: vec![ColumnChoice {
            name: name.to_owned(),
            kind: Some(kind),
        }],
        ..Choices::default()
    }
}

#[test]
fn each_doubtful_last_row_is_listed_and_can_go_either_way() {
    let orders =
        "customer,item,amount\nAcme Inc,a,1100.50\nAcme Inc,b,349.50\nBolt Ltd,c,2000.00\n";
    let cases = [
        (",,3450.00", false),
        ("Summe,,99", false),
        ("\nExported by the shop", false),
        ("Crane Ltd,,", true),
        ("Crane Ltd,d,3450.00", true),
        ("Total revenue,all,1450.10", true),
        ("Average,,1150.00", false),
        ("Refund,,12.00", true),
    ];
    for (ending, is_kept) in cases {
        let text = format!("{orders}{ending}\n");
        let (sheet, interpretation) = read("t", text.as_bytes(), Choices::default()).unwrap();
        let [doubtful] = &interpretation.doubtful_rows[..] else {
            panic!("{ending}: {interpretation:?}");
        };
        assert_eq!(doubtful.is_kept, is_kept, "{ending}");
        assert_eq!(sheet.notes[0], doubtful.note);
        assert_eq!(sheet.table.total, 3 + usize::from(is_kept), "{ending}");
        let other_way = chosen(&text, keeping(doubtful.line, !is_kept));
        assert_eq!(other_way.table.total, 4 - usize::from(is_kept), "{ending}");
    }
}

#[test]
fn many_subtotals_are_all_skipped_and_a_few_are_listed() {
    let group = |n: u32| format!("c{n},{n}\nc{n},1\nc{n} Total,{}\n", n + 1);
    let text = format!(
        "customer,amount\n{}",
        String::from_iter((1..=30).map(group))
    );
    let (sheet, interpretation) = read("t", text.as_bytes(), Choices::default()).unwrap();
    assert_eq!(sheet.table.total, 60);
    assert_eq!(interpretation.doubtful_rows.len(), 10);
    assert_eq!(
        sheet.notes[10],
        "The list leaves out 20 more lines like these."
    );
}

#[test]
fn a_chosen_type_converts_what_fits_and_names_the_rest() {
    let amounts = chosen(
        "id,amount\n1,\"1,200.50\"\n2,tbd\n3,007\n",
        typed("amount", ColumnKind::Number),
    );
    assert_eq!(
        json!(amounts.table.rows),
        json!([[1, 1200.5], [2, null], [3, 7.0]])
    );
    assert_eq!(
        amounts.notes,
        ["Left 1 cell of amount empty. The first is \"tbd\" on line 3, which is not a number."]
    );
    let versions = chosen("id,app\n1,2.30\n2,2.3\n", typed("app", ColumnKind::Text));
    assert_eq!(json!(versions.table.rows), json!([[1, "2.30"], [2, "2.3"]]));
    for number in ["46093.59375", "1773324900", "1773324900000"] {
        let times = chosen(
            format!("id,at\n1,{number}\n"),
            typed("at", ColumnKind::Time),
        );
        assert_eq!(times.table.rows[0][1], "2026-03-12 14:15:00", "{number}");
    }
}

#[test]
fn an_ambiguous_column_is_shown_as_text_with_its_question() {
    let text = b"signed;value\n03/02/2025;1.234\n";
    let (sheet, interpretation) = read("t", text, Choices::default()).unwrap();
    assert_eq!(json!(sheet.table.rows), json!([["03/02/2025", "1.234"]]));
    assert_eq!(interpretation.questions.len(), 2);
}

#[test]
fn a_chosen_encoding_gives_the_clean_files_table() {
    let cases: [(&str, &[u8], &str); 2] = [
        (
            "windows-1252",
            b"name,due\nM\xfcller,\xa312\n",
            "name,due\nMüller,£12\n",
        ),
        (
            "shift_jis",
            b"name,due\n\x93\x8c\x8b\x9e,\x82\x50\x82\x51\n",
            "name,due\n東京,12\n",
        ),
    ];
    for (label, bytes, clean) in cases {
        assert_eq!(
            refusal(bytes),
            "This is not text in UTF-8. Choose its encoding"
        );
        let choices = Choices {
            encoding: Some(label.to_owned()),
            ..Choices::default()
        };
        assert_eq!(chosen(bytes, choices), sheet(clean));
    }
}
