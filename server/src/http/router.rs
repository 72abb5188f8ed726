//! Puts the routes, the pages and OTLP behind their middleware.

use axum::Router;
use axum::middleware::{from_fn, from_fn_with_state};
use tower_http::compression::CompressionLayer;

use super::request_log::log_request;
use super::routes::{Route, routes};
use super::state::Server;
use super::{auth, otlp, pages, security};

pub fn router(server: Server) -> Router {
    pages::prepare_rendering();
    let mut router = Router::new();
    for Route {
        path,
        requirement,
        handler,
        ..
    } in routes()
    {
        let server = server.clone();
        let guard =
            from_fn(move |request, next| auth::guard(server.clone(), requirement, request, next));
        router = router.route(path, handler.route_layer(guard));
    }
    router
        .fallback(pages::render)
        .with_state(server.clone())
        .merge(otlp::routes(server.clone(), true))
        .layer(from_fn_with_state(
            server,
            security::check_host_and_add_headers,
        ))
        .layer(CompressionLayer::new())
        .layer(from_fn(log_request))
}
