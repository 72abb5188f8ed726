//! The wasm entry point.

#![recursion_limit = "256"]

#[wasm_bindgen::prelude::wasm_bindgen]
pub fn hydrate() {
    console_error_panic_hook::set_once();
    leptos::mount::hydrate_body(app::App);
}

/// For the pages before signing in, which are not hydrated.
#[wasm_bindgen::prelude::wasm_bindgen]
pub fn hydrate_login() {
    app::hydrate_login();
}
