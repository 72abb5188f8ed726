//! Runs the app's server functions: at their own paths for the pages, and at the documented routes for programs.

use app::{Failure, RequestContext};
use axum::Extension;
use axum::body::{Bytes, to_bytes};
use axum::extract::rejection::BytesRejection;
use axum::extract::{FromRequest, Path, Request, State};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use leptos::prelude::{Owner, provide_context};
use leptos::reactive::computed::ScopedFuture;
use leptos::server_fn::ServerFn;
use leptos::server_fn::error::SERVER_FN_ERROR_HEADER;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use sitrep_model::{Principal, Problem, Result};

use super::auth::Recorded;
use super::reply::{Submission, invalid_body, is_json};
use super::request_log::Routine;
use super::state::Server;

/// The most that is read back of a reply, to turn it into a redirect or an error.
const MAX_REPLY_BYTES: usize = 1 << 20;

/// Runs a server function that only reads. Pages do so all the time, so neither log lists it.
pub async fn read(
    server: State<Server>,
    principal: Extension<Principal>,
    request: Request,
) -> Response {
    let response = write(server, principal, request).await;
    (Extension(Routine), Extension(Recorded), response).into_response()
}

/// Runs a server function. Its errors get the status and shape of every other route's.
pub async fn write(
    State(server): State<Server>,
    Extension(principal): Extension<Principal>,
    request: Request,
) -> Response {
    let form = Submission::with((), request.headers());
    // Leptos would read a body of any size.
    let (parts, body) = request.into_parts();
    let body = match Bytes::from_request(Request::from_parts(parts.clone(), body), &()).await {
        Ok(body) => body,
        Err(rejection) => return form.reply(Err(invalid_body(rejection.body_text()))),
    };
    let context = RequestContext::new(server.backend, principal, form.page.clone());
    let provided = context.clone();
    let response = leptos_axum::handle_server_fns_with_context(
        move || provide_context(provided.clone()),
        Request::from_parts(parts, body.into()),
    )
    .await
    .into_response();
    if !form.wants_html && !response.headers().contains_key(SERVER_FN_ERROR_HEADER) {
        return response;
    }
    finish(&form, &context, outcome_of(response).await)
}

async fn outcome_of(response: Response) -> Result<Value> {
    let body = to_bytes(response.into_body(), MAX_REPLY_BYTES)
        .await
        .map_err(Problem::internal)?;
    let reply: Value = serde_json::from_slice(&body).map_err(Problem::internal)?;
    match Problem::in_result(&reply) {
        Some(problem) => Err(problem),
        None => Ok(reply),
    }
}

fn finish(form: &Submission<()>, context: &RequestContext, outcome: Result<Value>) -> Response {
    let recorded = context.is_recorded().then_some(Extension(Recorded));
    (recorded, form.reply(outcome)).into_response()
}

/// Reads a function's arguments from a form or a JSON object, and from the parameters in the route's path.
fn arguments<F: DeserializeOwned>(
    parameters: Vec<(String, String)>,
    headers: &HeaderMap,
    body: &[u8],
) -> Result<F> {
    if is_json(headers) && !body.is_empty() {
        let mut fields: Map<String, Value> = serde_json::from_slice(body).map_err(invalid_body)?;
        for (name, value) in parameters {
            fields.insert(name, value.into());
        }
        return serde_json::from_value(fields.into()).map_err(invalid_body);
    }
    let mut fields: Vec<(String, String)> =
        serde_urlencoded::from_bytes(body).map_err(invalid_body)?;
    fields.retain(|(name, _)| parameters.iter().all(|(parameter, _)| parameter != name));
    fields.extend(parameters);
    let form = serde_urlencoded::to_string(fields).map_err(invalid_body)?;
    serde_html_form::from_str(&form).map_err(invalid_body)
}

/// Runs a server function for its documented route.
pub async fn documented<F>(
    State(server): State<Server>,
    Extension(principal): Extension<Principal>,
    Path(parameters): Path<Vec<(String, String)>>,
    headers: HeaderMap,
    body: Result<Bytes, BytesRejection>,
) -> Response
where
    F: ServerFn<Error = Failure, Output: Serialize> + DeserializeOwned,
{
    let form = Submission::with((), &headers);
    let context = RequestContext::new(server.backend, principal, form.page.clone());
    let run = async {
        let body = body.map_err(|rejection| invalid_body(rejection.body_text()))?;
        let function: F = arguments(parameters, &headers, &body)?;
        let owner = Owner::new();
        let call = owner.with(|| {
            provide_context(context.clone());
            ScopedFuture::new(function.run_body())
        });
        Ok(json!(call.await.map_err(Failure::into_problem)?))
    };
    let outcome = run.await;
    finish(&form, &context, outcome)
}
