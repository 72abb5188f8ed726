//! The page of an incident or a service, and its tabs.

use serde::{Deserialize, Serialize};

use super::{LogLine, RequestTable, SearchSummary};
use crate::{
    AlertList, Approval, Brief, Claim, CodeChange, Coverage, Deployment, DeploymentState, Edge,
    Event, Evidence, FixVerdict, Found, Health, Hypothesis, Incident, IncidentMemory, Metric, Node,
    Outliers, Patterns, Person, PlacedSpan, Point, Problem, Recall, Series, SpanList, Time, Trace,
    TraceComparison, TraceSummary, UpstreamState, View, Window,
};

/// An incident, a service or everything, on one of the five tabs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Workspace {
    pub frame: Frame,
    pub incident: Option<Incident>,
    /// How many of the incident's requests have something left to send.
    pub waiting_requests: usize,
    /// The other ongoing incidents of its environment, into which it could be merged.
    pub merge_targets: Vec<Incident>,
    /// The incident that it was merged into.
    pub merged_into: Option<Incident>,
    /// The team that owns the service that the page is about.
    pub owner: Option<String>,
    /// The runbook of the incident's foremost alert that has one.
    pub runbook: Option<String>,
    /// The people who could be the incident's commander.
    pub responders: Vec<Person>,
    /// The health of the service that the page is about.
    pub health: Option<Health>,
    /// The newest deployment inside the window of `health`, whose figures then mix the versions before and after it.
    pub straddled: Option<Deployment>,
    pub evidence: Option<Evidence>,
    /// The content of the Run action dialog, while it is open.
    pub actions: Option<Actions>,
    pub content: Result<TabContent, Problem>,
    /// Says that nothing has a key of the filter or the grouping.
    pub key_notice: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Actions {
    pub servers: Vec<UpstreamState>,
    /// The incident's recent action requests, newest first.
    pub recent: Vec<Approval>,
}

/// What all five tabs need to know.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    pub now: Time,
    pub view: View,
    /// The service that the tab is narrowed to.
    pub service: Option<String>,
    pub services: Vec<String>,
    /// As in [`super::Fleet::environments`].
    pub environments: Vec<(String, String)>,
    pub window: Window,
    /// The dates of the stored telemetry.
    pub stored: Option<Window>,
    /// Whether the tab's service has sent no telemetry.
    pub silent: bool,
    /// A notice that the incident file lacks part of the window.
    pub beyond_bundle: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TabContent {
    Overview(Box<Overview>),
    Metrics {
        charts: Option<ChartSet>,
        tables: Vec<RequestTable>,
    },
    Traces {
        found: Found<TraceSummary>,
        summary: SearchSummary,
        open: Option<Box<OpenTrace>>,
    },
    Logs {
        found: Found<LogLine>,
        summary: SearchSummary,
    },
    Patterns(Patterns),
    Outliers(Outliers),
    /// The list of deployments. `inspected` is what the service's deploy system last reported.
    Deployments {
        found: Found<Deployment>,
        open: Option<Box<OpenDeployment>>,
        inspected: Option<Result<DeploymentState, Problem>>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Overview {
    pub brief: Result<Brief, Problem>,
    /// The brief's service map, if there is a brief.
    pub map: Option<MapDrawing>,
    pub recall: Recall,
    /// Further lines of the brief, each with its label: the error budgets spent, and a rule that Sitrep suggests.
    pub brief_notes: Vec<(String, Claim)>,
    /// The memory of this incident, once it is resolved.
    pub memory: Option<IncidentMemory>,
    /// The incident's signature, once it has been derived.
    pub signature: Option<SignaturePanel>,
    pub charts: Result<ChartSet, Problem>,
    /// The endpoints and the instances, on a service's own page.
    pub tables: Vec<RequestTable>,
    /// Its pods, likewise.
    pub pods: Vec<super::StatusTable>,
    /// The model calls of the service shown, if it made any.
    pub llm: Option<AnnotatedTable>,
    /// Changes of any service shortly before and during the window, newest first.
    pub changes: Vec<Deployment>,
    pub timeline: Vec<Event>,
    /// Changes of the incident's own service and of the suspects, for the timeline.
    pub timeline_changes: Vec<Deployment>,
    pub alerts: AlertList,
    /// The incident's hypotheses. Empty outside an incident.
    pub hypotheses: Vec<Hypothesis>,
    pub coverage: Vec<Coverage>,
    /// The error logs of the service shown, or of all. Some faults show only here, as when spans carry no status.
    pub error_logs: Result<Found<LogLine>, Problem>,
}

/// A table with sentences below it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AnnotatedTable {
    pub table: RequestTable,
    pub footnotes: Vec<String>,
}

/// An incident's signature, in the words that the page shows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SignaturePanel {
    pub summary: String,
    /// Where the checks come from.
    pub provenance: String,
    pub command: String,
    pub checks: Vec<CheckRow>,
    /// Newest first.
    pub verdicts: Vec<VerdictRow>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckRow {
    pub title: String,
    pub incident: Claim,
    pub calm: Claim,
    /// Its threshold, and the requests that it needs.
    pub rule: String,
    /// Why it does not tell the incident from the calm. It is empty if it does.
    pub warning: String,
    pub fields: CheckFields,
}

/// A check as its form has it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CheckFields {
    /// What an edit names the check by. It is empty for a new one.
    pub key: String,
    pub kind: String,
    pub filter: String,
    pub text: String,
    /// Empty unless a person chose it.
    pub threshold: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VerdictRow {
    pub version: String,
    pub verdict: FixVerdict,
    pub time: Time,
    pub claim: Claim,
}

/// The part of the service map that fits, in pixels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MapDrawing {
    pub width: i32,
    pub height: i32,
    pub nodes: Vec<PlacedNode>,
    /// Each edge with its SVG path data. Those in trouble come last, and so are drawn on top.
    pub paths: Vec<(Edge, String)>,
}

/// A node with its top left corner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlacedNode {
    pub node: Node,
    pub x: i32,
    pub y: i32,
}

impl PlacedNode {
    pub const WIDTH: i32 = 148;
    pub const HEIGHT: i32 = 42;
}

/// The charts of the service shown, or else of the least healthy few.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChartSet {
    pub services: Vec<Charts>,
    /// How many services were left out.
    pub omitted: usize,
}

/// Charts of one service on one time axis.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Charts {
    pub service: String,
    pub axis: Window,
    pub baseline: Window,
    pub incident_opened_at: Option<Time>,
    /// The service's own changes, and those of the incident's suspects. Newest first.
    pub deployments: Vec<Deployment>,
    pub charts: Vec<Chart>,
    pub ingested_names: Vec<String>,
    /// The outliers in the window, once someone has dragged across a chart.
    pub outliers: Option<Outliers>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Chart {
    pub metric: Metric,
    pub series: Series,
    /// The baseline period's points, moved onto this axis.
    pub overlay: Vec<Point>,
    /// The figure over the selected window, and over the baseline.
    pub selected: Option<f64>,
    pub baseline: Option<f64>,
    /// With a grouping, the lines that are drawn in place of the series.
    pub groups: Vec<GroupLine>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupLine {
    pub value: String,
    /// Which of the palette's colours it has. The rest has none.
    pub colour: Option<usize>,
    pub points: Vec<Point>,
    /// Its figure over the selected window.
    pub selected: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenTrace {
    /// The trace. Its spans have no attributes or events, and a very large trace has only one page of them.
    pub trace: Trace,
    pub selected: PlacedSpan,
    /// Which page of the spans `trace` holds, if it does not hold them all.
    pub page: Option<SpanPage>,
    pub comparison: Option<Result<TraceComparison, Problem>>,
    /// The totals of its model calls and tool calls, if it has any.
    pub llm_summary: Option<String>,
    /// One for each drawn span that is a model call, a tool call or an agent's run.
    pub llm_labels: Vec<SpanLabel>,
}

/// What a waterfall's row says of a span, beside its name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SpanLabel {
    pub span_id: crate::SpanId,
    pub kind: String,
    pub detail: String,
    pub warning: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SpanPage {
    pub list: SpanList,
    /// The number of spans in `list`. `skipped` of them come before this page.
    pub listed: usize,
    pub skipped: usize,
    /// The number of failed spans in the whole trace.
    pub failed: usize,
}

impl SpanPage {
    pub const ROWS: usize = 200;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenDeployment {
    pub deployment: Deployment,
    pub code: CodeChange,
    /// The version that a rollback from here would restore, or why there can be none.
    pub rollback_to: Result<String, String>,
}

impl Workspace {
    pub fn title(&self) -> String {
        match (&self.incident, &self.frame.view.place) {
            (Some(incident), _) => incident.title.clone(),
            (None, place) => place.label().to_owned(),
        }
    }
}
