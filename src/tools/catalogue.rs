//! The list of all tools.

use std::sync::LazyLock;

use futures::future::BoxFuture;
use serde_json::{Map, Value};
use sitrep_model::{Descriptor, IncidentId, Permission, Result, Rights};

use super::answer::JsonAnswer;
use super::budget::FieldPriorities;
use super::context::Context;
use super::listing::{Availability, Listing, Listings};
use super::schema::{input_schema, parse_arguments, take_environment};
use super::tool::Tool;
use crate::sitrep::Sitrep;

/// Every tool, in the order in which callers see them.
static TOOLS: &[Registration] = &[
    register::<super::get_investigation_context::GetInvestigationContext>(),
    register::<super::get_incident::GetIncident>(),
    register::<super::get_service::GetService>(),
    register::<super::query_metrics::QueryMetrics>(),
    register::<super::search_logs::SearchLogs>(),
    register::<super::search_traces::SearchTraces>(),
    register::<super::get_trace::GetTrace>(),
    register::<super::get_deployments::GetDeployments>(),
    register::<super::compare_periods::ComparePeriods>(),
    register::<super::propose_rollback::ProposeRollback>(),
    register::<super::rollback_deployment::RollbackDeployment>(),
    register::<super::add_incident_note::AddIncidentNote>(),
    register::<super::propose_remediation_options::ProposeRemediationOptions>(),
    register::<super::list_actions::ListActions>(),
    register::<super::run_action::RunAction>(),
    register::<super::get_report::GetReport>(),
    register::<super::propose_report_edits::ProposeReportEdits>(),
    register::<super::query_data::QueryData>(),
    register::<super::propose_alert_rule::ProposeAlertRule>(),
    register::<super::propose_dashboard::ProposeDashboard>(),
];

pub static LISTINGS: LazyLock<Listings> =
    LazyLock::new(|| Listings(TOOLS.iter().map(|tool| (tool.listing)()).collect()));

/// A tool with its argument and result types erased.
pub struct Registration {
    name: &'static str,
    listing: fn() -> Listing,
    pub permission: Permission,
    pub is_read_only: bool,
    /// Parses the arguments and runs the tool.
    pub run: fn(Map<String, Value>, &mut Context) -> BoxFuture<'_, Result<JsonAnswer>>,
}

const fn register<T: Tool>() -> Registration {
    Registration {
        name: T::NAME,
        listing: listing::<T>,
        permission: T::PERMISSION,
        is_read_only: T::ANNOTATIONS.read_only_hint,
        run: run::<T>,
    }
}

fn listing<T: Tool>() -> Listing {
    Listing {
        descriptor: Descriptor {
            name: T::NAME.to_owned(),
            title: T::TITLE.to_owned(),
            description: T::DESCRIPTION.to_owned(),
            input_schema: input_schema::<T>(),
            annotations: T::ANNOTATIONS,
        },
        permission: T::PERMISSION,
        availability: T::AVAILABILITY,
    }
}

fn run<T: Tool>(
    mut arguments: Map<String, Value>,
    context: &mut Context,
) -> BoxFuture<'_, Result<JsonAnswer>> {
    Box::pin(async move {
        let environment = take_environment::<T>(&mut arguments)?;
        let incident_id = arguments
            .get("incident_id")
            .and_then(Value::as_str)
            .map(IncidentId::from);
        let tool = parse_arguments::<T>(arguments)?;
        context
            .enter(environment.as_deref(), incident_id.as_ref())
            .await?;
        let priorities = FieldPriorities {
            protected: T::PROTECTED_FIELDS,
            favoured: T::FAVOURED_FIELDS,
        };
        let mut answer = tool.run(context).await?;
        if T::TAKES_ENVIRONMENT {
            answer = answer.in_environment(&context.subject.environment);
        }
        answer.into_json(priorities)
    })
}

pub fn find(name: &str) -> Option<&'static Registration> {
    TOOLS.iter().find(|tool| tool.name == name)
}

pub fn is_a_tool(name: &str) -> bool {
    find(name).is_some()
}

/// Returns the descriptors of all tools, whoever may call them and whenever they are offered.
pub fn every_descriptor() -> Vec<Descriptor> {
    LISTINGS
        .0
        .iter()
        .map(|listing| listing.descriptor.clone())
        .collect()
}

/// Returns the tools that are always offered and that `rights` allow.
pub fn descriptors(rights: Rights) -> Vec<Descriptor> {
    LISTINGS.allowed(Availability::Always, rights)
}

/// Returns the allowed tools that are offered now, beyond those that are always offered.
pub async fn further_descriptors(sitrep: &Sitrep, rights: Rights) -> Result<Vec<Descriptor>> {
    LISTINGS.conditional(sitrep, rights).await
}

/// Returns every tool that is offered now and that `rights` allow.
pub async fn all_descriptors(sitrep: &Sitrep, rights: Rights) -> Result<Vec<Descriptor>> {
    LISTINGS.offered(sitrep, rights).await
}

/// Returns the allowed tools that the pages of dashboards and alerts add.
pub fn monitoring_descriptors(rights: Rights) -> Vec<Descriptor> {
    LISTINGS.allowed(Availability::WithMonitoring, rights)
}

/// Returns the tools that are listed over HTTP and MCP, where a caller has no page.
pub async fn served_descriptors(sitrep: &Sitrep, rights: Rights) -> Result<Vec<Descriptor>> {
    LISTINGS.offered_at(sitrep, rights, None).await
}
