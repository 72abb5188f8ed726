//! Static files. The binary holds them, but under `cargo leptos watch` they are read from the checkout.

use std::borrow::Cow;

use axum::extract::Path;
use axum::http::header::{
    ACCEPT_ENCODING, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_TYPE, ETAG, IF_NONE_MATCH, VARY,
};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use rust_embed::{Embed, EmbeddedFile};

use super::request_meta::header;

const FONT: &str = "fonts/inter-latin.woff2";

#[derive(Embed)]
#[folder = "../public"]
struct Public;

#[derive(Embed)]
#[folder = "../style"]
struct Styles;

#[derive(Embed)]
#[folder = "$SITREP_PKG_DIR"]
struct BrowserCode;

pub async fn public(Path(path): Path<String>, headers: HeaderMap) -> Response {
    let reply = serve(
        if path == "sitrep.css" {
            styles()
        } else {
            Public::get(&path).into_iter().collect()
        },
        &headers,
    );
    // A browser asks for the tab's icon at every change of address.
    let cache_control = (path == "icon.svg").then_some([(CACHE_CONTROL, "max-age=86400")]);
    (cache_control, reply).into_response()
}

fn styles() -> Vec<EmbeddedFile> {
    let mut names: Vec<_> = Styles::iter().collect();
    names.sort();
    names.iter().filter_map(|name| Styles::get(name)).collect()
}

/// Returns the stylesheet with its font inside, for a file that loads nothing.
pub fn standalone_styles() -> String {
    let sheets = styles().into_iter();
    let styles =
        String::from_iter(sheets.map(|file| String::from_utf8_lossy(&file.data).into_owned()));
    let font = Public::get(FONT).map(|file| BASE64_STANDARD.encode(file.data));
    let inline = format!("data:font/woff2;base64,{}", font.unwrap_or_default());
    styles.replace(&format!("/assets/{FONT}"), &inline)
}

pub async fn browser_code(Path(path): Path<String>, headers: HeaderMap) -> Response {
    let accepts_brotli = header(&headers, ACCEPT_ENCODING)
        .is_some_and(|accepted| accepted.split(',').any(|encoding| encoding.trim() == "br"));
    let compressed = if accepts_brotli {
        BrowserCode::get(&format!("{path}.br"))
    } else {
        None
    };
    match (BrowserCode::get(&path), compressed) {
        (Some(file), Some(compressed)) => {
            let reply = serve(
                vec![EmbeddedFile {
                    data: compressed.data,
                    ..file
                }],
                &headers,
            );
            ([(CONTENT_ENCODING, "br"), (VARY, "accept-encoding")], reply).into_response()
        }
        (file, _) => serve(file.into_iter().collect(), &headers),
    }
}

/// Serves the parts as one file. Browsers revalidate each time and mostly get 304, so
/// an upgrade never mixes old and new.
fn serve(mut parts: Vec<EmbeddedFile>, request: &HeaderMap) -> Response {
    let Some(content_type) = parts
        .first()
        .map(|file| file.metadata.mimetype().to_owned())
    else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let hashes: String = parts
        .iter()
        .map(|file| hex::encode(&file.metadata.sha256_hash()[..6]))
        .collect();
    let etag = format!("W/\"{hashes}\"");
    if header(request, IF_NONE_MATCH) == Some(&etag) {
        return (StatusCode::NOT_MODIFIED, [(ETAG, etag)]).into_response();
    }
    let body: Cow<[u8]> = match parts.len() {
        1 => parts.remove(0).data,
        _ => parts
            .iter()
            .flat_map(|file| file.data.iter().copied())
            .collect(),
    };
    ([(CONTENT_TYPE, content_type), (ETAG, etag)], body).into_response()
}
