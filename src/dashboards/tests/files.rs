//! Export and import.

use super::*;
use crate::dashboards::{MAX_FILE_BYTES, file};

fn sample() -> Value {
    json!({
        "sitrep_dashboard": 1,
        "title": "Café 日本",
        "variables": { "service": "api" },
        "panels": [
            { "service": "$service", "metric": "p95_latency", "filter": "http.route=\"$route\"", "group_by": "k8s.pod.name" },
            { "level": "warn", "query": "a&b", "columns": "user.id", "width": "half" },
            { "status": "error", "min_duration_ms": 2.5, "sort": "newest" },
        ],
    })
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn a_board_survives_its_file_however_that_is_saved() {
    let board = file::read(sample().to_string().as_bytes()).unwrap();
    assert_eq!(
        (board.panels.len(), board.defaults.get("service")),
        (3, Some("api"))
    );
    let text = file::write(&board);
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    for bytes in [text.into_bytes(), utf16(&windows), windows.into_bytes()] {
        assert_eq!(file::read(&bytes).unwrap(), board);
    }
}

#[test]
fn a_file_that_cannot_be_read_gets_its_cause() {
    let changed = |fields| with(sample(), fields).to_string().into_bytes();
    let with_panel = |panel: Value| changed(json!({ "variables": {}, "panels": [panel] }));
    let cases = [
        (Vec::new(), "empty"),
        (b"{\"title\": \"Caf\xe9\"}".to_vec(), "UTF-8"),
        (utf16("{}"), "byte order mark"),
        (b"{\n\"a\": 1,\n}".to_vec(), "line 3"),
        (b"[".repeat(10_000), "not JSON"),
        (vec![b' '; MAX_FILE_BYTES + 1], "1 MiB"),
        (
            br#"{"schemaVersion": 39, "panels": []}"#.to_vec(),
            "Grafana",
        ),
        (
            br#"{"dashboard": {"panels": [{"gridPos": {}}]}}"#.to_vec(),
            "Grafana",
        ),
        (b"[]".to_vec(), "not a Sitrep dashboard"),
        (changed(json!({ "sitrep_dashboard": 2 })), "format 2"),
        (changed(json!({ "variables": { "typo": "a" } })), "$typo"),
        (
            changed(json!({ "panels": vec![json!({ "level": "warn" }); 41] })),
            "40 panels",
        ),
        (with_panel(json!({ "metrik": "a" })), "panels[0].metrik"),
        (
            with_panel(json!({ "metric": "error_rate" })),
            "needs a service",
        ),
        (
            with_panel(json!({ "metric": "a", "level": "warn" })),
            "level is for logs",
        ),
        (
            with_panel(json!({ "level": "warn", "filter": "a=" })),
            "filter: expected a value",
        ),
    ];
    for (bytes, cause) in cases {
        let problem = file::read(&bytes).unwrap_err();
        assert!(problem.message.contains(cause), "{cause}: {problem}");
    }
}
