//! Proposes a dashboard, or changes to one. A person reviews it.

use schemars::JsonSchema;
use serde::Deserialize;
use sitrep_model::format::count;
use sitrep_model::results::DashboardProposalResult;
use sitrep_model::{
    Annotations, Board, DashboardId, PanelFields, PanelKind, PanelSignal, PanelWidth, Permission,
    Problem, Result, TraceOrder, TraceStatus, Variables,
};

use super::answer::Answer;
use super::arguments::Text;
use super::context::Context;
use super::listing::Availability;
use super::tool::Tool;
use crate::dashboards::{Draft, DraftRow};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ProposedPanel {
    /// Why this panel, for the reviewer.
    reason: Text<500>,
    /// Default: what it shows.
    title: Option<String>,
    /// chart: over time. figure: one number. table: by group_by, or a list of traces. logs: the newest lines. Default: what fits the query.
    kind: Option<PanelKind>,
    /// Default: logs with query or level, traces with status or a duration, or else metrics. A table of metrics has requests, errors and p95.
    signal: Option<PanelSignal>,
    /// A service's name, or a variable such as $service. Logs and traces are of all services without it.
    service: Option<String>,
    /// error_rate, p50_latency, p95_latency, p99_latency, db_latency, request_rate, or any ingested metric's name.
    metric: Option<String>,
    /// Matchers on any attribute, all of which hold: http.route="/cart", http.response.status_code>=500. A value can be a variable: "$route".
    filter: Option<String>,
    /// One key, such as http.route: the lines of a metric's chart, or the rows of a table.
    group_by: Option<String>,
    /// Plain text in a log's message or attributes.
    query: Option<String>,
    /// The lowest log level, such as warn or error.
    level: Option<String>,
    /// Of traces.
    status: Option<TraceStatus>,
    /// Of traces.
    min_duration_ms: Option<f64>,
    /// Of traces.
    max_duration_ms: Option<f64>,
    /// Of a list of traces. Default: slowest.
    sort: Option<TraceOrder>,
    /// Its share of a row.
    width: Option<PanelWidth>,
    /// The panel of dashboard_id that this one replaces whole. Leave it out to add one.
    panel_id: Option<u32>,
    /// Take the panel with panel_id out.
    remove: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProposeDashboard {
    /// The new dashboard's title. With dashboard_id it names the proposal, and the dashboard keeps its own.
    title: Text<120>,
    /// Up to 40, each of which the reviewer keeps or drops.
    panels: Vec<ProposedPanel>,
    /// What the dashboard is for.
    reason: Text<1000>,
    /// The dashboard to change. Leave it out for a new one.
    dashboard_id: Option<DashboardId>,
    /// The default of each new variable, as "service=checkout". A filter's variable without one matches everything.
    variables: Option<Vec<String>>,
}

impl Tool for ProposeDashboard {
    type Output = DashboardProposalResult;

    const NAME: &'static str = "propose_dashboard";
    const TITLE: &'static str = "Propose a dashboard";
    const DESCRIPTION: &'static str = "Proposes a new dashboard, or panels for an existing one, and returns pending \
        with a link to a live preview. Each panel is a saved query of metrics, logs or traces, with a reason. It changes \
        nothing by itself: a person keeps some panels and drops others. Never press Approve yourself.";
    const ANNOTATIONS: Annotations = Annotations {
        read_only_hint: false,
        untrusted_content_hint: true,
        consequential_hint: false,
    };
    const PERMISSION: Permission = Permission::Note;
    const AVAILABILITY: Availability = Availability::WithMonitoring;
    const PROTECTED_FIELDS: &'static [&'static str] = &["link"];

    async fn run(self, context: &Context) -> Result<Answer<DashboardProposalResult>> {
        let Context {
            sitrep,
            clock,
            caller,
            ..
        } = context;
        if !(1..=Board::MAX_PANELS).contains(&self.panels.len()) {
            return Err(Problem::invalid(
                format!("A proposal has 1 to {} panels", Board::MAX_PANELS),
                "Propose the rest as another dashboard.",
            ));
        }
        let draft = Draft {
            title: self.title.0,
            reason: self.reason.0,
            dashboard_id: self.dashboard_id,
            defaults: defaults(self.variables.unwrap_or_default())?,
            rows: self
                .panels
                .into_iter()
                .map(ProposedPanel::into_row)
                .collect(),
        };
        let dashboards = &sitrep.dashboards;
        let proposal = dashboards.propose(*clock, &caller.actor, context.environment(), draft);
        let proposal = proposal.await?;
        let focus = proposal.view();
        let panels = count(proposal.rows.len(), "panel");
        let result = DashboardProposalResult {
            proposal_id: proposal.id,
            status: proposal.status,
            link: format!("{}{}", sitrep.origin, focus.href()),
            next: "A person has to review it. get_investigation_context has the outcome under dashboard_proposals."
                .to_owned(),
        };
        let summary = format!("Waiting on a person to review {panels}");
        Ok(Answer::new(result, summary, focus))
    }
}

fn defaults(given: Vec<String>) -> Result<Variables> {
    let pair = |text: &String| {
        let (name, value) = text.split_once('=').ok_or_else(|| {
            let message = format!("variables: {text:?} has no value");
            Problem::invalid(message, "Write each as \"name=value\".")
        })?;
        let name = name.trim().trim_start_matches('$');
        Ok((name.to_owned(), value.trim().to_owned()))
    };
    given.iter().map(pair).collect::<Result<_>>().map(Variables)
}

impl ProposedPanel {
    /// Converts the panel. Panel 0 counts as absent, as models send it for what they mean to leave out.
    fn into_row(self) -> DraftRow {
        let fields = PanelFields {
            title: self.title,
            kind: self.kind,
            width: self.width,
            signal: self.signal,
            service: self.service,
            metric: self.metric,
            filter: self.filter,
            group_by: self.group_by,
            query: self.query,
            level: self.level,
            columns: None,
            status: self.status,
            min_duration_ms: self.min_duration_ms,
            max_duration_ms: self.max_duration_ms,
            sort: self.sort,
        };
        DraftRow {
            reason: self.reason.0,
            panel_id: self.panel_id.filter(|id| *id > 0),
            fields: (self.remove != Some(true)).then_some(fields),
        }
    }
}
