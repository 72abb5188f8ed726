//! What each provider asks of a client, against a scripted server that refuses as the provider does.

use serde_json::{Value, json};

use super::driver::{STREAM, calls, chunk, enforcing, outcomes, says};
use crate::investigator::ModelSettings;
use crate::testing::desk::Desk;
use crate::testing::*;

fn stream(deltas: &[Value], finish_reason: &str) -> String {
    let chunks = String::from_iter(deltas.iter().cloned().map(chunk));
    let last = json!({ "choices": [{ "delta": {}, "finish_reason": finish_reason }] });
    format!("{STREAM}{chunks}data: {last}\n\ndata: [DONE]\n\n")
}

fn call(id: &str, name: &str) -> Value {
    json!({ "index": 0, "id": id, "type": "function", "function": { "name": name, "arguments": "{}" } })
}

fn assistant_messages(body: &Value) -> impl Iterator<Item = &Value> {
    let messages = body["messages"].as_array().unwrap().iter();
    messages.filter(|message| message["role"] == "assistant")
}

#[tokio::test]
async fn a_model_that_cannot_reason_beside_tools_is_asked_not_to() {
    let demo = Fixture::demo().await;
    let openai = |body: &Value| {
        (body["reasoning_effort"] != "none")
            .then_some("Function tools with reasoning_effort are not supported")
    };
    let script = || vec![calls(&[("get_deployments", "{}")]), says("Done.")];
    let (model, heard) = enforcing(openai, script(), ModelSettings::default());
    assert_eq!(Desk::new(&demo, INCIDENT, model).ask("Why?").await, "Done.");
    assert_eq!(heard.lock().unwrap().len(), 3);

    let chosen = ModelSettings {
        extra: serde_json::from_value(json!({ "reasoning_effort": "high", "stream": false }))
            .unwrap(),
        ..ModelSettings::default()
    };
    let (model, heard) = enforcing(openai, script(), chosen);
    assert!(
        Desk::new(&demo, INCIDENT, model)
            .ask("Why?")
            .await
            .contains("400 Bad Request")
    );
    let [(_, body)] = &heard.lock().unwrap()[..] else {
        panic!("the operator's choice was overruled");
    };
    assert_eq!(
        (&body["reasoning_effort"], &body["stream"]),
        (&json!("high"), &json!(true))
    );
}

#[tokio::test]
async fn geminis_signature_and_deepseeks_reasoning_come_back() {
    let demo = Fixture::demo().await;
    let gemini = |body: &Value| {
        let is_signed = |it: &Value| {
            it["tool_calls"][0]["extra_content"]["google"]["thought_signature"] == "c2ln"
        };
        (!assistant_messages(body).all(is_signed))
            .then_some("Function call is missing a thought_signature")
    };
    let signed = with(
        call("a", "get_deployments"),
        json!({ "extra_content": { "google": { "thought_signature": "c2ln" } } }),
    );
    let script = vec![
        stream(&[json!({ "tool_calls": [signed] })], "stop"),
        says("Signed."),
    ];
    let (model, _) = enforcing(gemini, script, ModelSettings::default());
    assert_eq!(
        Desk::new(&demo, INCIDENT, model).ask("Why?").await,
        "Signed."
    );

    let deepseek = |body: &Value| {
        let has_reasoning = |it: &Value| it["reasoning_content"] == "Look first.";
        (!assistant_messages(body).all(has_reasoning))
            .then_some("The reasoning_content must be passed back")
    };
    let deltas = [
        json!({ "reasoning_content": "Look " }),
        json!({ "reasoning_content": "first." }),
        json!({ "reasoning_content": null, "tool_calls": [call("a", "get_deployments")] }),
    ];
    let script = vec![stream(&deltas, "tool_calls"), says("Reasoned.")];
    let (model, _) = enforcing(deepseek, script, ModelSettings::default());
    assert_eq!(
        Desk::new(&demo, INCIDENT, model).ask("Why?").await,
        "Reasoned."
    );
}

#[tokio::test]
async fn calls_that_share_an_index_stay_apart_and_a_query_stays_in_the_address() {
    let demo = Fixture::demo().await;
    let deltas = [call("a", "get_deployments"), call("b", "search_logs")]
        .map(|it| json!({ "tool_calls": [it] }));
    let settings = ModelSettings {
        url: "?api-version=1".to_owned(),
        ..ModelSettings::default()
    };
    let (model, heard) = enforcing(
        |_| None,
        vec![stream(&deltas, "tool_calls"), says("Both.")],
        settings,
    );
    let desk = Desk::new(&demo, INCIDENT, model);
    desk.ask("Why?").await;
    assert_eq!(
        outcomes(&desk).await,
        [
            ("get_deployments".to_owned(), None),
            ("search_logs".to_owned(), None)
        ]
    );
    assert!(
        heard.lock().unwrap()[0]
            .0
            .starts_with("POST /v1/chat/completions?api-version=1 ")
    );
}

#[tokio::test]
async fn a_reply_that_the_provider_cut_runs_nothing_and_says_why() {
    let demo = Fixture::demo().await;
    for (reason, words) in [
        ("length", "limit on length"),
        ("content_filter", "a content filter"),
    ] {
        let cut = stream(
            &[json!({ "tool_calls": [call("a", "get_deployments")] })],
            reason,
        );
        let (model, _) = enforcing(|_| None, vec![cut], ModelSettings::default());
        let desk = Desk::new(&demo, INCIDENT, model);
        assert!(desk.ask("Why?").await.contains(words));
        assert_eq!(outcomes(&desk).await, []);
    }
}
