//! Prompts and completions reach the store only if the operator says so.

use std::io::Cursor;

use serde_json::{Value, json};
use sitrep_model::{Environment, Signal, TraceId, Window};
use sitrep_otlp::{Encoding, Masks};
use sitrep_telemetry::LogQuery;

use crate::ingest::Stored;
use crate::startup::Settings;
use crate::testing::*;

const CONTENT_KEYS: [&str; 25] = [
    "gen_ai.input.messages",
    "gen_ai.output.messages",
    "gen_ai.system_instructions",
    "gen_ai.tool.definitions",
    "gen_ai.tool.call.arguments",
    "gen_ai.tool.call.result",
    "gen_ai.prompt",
    "gen_ai.completion",
    "gen_ai.prompt.0.content",
    "gen_ai.completion.0.tool_calls.0.arguments",
    "traceloop.entity.input",
    "traceloop.entity.output",
    "llm.prompts.0.content",
    "llm.input_messages.0.message.content",
    "llm.output_messages.0.message.content",
    "input.value",
    "output.value",
    "embedding.embeddings.0.embedding.text",
    "retrieval.documents.0.document.content",
    "ai.prompt.messages",
    "gcp.vertex.agent.llm_request",
    "pydantic_ai.all_messages",
    "final_result",
    "tool_arguments",
    "langfuse.observation.input",
];
const PRIVATE: &str = "PRIVATE";
/// The attributes above, two span events, and seven log records.
const PLACES: usize = CONTENT_KEYS.len() + 2 + 7;

fn documents() -> [(Signal, Value); 2] {
    let mut pairs = Vec::from_iter(CONTENT_KEYS.map(|key| (key, PRIVATE)));
    pairs.extend([
        ("gen_ai.request.model", "gpt-4o"),
        ("gen_ai.usage.prompt_tokens", "12"),
    ]);
    let events = json!([
        { "name": "gen_ai.content.prompt", "attributes": attributes(&[("gen_ai.prompt", PRIVATE)]) },
        { "name": "gen_ai.user.message", "attributes": attributes(&[("content", PRIVATE), ("gen_ai.system", "openai")]) },
    ]);
    let call = with(
        span(1, 1, 0, 0, 5),
        json!({ "attributes": attributes(&pairs), "events": events }),
    );
    let map = |pairs: &[(&str, &str)]| json!({ "kvlistValue": { "values": attributes(pairs) } });
    let nested = |key: &str, value: Value| json!({ "kvlistValue": { "values": [{ "key": key, "value": value }] } });
    let records = [
        json!({ "body": nested("gen_ai", nested("output", map(&[("messages", PRIVATE)]))) }),
        json!({ "eventName": "gen_ai.user.message", "body": map(&[("content", PRIVATE)]) }),
        json!({ "eventName": "gen_ai.choice", "body": map(&[("message", PRIVATE), ("finish_reason", "length")]) }),
        json!({ "attributes": attributes(&[("event.name", "gen_ai.tool.message")]), "body": { "stringValue": PRIVATE } }),
        json!({ "body": { "stringValue": "gen_ai.system.message" }, "attributes": attributes(&[("content", PRIVATE)]) }),
        json!({ "eventName": "gen_ai.client.inference.operation.details", "attributes": attributes(&[("gen_ai.input.messages", PRIVATE)]) }),
        json!({ "body": map(&[("gen_ai.output.messages", PRIVATE), ("order", "17")]) }),
    ];
    let dated = records.map(|record| with(record, json!({ "timeUnixNano": at(1) })));
    [
        (Signal::Traces, spans("bot", [call])),
        (Signal::Logs, logs("bot", dated)),
    ]
}

/// Sends or imports the documents, and returns every stored span and log in full.
async fn stored(masks: Masks, is_import: bool) -> String {
    let live = Fixture::with_settings(Settings {
        masks,
        ..Settings::default()
    })
    .await;
    let ingest = &live.sitrep.ingest;
    let now = live.clock().data_time;
    for (signal, document) in documents() {
        let bytes = document.to_string().into_bytes();
        if is_import {
            ingest
                .import(now, Cursor::new(bytes), &mut Stored::default())
                .await
                .unwrap();
        } else {
            ingest
                .receive(now, signal, Encoding::Json, bytes)
                .await
                .unwrap();
        }
    }
    let telemetry = &live.sitrep.telemetry;
    let environment = Environment::unnamed();
    let id: TraceId = trace_id(1).parse().unwrap();
    let trace = telemetry.trace(&environment, id).await.unwrap();
    let query = LogQuery {
        limit: 100,
        ..LogQuery::all_in(Window::ALL)
    };
    let logs = telemetry
        .search_logs(&environment, query)
        .await
        .unwrap()
        .items;
    assert_eq!(logs.len(), 7);
    format!("{trace:?} {logs:?}")
}

#[tokio::test]
async fn content_is_dropped_on_every_way_in_and_what_describes_the_call_stays() {
    for is_import in [false, true] {
        let stored = stored(Masks::default(), is_import).await;
        assert!(!stored.contains(PRIVATE), "{stored}");
        for kept in [
            r#"("gen_ai.usage.prompt_tokens", "12")"#,
            r#"("gen_ai.system", "openai")"#,
            r#"("gen_ai.response.finish_reasons", "length")"#,
            "gen_ai.tool.message",
            "order",
        ] {
            assert!(stored.contains(kept), "{kept} is not in {stored}");
        }
    }
}

#[tokio::test]
async fn the_operator_can_keep_it() {
    let stored = stored(Masks::default().keeping_llm_content(true), false).await;
    assert_eq!(stored.matches(PRIVATE).count(), PLACES, "{stored}");
}
