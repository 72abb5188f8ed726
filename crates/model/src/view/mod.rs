//! What a page shows, all of it in the URL: a tool's focus, an evidence link and a shared link are each a [`View`].

mod address;

use serde::{Deserialize, Serialize};

use crate::{
    AuditFilter, BoardView, DEPENDENCY_KEY, DeploymentId, ENDPOINT_KEY, EvidenceId, Filter, Level,
    Matcher, Metric, NAME_KEY, Operator, Place, ReportView, Severity, SpanId, Tab, Time, TimeDelta,
    TraceId, TraceOrder, TraceStatus, Window,
};

/// Which spans to list when a trace is too large to draw whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SpanList {
    #[default]
    Highlights,
    Failed,
    Slowest,
    All,
}

impl SpanList {
    pub const ALL: [SpanList; 4] = [
        SpanList::Highlights,
        SpanList::Failed,
        SpanList::Slowest,
        SpanList::All,
    ];

    pub fn label(self) -> &'static str {
        match self {
            SpanList::Highlights => "Highlights",
            SpanList::Failed => "Failed",
            SpanList::Slowest => "Slowest",
            SpanList::All => "All",
        }
    }

    pub fn name(self) -> String {
        self.label().to_ascii_lowercase()
    }
}

/// What a trace is compared with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum CompareTarget {
    /// A successful trace of the same operation that took the median time.
    Typical,
    Trace(TraceId),
}

impl TryFrom<String> for CompareTarget {
    type Error = String;
    fn try_from(text: String) -> Result<CompareTarget, String> {
        match text.trim().to_ascii_lowercase().as_str() {
            "typical" | "healthy" | "baseline" => Ok(CompareTarget::Typical),
            id => id
                .parse()
                .map(CompareTarget::Trace)
                .map_err(|cause| format!("{cause}, and not \"typical\"")),
        }
    }
}

impl From<CompareTarget> for String {
    fn from(target: CompareTarget) -> String {
        match target {
            CompareTarget::Typical => "typical".to_owned(),
            CompareTarget::Trace(id) => id.to_string(),
        }
    }
}

/// The column by which a table of requests is sorted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableOrder {
    Name,
    Requests,
    Errors,
    Latency,
}

impl TableOrder {
    /// In the order of the columns.
    pub const ALL: [TableOrder; 4] = [
        TableOrder::Name,
        TableOrder::Requests,
        TableOrder::Errors,
        TableOrder::Latency,
    ];

    pub fn name(self) -> String {
        ["name", "requests", "errors", "latency"][self as usize].to_owned()
    }
}

/// Which incidents are listed, beside the view's `query`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct IncidentFilter {
    pub resolved: Option<bool>,
    pub severity: Option<Severity>,
}

/// The value of `service` that shows all services on a page that would otherwise show only its own.
pub const ALL_SERVICES: &str = "*";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct View {
    pub place: Place,
    pub tab: Tab,
    /// Without one the page shows the default environment. An incident's page always shows the incident's.
    pub environment: Option<String>,
    pub service: Option<String>,
    /// The selected window. Without one the page shows its subject's own, which may follow the clock.
    pub window: Option<Window>,
    /// The length of a window that ends now and follows the clock. A selected `window` goes before it.
    pub last: Option<TimeDelta>,
    /// Whether `window` is where one that followed the clock was stopped. The Logs tab then does not update by itself.
    pub paused: bool,
    pub baseline: Option<Window>,
    pub filter: Filter,
    pub group_by: Option<String>,
    pub metric: Option<Metric>,
    pub query: Option<String>,
    pub level: Option<Level>,
    pub status: Option<TraceStatus>,
    pub min_duration_ms: Option<f64>,
    pub max_duration_ms: Option<f64>,
    pub sort: TraceOrder,
    /// Without one, a table has the rows with the most failures first.
    pub order: Option<TableOrder>,
    pub reversed: bool,
    pub limit: Option<usize>,
    /// Where the page before this one ended.
    pub cursor: Option<String>,
    /// The keys whose values each log line shows.
    pub columns: Vec<String>,
    /// Shows the log lines just before and after this time.
    pub around: Option<Time>,
    /// The id of the log line that is open in full.
    pub line: Option<String>,
    /// Whether to group: the Logs tab then shows patterns, and the other tabs show the outliers among requests.
    pub group: bool,
    pub trace: Option<TraceId>,
    pub compare: Option<CompareTarget>,
    pub span: Option<SpanId>,
    pub spans: Option<SpanList>,
    /// How many spans of the `spans` list, or how many incidents, come before the first one drawn.
    pub skip: Option<usize>,
    pub deployment: Option<DeploymentId>,
    pub evidence: Option<EvidenceId>,
    /// Opens the Run action dialog, on the action of this name if there is one.
    pub action: Option<String>,
    pub incidents: IncidentFilter,
    pub audit: AuditFilter,
    pub report: ReportView,
    pub board: BoardView,
}

impl View {
    /// The most rows that a list shows.
    pub const MAX_LIMIT: usize = 800;

    pub fn at(place: Place) -> View {
        View {
            place,
            ..View::default()
        }
    }

    /// Returns the view of the same subject, service and window on `tab`, with nothing else selected.
    pub fn on_tab(&self, tab: Tab) -> View {
        View {
            tab,
            service: self.service.clone(),
            environment: self.environment.clone(),
            window: self.window,
            last: self.last,
            board: BoardView {
                variables: self.board.variables.clone(),
                ..BoardView::default()
            },
            ..View::at(self.place.clone())
        }
    }

    /// Returns the view on `tab` for a link within a page. Unlike a tool's focus, it keeps the chosen baseline.
    pub fn linked_to(&self, tab: Tab) -> View {
        View {
            baseline: self.baseline,
            ..self.on_tab(tab)
        }
    }

    /// Returns the view on `tab` as [`View::linked_to`] does, but keeps the search filters for a person who comes back
    /// to them.
    pub fn switched_to(&self, tab: Tab) -> View {
        // No log has these keys, and a click on an endpoint puts one there without the person typing it.
        let applies = |key: &str| {
            tab != Tab::Logs
                || tab == self.tab
                || ![ENDPOINT_KEY, DEPENDENCY_KEY, NAME_KEY].contains(&key)
        };
        let mut filter = self.filter.clone();
        filter.0.retain(|matcher| applies(&matcher.key));
        View {
            query: self.query.clone(),
            level: self.level,
            status: self.status,
            min_duration_ms: self.min_duration_ms,
            max_duration_ms: self.max_duration_ms,
            sort: self.sort,
            filter,
            group_by: self.group_by.clone().filter(|key| applies(key)),
            columns: self.columns.clone(),
            paused: self.paused && tab == Tab::Logs,
            ..self.linked_to(tab)
        }
    }

    /// Returns the start of the same search, as the base of a link that changes it.
    pub fn refined(&self) -> View {
        // On the Traces tab it is the open trace, and on the Logs tab a condition.
        let trace = self.trace.filter(|_| self.tab == Tab::Logs);
        View {
            metric: self.metric.clone(),
            order: self.order,
            reversed: self.reversed,
            group: self.group && self.tab == Tab::Logs,
            trace,
            ..self.switched_to(self.tab)
        }
    }

    /// Returns the search for what has, or with [`Operator::NotEqual`] lacks, a key's value.
    pub fn narrowed_to(&self, key: &str, operator: Operator, value: &str) -> View {
        let mut view = self.refined();
        view.filter = view.filter.with(Matcher::new(key, operator, value));
        // Or else any span without the key would bring the trace back.
        if self.tab == Tab::Traces && operator == Operator::NotEqual {
            view.filter = view.filter.with(Matcher::new(key, operator, ""));
        }
        // One group is all that would be left.
        view.group_by
            .take_if(|grouped| grouped == key && operator == Operator::Equal);
        view
    }

    /// Returns the view of another window, or with none that of the page's own.
    pub fn with_window(&self, window: Option<Window>) -> View {
        View {
            window,
            last: None,
            paused: false,
            cursor: None,
            around: None,
            line: None,
            evidence: None,
            ..self.clone()
        }
    }

    /// Returns the window that was chosen, if one was.
    pub fn chosen_window(&self, now: Time) -> Option<Window> {
        self.window.or(self.last.map(|it| Window::ending(now, it)))
    }

    /// Returns the same search with another trace open, or with none.
    pub fn with_trace(&self, trace: Option<TraceId>) -> View {
        View {
            trace,
            compare: None,
            span: None,
            spans: None,
            skip: None,
            evidence: None,
            ..self.clone()
        }
    }
}
