//! The HTTP server. `routes` lists every route, with who may call it.

mod assets;
mod audit;
mod auth;
mod cookies;
mod downloads;
mod functions;
pub mod grpc;
mod health;
mod incidents;
mod intake;
mod intake_metrics;
mod lab;
mod live;
mod login;
mod mcp;
mod metrics;
mod oidc;
pub mod otlp;
mod pages;
mod rate_limits;
mod reply;
mod request_log;
mod request_meta;
mod router;
mod routes;
mod security;
mod spool;
mod state;
mod tables;
mod tools;
mod webhooks;

pub use assets::standalone_styles;
pub use auth::Requirement;
pub use router::router;
pub use routes::routes;
pub use state::{AuthConfig, Server};
