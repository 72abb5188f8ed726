//! Reads metrics from Prometheus, or from any server with its query API.
//!
//! The server adds up the series of each sender. Sitrep then decides which senders are the service's, and shares each
//! increase among the minutes between two samples, so that no figure depends on how often a series is written.

mod client;
mod counts;
mod discovery;
mod exports;
mod gains;
mod gauges;
mod identity;
mod ingested;
mod operations;
mod promql;
mod selection;
mod senders;
mod settings;
mod source;
mod template;

pub use settings::PrometheusSettings;

const NAME: &str = "prometheus";
