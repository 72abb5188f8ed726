//! The tools, one file each, and the one dispatcher that every caller reaches.

mod answer;
pub(crate) mod arguments;
mod brief;
mod budget;
mod caller;
mod catalogue;
mod context;
mod dashboard_context;
mod dispatcher;
mod exceptions;
mod figures;
mod listing;
mod schema;
mod selection;
mod service_parts;
mod service_pods;
mod span_details;
mod tool;

pub(crate) mod add_incident_note;
pub(crate) mod compare_periods;
pub(crate) mod get_deployments;
pub(crate) mod get_incident;
pub(crate) mod get_investigation_context;
pub(crate) mod get_report;
pub(crate) mod get_service;
pub(crate) mod get_trace;
pub(crate) mod list_actions;
pub(crate) mod propose_alert_rule;
pub(crate) mod propose_dashboard;
pub(crate) mod propose_remediation_options;
pub(crate) mod propose_report_edits;
pub(crate) mod propose_rollback;
pub(crate) mod query_data;
pub(crate) mod query_metrics;
pub(crate) mod rollback_deployment;
pub(crate) mod run_action;
pub(crate) mod search_logs;
pub(crate) mod search_traces;

#[cfg(test)]
mod tests;

pub use caller::Caller;
pub use catalogue::{
    all_descriptors, descriptors, every_descriptor, further_descriptors, is_a_tool,
    monitoring_descriptors, served_descriptors,
};
pub use dispatcher::{MAX_ARGUMENT_BYTES, dispatch};
pub(crate) use tool::Tool;
