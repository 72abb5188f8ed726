//! The browser's half of WebAuthn.

use js_sys::{JSON, Object, Reflect};
use leptos::prelude::window;
use serde_json::{Value, json};
use sitrep_model::{ErrorCode, Problem};
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(catch, js_namespace = PublicKeyCredential, js_name = parseRequestOptionsFromJSON)]
    fn request_options(json: &JsValue) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(catch, js_namespace = PublicKeyCredential, js_name = parseCreationOptionsFromJSON)]
    fn creation_options(json: &JsValue) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(catch, js_namespace = ["navigator", "credentials"])]
    async fn get(options: &JsValue) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(catch, js_namespace = ["navigator", "credentials"])]
    async fn create(options: &JsValue) -> Result<JsValue, JsValue>;
}

pub fn is_supported() -> bool {
    let class = Reflect::get(&window(), &"PublicKeyCredential".into());
    class
        .and_then(|class| Reflect::has(&class, &"parseRequestOptionsFromJSON".into()))
        .unwrap_or(false)
}

/// Returns the `passkey` field of a first attempt, which tells the server whether a prompt can be shown.
pub fn first_field() -> &'static str {
    if is_supported() { "ask" } else { "" }
}

async fn credential_for(prompt: &Value) -> Result<String, JsValue> {
    let wrapped = |options: JsValue| {
        let wrapper = Object::new();
        Reflect::set(&wrapper, &"publicKey".into(), &options).map(|_| JsValue::from(wrapper))
    };
    let credential = match prompt.get("create") {
        Some(options) => {
            create(&wrapped(creation_options(&JSON::parse(
                &options.to_string(),
            )?)?)?)
            .await?
        }
        None => {
            get(&wrapped(request_options(&JSON::parse(
                &prompt["get"].to_string(),
            )?)?)?)
            .await?
        }
    };
    Ok(JSON::stringify(&credential)?.into())
}

/// Shows the server's prompt, and returns the `passkey` field to send back.
pub async fn answer(prompt: &Value) -> Result<String, Problem> {
    let origin = prompt["origin"].as_str().unwrap_or_default();
    if window()
        .location()
        .origin()
        .is_ok_and(|ours| ours != origin)
    {
        return Err(Problem::new(
            ErrorCode::PasskeyRequired,
            format!("Passkeys work only at {origin}"),
            "Open Sitrep there.",
        ));
    }
    let failed = |error: JsValue| {
        let name = Reflect::get(&error, &"name".into())
            .ok()
            .and_then(|name| name.as_string())
            .unwrap_or_default();
        let message = match name.as_str() {
            "NotAllowedError" | "AbortError" => "No passkey was given".to_owned(),
            "InvalidStateError" => "That device already holds a passkey of yours".to_owned(),
            _ => format!("This browser could not use a passkey ({name})"),
        };
        Problem::new(
            ErrorCode::PasskeyRequired,
            message,
            "Nothing was changed. Try again, or use another device.",
        )
    };
    let credential: Value =
        serde_json::from_str(&credential_for(prompt).await.map_err(failed)?).unwrap_or_default();
    Ok(json!({ "ceremony": prompt["ceremony"], "credential": credential }).to_string())
}
