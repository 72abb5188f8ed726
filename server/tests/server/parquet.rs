//! SQL over a Parquet file that the settings name, on a disk and behind a server of byte ranges.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect};
use axum::routing::get;
use serde_json::{Value, json};
use sitrep_core::report::TableSettings;
use sitrep_core::{Mode, Settings, Sitrep};
use sitrep_model::Result;

use crate::support::*;

/// Has ClickHouse write 12 March 2026, with an order of 2.50 each second.
fn write_orders(path: &Path) {
    let sql = format!(
        "INSERT INTO FUNCTION file('{}', Parquet)
         SELECT toDateTime64('2026-03-12', 3, 'UTC') + number AS placed_at, toDecimal64(2.5, 2) AS amount,
             hex(cityHash64(number)) AS session FROM numbers(86400)
         SETTINGS output_format_parquet_row_group_size = 3600, max_block_size = 3600, min_insert_block_size_rows = 3600",
        path.display()
    );
    let python = concat!(env!("CARGO_MANIFEST_DIR"), "/../end2end/.venv/bin/python");
    let script = "import chdb, sys; chdb.query(sys.argv[1])";
    outcome_of(Command::new(python).args(["-c", script, &sql])).unwrap();
}

/// Serves the file by ranges to a client with the key, and also in the ways that a store can get wrong.
async fn store(file: Vec<u8>, sent: Arc<AtomicUsize>) -> String {
    let whole = file.clone();
    let ranges = move |is_replaced: bool| {
        let (file, sent) = (file.clone(), sent.clone());
        get(async move |headers: HeaderMap| {
            if headers.get("x-key").is_none_or(|key| key != "test-only") {
                return StatusCode::FORBIDDEN.into_response();
            }
            let range = headers["range"]
                .to_str()
                .unwrap()
                .strip_prefix("bytes=")
                .unwrap();
            let (first, last) = range.split_once('-').unwrap();
            let body = file[first.parse().unwrap()..=last.parse().unwrap()].to_vec();
            let earlier = sent.fetch_add(body.len(), Ordering::Relaxed);
            let headers = [
                ("content-range", format!("bytes {range}/{}", file.len())),
                (
                    "etag",
                    format!("\"{}\"", if is_replaced { earlier } else { 0 }),
                ),
            ];
            (StatusCode::PARTIAL_CONTENT, headers, body).into_response()
        })
    };
    let router = Router::new()
        .route("/orders", ranges(false))
        .route("/replaced", ranges(true))
        .route("/whole", get(async move || whole))
        .route("/moved", get(async || Redirect::temporary("/orders")));
    serve_on_loopback(router).await
}

#[tokio::test]
async fn a_query_fetches_a_small_part_and_a_faulty_store_is_named_without_its_address() {
    let folder = folder_with(&[]);
    write_orders(&folder.path().join("orders.parquet"));
    let file = std::fs::read(folder.path().join("orders.parquet")).unwrap();
    let size = file.len();
    let sent = Arc::new(AtomicUsize::new(0));
    let url = store(file, sent.clone()).await;
    let table = |name: &str, address: String, key: &str| {
        let settings =
            json!({ "parquet": address, "time_column": "placed_at", "headers": { "x-key": key } });
        let settings: TableSettings = serde_json::from_value(settings).unwrap();
        settings.build(name, folder.path()).unwrap()
    };
    let mut tables = vec![
        table("local", "orders.parquet".to_owned(), "test-only"),
        table("remote", format!("{url}/orders"), "test-only"),
        table(
            "denied",
            format!("{url}/orders?signature=test-only"),
            "another",
        ),
    ];
    tables.extend(
        ["replaced", "whole", "moved"]
            .map(|name| table(name, format!("{url}/{name}"), "test-only")),
    );
    let settings = Settings {
        mode: Mode::Demo(None),
        tables,
        ..with_sql_worker()
    };
    let sitrep = Sitrep::open(&folder.path().join("data"), settings)
        .await
        .unwrap();
    let incident = sitrep
        .incidents
        .get(&"checkout-api-error-rate".into())
        .await
        .unwrap();
    let ask = async |table: &str| -> Result<Value> {
        let sql = format!(
            "SELECT count(*), sum(amount) FROM {table} JOIN incident ON placed_at >= opened_at"
        );
        let output = sitrep
            .reports
            .query_data(sitrep.clock().data_time, &incident, &sql, 1)
            .await?;
        Ok(json!(output.table.rows))
    };

    // From 14:15:00 to 14:32:00.
    for table in ["local", "remote"] {
        assert_eq!(ask(table).await.unwrap(), json!([[1021, 2552.5]]));
    }
    assert!(
        sent.load(Ordering::Relaxed) < size / 10,
        "{sent:?} of {size}"
    );
    for (table, cause) in [
        ("denied", "its server answered 403 Forbidden"),
        ("replaced", "it changed during the query"),
        ("whole", "its server does not answer range requests"),
        ("moved", "its server redirects, so give the final address"),
    ] {
        let problem = ask(table).await.unwrap_err();
        assert_eq!(
            problem.message,
            format!("The file of {table} cannot be read: {cause}")
        );
    }
    assert_eq!(
        sitrep.reports.files().await[1].signature(),
        "remote(placed_at time, amount number, session text)"
    );
}

#[test]
fn check_reads_each_files_columns_and_names_a_wrong_time_column() {
    let settings = |column: &str| {
        format!("[tables.orders]\nparquet = \"orders.parquet\"\ntime_column = \"{column}\"\n")
    };
    let folder = folder_with(&[
        ("right.toml", &settings("placed_at")),
        ("wrong.toml", &settings("amount")),
    ]);
    write_orders(&folder.path().join("orders.parquet"));
    let plain =
        settings("placed_at").replace("orders.parquet", "http://data.invalid/orders.parquet");
    std::fs::write(folder.path().join("plain.toml"), plain).unwrap();
    let refusal = sitrep(folder.path(), "check --config plain.toml").unwrap_err();
    assert!(refusal.contains("must start with https://"), "{refusal}");
    let printed = sitrep(folder.path(), "check --config right.toml").unwrap();
    assert!(
        printed.contains("orders(placed_at time, amount number, session text) has 86400 rows"),
        "{printed}"
    );
    let refusal = sitrep(folder.path(), "check --config wrong.toml").unwrap_err();
    assert!(
        refusal.contains("Set time_column to one of: placed_at."),
        "{refusal}"
    );
}
