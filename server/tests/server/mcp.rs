//! `/mcp` on the wire.

use std::assert_matches;

use serde_json::{Value, json};
use sitrep_model::{EventBody, TokenRole};

use crate::support::*;

const ACCEPT: (&str, &str) = ("accept", "application/json, text/event-stream");
const NEW: &str = "2026-07-28";

fn request(method: &str, params: Value) -> String {
    json!({ "jsonrpc": "2.0", "id": 7, "method": method, "params": params }).to_string()
}

fn meta(version: &str) -> Value {
    json!({ "_meta": { "io.modelcontextprotocol/protocolVersion": version, "io.modelcontextprotocol/clientCapabilities": {} } })
}

async fn post(site: &Site, headers: &[(&str, &str)], body: String) -> (u16, Value) {
    let reply = site
        .send("POST /mcp", &[&[JSON, ACCEPT], headers].concat(), body)
        .await;
    let data = reply
        .text
        .lines()
        .rev()
        .find_map(|line| line.strip_prefix("data: "));
    (
        reply.status,
        serde_json::from_str(data.unwrap_or(&reply.text))
            .unwrap_or_else(|_| reply.text.as_str().into()),
    )
}

#[tokio::test]
async fn a_version_is_agreed_in_either_era() {
    let site = Site::new(true).await;
    for (asked, agreed) in [
        ("2025-11-25", "2025-11-25"),
        ("2025-06-18", "2025-06-18"),
        ("1999-01-01", "2025-11-25"),
    ] {
        let hello = json!({ "protocolVersion": asked, "capabilities": {}, "clientInfo": { "name": "a", "version": "1" } });
        assert_eq!(
            post(&site, &[], request("initialize", hello)).await.1["result"]["protocolVersion"],
            agreed
        );
    }
    let headers = |method| [("mcp-protocol-version", NEW), ("mcp-method", method)];
    let (_, found) = post(
        &site,
        &headers("server/discover"),
        request("server/discover", meta(NEW)),
    )
    .await;
    let versions = found["result"]["supportedVersions"].as_array().unwrap();
    assert!(
        versions.contains(&json!(NEW)) && versions.contains(&json!("2025-11-25")),
        "{found}"
    );
    let (_, listed) = post(
        &site,
        &headers("tools/list"),
        request("tools/list", meta(NEW)),
    )
    .await;
    let listed = &listed["result"];
    assert_eq!(
        [
            &listed["resultType"],
            &listed["cacheScope"],
            &listed["ttlMs"]
        ],
        [&json!("complete"), &json!("private"), &json!(0)]
    );
    assert_eq!(listed["tools"][10]["annotations"]["destructiveHint"], true);
    assert_eq!(
        listed["tools"][4]["_meta"]["sitrep/annotations"]["untrustedContentHint"],
        true
    );
}

#[tokio::test]
async fn each_kind_of_bad_request_gets_its_own_error_and_is_recorded() {
    let site = Site::new(true).await;
    let before = site.sitrep.events.last_seq().await.unwrap();
    let new = |version, method| vec![("mcp-protocol-version", version), ("mcp-method", method)];
    let cases = [
        (vec![], "{".to_owned(), 400, -32700),
        (vec![], r#"{"id": 7}"#.to_owned(), 400, -32600),
        (
            vec![],
            format!("[{}]", request("ping", json!({}))),
            400,
            -32600,
        ),
        (
            new(NEW, "no/such"),
            request("no/such", meta(NEW)),
            404,
            -32601,
        ),
        (
            vec![],
            request("tools/call", json!({ "name": "approve" })),
            200,
            -32602,
        ),
        (
            new(NEW, "tools/call"),
            request("tools/list", meta(NEW)),
            400,
            -32020,
        ),
        (
            new("2099-01-01", "tools/list"),
            request("tools/list", meta("2099-01-01")),
            400,
            -32022,
        ),
    ];
    for (headers, body, status, code) in cases.clone() {
        let (got, reply) = post(&site, &headers, body.clone()).await;
        assert_eq!(
            (got, &reply["error"]["code"]),
            (status, &json!(code)),
            "{body}: {reply}"
        );
    }
    let recorded = site.sitrep.events.after(before, 100).await.unwrap();
    assert_eq!(
        recorded
            .iter()
            .filter(|event| event.problem().is_some())
            .count(),
        cases.len()
    );

    let (_, wrong) = post(
        &site,
        &[],
        request(
            "tools/call",
            json!({ "name": "get_service", "arguments": { "x": 1 } }),
        ),
    )
    .await;
    assert_eq!(
        (
            &wrong["result"]["isError"],
            &wrong["result"]["structuredContent"]["error"]["code"]
        ),
        (&json!(true), &json!("INVALID_ARGUMENTS"))
    );
    assert_eq!(
        post(
            &site,
            &[],
            request("ping", json!({ "pad": "x".repeat(1 << 20) }))
        )
        .await
        .0,
        413
    );
    site.sitrep.close().await;
    assert_eq!(
        post(&site, &[], request("tools/list", json!({}))).await.1["error"]["code"],
        -32603
    );
}

#[tokio::test]
async fn a_reply_is_one_event_on_a_stream_that_ends_and_there_is_no_session_to_tear_down() {
    let site = Site::new(true).await;
    let note =
        json!({ "name": "add_incident_note", "arguments": { "text": "One\n\ndata: two\r\n" } });
    let reply = site
        .send(
            "POST /mcp",
            &[JSON, ACCEPT, ("accept-encoding", "gzip")],
            request("tools/call", note),
        )
        .await;
    assert_eq!(reply.header("content-type"), "text/event-stream");
    assert!(!reply.headers.contains_key("mcp-session-id") && reply.text.ends_with("\n\n"));
    let [data] = Vec::from_iter(
        reply
            .text
            .lines()
            .filter_map(|line| line.strip_prefix("data: ")),
    )[..] else {
        panic!("{}", reply.text)
    };
    assert_eq!(serde_json::from_str::<Value>(data).unwrap()["id"], 7);
    let noted = site
        .sitrep
        .events
        .notes(&"checkout-api-error-rate".into(), 1)
        .await
        .unwrap()
        .pop()
        .unwrap();
    assert_matches!(noted.body, EventBody::NoteAdded { text, .. } if text.contains("\n\ndata: two"));

    assert_eq!(
        post(
            &site,
            &[],
            r#"{"jsonrpc": "2.0", "method": "notifications/initialized"}"#.into()
        )
        .await
        .0,
        202
    );
    for route in ["GET /mcp", "DELETE /mcp"] {
        assert_eq!(
            site.send(route, &[ACCEPT, ("mcp-session-id", "any")], "")
                .await
                .status,
            405
        );
    }
}

#[tokio::test]
async fn another_origin_is_refused_with_or_without_a_token() {
    for site in [Site::new(true).await, Site::new(false).await] {
        let bearer = site.bearer(TokenRole::Agent).await;
        for (origin, status) in [
            (ORIGIN, 200),
            ("https://elsewhere.test", 403),
            ("http://localhost:4000", 403),
            ("null", 403),
        ] {
            let headers = [("origin", origin), ("authorization", &bearer)];
            assert_eq!(
                post(&site, &headers, request("ping", json!({}))).await.0,
                status,
                "{origin}"
            );
            assert_eq!(
                site.send("GET /mcp", &headers, "").await.status,
                if status == 200 { 405 } else { 403 }
            );
        }
    }
}
