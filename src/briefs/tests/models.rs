//! The brief of a service that calls language models. As in OpenAI's instrumentation, the spans name no host.

use serde_json::{Value, json};
use sitrep_model::{Blame, Brief, Cause, Conclusion, Environment, SuspectKind, View, Window};

use super::brief::explain;
use crate::testing::*;

/// The minute in which every fault begins.
const ONSET: i64 = 48;

/// One request to the service `bot`.
#[derive(Clone, Copy)]
struct Run {
    version: &'static str,
    model: &'static str,
    provider: &'static str,
    model_calls: u64,
    call_ms: i64,
    /// Of its last call, which then fails the request.
    error: Option<&'static str>,
    is_cut_off: bool,
    /// The finish reason is only in a `gen_ai.choice` event.
    is_streamed: bool,
    /// The client library got a 429, and tried again.
    is_retried: bool,
}

/// Draws an ordinary request: two models, a long tail of steps and of latency, and now and then each kind of trouble.
fn usual(random: &mut fastrand::Rng) -> Run {
    let mut model_calls = 1;
    while random.f64() < 0.4 {
        model_calls += 1;
    }
    Run {
        version: "1",
        model: if random.f64() < 0.7 { "large" } else { "small" },
        provider: "openai",
        model_calls,
        call_ms: (300.0 * (1.5 * random.f64().powi(2)).exp()) as i64,
        error: (random.f64() < 0.005).then_some("RateLimitError"),
        is_cut_off: random.f64() < 0.02,
        is_streamed: false,
        is_retried: random.f64() < 0.01,
    }
}

/// Returns a request's spans and its logs.
fn records(trace: u64, start: i64, run: Run) -> (Vec<Value>, Vec<Value>) {
    let part = |id, parent, from, ms, kind: u8, name: &str, pairs: &[(&str, &str)]| {
        with(
            span(trace, id, parent, from, ms),
            json!({ "kind": kind, "name": name, "attributes": attributes(pairs) }),
        )
    };
    let fail = |span: Value| {
        if run.error.is_some() {
            failed(span)
        } else {
            span
        }
    };
    let length = run.model_calls as i64 * (run.call_ms + 10);
    let mut spans = vec![fail(part(1, 0, start, length, 2, "POST /ask", &[]))];
    let mut logs = Vec::new();
    for number in 1..=run.model_calls {
        let id = 3 * number;
        let from = start + (number as i64 - 1) * (run.call_ms + 10);
        let is_last = number == run.model_calls;
        let reason = if is_last && run.is_cut_off {
            "length"
        } else {
            "stop"
        };
        let mut pairs = vec![
            ("gen_ai.operation.name", "chat"),
            ("gen_ai.system", run.provider),
            ("gen_ai.request.model", run.model),
        ];
        match run.error.filter(|_| is_last) {
            Some(error) => pairs.push(("error.type", error)),
            None if run.is_streamed => logs.push(json!({
                "timeUnixNano": at(from), "traceId": trace_id(trace), "spanId": format!("{id:016x}"), "eventName": "gen_ai.choice",
                "body": { "kvlistValue": { "values": attributes(&[("finish_reason", reason)]) } },
            })),
            None => pairs.push(("gen_ai.response.finish_reasons", reason)),
        }
        let call = part(
            id,
            1,
            from,
            run.call_ms,
            3,
            &format!("chat {}", run.model),
            &pairs,
        );
        spans.push(if is_last { fail(call) } else { call });
        if run.is_retried {
            spans.push(failed(part(
                id + 1,
                id,
                from,
                5,
                3,
                "POST",
                &[("http.response.status_code", "429")],
            )));
        }
        if !is_last {
            let tool = [
                ("gen_ai.operation.name", "execute_tool"),
                ("gen_ai.tool.name", "search"),
            ];
            spans.push(part(
                id + 2,
                1,
                from + run.call_ms,
                8,
                1,
                "execute_tool search",
                &tool,
            ));
        }
    }
    (spans, logs)
}

/// Twenty requests a minute for an hour, sent four minutes at a time. `shape` gets the minute, a usual request and a number below 1.
async fn hour_of(seed: u64, shape: impl Fn(i64, Run, f64) -> Run) -> Fixture {
    let live = Fixture::empty().await;
    let mut random = fastrand::Rng::with_seed(seed);
    for batch in 0..15 {
        let mut all_spans = Vec::new();
        let mut all_logs = Vec::new();
        let mut service = String::new();
        for number in 80 * batch..80 * (batch + 1) {
            let minute = number / 20;
            let run = shape(minute, usual(&mut random), random.f64());
            let trace = number as u64 + 1;
            let (spans, logs) = records(trace, minute * 60_000 + number % 20 * 2_500, run);
            all_spans.extend(spans);
            all_logs.extend(logs);
            service = format!("bot@{}", run.version);
        }
        live.send(with(spans(&service, all_spans), logs(&service, all_logs)))
            .await;
    }
    live
}

/// Returns the brief of an hour in which `fault` shapes the requests from [`ONSET`].
async fn brief_of(fault: impl Fn(Run, f64) -> Run) -> Brief {
    let shape = |minute, run, draw| {
        if minute >= ONSET {
            fault(run, draw)
        } else {
            run
        }
    };
    explain(&hour_of(1, shape).await).await
}

fn on_new_model(run: Run) -> Run {
    Run {
        model: if run.model == "large" {
            "next"
        } else {
            run.model
        },
        ..run
    }
}

#[track_caller]
fn assert_leads_with(brief: &Brief, suspect: (&str, SuspectKind), cause: &str, next_step: &str) {
    let first = brief
        .suspects
        .first()
        .unwrap_or_else(|| panic!("{brief:#?}"));
    assert_eq!(
        (first.service.as_str(), first.kind),
        suspect,
        "{:#?}",
        brief.suspects
    );
    assert_eq!(brief.lead.cause.text, cause, "{:#?}", brief.suspects);
    assert!(
        brief.lead.next_step.text.starts_with(next_step),
        "{:#?} {first:#?}",
        brief.lead
    );
    let mut views = first
        .evidence
        .iter()
        .map(|claim| View::parse(&claim.link).unwrap());
    assert!(views.any(|view| view.span.is_some()), "{first:#?}");
}

const BOT: (&str, SuspectKind) = ("bot", SuspectKind::Service);
const OPENAI: (&str, SuspectKind) = ("openai", SuspectKind::External);

#[tokio::test]
async fn calm_traffic_to_a_mix_of_models_gives_no_finding_and_no_change() {
    for seed in 0..6 {
        let live = hour_of(seed, |_, run, _| run).await;
        let brief = explain(&live).await;
        assert_eq!(
            brief.verdict,
            Conclusion::NoChange,
            "seed {seed}: {brief:#?}"
        );
        let changes = live
            .sitrep
            .changes
            .list(&Environment::unnamed(), None, Window::ALL, 10)
            .await;
        assert!(
            changes
                .unwrap()
                .items
                .iter()
                .all(|it| it.model_change().is_none()),
            "seed {seed}"
        );
    }
}

#[tokio::test]
async fn a_harmless_change_of_model_and_provider_is_recorded_once_and_is_no_finding() {
    let moved = |minute, run: Run, _| match run.model {
        "large" if minute >= ONSET => Run {
            provider: "anthropic",
            ..on_new_model(run)
        },
        _ => run,
    };
    let live = hour_of(1, moved).await;
    assert_eq!(explain(&live).await.verdict, Conclusion::NoChange);
    let changes = live
        .sitrep
        .changes
        .list(&Environment::unnamed(), None, Window::ALL, 10)
        .await;
    let mut changes = changes.unwrap().items;
    changes.retain(|it| it.model_change().is_some());
    assert_eq!(
        Vec::from_iter(changes.iter().map(|it| it.release.version.as_str())),
        ["model large → next"]
    );
}

#[tokio::test]
async fn a_provider_is_the_suspect_when_it_limits_fails_or_slows() {
    let failing = |error| {
        move |run, draw: f64| Run {
            error: (draw < 0.4).then_some(error),
            ..run
        }
    };
    for (error, state, next_step) in [
        ("RateLimitError", "rate limiting calls", "Raise the quota"),
        (
            "InternalServerError",
            "failing requests",
            "Check openai's status",
        ),
        ("APITimeoutError", "not responding", "Check openai's status"),
    ] {
        let cause = format!("The model provider openai is {state}.");
        assert_leads_with(&brief_of(failing(error)).await, OPENAI, &cause, next_step);
    }
    let slow = brief_of(|run, _| Run {
        call_ms: 8 * run.call_ms,
        ..run
    })
    .await;
    assert_leads_with(
        &slow,
        OPENAI,
        "The model provider openai is slow to respond.",
        "Check openai's status",
    );
    let retried = brief_of(|run, draw| Run {
        is_retried: draw < 0.5,
        ..run
    })
    .await;
    assert_leads_with(
        &retried,
        OPENAI,
        "The model provider openai is rate limiting calls.",
        "Raise the quota",
    );
    assert!(
        retried.suspects[0].evidence[0]
            .text
            .contains("succeeded on a retry")
    );

    let rejected = brief_of(failing("BadRequestError")).await;
    assert_leads_with(
        &rejected,
        BOT,
        "bot is failing requests; no recorded change explains it.",
        "Open a failed trace",
    );
}

#[tokio::test]
async fn replies_that_are_cut_off_are_found_though_nothing_fails() {
    for is_streamed in [false, true] {
        let shape = |minute, run: Run, draw: f64| Run {
            is_streamed,
            is_cut_off: run.is_cut_off || minute >= ONSET && draw < 0.5,
            ..run
        };
        let brief = explain(&hour_of(1, shape).await).await;
        let cause =
            "bot is getting model replies that are cut off; no recorded change explains it.";
        assert_leads_with(&brief, BOT, cause, "Raise bot's limit on output tokens");
        assert!(
            brief.symptoms.is_empty() && brief.lead.impact.text.ends_with("since 12:48 UTC."),
            "{brief:#?}"
        );
    }
}

#[tokio::test]
async fn an_agent_that_loops_is_blamed_also_for_the_rate_limits_that_it_runs_into() {
    for error in [None, Some("RateLimitError")] {
        let brief = brief_of(|run, draw| match draw {
            ..0.2 => Run {
                model_calls: 25,
                error,
                ..run
            },
            ..0.4 => Run { error, ..run },
            _ => run,
        })
        .await;
        let cause = "bot is looping over model and tool calls; no recorded change explains it.";
        assert_leads_with(&brief, BOT, cause, "Limit the steps");
        assert!(
            brief.suspects[0].evidence[0]
                .text
                .contains("25 model calls and calls search 24 times")
        );
        assert_eq!(brief.suspects.len(), 1);
    }
}

#[tokio::test]
async fn a_change_of_model_is_the_cause_of_what_goes_wrong_on_the_new_model() {
    type Fault = fn(Run, f64) -> Run;
    let faults: [(Fault, &str); 4] = [
        (
            |run, draw| Run {
                is_cut_off: draw < 0.5,
                ..run
            },
            "bot is getting model replies that are cut off",
        ),
        (
            |run, _| Run {
                call_ms: 8 * run.call_ms,
                ..run
            },
            "bot's model calls are slow",
        ),
        (
            |run, _| Run {
                error: Some("NotFoundError"),
                ..run
            },
            "bot is failing requests",
        ),
        (
            |run, draw| Run {
                error: (draw < 0.6).then_some("RateLimitError"),
                ..run
            },
            "bot is rate limited by its model provider",
        ),
    ];
    for (fault, headline) in faults {
        let brief = brief_of(|run, draw| {
            if run.model == "large" {
                fault(on_new_model(run), draw)
            } else {
                run
            }
        })
        .await;
        let cause = format!("Change of model from large to next at 12:48 UTC: {headline}.");
        assert_leads_with(&brief, BOT, &cause, "Switch bot back to large.");
    }
}

#[tokio::test]
async fn a_deployment_that_brings_a_new_model_is_still_the_one_to_roll_back() {
    let brief = brief_of(|run, draw| Run {
        version: "2",
        is_cut_off: draw < 0.5,
        ..on_new_model(run)
    })
    .await;
    assert!(
        matches!(brief.suspects[0].cause, Cause::Deploy { .. }),
        "{brief:#?}"
    );
    assert_eq!(brief.lead.next_step.text, "Roll back bot to 1.");
    let of_model = brief
        .changes
        .iter()
        .find(|it| it.change.model_change().is_some())
        .unwrap();
    assert_eq!(of_model.blame, Blame::Unclear);
    assert!(
        of_model
            .reason
            .text
            .ends_with("came with deployment 2, and is probably a part of it.")
    );
}
