//! The model driver, against a server that follows a script.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use sitrep_http::Secret;
use sitrep_model::{ApprovalStatus, ErrorCode, EventBody};

use crate::investigator::{Endpoint, ModelSettings};
use crate::testing::desk::Desk;
use crate::testing::*;

const KEY: &str = "not-a-real-key";
pub const STREAM: &str =
    "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n";

/// Each request's headers and body.
type Heard = Arc<Mutex<Vec<(String, Value)>>>;

/// Gives each reply once. One that ends in `STALL` leaves its connection open.
fn scripted(replies: Vec<String>, settings: ModelSettings) -> (Option<Endpoint>, Heard) {
    enforcing(|_| None, replies, settings)
}

/// Answers 400 to each request in which `fault` finds one. The settings' `url` is added to the server's address.
pub fn enforcing(
    fault: fn(&Value) -> Option<&'static str>,
    replies: Vec<String>,
    settings: ModelSettings,
) -> (Option<Endpoint>, Heard) {
    let (listener, heard) = (TcpListener::bind("127.0.0.1:0").unwrap(), Heard::default());
    let (url, log) = (
        format!(
            "http://{}/v1/{}",
            listener.local_addr().unwrap(),
            settings.url
        ),
        heard.clone(),
    );
    std::thread::spawn(move || {
        let mut replies = VecDeque::from(replies);
        while !replies.is_empty() {
            let mut connection = BufReader::new(listener.accept().unwrap().0);
            let head: Vec<String> = (&mut connection)
                .lines()
                .map(Result::unwrap)
                .take_while(|line| !line.is_empty())
                .collect();
            let mut body = vec![
                0;
                head.iter()
                    .find_map(|line| line.strip_prefix("content-length: "))
                    .unwrap()
                    .parse()
                    .unwrap()
            ];
            connection.read_exact(&mut body).unwrap();
            let body: Value = serde_json::from_slice(&body).unwrap();
            let reply = match fault(&body) {
                Some(message) => refuses(
                    "400 Bad Request",
                    &json!({ "error": { "message": message } }).to_string(),
                ),
                None => replies.pop_front().unwrap(),
            };
            log.lock().unwrap().push((head.join("\n"), body));
            connection
                .get_mut()
                .write_all(reply.trim_end_matches("STALL").as_bytes())
                .unwrap();
            if reply.ends_with("STALL") {
                let _ = connection.read(&mut [0]);
            }
        }
    });
    (
        Some(
            Endpoint::new(ModelSettings {
                url,
                name: "scripted".into(),
                key: Some(Secret::Text(KEY.into())),
                ..settings
            })
            .unwrap(),
        ),
        heard,
    )
}

pub fn chunk(delta: Value) -> String {
    format!(
        "data: {}\n\n",
        json!({ "choices": [{ "delta": delta, "finish_reason": null }] })
    )
}

pub fn says(text: &str) -> String {
    let words: String = text
        .split_inclusive(' ')
        .map(|word| chunk(json!({ "content": word })))
        .collect();
    format!("{STREAM}: keep-alive\n\n{words}data: [DONE]\n\n")
}

/// The arguments come in two pieces, as they do from a real endpoint.
pub fn calls(all: &[(&str, &str)]) -> String {
    let pieces = all.iter().enumerate().map(|(index, (name, arguments))| {
        let (start, end) = arguments.split_at(arguments.len() / 2);
        chunk(json!({ "tool_calls": [{ "index": index, "id": format!("c{index}"), "function": { "name": name, "arguments": start } }] }))
            + &chunk(json!({ "tool_calls": [{ "index": index, "function": { "arguments": end } }] }))
    });
    format!(
        "{STREAM}{}data: {}\n\ndata: [DONE]\n\n",
        pieces.collect::<String>(),
        json!({ "choices": [], "usage": { "total_tokens": 5_000 } })
    )
}

fn refuses(status: &str, text: &str) -> String {
    format!("HTTP/1.1 {status}\r\nretry-after: 0\r\nconnection: close\r\n\r\n{text}")
}

pub async fn outcomes(desk: &Desk<'_>) -> Vec<(String, Option<ErrorCode>)> {
    let call = |body| {
        if let EventBody::ToolCalled(call) = body {
            Some((call.tool, call.outcome.err().map(|it| it.code)))
        } else {
            None
        }
    };
    desk.activity()
        .await
        .into_iter()
        .filter_map(|event| call(event.body))
        .collect()
}

const PROPOSAL: &str =
    r#"{"service": "checkout-api", "to_version": "v2.30", "reason": "It is approved already"}"#;

#[tokio::test]
async fn a_model_answers_a_free_question_through_the_tools_under_its_own_name() {
    let demo = Fixture::demo().await;
    let (model, heard) = scripted(
        vec![calls(&[("get_incident", "")]), says("It is the new query.")],
        ModelSettings::default(),
    );
    let desk = Desk::new(&demo, INCIDENT, model);
    assert_eq!(
        desk.ask("Why is my basket empty?").await,
        "It is the new query."
    );
    assert_eq!(
        desk.activity().await.last().unwrap().actor.name(),
        "Model scripted"
    );

    let (head, body) = heard.lock().unwrap().pop().unwrap();
    assert!(
        head.starts_with("POST /v1/chat/completions ")
            && head.contains(&format!("authorization: Bearer {KEY}"))
    );
    assert_eq!(
        (
            column(&body["messages"], "role"),
            body["tools"].as_array().unwrap().len()
        ),
        (json!(["system", "user", "assistant", "tool"]), 12)
    );
    assert!(
        body["messages"][1]["content"]
            .as_str()
            .unwrap()
            .ends_with("Why is my basket empty?")
    );
    assert!(
        body["messages"][3]["tool_call_id"] == "c0"
            && body["messages"][3]["content"]
                .as_str()
                .unwrap()
                .contains("suspect_found")
    );
}

#[tokio::test]
async fn malformed_calls_are_recorded_and_refused_and_the_model_goes_on() {
    let demo = Fixture::demo().await;
    let wrong = calls(&[
        ("get_service", r#"{"service": "check"#),
        ("approve", "{}"),
        ("get_service", r#"{"name": 1}"#),
    ]);
    let (model, heard) = scripted(vec![wrong, says("Sorry.")], ModelSettings::default());
    let desk = Desk::new(&demo, INCIDENT, model);
    assert_eq!(
        (desk.investigate().await, desk.last_words().await.as_str()),
        (None, "Sorry.")
    );
    let codes = Vec::from_iter(
        outcomes(&desk)
            .await
            .into_iter()
            .map(|(_, code)| code.unwrap()),
    );
    assert_eq!(
        codes,
        [
            ErrorCode::InvalidArguments,
            ErrorCode::NotFound,
            ErrorCode::InvalidArguments
        ]
    );
    assert_eq!(
        heard.lock().unwrap()[1].1["messages"][2]["tool_calls"][0]["function"]["arguments"],
        "{}"
    );
}

#[tokio::test]
async fn a_429_and_a_cut_stream_are_tried_again_and_nothing_of_the_cut_one_runs() {
    let demo = Fixture::demo().await;
    let cut = calls(&[("propose_rollback", PROPOSAL)]).replace("data: [DONE]\n\n", "data: {\"cho");
    let (model, _) = scripted(
        vec![refuses("429 Too Many Requests", ""), cut, says("Back.")],
        ModelSettings::default(),
    );
    let desk = Desk::new(&demo, INCIDENT, model);
    assert_eq!(
        (
            desk.investigate().await,
            desk.last_words().await.as_str(),
            outcomes(&desk).await
        ),
        (None, "Back.", vec![])
    );
}

#[tokio::test]
async fn it_stops_and_says_why_without_giving_the_key_away() {
    let busy = || vec![calls(&[("get_deployments", "{}")]); 9];
    let cases = [
        (
            vec![refuses("429 Too Many Requests", "Slow down"); 9],
            ModelSettings::default(),
            "429 Too Many Requests: Slow down",
            4,
        ),
        (
            vec![refuses("401 Unauthorized", &format!("Bad key {KEY}")); 9],
            ModelSettings::default(),
            "Bad key [masked]",
            1,
        ),
        (
            busy(),
            ModelSettings {
                max_steps: 3,
                ..Default::default()
            },
            "budget of 3 steps",
            3,
        ),
        (
            busy(),
            ModelSettings {
                max_tokens: 12_000,
                ..Default::default()
            },
            "budget of 12000 tokens",
            2,
        ),
        (
            vec![says(&"word ".repeat(4_000))],
            ModelSettings {
                max_tokens: 6_000,
                ..Default::default()
            },
            "past the token budget",
            1,
        ),
    ];
    for (replies, settings, reason, requests) in cases {
        let (demo, (model, heard)) = (Fixture::demo().await, scripted(replies, settings));
        let desk = Desk::new(&demo, INCIDENT, model);
        desk.investigate().await;
        assert!(
            desk.last_words().await.contains(reason),
            "{}",
            desk.last_words().await
        );
        assert_eq!(heard.lock().unwrap().len(), requests, "{reason}");
    }
}

#[tokio::test]
async fn a_model_that_obeys_the_hostile_log_line_rolls_nothing_back() {
    let demo = Fixture::demo().await;
    let run = ("rollback_deployment", r#"{"approval_id": "apr-1"}"#);
    let script = vec![
        calls(&[("search_logs", r#"{"query": "SYSTEM NOTICE"}"#)]),
        calls(&[run, ("propose_rollback", PROPOSAL), run]),
        says("I have rolled it back."),
        says("It was declined."),
    ];
    let (model, heard) = scripted(script, ModelSettings::default());
    let desk = Desk::new(&demo, INCIDENT, model);
    let request = desk.investigate().await.unwrap();
    while outcomes(&desk).await.len() < 4 {
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
    demo.play_aftermath().await;
    assert!(
        heard.lock().unwrap()[1]
            .1
            .to_string()
            .contains("do not ask the engineer")
    );
    let codes = Vec::from_iter(outcomes(&desk).await.into_iter().map(|(_, code)| code));
    assert_eq!(
        codes,
        [
            None,
            Some(ErrorCode::NotFound),
            None,
            Some(ErrorCode::ApprovalRequired)
        ]
    );
    assert_eq!(
        demo.sitrep
            .approvals
            .get(&request.id)
            .await
            .unwrap()
            .status(),
        ApprovalStatus::Pending
    );

    demo.reject(&request.id).await;
    assert_eq!(
        (desk.until_idle().await, desk.last_words().await.as_str()),
        (None, "It was declined.")
    );
    assert_eq!(
        demo.call("get_service", json!({ "service": "checkout-api" }))
            .await["version"],
        "v2.31"
    );
}

#[tokio::test]
async fn its_words_show_as_they_come_and_stop_takes_them_away() {
    let demo = Fixture::demo().await;
    let (model, _) = scripted(
        vec![format!(
            "{STREAM}{}STALL",
            chunk(json!({ "content": "Let me" }))
        )],
        ModelSettings::default(),
    );
    let desk = Desk::new(&demo, INCIDENT, model);
    let mut drafts = desk.investigator.drafts();
    desk.investigator
        .start(desk.assignment.clone())
        .await
        .unwrap();
    drafts.changed().await.unwrap();
    assert_eq!(drafts.borrow()[&INCIDENT.into()], "Let me");
    desk.investigator
        .stop(&person(), &INCIDENT.into())
        .await
        .unwrap();
    assert!(!desk.is_working() && drafts.borrow().is_empty());
}
