//! Requests to the routes that are no server functions: tools, uploads, the lab and signing in.

use gloo_net::http::{Request, RequestBuilder};
use serde_json::Value;
use sitrep_model::{VIEW_HEADER, WEBMCP_HEADER};
use wasm_bindgen::JsValue;
use web_sys::{FormData, HtmlFormElement, UrlSearchParams};

use crate::reply::unreachable_server;

/// A failure of the network comes back in the same shape as one of Sitrep's own.
async fn send(request: RequestBuilder, body: JsValue) -> Value {
    let reply = async {
        let request = request.header("accept", "application/json").body(body)?;
        request.send().await?.json().await
    };
    reply
        .await
        .unwrap_or_else(|_: gloo_net::Error| unreachable_server().to_result())
}

pub async fn post(url: &str, body: JsValue) -> Value {
    send(Request::post(url), body).await
}

/// Reads the attribute, as `form.action` is the form's field of that name if it has one.
pub fn action_of(form: &HtmlFormElement) -> String {
    form.get_attribute("action").unwrap_or_default()
}

pub fn fields_of(form: &HtmlFormElement) -> Option<UrlSearchParams> {
    let data = FormData::new_with_form(form).ok()?;
    UrlSearchParams::new_with_str_sequence_sequence(&data).ok()
}

pub async fn is_signed_out() -> bool {
    Request::get("/api/tools")
        .send()
        .await
        .is_ok_and(|reply| reply.status() == 401)
}

/// Relays a WebMCP host's call. `url` is what the page shows.
pub async fn call_tool(tool: &str, arguments: &str, url: &str) -> Value {
    let request = Request::post(&format!("/api/tools/{tool}"))
        .header("content-type", "application/json")
        .header(WEBMCP_HEADER, "1")
        .header(VIEW_HEADER, url);
    send(request, arguments.into()).await
}
