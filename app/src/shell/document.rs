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

pub fn document(options: LeptosOptions, live_reload: bool) -> impl IntoView {
    let scripts = view! { <HydrationScripts options=options.clone() /> };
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
                {head(scripts)} <AutoReload options disable_watch=!live_reload /> <MetaTags />
            </head>
            <body>
                <App />
            </body>
        </html>
    }
}
