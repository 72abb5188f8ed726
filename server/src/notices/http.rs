//! One request to a target, and whether to try it again.

use std::time::{Duration, Instant};

use reqwest::header::RETRY_AFTER;
use reqwest::{RequestBuilder, Response, StatusCode, Url};
use sitrep_model::Problem;

use crate::logging::log_outbound_call;

pub enum DeliveryError {
    /// Trying again may help. The target may have asked for a `delay`.
    Transient {
        cause: String,
        delay: Option<Duration>,
    },
    Permanent(String),
    /// Sitrep's own store failed.
    Store(Problem),
}

impl DeliveryError {
    pub fn transient(cause: String) -> DeliveryError {
        DeliveryError::Transient { cause, delay: None }
    }

    pub fn cause(&self) -> String {
        match self {
            DeliveryError::Transient { cause, .. } | DeliveryError::Permanent(cause) => {
                cause.clone()
            }
            DeliveryError::Store(problem) => problem.message.clone(),
        }
    }
}

impl From<Problem> for DeliveryError {
    fn from(problem: Problem) -> DeliveryError {
        DeliveryError::Store(problem)
    }
}

impl From<reqwest::Error> for DeliveryError {
    fn from(error: reqwest::Error) -> DeliveryError {
        DeliveryError::transient(sitrep_http::cause(error))
    }
}

/// Sends a request to `url`, and fails unless its status is one of success.
pub async fn send(url: &Url, request: RequestBuilder) -> Result<Response, DeliveryError> {
    let started = Instant::now();
    let outcome = request.send().await;
    log_outbound_call("notice", url, started, &outcome);
    let response = outcome?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let cause = format!("it answered {status}");
    let is_busy = matches!(
        status,
        StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT
    );
    if !is_busy && !status.is_server_error() {
        return Err(DeliveryError::Permanent(cause));
    }
    // PagerDuty says when its limit ends in a header of its own, which its other replies have too.
    let headers = response.headers();
    let seconds = headers
        .get(RETRY_AFTER)
        .or(headers.get("ratelimit-reset").filter(|_| is_busy));
    let seconds = seconds.and_then(|text| text.to_str().ok()?.parse().ok());
    Err(DeliveryError::Transient {
        cause,
        delay: seconds.map(Duration::from_secs),
    })
}
