use std::io::{Cursor, Write};
use std::ops::ControlFlow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use proptest::prelude::*;
use prost::Message;
use serde_json::{Value, json};
use sitrep_otlp::files::{self, Verdict};
use sitrep_otlp::wire::{Export, LogsRequest, MetricsRequest, TracesRequest};

use crate::ingest::Stored;
use crate::testing::*;

fn gauge(points: impl IntoIterator<Item = i64>) -> Value {
    let points: Value = points
        .into_iter()
        .map(|ms| json!({ "timeUnixNano": at(ms), "asDouble": 7.5 }))
        .collect();
    json!({ "gauge": { "dataPoints": points }, "name": "queue.depth", "unit": "{job}" })
}

fn documents() -> [Value; 3] {
    [
        spans("api", [span(1, 1, 0, 0, 5)]),
        logs("api", [log(0, "Grüße"), log(2, "two")]),
        metrics("web", [gauge([0])]),
    ]
}

fn lines() -> String {
    documents().map(|document| format!("{document}\n")).concat()
}

fn export(document: &Value) -> Export {
    serde_json::from_value(document.clone()).unwrap()
}

fn protobuf(document: &Value) -> Vec<u8> {
    let Export {
        resource_spans,
        resource_logs,
        resource_metrics,
        ..
    } = export(document);
    let traces = TracesRequest { resource_spans }.encode_to_vec();
    [
        traces,
        LogsRequest { resource_logs }.encode_to_vec(),
        MetricsRequest { resource_metrics }.encode_to_vec(),
    ]
    .concat()
}

fn prefixed(message: Vec<u8>) -> Vec<u8> {
    [(message.len() as u32).to_be_bytes().to_vec(), message].concat()
}

fn zstd(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    zstd::encode_all(bytes.as_ref(), 1).unwrap()
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub const CLEAN: Verdict = Verdict::Telemetry {
    faults: Vec::new(),
    fault_count: 0,
};

pub async fn import(live: &Fixture, bytes: impl Into<Vec<u8>>) -> (Stored, Verdict) {
    let mut stored = Stored::default();
    let verdict = live
        .sitrep
        .ingest
        .import(
            live.clock().data_time,
            Cursor::new(bytes.into()),
            &mut stored,
        )
        .await
        .unwrap();
    live.sitrep
        .ingest
        .finish_import(live.clock().data_time, &stored)
        .await
        .unwrap();
    (stored, verdict)
}

pub fn read(bytes: impl AsRef<[u8]>) -> (Vec<Export>, Verdict) {
    let mut pieces = Vec::new();
    let verdict = files::read(bytes.as_ref(), |piece| {
        if let files::Piece::Telemetry(export) = piece {
            pieces.push(export);
        }
        ControlFlow::Continue(())
    });
    (pieces, verdict)
}

/// As `line: cause`.
pub fn faults(verdict: &Verdict) -> Vec<String> {
    let Verdict::Telemetry { faults, .. } = verdict else {
        panic!("{verdict:?}")
    };
    faults
        .iter()
        .map(|fault| {
            fault
                .line
                .map(|line| format!("{line}: "))
                .unwrap_or_default()
                + &fault.cause
        })
        .collect()
}

#[tokio::test]
async fn a_file_is_the_same_data_however_it_was_written() {
    let live = Fixture::empty().await;
    let (first, verdict) = import(&live, lines()).await;
    assert_eq!(
        (first.spans, first.logs, first.points, verdict),
        (1, 2, 1, CLEAN)
    );

    let each =
        |write: fn(&Value) -> Vec<u8>| documents().iter().flat_map(write).collect::<Vec<u8>>();
    let windows = format!("\u{feff}{}", lines().replace('\n', "\r\n"));
    let variants: [(&str, Vec<u8>); 19] = [
        ("no last line feed", lines().trim().into()),
        (
            "blank lines and empty batches",
            format!("\n\n{{}}\n{}\n", lines()).into(),
        ),
        (
            "pretty",
            each(|document| format!("\n{document:#}\n").into()),
        ),
        ("escaped", lines().replace('ü', "\\u00fc").into()),
        (
            "a list",
            format!("{:#}", Value::from_iter(documents())).into(),
        ),
        (
            "one document",
            documents()
                .into_iter()
                .reduce(with)
                .unwrap()
                .to_string()
                .into(),
        ),
        ("Windows", windows.clone().into()),
        (
            "Windows files joined",
            each(|document| format!("\u{feff}{document}\r\n").into()),
        ),
        (
            "UTF-16LE",
            windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        ),
        (
            "UTF-16BE in gzip",
            gzip(
                windows
                    .encode_utf16()
                    .flat_map(u16::to_be_bytes)
                    .collect::<Vec<_>>(),
            ),
        ),
        ("gzip members", each(|document| gzip(document.to_string()))),
        ("bare protobuf", each(protobuf)),
        (
            "the Collector's protobuf",
            each(|document| prefixed(protobuf(document))),
        ),
        (
            "with empty batches",
            each(|document| [prefixed(vec![]), prefixed(protobuf(document))].concat()),
        ),
        (
            "protobuf, zstd by message",
            each(|document| prefixed(zstd(protobuf(document)))),
        ),
        (
            "JSON, zstd by message",
            each(|document| prefixed(zstd(document.to_string()))),
        ),
        (
            "protobuf, zstd as a stream",
            zstd(each(|document| prefixed(protobuf(document)))),
        ),
        (
            "JSON, a zstd frame a write",
            each(|document| [zstd(document.to_string()), zstd("\n")].concat()),
        ),
        (
            "zstd with a skippable frame, in gzip",
            gzip([b"\x50\x2a\x4d\x18\x01\0\0\0x".to_vec(), zstd(lines())].concat()),
        ),
    ];
    for (name, variant) in variants {
        let (again, verdict) = import(&live, variant).await;
        assert_eq!(
            (
                again.repeated,
                again.spans + again.logs + again.points,
                verdict
            ),
            (4, 0, CLEAN),
            "{name}"
        );
    }
    assert_eq!(
        live.call("search_logs", json!({ "query": "GRÜSSE" })).await["total"],
        1
    );
}

#[test]
fn ids_in_base64_and_tempos_replies_are_the_same_data_as_otlp() {
    let link = json!({ "links": [{ "traceId": trace_id(2), "spanId": "0000000000000007" }] });
    let otlp = spans("api", [with(span(1, 2, 1, 0, 5), link)]).to_string();
    let hex_id = regex::Regex::new(r#"Id":"([0-9a-f]+)""#).unwrap();
    let printed = hex_id.replace_all(&otlp, |found: &regex::Captures| {
        format!(
            r#"Id":"{}""#,
            STANDARD.encode(hex::decode(&found[1]).unwrap())
        )
    });
    assert_eq!(printed.matches("=\"").count(), 5);
    let batches = printed.replace("resourceSpans", "batches");
    for variant in [
        printed.to_string(),
        batches.replace("scopeSpans", "instrumentationLibrarySpans"),
        batches,
        format!(r#"{{"trace":{printed},"metrics":{{"inspectedBytes":"9"}}}}"#),
    ] {
        assert_eq!(read(&variant), read(&otlp), "{variant}");
    }
}

#[tokio::test]
async fn an_id_that_cannot_be_kept_is_reported() {
    let bad = json!({ "parentSpanId": "abc", "links": [{ "traceId": "abc", "spanId": "abc" }] });
    let zeros = json!({ "parentSpanId": "0000000000000000" });
    let sent = with(
        spans(
            "api",
            [
                with(span(1, 1, 0, 0, 5), bad),
                with(span(2, 1, 0, 0, 5), zeros),
            ],
        ),
        logs(
            "api",
            [
                with(log(0, "one"), json!({ "traceId": "not an id" })),
                log(1, "two"),
            ],
        ),
    );
    let (stored, _) = import(&Fixture::empty().await, sent.to_string()).await;
    assert_eq!((stored.spans, stored.logs), (2, 2));
    assert_eq!(
        stored.rejected.to_string(),
        "Capped logs with an invalid trace id, which were stored without it: 1; \
         span links without valid ids, which were dropped: 1; \
         spans with an invalid parent id, which were stored without it: 1."
    );
}

#[test]
fn a_line_cut_off_anywhere_costs_no_other_line() {
    let [first, second, third] = documents();
    let whole = second.to_string().into_bytes();
    // Without its last brace alone, all of the line's records are there.
    for length in 1..whole.len() - 1 {
        let file = [
            format!("{first}\n\n").as_bytes(),
            &whole[..length],
            format!("\n{third}\n{first}").as_bytes(),
        ]
        .concat();
        let (pieces, verdict) = read(file);
        assert_eq!(
            pieces,
            [&first, &third, &first].map(export),
            "cut at {length}"
        );
        assert!(
            matches!(&faults(&verdict)[..], [only] if only.starts_with("3: ")),
            "cut at {length}: {verdict:?}"
        );
    }
}

#[tokio::test]
async fn faults_name_their_line_and_cause_and_a_mended_file_doubles_nothing() {
    let live = Fixture::empty().await;
    let [first, second, third] = documents().map(|document| document.to_string());
    let wrong_time = second.replace(&at(2), "noon");
    let broken = format!(
        "end of a line\"}}]}}\n{first}\n{wrong_time}\n\0\0\0\nmore\n{{\"resourceProfiles\":[]}}\n{third}\n"
    );
    let (stored, verdict) = import(&live, broken).await;
    assert_eq!((stored.spans, stored.logs, stored.points), (1, 0, 1));
    let expected = [
        "1: not JSON: expected `{`, found `e`",
        "3: not OTLP JSON: resourceLogs[0].scopeLogs[0].logRecords[1].timeUnixNano: invalid value: string \"noon\"",
        "4: not JSON: expected `{`, found `\\x00`. Reading goes on after line 5",
        "6: the JSON has \"resourceProfiles\"",
    ];
    let found = faults(&verdict);
    assert!(
        found.len() == 4
            && found
                .iter()
                .zip(expected)
                .all(|(fault, start)| fault.starts_with(start)),
        "{found:#?}"
    );

    let (mended, _) = import(&live, lines()).await;
    assert_eq!((mended.repeated, mended.logs), (2, 2));
    assert_eq!(live.stats("api", "request_rate").await["max"], 1.0);
}

#[test]
fn damage_to_a_binary_file_costs_nothing_before_it() {
    let [first, second, third] = documents().map(|document| prefixed(protobuf(&document)));
    let short = |bytes: Vec<u8>| bytes[..bytes.len() - 3].to_vec();
    let cases = [
        (
            short([&first[..], &second, &third].concat()),
            2,
            "message 3: it is cut off after",
        ),
        (
            [&first[..], &second[..2]].concat(),
            1,
            "message 2: it is cut off",
        ),
        (
            [&first[..], &prefixed(b"\x0a\x7fnonsense".to_vec()), &third].concat(),
            2,
            "message 2: it is not OTLP",
        ),
        (
            [&first[..], b"text", &third].concat(),
            1,
            "message 2: it is damaged, or larger than 64 MiB",
        ),
        (
            short(gzip(lines())),
            3,
            "the file cannot be read to its end",
        ),
        (
            [zstd(lines()), short(zstd(lines()))].concat(),
            3,
            "the file cannot be read to its end",
        ),
        (
            short(protobuf(&documents()[0])),
            0,
            "the protobuf at byte 0: it is cut off",
        ),
    ];
    for (file, whole, cause) in cases {
        let (pieces, verdict) = read(file);
        assert!(
            pieces.len() == whole && faults(&verdict)[0].starts_with(cause),
            "{cause}: {verdict:?}"
        );
    }
}

#[test]
fn other_files_are_told_from_damaged_telemetry() {
    let cases: [(Vec<u8>, _); 8] = [
        ("\ntime,level\n1,info\n".into(), "not JSON"),
        (
            "{\"level\":\"info\",\"traceID\":\"a\"}\n".repeat(3).into(),
            "has \"level\"",
        ),
        ("{\"data\":[1,2]}".into(), "neither OTLP nor Jaeger's"),
        ("{\"spans\":[{\"from\":1}]}".into(), "not Jaeger's JSON"),
        (
            b"\0\0\0\x18ftypmp42".into(),
            "neither OTLP protobuf nor text",
        ),
        (b"PK\x03\x04\x14\0".into(), "zip archive"),
        (
            gzip([&[0; 257][..], b"ustar\0", lines().as_bytes()].concat()),
            "tar archive",
        ),
        (
            gzip(gzip(gzip(gzip(lines())))),
            "compressed more than 3 times",
        ),
    ];
    for (file, expected) in cases {
        let (pieces, verdict) = read(file);
        assert!(
            pieces.is_empty()
                && matches!(&verdict, Verdict::NotTelemetry(why) if why.contains(expected)),
            "{verdict:?}"
        );
    }
    assert_eq!(
        (read("").1, read(gzip(" \n")).1),
        (Verdict::Empty, Verdict::Empty)
    );
}

/// Some of `all`, as chosen by the bits of `mask`.
fn some_fields(all: Value, mask: u16) -> Value {
    let Value::Object(all) = all else {
        unreachable!()
    };
    all.into_iter()
        .zip(0..)
        .filter(|(_, bit)| mask >> bit & 1 == 1)
        .map(|(field, _)| field)
        .collect()
}

proptest! {
    #![proptest_config(seeded(600))]

    /// Names as long as ids, and records with hardly a field, are where the three requests look most alike.
    #[test]
    fn protobuf_is_never_taken_for_another_signal(signal in 0..3, mask: u16, name in "[a-z.]{16}|[a-z]{1,3}") {
        let attributes = attributes(&[("k", "v")]);
        let document = match signal {
            0 => {
                let rest = json!({
                    "name": name, "kind": 2, "startTimeUnixNano": at(0), "attributes": attributes, "events": [{ "name": name }],
                });
                spans("api", [with(json!({ "traceId": "61".repeat(16), "spanId": "62".repeat(8) }), some_fields(rest, mask))])
            }
            1 => {
                let all = json!({
                    "severityText": name, "body": { "stringValue": name }, "attributes": attributes, "traceId": trace_id(1),
                    "spanId": "62".repeat(8), "eventName": name, "timeUnixNano": at(0), "severityNumber": 9,
                });
                logs("api", [some_fields(all, mask)])
            }
            _ => {
                let kind = ["gauge", "sum", "histogram", "exponentialHistogram", "summary"][usize::from(mask) % 5];
                metrics("api", [json!({ "name": name, "unit": "s", kind: { "dataPoints": [{ "timeUnixNano": at(0) }] } })])
            }
        };
        let (pieces, verdict) = read(protobuf(&document));
        let may_fit_two = signal == 0 && mask & 0b110 == 0;
        if !(may_fit_two && pieces.is_empty() && verdict != CLEAN) {
            prop_assert_eq!((pieces, verdict), (vec![export(&document)], CLEAN));
        }
    }
}

#[test]
fn protobuf_that_fits_two_signals_is_refused() {
    // A span's ids are also a metric's name and description, and nothing else is there.
    let span = json!({ "traceId": "61".repeat(16), "spanId": "62".repeat(8) });
    let (pieces, verdict) = read(protobuf(&spans("api", [span])));
    assert!(
        pieces.is_empty() && faults(&verdict)[0].contains("traces or metrics"),
        "{verdict:?}"
    );
}

fn reversed(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .iter()
            .rev()
            .map(|(name, value)| (name.clone(), reversed(value)))
            .collect(),
        Value::Array(members) => members.iter().map(reversed).collect(),
        other => other.clone(),
    }
}

#[test]
fn a_large_document_is_cut_by_its_content_alone() {
    let line = |number: i64| log(number, &format!("{number} é😀{}", "x".repeat(9000)));
    let mut document = logs("api", (0..1200).map(line));
    document["resourceLogs"]
        .as_array_mut()
        .unwrap()
        .push(logs("web", (1200..2000).map(line))["resourceLogs"][0].take());
    let text = document.to_string();
    let (pieces, verdict) = read(&text);
    assert_eq!((pieces.len(), verdict), (3, CLEAN));

    let records = |pieces: &[Export]| -> Vec<_> {
        let sent = pieces.iter().flat_map(|piece| &piece.resource_logs);
        sent.flat_map(|sent| {
            sent.scope_logs[0]
                .log_records
                .iter()
                .map(|log| (sent.resource.clone(), log.clone()))
        })
        .collect()
    };
    assert!(records(&pieces) == records(&[export(&document)]));
    // Reversed, each resource stands after its records.
    let escaped = format!("{:#}", reversed(&document)).replace("é😀", "\\u00e9\\ud83d\\ude00");
    assert!(read(escaped) == (pieces.clone(), CLEAN));

    let (before_the_cut, verdict) = read(&text[..text.len() - 100]);
    assert!(
        before_the_cut == pieces[..2]
            && faults(&verdict) == ["1: the JSON is cut off inside a string"]
    );
}

#[test]
fn each_piece_of_a_large_metric_has_the_fields_that_follow_its_points() {
    let point = |ms| json!({ "attributes": attributes(&[("pad", &"x".repeat(9000))]), "timeUnixNano": at(ms), "asInt": ms });
    let sum = json!({ "dataPoints": Value::from_iter((0..1000).map(point)), "aggregationTemporality": 1, "isMonotonic": true });
    let mut document = metrics(
        "api",
        [json!({ "sum": sum, "name": "jobs", "unit": "{job}" })],
    );
    document["resourceMetrics"][0]["scopeMetrics"][0]["scope"] = json!({ "name": "worker" });
    let (mut pieces, verdict) = read(document.to_string());
    assert_eq!((pieces.len(), verdict), (2, CLEAN));

    let take_points = |export: &mut Export| {
        std::mem::take(
            &mut export.resource_metrics[0].scope_metrics[0].metrics[0]
                .sum
                .as_mut()
                .unwrap()
                .data_points,
        )
    };
    let mut whole = export(&document);
    assert!(pieces.iter_mut().flat_map(take_points).collect::<Vec<_>>() == take_points(&mut whole));
    assert_eq!(pieces, [whole.clone(), whole]);
}
