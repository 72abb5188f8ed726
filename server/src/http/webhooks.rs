//! Routes by which other systems report alerts and changes. Alertmanager retries only a 5xx, so nothing here answers 429.

use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{FromRequest, Request, State};
use axum::http::StatusCode;
use axum::routing::{MethodRouter, post};
use axum::{Extension, Json};
use serde::Deserialize;
use serde_json::{Value, json};
use sitrep_core::alerts::pagerduty;
use sitrep_core::alerts::webhooks::{self, MAX_MESSAGE_BYTES};
use sitrep_core::repositories::GitHub;
use sitrep_http::Secret;
use sitrep_model::{AlertSource, ErrorCode, Principal, Problem, Result, format};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::reply::{ApiError, invalid_body, is_json};
use super::request_meta::header;
use super::signatures::{GITHUB, PAGERDUTY, check_grafana};
use super::state::Server;

const BODY_TIMEOUT: Duration = Duration::from_secs(30);

pub fn alerts_from(source: AlertSource) -> MethodRouter<Server> {
    let handler = move |State(server), request| receive_alerts(server, source, request);
    post(handler).put(handler)
}

async fn read_body(request: Request, too_large_hint: &str) -> Result<Bytes> {
    let read = timeout(BODY_TIMEOUT, Bytes::from_request(request, &())).await;
    match read.map_err(|_| Problem::unavailable("The body came too slowly"))? {
        Ok(body) => Ok(body),
        Err(error) if error.status() == StatusCode::PAYLOAD_TOO_LARGE => {
            let message = format!("The body is larger than {} MiB", MAX_MESSAGE_BYTES >> 20);
            Err(Problem::new(ErrorCode::TooLarge, message, too_large_hint))
        }
        Err(error) => Err(Problem::invalid(
            error.body_text(),
            "Check that the body is whole.",
        )),
    }
}

async fn receive_alerts(
    server: Server,
    source: AlertSource,
    request: Request,
) -> Result<Json<Value>, ApiError> {
    let headers = request.headers().clone();
    let body = read_body(
        request,
        "Group by more labels, or set max_alerts in the receiver.",
    )
    .await?;
    let clock = server.sitrep().clock();
    let settings = server.alerts.clone();
    let decoded = spawn_blocking(move || {
        if source == AlertSource::Grafana {
            check_grafana(&settings, clock.wall_time, &headers, &body)?;
        }
        webhooks::decode(source, &body, &settings, clock.data_time)
    });
    let notification = decoded.await.map_err(Problem::internal)??;
    let received = server
        .sitrep()
        .alerts
        .receive(clock, &notification.alerts)
        .await?;
    if let Some(first) = notification.unreadable.first() {
        // A sender logs only a failure, and does not retry this one.
        let message = format!(
            "Left out {}, such as {first}",
            format::count(notification.unreadable.len(), "alert")
        );
        let hint = format!(
            "The other {} were taken.",
            notification.alerts.len() + notification.ignored
        );
        return Err(Problem::invalid(message, hint).into());
    }
    let mut reply = json!(received);
    reply["ignored"] = notification.ignored.into();
    Ok(Json(reply))
}

pub async fn pagerduty(
    State(server): State<Server>,
    request: Request,
) -> Result<Json<Value>, ApiError> {
    let headers = request.headers().clone();
    let body = read_body(request, "PagerDuty sends no such message.").await?;
    let secrets = server
        .alerts
        .pagerduty_secret
        .as_ref()
        .map(Secret::reveal)
        .transpose();
    let secrets = secrets.map_err(Problem::unavailable)?.unwrap_or_default();
    PAGERDUTY.check(
        &Vec::from_iter(secrets.split(',').map(str::trim)),
        &headers,
        &body,
    )?;
    let sitrep = server.sitrep();
    let clock = sitrep.clock();
    // PagerDuty turns a subscription off after three refusals, so an event of no interest is no error.
    let Some(page) = pagerduty::decode(&body, &server.alerts, clock.data_time)? else {
        return Ok(Json(json!({ "ignored": 1 })));
    };
    Ok(Json(json!(sitrep.alerts.receive_page(clock, page).await?)))
}

/// GitHub's form encoding, which is its default.
#[derive(Deserialize)]
struct GitHubForm {
    payload: String,
}

pub async fn github(
    State(server): State<Server>,
    request: Request,
) -> Result<Json<Value>, ApiError> {
    let headers = request.headers().clone();
    let mut body = read_body(request, "Send only deployment statuses.").await?;
    let sitrep = server.sitrep();
    let secret = sitrep
        .repositories
        .github()
        .and_then(GitHub::webhook_secret);
    GITHUB.check(secret.as_slice(), &headers, &body)?;
    if header(&headers, "x-github-event") != Some("deployment_status") {
        return Ok(Json(
            json!({ "outcome": "Ignored: only deployment statuses count." }),
        ));
    }
    if !is_json(&headers) {
        let form: GitHubForm = serde_urlencoded::from_bytes(&body).map_err(invalid_body)?;
        body = form.payload.into();
    }
    let outcome = sitrep.repositories.receive(sitrep.clock(), &body).await?;
    Ok(Json(json!({ "outcome": outcome })))
}

/// Records a change. It takes a form too, as `curl --data-urlencode` is the one safe way
/// to put a commit's message in a script.
pub async fn record_change(
    State(server): State<Server>,
    Extension(sender): Extension<Principal>,
    request: Request,
) -> Result<Json<Value>, ApiError> {
    let body = read_body(request, "Send a shorter diff.").await?;
    let report = if body.trim_ascii_start().starts_with(b"{") {
        serde_json::from_slice(&body).map_err(|error| error.to_string())
    } else {
        serde_urlencoded::from_bytes(&body).map_err(|error| error.to_string())
    };
    let hint =
        "Send service, kind (deploy, flag or config) and version, as one JSON object or as a form.";
    let report = report
        .map_err(|cause| Problem::invalid(format!("The body is not a change: {cause}"), hint))?;
    let sitrep = server.sitrep();
    Ok(Json(json!(
        sitrep
            .changes
            .report(sitrep.clock(), &sender.actor(), report)
            .await?
    )))
}
