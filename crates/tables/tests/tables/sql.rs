//! SQL never adds up text in silence.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rusqlite::Connection;
use serde_json::{Value, json};
use sitrep_model::{ColumnKind, Result, Sheet, Window};
use sitrep_tables::sql::{Job, Output, run};

use crate::choices::typed;
use crate::csv::{chosen, sheet};
use crate::parquet::InMemory;

pub fn job(sql: &str) -> Job {
    Job {
        sheets: Vec::new(),
        files: Vec::new(),
        window: Window {
            from: "2026-03-12T14:00:00Z".parse().unwrap(),
            to: "2026-03-12T14:30:00Z".parse().unwrap(),
        },
        table_names: vec!["t".to_owned()],
        sql: sql.to_owned(),
        limit: 100,
    }
}

fn ask(sheet: Sheet, sql: &str) -> Result<Output> {
    let job = Job {
        sheets: vec![sheet],
        ..job(sql)
    };
    run(job, &mut InMemory::default())
}

const WITH_A_WORD: &str = "name,amount,zip\na,5,01067\nb,tbd,80331\nc,6,01067\n";

#[test]
fn adding_up_text_fails_and_names_the_cell() {
    for sql in [
        "SELECT sum(amount) FROM t",
        "SELECT avg(x) FROM (SELECT amount AS x FROM t)",
        "SELECT total(amount) OVER () FROM t",
    ] {
        let problem = ask(sheet(WITH_A_WORD), sql).unwrap_err();
        assert_eq!(
            problem.message,
            "Cannot add up \"tbd\", which is text and no number"
        );
        assert!(problem.hint.contains("set the column's type"));
    }
    let without = ask(
        sheet(WITH_A_WORD),
        "SELECT sum(amount) FROM t WHERE amount != 'tbd'",
    );
    assert_eq!(without.unwrap().table.rows, [[11]]);
}

#[test]
fn other_arithmetic_on_a_column_that_looks_like_numbers_has_a_caveat() {
    let caveats = |sql| ask(sheet(WITH_A_WORD), sql).unwrap().caveats;
    assert_eq!(
        caveats("SELECT sum(amount * 2) FROM t"),
        ["t.amount is text, such as \"tbd\", so arithmetic and comparisons on it can be wrong."]
    );
    assert_eq!(caveats("SELECT name, zip FROM t"), [""; 0]);
}

#[test]
fn a_column_that_was_forced_to_numbers_says_what_that_cost() {
    let forced = chosen(
        "id,lost\n1,$5\n2,€6\n3,tbd\n",
        typed("lost", ColumnKind::Number),
    );
    let caveats = ask(forced.clone(), "SELECT sum(lost) FROM t")
        .unwrap()
        .caveats;
    assert!(caveats[0].starts_with("Left 1 cell of lost empty"));
    assert_eq!(caveats[1], "lost mixes $ and €, and nothing was converted.");
    assert_eq!(
        ask(forced, "SELECT sum(id) FROM t").unwrap().caveats,
        [""; 0]
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 40,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn sums_of_numbers_are_sqlites_own(
        cells in prop::collection::vec(prop::option::of((-9_999..9_999, any::<bool>())), 0..12)
    ) {
        let value = |cell: &Option<(i32, bool)>| match cell {
            Some((number, true)) => json!(f64::from(*number) / 8.0),
            Some((number, false)) => json!(number),
            None => Value::Null,
        };
        let list = Value::from_iter(cells.iter().map(value));
        for frame in ["", "OVER (ORDER BY key ROWS 1 PRECEDING)"] {
            let sql = format!(
                "SELECT json_array(sum(value) {frame}, total(value) {frame}, avg(value) {frame}) FROM json_each('{list}')"
            );
            let plain = Connection::open_in_memory().unwrap();
            let mut statement = plain.prepare(&sql).unwrap();
            let rows = statement.query_map([], |row| row.get::<_, String>(0)).unwrap();
            let expected = Vec::from_iter(rows.map(|row| vec![json!(row.unwrap())]));
            prop_assert_eq!(ask(sheet("a\n1\n"), &sql).unwrap().table.rows, expected);
        }
    }
}
