use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::json;
use sitrep_core::{Settings, Sitrep};

use crate::support::*;

/// Whether it succeeded, then stdout and stderr.
fn run(command: &mut Command, folder: &Path, stdin: &[u8]) -> (bool, String, String) {
    let piped = command
        .current_dir(folder)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = piped.spawn().unwrap();
    child.stdin.take().unwrap().write_all(stdin).unwrap();
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (
        output.status.success(),
        text(output.stdout),
        text(output.stderr),
    )
}

#[test]
fn a_bad_line_is_named_and_costs_only_itself() {
    let [one, two, three] = ["one", "two", "three"].map(log_line);
    let folder = folder_with(&[
        ("bad.jsonl", &format!("{one}\noops\n{three}\n")),
        ("good.jsonl", &format!("{one}\n{two}\n{three}\n")),
    ]);
    let (succeeded, summary, complaint) = run(
        Command::new(BINARY).args(["import", "bad.jsonl"]),
        folder.path(),
        b"",
    );
    assert!(
        !succeeded && complaint.starts_with("sitrep: bad.jsonl:2: not JSON"),
        "{complaint}"
    );
    assert!(
        summary.starts_with("Loaded 0 spans, 2 logs and 0 metric points.\n"),
        "{summary}"
    );
    assert_eq!(
        sitrep(folder.path(), "import good.jsonl").unwrap(),
        "Loaded 0 spans, 1 log and 0 metric points.\nSkipped 2 records that had been stored before.\n\
         The data covers 1 service, from 2025-01-01T12:00:00Z to 2025-01-01T12:00:01Z.\n"
    );
}

#[test]
fn a_named_file_must_exist_and_be_telemetry() {
    let folder = folder_with(&[
        ("good", &log_line("one")),
        ("package.json", "{\"name\": \"x\"}"),
        ("empty", ""),
    ]);
    assert!(
        sitrep(folder.path(), "import good absent.json")
            .unwrap_err()
            .contains("cannot read absent.json")
    );
    assert!(!folder.path().join("sitrep-data").exists());
    let complaint = sitrep(folder.path(), "import good package.json").unwrap_err();
    assert!(
        complaint.starts_with("sitrep: package.json: the JSON has \"name\", but no resourceSpans"),
        "{complaint}"
    );
    assert!(
        sitrep(folder.path(), "import empty")
            .unwrap_err()
            .contains("found no spans, logs, metric points or Kubernetes objects")
    );
    assert!(
        sitrep(folder.path(), "import empty good")
            .unwrap()
            .contains("Skipped empty: it is empty.")
    );
}

#[cfg(unix)]
#[test]
fn a_folder_is_read_whole_and_what_is_not_telemetry_is_named() {
    let folder = folder_with(&[
        ("otel/data-2025-01-01T12-00-00.000.json", &log_line("one")),
        ("otel/data.json", ""),
        ("otel/deeper/misnamed.png", &log_line("two")),
        ("otel/notes\x1b[2J.json", "Call the database team"),
        ("otel/picture.json", "GIF89a\0\0"),
        (".git/copy.json", &log_line("three")),
    ]);
    std::os::unix::fs::symlink("..", folder.path().join("otel/deeper/up")).unwrap();
    let first = sitrep(folder.path(), "import .").unwrap();
    let expected = [
        "Loaded 0 spans, 2 logs and 0 metric points.",
        "Skipped ./.git: it is a hidden folder.",
        "Skipped ./otel/deeper/up: it links to a folder that holds it.",
        "Skipped ./otel/data.json: it is empty.",
        "Skipped ./otel/notes\u{fffd}[2J.json: not JSON: expected `{`, found `C`.",
        "Skipped ./otel/picture.json: it is neither OTLP protobuf nor text",
        "The data covers 1 service",
    ];
    assert!(
        first.lines().count() == 7
            && first
                .lines()
                .zip(expected)
                .all(|(line, start)| line.starts_with(start)),
        "{first}"
    );
    let second = sitrep(folder.path(), "import .").unwrap();
    assert!(
        second.contains("Skipped 2 records") && second.contains("telemetry.db: it is Sitrep's own"),
        "{second}"
    );
}

#[test]
fn stdin_is_a_file_like_any_other() {
    let compressed = zstd::encode_all(log_line("one").as_bytes(), 1).unwrap();
    let folder = folder_with(&[]);
    let (succeeded, summary, stderr) = run(
        Command::new(BINARY).args(["import", "-"]),
        folder.path(),
        &compressed,
    );
    assert!(
        succeeded && summary.starts_with("Loaded 0 spans, 1 log"),
        "{summary}"
    );
    assert_eq!(stderr, "", "progress is for terminals");
}

#[tokio::test]
async fn files_out_of_order_show_no_rollback() {
    let seen = |version: &str, minute: u64| {
        let attribute = |key, text| json!({ "key": key, "value": { "stringValue": text } });
        let resource = json!({ "attributes": [attribute("service.name", "api"), attribute("service.version", version)] });
        let record = json!({ "timeUnixNano": (1_735_732_800 + minute * 60) * 1_000_000_000 });
        json!({ "resourceLogs": [{ "resource": resource, "scopeLogs": [{ "logRecords": [record] }] }] }).to_string()
    };
    // After `a` and `b` alone, 1 seems to have come back.
    let files = [
        ("in/a", seen("1", 0) + &seen("2", 10)),
        ("in/b", seen("1", 20)),
        ("in/c", seen("2", 30)),
    ];
    let folder = folder_with(&files.each_ref().map(|(name, text)| (*name, text.as_str())));
    sitrep(folder.path(), "import in --data data").unwrap();
    let stored = Sitrep::open(&folder.path().join("data"), Settings::default())
        .await
        .unwrap();
    let history = stored
        .changes
        .history(
            &stored
                .telemetry
                .recorded_service(None, "api")
                .await
                .unwrap(),
        )
        .await
        .unwrap();
    assert_eq!(
        history
            .iter()
            .map(|deployment| &deployment.release.version)
            .collect::<Vec<_>>(),
        ["2", "1"]
    );
}

#[cfg(target_os = "linux")]
#[test]
fn hostile_files_are_refused_under_a_memory_cap() {
    // zstd frames may follow one another, so a megabyte is compressed once and repeated.
    let zstd = |text: &str| zstd::encode_all(text.as_bytes(), 1).unwrap();
    let bomb = |start: &str, filler: &str, megabytes| {
        [
            zstd(start),
            zstd(&filler.repeat((1 << 20) / filler.len())).repeat(megabytes),
        ]
        .concat()
    };
    let message = bomb("{\"", "a", 2048);
    let cases = [
        (
            bomb(r#"{"resourceLogs":[{"resource":{"attributes":["#, "{},", 8),
            "at most 1000000 values",
        ),
        (
            bomb(r#"{"resourceLogs":[{"schemaUrl":""#, "a", 2048),
            "at most 64 MiB",
        ),
        (
            bomb(r#"{"resourceLogs":[{"resource":"#, "[", 8),
            "nested more than 128 deep",
        ),
        (bomb("", "[", 8), "nested too deeply"),
        (
            [&(message.len() as u32).to_be_bytes()[..], &message].concat(),
            "larger than 64 MiB after decompression",
        ),
        (
            b"\x0a\xff\xff\xff\xff\x7f\x12\x00".to_vec(),
            "larger than 64 MiB",
        ),
        (
            bomb(
                r#"{"data":[{"spans":["#,
                &format!("\"{}\",", "a".repeat(1 << 19)),
                600,
            ),
            "more than 256 MiB",
        ),
    ];
    let folder = folder_with(&[]);
    for (file, cause) in cases {
        std::fs::write(folder.path().join("file"), file).unwrap();
        let (succeeded, _, complaint) =
            run(capped(512).args(["import", "file"]), folder.path(), b"");
        assert!(
            !succeeded && complaint.contains(cause),
            "{cause}: {complaint}"
        );
    }

    // Decoded at once, these would take more than the cap.
    let start = r#"{"resourceSpans":[{"resource":{},"scopeSpans":[{"spans":["#;
    std::fs::write(
        folder.path().join("file"),
        [bomb(start, "{},", 6), zstd("{}]}]}]}")].concat(),
    )
    .unwrap();
    let (_, summary, complaint) = run(capped(400).args(["import", "file"]), folder.path(), b"");
    assert!(summary.contains("span id: 2097151"), "{summary}{complaint}");
}
