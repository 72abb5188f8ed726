//! A service's model calls, as each library reports them and from each source. All totals were worked out by hand.

use serde_json::{Value, json};
use sitrep_model::{HOUR, Place, View};
use sitrep_otlp::wire::Export;

use crate::startup::Settings;
use crate::telemetry::LlmSettings;
use crate::testing::engines::*;
use crate::testing::*;

type Pairs<'a> = &'a [(&'a str, &'a str)];

const CHAT: Pairs = &[
    ("gen_ai.operation.name", "chat"),
    ("gen_ai.provider.name", "openai"),
    ("gen_ai.request.model", "gpt-4o"),
];
const ANSWERED: Pairs = &[("gen_ai.response.model", "gpt-4o-2024-08-06")];
const LIMITED: Pairs = &[("error.type", "RateLimitError")];
const USAGE: Pairs = &[
    ("gen_ai.usage.input_tokens", "1000"),
    ("gen_ai.usage.output_tokens", "100"),
];
const INPUT: Pairs = &[("gen_ai.token.type", "input")];
const OUTPUT: Pairs = &[("gen_ai.token.type", "output")];
const DURATION: &str = "gen_ai.client.operation.duration";
const TOKENS: &str = "gen_ai.client.token.usage";

/// A span of two seconds at 12:10. `kind` is OTLP's number.
fn step(trace: u64, id: u64, kind: u8, pairs: &[Pairs]) -> Value {
    let fields = json!({ "kind": kind, "attributes": attributes(&pairs.concat()) });
    with(span(trace, id, id - 1, 600_000, 2_000), fields)
}

fn chats(traces: std::ops::Range<u64>, pairs: &[Pairs]) -> Vec<Value> {
    traces.map(|trace| step(trace, 1, 3, pairs)).collect()
}

fn point(pairs: &[Pairs], fields: Value) -> Value {
    let point = json!({ "startTimeUnixNano": at(600_000), "timeUnixNano": at(660_000), "attributes": attributes(&pairs.concat()) });
    with(point, fields)
}

/// Each point has its attributes, its count and the value of each, which is within the second bucket.
fn histogram(name: &str, points: &[(&[Pairs], u64, f64)]) -> Value {
    let unit = if name.contains("token.") || name.ends_with("tokens") {
        "{token}"
    } else {
        "s"
    };
    let points = points.iter().map(|(pairs, count, each)| {
        let bounds = [each * 0.999, *each];
        point(pairs, json!({ "count": count, "sum": *count as f64 * each, "explicitBounds": bounds, "bucketCounts": [0, count, 0] }))
    });
    json!({ "name": name, "unit": unit, "histogram": { "aggregationTemporality": 1, "dataPoints": Value::from_iter(points) } })
}

fn counter(name: &str, pairs: &[Pairs], value: f64) -> Value {
    let points = [point(pairs, json!({ "asDouble": value }))];
    json!({ "name": name, "sum": { "aggregationTemporality": 1, "isMonotonic": true, "dataPoints": points } })
}

/// The metrics of release 1.41 for calls that succeed, of which `with_usage` report tokens.
fn old_metrics(calls: u64, with_usage: u64) -> [Value; 2] {
    [
        histogram(DURATION, &[(&[CHAT, ANSWERED], calls, 2.0)]),
        histogram(
            TOKENS,
            &[
                (&[CHAT, ANSWERED, INPUT], with_usage, 1e3),
                (&[CHAT, ANSWERED, OUTPUT], with_usage, 100.0),
            ],
        ),
    ]
}

fn new_metrics(calls: u64) -> [Value; 6] {
    let pairs = &[CHAT, ANSWERED];
    let tokens = |name: &str, each: f64| {
        counter(
            &format!("gen_ai.client.inference.usage.{name}"),
            pairs,
            calls as f64 * each,
        )
    };
    [
        histogram("gen_ai.client.inference.duration", &[(pairs, calls, 2.0)]),
        histogram(
            "gen_ai.client.inference.time_to_first_chunk",
            &[(pairs, calls, 0.3)],
        ),
        histogram(
            "gen_ai.client.inference.operation.input_tokens",
            &[(pairs, calls, 1e3)],
        ),
        tokens("input_tokens", 1e3),
        tokens("output_tokens", 100.0),
        tokens("cache_read.input_tokens", 400.0),
    ]
}

fn from_pod(mut export: Value, pod: &str) -> Value {
    let own = &mut export["resourceMetrics"][0]["resource"]["attributes"];
    let added = attributes(&[("service.instance.id", pod)])[0].take();
    own.as_array_mut().unwrap().push(added);
    export
}

/// An agent that repeats its calls' usage, a framework's span around the client's, and an HTTP span under that.
fn agent_trace() -> [Value; 6] {
    let agent: Pairs = &[
        ("gen_ai.operation.name", "invoke_agent"),
        ("gen_ai.agent.name", "helper"),
        ("gen_ai.request.model", "gpt-4o"),
    ];
    let details: Pairs = &[
        ("gen_ai.usage.cache_read.input_tokens", "400"),
        ("gen_ai.response.finish_reasons", r#"["length"]"#),
        ("gen_ai.response.time_to_first_chunk", "0.3"),
    ];
    let tool: Pairs = &[
        ("gen_ai.operation.name", "execute_tool"),
        ("gen_ai.tool.name", "search"),
    ];
    let under_agent = json!({ "parentSpanId": format!("{:016x}", 1) });
    [
        step(1, 1, 1, &[agent, USAGE]),
        step(1, 2, 1, &[CHAT, ANSWERED, USAGE]),
        step(1, 3, 3, &[CHAT, ANSWERED, USAGE, details]),
        step(1, 4, 3, &[&[("http.request.method", "POST")]]),
        with(step(1, 5, 1, &[tool]), under_agent.clone()),
        with(failed(step(1, 6, 3, &[CHAT, LIMITED])), under_agent),
    ]
}

fn exports() -> Vec<Value> {
    let cached: Pairs = &[("gen_ai.usage.cache_read.input_tokens", "400")];
    let early: Pairs = &[
        ("gen_ai.system", "openai"),
        ("gen_ai.request.model", "gpt-4o"),
        ("llm.request.type", "chat"),
        ("gen_ai.usage.prompt_tokens", "1000"),
        ("gen_ai.usage.completion_tokens", "100"),
        ("SampleRate", "10"),
    ];
    let unrequested = &CHAT[..2];
    let openllmetry = [
        histogram(
            DURATION,
            &[(&[unrequested, ANSWERED], 3, 2.0), (&[LIMITED], 1, 2.0)],
        ),
        histogram(
            TOKENS,
            &[
                (&[unrequested, ANSWERED, INPUT], 3, 1e3),
                (&[unrequested, ANSWERED, OUTPUT], 3, 100.0),
            ],
        ),
    ];
    vec![
        spans("agent", agent_trace()),
        spans("early", chats(10..12, &[early])),
        spans("sampled", chats(20..22, &[CHAT, ANSWERED, USAGE, cached])),
        metrics("sampled", old_metrics(20, 20)),
        spans("streaming", chats(30..40, &[CHAT, ANSWERED, USAGE])),
        metrics("streaming", old_metrics(10, 4)),
        metrics("partly", old_metrics(10, 4)),
        from_pod(
            metrics(
                "migrating",
                old_metrics(5, 5).into_iter().chain(new_metrics(5)),
            ),
            "both",
        ),
        from_pod(metrics("migrating", old_metrics(2, 2)), "old"),
        spans("openllmetry", chats(50..53, &[CHAT, ANSWERED, USAGE])),
        spans("openllmetry", [failed(step(53, 1, 3, &[CHAT, LIMITED]))]),
        metrics("openllmetry", openllmetry),
        spans("plain", [step(60, 1, 2, &[])]),
    ]
}

fn typed_exports() -> Vec<Export> {
    let typed = |export| serde_json::from_value(export).unwrap();
    exports().into_iter().map(typed).collect()
}

async fn check_figures(reader: &Reader) {
    // Calls, errors, and input, output and cached tokens.
    for (service, figures, source) in [
        ("agent", json!([2, 1, 1_000, 100, 400]), "spans"),
        ("early", json!([20, 0, 20_000, 2_000, null]), "spans"),
        (
            "sampled",
            json!([20, 0, 20_000, 2_000, 8_000]),
            "metrics (calls, tokens) and spans",
        ),
        (
            "streaming",
            json!([10, 0, 10_000, 1_000, null]),
            "metrics (calls) and spans",
        ),
        ("partly", json!([10, 0, 4_000, 400, null]), "metrics"),
        ("migrating", json!([7, 0, 7_000, 700, 2_000]), "metrics"),
        (
            "openllmetry",
            json!([4, 1, 3_000, 300, null]),
            "metrics (tokens) and spans",
        ),
    ] {
        let llm = reader
            .call("get_service", json!({ "service": service }))
            .await["llm"]
            .take();
        let row = &llm["models"][0];
        let fields = [
            "calls",
            "errors",
            "input_tokens",
            "output_tokens",
            "cached_tokens",
        ];
        assert_eq!(
            json!(fields.map(|field| &row[field])),
            figures,
            "{service}: {llm:#}"
        );
        assert_eq!(
            json!([
                llm["models_total"],
                row["model"],
                row["operation"],
                row["provider"],
                row["cost"]
            ]),
            json!([1, "gpt-4o", "chat", "openai", null]),
            "{service}"
        );
        assert!(
            llm["computed_from"].as_str().unwrap().starts_with(source),
            "{service}: {llm:#}"
        );
        assert_eq!(
            llm["caveats"].to_string().contains("report no tokens"),
            service == "partly",
            "{llm:#}"
        );
        assert_near(&row["p95_ms"], 2_000.0, 40.0);
        match service {
            "agent" | "migrating" => assert_near(&row["first_chunk_p95_ms"], 300.0, 6.0),
            _ => assert_eq!(row["first_chunk_p95_ms"], Value::Null),
        }
        if !matches!(service, "partly" | "migrating") {
            let filter = View::parse(row["link"].as_str().unwrap()).unwrap().filter;
            let found = reader
                .call(
                    "search_traces",
                    json!({ "service": service, "filter": filter }),
                )
                .await;
            assert!(found["total"].as_u64() > Some(0), "{service}: {found}");
        }
    }
    let plain = reader
        .call("get_service", json!({ "service": "plain" }))
        .await;
    assert_eq!(
        (&plain["service"], plain.get("llm")),
        (&json!("plain"), None)
    );
}

#[tokio::test]
async fn no_call_or_token_counts_twice_in_the_own_store() {
    check_figures(&Reader::holding(&typed_exports(), json!({}), NOON + HOUR).await).await;
}

#[tokio::test]
async fn clickhouse_gives_the_same_figures_and_shows_no_prompt() {
    for shape in ["--year 2026", "--year 2026 --json"] {
        let engine = Engine::clickhouse(shape);
        let prompt: Pairs = &[("gen_ai.input.messages", "PRIVATE"), ("zone", "a")];
        let mut sent = exports();
        sent.push(spans("chatty", [step(70, 1, 3, &[CHAT, prompt])]));
        sent.push(logs(
            "chatty",
            [with(
                log(600_000, "PRIVATE"),
                json!({ "eventName": "gen_ai.user.message" }),
            )],
        ));
        let mut all = Export::default();
        for export in sent {
            let export: Export = serde_json::from_value(export).unwrap();
            all.resource_spans.extend(export.resource_spans);
            all.resource_logs.extend(export.resource_logs);
            all.resource_metrics.extend(export.resource_metrics);
        }
        engine.store(all).await;
        let reader = Reader::of(json!({ "clickhouse": engine.as_reader() }), NOON + HOUR).await;
        check_figures(&reader).await;
        for (tool, arguments, shown) in [
            (
                "get_trace",
                json!({ "trace_id": trace_id(70), "span_id": format!("{:016x}", 1) }),
                "zone",
            ),
            (
                "search_traces",
                json!({ "service": "chatty", "group_by": "gen_ai.input.messages" }),
                "chatty",
            ),
            (
                "search_logs",
                json!({ "service": "chatty" }),
                "gen_ai.user.message",
            ),
            (
                "search_logs",
                json!({ "service": "chatty", "group": true }),
                "gen_ai.user.message",
            ),
        ] {
            let result = reader.call(tool, arguments).await.to_string();
            assert!(
                result.contains(shown) && !result.contains("PRIVATE"),
                "{result}"
            );
        }
    }
}

#[tokio::test]
async fn prometheus_gives_the_same_figures() {
    let mut samples = Samples::default();
    let mut rest = typed_exports();
    for export in &mut rest {
        samples.add(export);
        export.resource_metrics.clear();
    }
    let engine = Engine::prometheus(samples).await;
    let settings = json!({ "prometheus": { "url": engine.url } });
    check_figures(&Reader::holding(&rest, settings, NOON + HOUR).await).await;
}

async fn with_prices() -> Fixture {
    let llm =
        json!({ "prices": { "gpt-4o": { "input": 2.5, "output": 10, "cached_input": 1.25 } } });
    let prices = serde_json::from_value::<LlmSettings>(llm).unwrap().prices();
    Fixture::with_settings(Settings {
        prices,
        ..Settings::default()
    })
    .await
}

#[tokio::test]
async fn a_model_without_a_price_is_not_free() {
    let live = with_prices().await;
    let cached: Pairs = &[("gen_ai.usage.cache_read.input_tokens", "400")];
    let mini: Pairs = &[
        CHAT[0],
        ("gen_ai.request.model", "gpt-4o-mini"),
        ("gen_ai.response.model", "gpt-4o-mini-2024-07-18"),
    ];
    live.send(spans("bot", chats(1..11, &[CHAT, ANSWERED, USAGE, cached])))
        .await;
    live.send(spans("bot", chats(11..14, &[mini, USAGE]))).await;
    let llm = live.call("get_service", json!({ "service": "bot" })).await["llm"].take();
    // 6,000 tokens at 2.50, 4,000 at 1.25 and 1,000 at 10.
    assert_eq!(column(&llm["models"], "cost"), json!([0.03, null]));
    assert_eq!(json!([llm["cost"], llm["currency"]]), json!([0.03, "USD"]));
    assert_eq!(
        llm["caveats"],
        json!([
            "The cost leaves out gpt-4o-mini-2024-07-18, for which the settings have no price."
        ])
    );
    let page = live
        .page(&View::at(Place::Service("bot".into())))
        .await
        .unwrap();
    let table = json!(page.content.unwrap())["Overview"]["llm"]["table"].take();
    let costs = [0, 1].map(|row| &table["rows"][row]["cells"][8]["figure"]);
    assert_eq!(json!(costs), json!(["0.0300", "no price"]));

    for price in [json!({ "input": -1, "output": 1 }), json!({ "input": 1 })] {
        assert!(
            serde_json::from_value::<LlmSettings>(json!({ "prices": { "m": price } })).is_err()
        );
    }
}

#[tokio::test]
async fn many_models_fit_the_budget_with_whole_links() {
    let live = with_prices().await;
    let call = |number: u64| {
        let model = format!("{}-{number}", "a-very-long-name".repeat(5));
        step(
            number,
            1,
            3,
            &[&[CHAT[0], ("gen_ai.request.model", &model)], USAGE],
        )
    };
    live.send(spans("bot", (1..=40).map(call))).await;
    let result = live.call("get_service", json!({ "service": "bot" })).await;
    assert!(result.to_string().chars().count() <= 4_000, "{result}");
    assert_eq!(
        json!([result["truncated"], result["llm"]["models_total"]]),
        json!([true, 40])
    );
    let filter = View::parse(result["llm"]["models"][0]["link"].as_str().unwrap())
        .unwrap()
        .filter;
    assert_eq!(
        live.call(
            "search_traces",
            json!({ "service": "bot", "filter": filter })
        )
        .await["total"],
        1
    );
}

#[tokio::test]
async fn a_trace_lists_its_agent_its_tools_and_each_model_call_once() {
    let live = Fixture::empty().await;
    live.send(spans("agent", agent_trace())).await;
    let mut llm = live
        .call("get_trace", json!({ "trace_id": trace_id(1) }))
        .await["llm"]
        .take();
    let steps = llm["steps"].take();
    assert_eq!(
        llm,
        json!({ "model_calls": 2, "tool_calls": 1, "input_tokens": 1000, "output_tokens": 100, "cached_tokens": 400, "replies_cut_off": 1, "steps": null })
    );
    assert_eq!(
        column(&steps, "role"),
        json!(["agent", "model", "tool", "model"])
    );
    assert_eq!(
        column(&steps, "name"),
        json!(["helper", "gpt-4o-2024-08-06", "search", "gpt-4o"])
    );
    assert_eq!(
        json!([steps[1]["finish_reason"], steps[3]["rate_limited"]]),
        json!(["length", true])
    );
}
