//! Reads JSON documents, one or many, in any layout: OTLP's, Jaeger's and kubectl's.

use std::io::Read;

use super::chunks::Level::{List, Object};
use super::chunks::{self, Chunk, Level, Requires};
use super::jaeger;
use super::kubectl;
use super::scanner::{CompactJson, ScanResult, Scanner};
use super::sink::Sink;
use crate::json;

// The paths from each signal's list of resources down to its records.
const TRACES: &[Level] = &[
    List,
    Object(
        &["scopeSpans", "scope_spans", "instrumentationLibrarySpans"],
        Requires::Field("resource"),
    ),
    List,
    Object(&["spans"], Requires::Nothing),
    List,
];
const LOGS: &[Level] = &[
    List,
    Object(&["scopeLogs", "scope_logs"], Requires::Field("resource")),
    List,
    Object(&["logRecords", "log_records"], Requires::Nothing),
    List,
];
const METRIC_KINDS: &[&str] = &[
    "gauge",
    "sum",
    "histogram",
    "exponentialHistogram",
    "exponential_histogram",
    "summary",
];
const METRICS: &[Level] = &[
    List,
    Object(
        &["scopeMetrics", "scope_metrics"],
        Requires::Field("resource"),
    ),
    List,
    Object(&["metrics"], Requires::Field("scope")),
    List,
    Object(METRIC_KINDS, Requires::Everything),
    Object(&["dataPoints", "data_points"], Requires::Everything),
    List,
];
/// The limit on lists and objects around a document. A list of Jaeger's replies, each with a list of traces, makes three.
const MAX_WRAPPERS: usize = 4;
/// The number of faults after which reading stops, if nothing in the file has looked like telemetry.
const MAX_UNRECOGNISED_DOCUMENTS: usize = 1000;

/// Reads every document in the text. After a bad one, it records a fault and goes on with the next.
pub fn read(text: &mut dyn Read, sink: &mut Sink) {
    let mut scanner = Scanner::new(text);
    while !sink.stopped
        && (sink.recognised || sink.fault_count < MAX_UNRECOGNISED_DOCUMENTS)
        && scanner.begin_document().is_some()
    {
        let first_line = scanner.line;
        let Err(mut cause) = read_document(&mut scanner, sink, 0) else {
            continue;
        };
        if sink.stopped {
            return;
        }
        if scanner.may_have_run_into_next_document() {
            cause = format!("the JSON is cut off, or wrong on line {}", scanner.line);
        } else if scanner.line > first_line {
            cause += &format!(" on line {}", scanner.line);
        }
        let last_line = scanner.recover();
        if last_line > first_line && sink.recognised {
            cause += &format!(". Reading goes on after line {last_line}");
        }
        sink.fault(Some(first_line), cause);
    }
}

/// Reads one document, or a list of them. `wrappers` counts the lists and objects around it.
fn read_document(scanner: &mut Scanner, sink: &mut Sink, wrappers: usize) -> ScanResult {
    match scanner.begin_document() {
        _ if wrappers > MAX_WRAPPERS => {
            Err("the JSON is nested too deeply for OTLP or Jaeger".to_owned())
        }
        Some(b'{') => read_object(scanner, sink, wrappers),
        Some(b'[') => {
            let mut has_more = scanner.open(b']');
            while has_more {
                read_document(scanner, sink, wrappers + 1)?;
                has_more = scanner.has_more(b']')?;
            }
            Ok(())
        }
        _ if wrappers > 0 && scanner.peek().is_some() => {
            Err("the JSON is neither OTLP nor Jaeger's".to_owned())
        }
        _ => scanner.expected("`{`"),
    }
}

fn read_object(scanner: &mut Scanner, sink: &mut Sink, wrappers: usize) -> ScanResult {
    let line = scanner.line;
    let mut spans = Vec::new();
    let mut span_bytes = 0;
    let mut processes = None;
    let mut object = kubectl::Document::default();
    let mut has_known_field = false;
    let mut first_unknown_field = None;
    let mut has_more = scanner.open(b'}');
    while has_more {
        let name = String::from_utf8_lossy(scanner.key(&mut CompactJson::default())?).into_owned();
        let mut is_known = true;
        match (name.as_str(), scanner.peek()) {
            ("resourceSpans" | "resource_spans", _) => read_otlp(scanner, sink, &name, TRACES)?,
            // Tempo's name for the same list.
            ("batches", Some(b'[')) => read_otlp(scanner, sink, "resourceSpans", TRACES)?,
            ("resourceLogs" | "resource_logs", _) => read_otlp(scanner, sink, &name, LOGS)?,
            ("resourceMetrics" | "resource_metrics", _) => {
                read_otlp(scanner, sink, &name, METRICS)?
            }
            // How Jaeger wraps its own traces, and how Jaeger and Tempo wrap OTLP in their later APIs.
            ("data", Some(b'[')) | ("result" | "trace", Some(b'{')) => {
                read_document(scanner, sink, wrappers + 1)?
            }
            // Jaeger writes a trace's processes after its spans, so these wait for the object's end.
            ("spans", Some(b'[')) => chunks::split(scanner, &[List], &mut |chunk| {
                // Recognised this early so that a truncated download is not taken for some other file.
                sink.recognised |= jaeger::is_spans(&chunk.text.bytes);
                span_bytes += chunk.text.bytes.len();
                spans.push(chunk);
                chunks::check_pending(span_bytes)
            })?,
            ("items", Some(b'[')) if wrappers == 0 => {
                is_known = object.read_items(scanner, sink)?
            }
            _ => {
                let mut value = CompactJson::default();
                scanner.value(&mut value, 0)?;
                sink.recognised |= name == "traceID" && wrappers > 0;
                if name == "processes" {
                    processes = Some(value.bytes);
                } else {
                    object.keep_field(&name, value.bytes);
                }
                is_known = false;
            }
        }
        if !is_known {
            first_unknown_field.get_or_insert(name);
        }
        has_known_field |= is_known;
        has_more = scanner.has_more(b'}')?;
    }
    if !spans.is_empty() {
        read_jaeger_trace(sink, line, spans, processes.as_deref());
    }
    has_known_field |= object.finish(sink);
    // An empty object is how OTLP writes a batch of nothing.
    if !has_known_field && let Some(name) = first_unknown_field {
        let wanted =
            "resourceSpans, resourceLogs, resourceMetrics, Jaeger's spans or Kubernetes objects";
        sink.fault(
            Some(line),
            format!("the JSON has {name:?}, but no {wanted}"),
        );
    }
    check_stopped(sink)
}

/// Unwinds the scan once the caller has asked to stop. That error is never reported.
fn check_stopped(sink: &Sink) -> ScanResult {
    if sink.stopped {
        Err("stopped".to_owned())
    } else {
        Ok(())
    }
}

/// Reads the list of resources under the key `name`, a chunk at a time.
fn read_otlp(scanner: &mut Scanner, sink: &mut Sink, name: &str, levels: &[Level]) -> ScanResult {
    sink.recognised = true;
    if !matches!(scanner.peek(), Some(b'[' | b'n') | None) {
        return Err(format!("not OTLP JSON: {name} is not a list"));
    }
    chunks::split(scanner, levels, &mut |Chunk { text, line }| {
        let document = [b"{\"", name.as_bytes(), b"\":", &text.bytes, b"}"].concat();
        drop(text);
        let read = json::read_export(&mut serde_json::Deserializer::from_slice(&document));
        drop(document);
        match read {
            Ok(export) => sink.emit(export),
            Err(cause) => sink.fault(
                Some(line),
                format!("not OTLP JSON: {}", without_position(&cause.to_string())),
            ),
        }
        check_stopped(sink)
    })
}

/// Passes on one Jaeger trace. Each is stored by itself, so one that is in two downloads counts once.
fn read_jaeger_trace(sink: &mut Sink, line: usize, spans: Vec<Chunk>, processes: Option<&[u8]>) {
    let describe = |cause: String| format!("not Jaeger's JSON: {}", without_position(&cause));
    let processes = match jaeger::Processes::read(processes) {
        Ok(processes) => processes,
        Err(cause) => return sink.fault(Some(line), describe(cause)),
    };
    for chunk in spans {
        match processes.export(&chunk.text.bytes) {
            Ok(export) if export.resource_spans.is_empty() => {}
            Ok(export) => sink.emit(export),
            Err(cause) => sink.fault(Some(chunk.line), describe(cause)),
        }
    }
}

/// Removes serde's line and column from its error, as they refer to the compact copy and not to the file.
fn without_position(cause: &str) -> &str {
    cause
        .rsplit_once(" at line 1 column ")
        .map_or(cause, |(before, _)| before)
}
