//! The HTML around the app.

use axum::http::HeaderValue;
use axum::http::header::CONTENT_SECURITY_POLICY;
use leptos::nonce::use_nonce;
use leptos::prelude::*;
use leptos_axum::ResponseOptions;
use leptos_meta::MetaTags;

use crate::App;
use crate::server::Preferences;

/// `script` comes before the style sheet, which it would otherwise wait for.
pub(super) fn head(script: impl IntoView) -> impl IntoView {
    view! {
        <meta charset="utf-8" />
        {script}
        <meta name="viewport" content="width=device-width, initial-scale=1" />
        <link rel="icon" href="/assets/icon.svg" />
        <link
            rel="preload"
            href="/assets/fonts/inter-latin.woff2"
            r#as="font"
            crossorigin="anonymous"
        />
        <link rel="stylesheet" href="/assets/sitrep.css" />
    }
}

/// Leptos's own script compiles the wasm only once the page has been parsed and styled. This one does so as it arrives.
fn start() -> impl IntoView {
    let script = r#"(async () => {
    const module_or_path = WebAssembly.compileStreaming(fetch("/pkg/sitrep_bg.wasm"));
    const parsed = new Promise((done) => addEventListener("DOMContentLoaded", done));
    const app = await import("/pkg/sitrep.js");
    await Promise.all([app.default({ module_or_path }), parsed]);
    app.hydrate();
})()"#;
    view! {
        <script nonce=use_nonce()>{script}</script>
        <link rel="modulepreload" href="/pkg/sitrep.js" />
    }
}

pub fn document(options: LeptosOptions, live_reload: bool) -> impl IntoView {
    let theme = use_context::<Preferences>().and_then(|preferences| preferences.theme);
    if let (Some(nonce), Some(response)) = (use_nonce(), use_context::<ResponseOptions>()) {
        let policy = format!(
            "default-src 'self'; script-src 'self' 'nonce-{nonce}' 'wasm-unsafe-eval'; connect-src 'self'{}; \
             object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
            if live_reload { " ws:" } else { "" },
        );
        HeaderValue::from_str(&policy)
            .into_iter()
            .for_each(|policy| response.insert_header(CONTENT_SECURITY_POLICY, policy));
    }
    view! {
        <!DOCTYPE html>
        <html lang="en" data-theme=theme>
            <head>
                {head(start())} <AutoReload options disable_watch=!live_reload /> <MetaTags />
            </head>
            <body>
                <App />
            </body>
        </html>
    }
}
