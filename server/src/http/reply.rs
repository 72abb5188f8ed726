//! Requests and responses of routes that serve a program, a hydrated form and a form without scripts alike.

use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::header::{ACCEPT, CONTENT_TYPE, REFERER, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Extension, Json};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sitrep_core::access::{PasskeyInput, PasskeyStep};
use sitrep_model::{ErrorCode, Problem, View, next_page};

use super::request_meta::header;

/// A problem as an HTTP response.
pub struct ApiError(pub Problem);

impl From<Problem> for ApiError {
    fn from(problem: Problem) -> ApiError {
        ApiError(problem)
    }
}

pub fn status_of(problem: &Problem) -> StatusCode {
    StatusCode::from_u16(problem.code.http_status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut response = (status_of(&self.0), Json(self.0.to_result())).into_response();
        match self.0.code {
            ErrorCode::Unauthenticated => response
                .headers_mut()
                .insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")),
            ErrorCode::TooManyAttempts => response
                .headers_mut()
                .insert(RETRY_AFTER, HeaderValue::from_static("60")),
            _ => None,
        };
        // For the guard and the request log.
        response.extensions_mut().insert(self.0);
        response
    }
}

/// The fields of a form, or a JSON object, and where they came from.
pub struct Submission<T> {
    pub fields: T,
    /// The page that held the form.
    pub page: Option<View>,
    pub passkey: PasskeyInput,
    pub wants_html: bool,
}

#[derive(serde::Deserialize)]
struct PasskeyField {
    passkey: Option<String>,
}

pub fn invalid_body(cause: impl ToString) -> Problem {
    Problem::invalid(
        cause.to_string(),
        "Send the fields as a form or as one JSON object.",
    )
}

pub fn is_json(headers: &HeaderMap) -> bool {
    header(headers, CONTENT_TYPE).is_some_and(|kind| kind.starts_with("application/json"))
}

fn parse_fields<T: DeserializeOwned>(body: &[u8], is_json: bool) -> Result<T, Problem> {
    if is_json && !body.is_empty() {
        serde_json::from_slice(body).map_err(invalid_body)
    } else {
        serde_html_form::from_bytes(body).map_err(invalid_body)
    }
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Submission<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self, ApiError> {
        let headers = request.headers();
        let is_json = is_json(headers);
        let context = Submission::with((), headers);
        let body = Bytes::from_request(request, state)
            .await
            .map_err(|error| invalid_body(error.body_text()))?;
        let passkey = PasskeyInput::read(
            parse_fields::<PasskeyField>(&body, is_json)?
                .passkey
                .as_deref(),
        )?;
        Ok(Submission {
            fields: parse_fields(&body, is_json)?,
            page: context.page,
            passkey,
            wants_html: context.wants_html,
        })
    }
}

impl<T> Submission<T> {
    /// Makes a submission for a route that reads its body itself.
    pub fn with(fields: T, headers: &HeaderMap) -> Submission<T> {
        let wants_html =
            header(headers, ACCEPT).is_some_and(|accepted| accepted.contains("text/html"));
        let referer = header(headers, REFERER).and_then(|url| url.parse::<Uri>().ok());
        let page = referer.and_then(|url| View::parse(url.path_and_query()?.as_str()).ok());
        Submission {
            fields,
            page,
            passkey: PasskeyInput::Nothing,
            wants_html,
        }
    }

    /// Answers a program with JSON. A browser without scripts is sent on to the result's `next`, or back to its page.
    pub fn reply(&self, outcome: Result<Value, Problem>) -> Response {
        match (outcome, self.wants_html) {
            (Ok(result), false) => Json(result).into_response(),
            (Err(problem), false) => ApiError(problem).into_response(),
            (Ok(result), true) if result["secret"].is_string() => format!(
                "Copy this now. It is shown only once.\n\n{}\n",
                result["secret"].as_str().unwrap_or_default()
            )
            .into_response(),
            (Ok(result), true) => {
                let back = self.page.clone().unwrap_or_default().href();
                Redirect::to(next_page(&result).unwrap_or(&back)).into_response()
            }
            (Err(problem), true) => {
                let text =
                    format!("{problem}\n\nGo back to the page: what you typed is still there.\n");
                (status_of(&problem), Extension(problem), text).into_response()
            }
        }
    }

    /// Answers with the result, or with the passkey prompt that must come first.
    pub fn reply_to_step(&self, outcome: Result<PasskeyStep<Value>, Problem>) -> Response {
        self.reply(outcome.map(|step| match step {
            PasskeyStep::Prompt(prompt) => json!({ "passkey": prompt }),
            PasskeyStep::Done(result) => result,
        }))
    }
}

/// The fields of a form that is only a button.
#[derive(serde::Deserialize)]
pub struct NoFields {}
