//! SQL over an incident's tables, in its own process.

use serde_json::{Value, json};
use sitrep_model::Role;

use crate::support::*;

const INCIDENT: &str = "checkout-api-error-rate";

async fn ask(site: &Site, incident_id: &str, sql: &str) -> Value {
    site.send(
        "POST /api/tools/query_data",
        &[],
        json!({ "sql": sql, "incident_id": incident_id }).to_string(),
    )
    .await
    .json()
}

async fn upload(site: &Site, cookie: &str, csv: &str) -> Reply {
    let body = format!(
        "--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"Big Accounts.csv\"\r\n\r\n{csv}\r\n--b--\r\n"
    );
    let headers = [
        ("content-type", "multipart/form-data; boundary=b"),
        ("cookie", cookie),
        ("origin", ORIGIN),
    ];
    site.send(
        &format!("POST /api/incidents/{INCIDENT}/tables"),
        &headers,
        body,
    )
    .await
}

#[tokio::test]
async fn the_demos_orders_agree_with_its_traces_and_its_error_rate() {
    let site = Site::new(true).await;
    let sql = "SELECT count(*) > 200, sum((status = 'failed') != failed), count(*) = (SELECT count(*) FROM orders),
                      min(attributes ->> '$.\"http.route\"'), (SELECT count(*) FROM json_each('[1]'))
               FROM orders JOIN requests USING (trace_id) WHERE service = 'checkout-api'";
    let joined = ask(&site, INCIDENT, sql).await;
    assert_eq!(
        (&joined["rows"], &joined["caveat"]),
        (&json!([[1, 0, 1, "/api/checkout", 1]]), &json!(null)),
        "{joined}"
    );
    let rates =
        "SELECT (SELECT round(avg(error_rate), 1) FROM metrics WHERE service = incident.service AND time >= opened_at),
                        (SELECT 100 * avg(status = 'failed') BETWEEN 12 AND 25 FROM orders WHERE time >= opened_at),
                        (SELECT max(version) FROM changes), (SELECT count(*) > 100 FROM logs) FROM incident";
    assert_eq!(
        ask(&site, INCIDENT, rates).await["rows"],
        json!([[18.4, 1, "v2.31", 1]])
    );
}

#[tokio::test]
async fn sql_only_reads_its_own_incidents_tables_within_limits() {
    let (site, folder) = (Site::new(true).await, folder_with(&[]));
    let path = folder.path().join("copy.db");
    let endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)";
    let cases = [
        ("DELETE FROM orders".to_owned(), "FORBIDDEN"),
        ("SELECT 1; DROP TABLE orders".to_owned(), "FORBIDDEN"),
        ("CREATE TEMP TABLE t AS SELECT 1".to_owned(), "FORBIDDEN"),
        (
            format!(
                "ATTACH '{}' AS w",
                site.sitrep.storage.folder().join("workspace.db").display()
            ),
            "FORBIDDEN",
        ),
        (format!("VACUUM INTO '{}'", path.display()), "FORBIDDEN"),
        ("PRAGMA hard_heap_limit = 0".to_owned(), "FORBIDDEN"),
        ("SELECT * FROM people".to_owned(), "INVALID_ARGUMENTS"),
        ("SELECT * FROM credentials".to_owned(), "INVALID_ARGUMENTS"),
        ("SELECT zeroblob(2000000)".to_owned(), "TOO_LARGE"),
        (
            format!("{endless} SELECT randomblob(900000) FROM n ORDER BY 1"),
            "TOO_LARGE",
        ),
        (format!("{endless} SELECT max(i) FROM n"), "TOO_LARGE"),
    ];
    for (sql, code) in cases {
        let result = ask(&site, INCIDENT, &sql).await;
        assert_eq!(result["error"]["code"], code, "{sql}: {result}");
    }
    assert!(!path.exists());
    assert_eq!(
        ask(&site, "user-service-latency", "SELECT * FROM orders").await["error"]["message"],
        "no such table: orders"
    );
    let many = ask(
        &site,
        INCIDENT,
        &format!("{endless} SELECT i FROM n LIMIT 5000"),
    )
    .await;
    assert_eq!(
        (
            many["rows"].as_array().unwrap().len(),
            &many["total"],
            &many["truncated"]
        ),
        (30, &json!(5000), &json!(true))
    );
}

#[tokio::test]
async fn a_table_is_read_only_after_its_preview_and_leaves_with_no_formula() {
    let site = Site::new(true).await;
    let cookie = site.sign_in("Ann", Role::Responder).await;
    let staged = upload(&site, &cookie, "Name;Owed\n=cmd|x;-1,5\n\"a;=1+1\";2")
        .await
        .json();
    assert_eq!(staged["preview"]["kinds"], json!(["text", "number"]));
    let sql = "SELECT name AS \"@name\", owed FROM big_accounts";
    assert_eq!(ask(&site, INCIDENT, sql).await["isError"], true);
    site.ask(
        &cookie,
        &format!("POST /api/incidents/{INCIDENT}/tables/settle"),
        json!({ "table": staged["table"], "keep": true }),
    )
    .await;
    let id = ask(&site, INCIDENT, sql).await["evidence_id"].take();
    let csv = site
        .send(
            &format!("GET /api/evidence/{}/csv", id.as_str().unwrap()),
            &[],
            "",
        )
        .await
        .text;
    assert_eq!(
        csv,
        "\u{feff}\"'@name\",\"owed\"\n\"'=cmd|x\",-1.5\n\"a;=1+1\",2.0\n"
    );
    assert_eq!(
        upload(&site, &cookie, &"x".repeat(11 << 20)).await.status,
        413
    );
}

#[tokio::test]
async fn an_agents_query_stays_text_in_the_form_that_shows_it() {
    let site = Site::new(true).await;
    let id = ask(&site, INCIDENT, "SELECT '</textarea><form>&amp;'").await["evidence_id"].take();
    let route = format!(
        "GET /incidents/{INCIDENT}/report?pane=data&evidence={}",
        id.as_str().unwrap()
    );
    let page = site.send(&route, &[], "").await.text;
    assert!(
        page.contains(">SELECT '&lt;/textarea&gt;&lt;form&gt;&amp;amp;'</textarea>"),
        "{page}"
    );
}
