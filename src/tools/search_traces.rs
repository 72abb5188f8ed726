//! Finds traces, and the attribute values that set bad requests apart.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sitrep_model::results::{OutlierRow, OutlierSummary, TraceRow, TraceSearchResult};
use sitrep_model::{
    Annotations, Filter, GivenTime, MILLISECOND, Outlier, Outliers, Permission, Problem, Result,
    Signal, Tab, TraceOrder, TraceStatus, TraceSummary, View, format,
};
use sitrep_telemetry::TraceQuery;

use super::answer::Answer;
use super::arguments::{Amount, KeyName, Limit};
use super::context::Context;
use super::figures::rounded_millis;
use super::selection::{ROWS_BESIDE_GROUPS, groups, paging, selection_summary, turn_page};
use super::tool::{READ_ONLY, Tool};
use crate::telemetry::Search;

const DEFAULT_LIMIT: usize = 7;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SearchTraces {
    /// Only traces in which this service took part. Default: all.
    pub service: Option<String>,
    /// A trace is an error if any of its spans failed.
    pub status: Option<TraceStatus>,
    /// Only traces that took at least this long.
    pub min_duration_ms: Option<Amount>,
    /// Only traces that took less than this.
    pub max_duration_ms: Option<Amount>,
    /// Matchers that one span (of the service) must all meet: user.id="u42", http.response.status_code>=500, name=~"GET .*". Also != !~ > < <=.
    #[schemars(with = "Option<String>")]
    pub filter: Option<Filter>,
    /// One key, such as http.route, service.version or exception.type. Returns how many traces have each of its commonest values.
    pub group_by: Option<KeyName>,
    /// Default: slowest.
    pub sort: Option<TraceOrder>,
    /// Start: RFC 3339 with an offset, or such as now-15m. Default: the window selected in the page.
    #[schemars(with = "Option<String>")]
    pub from: Option<GivenTime>,
    /// End: RFC 3339 with an offset, or now.
    #[schemars(with = "Option<String>")]
    pub to: Option<GivenTime>,
    /// How many traces, and groups, to return. Default 7.
    pub limit: Option<Limit>,
    /// The next_cursor of a call with the same other arguments, for the rows after its last.
    pub cursor: Option<String>,
    /// Also return the attribute values (version, zone, pod, route) that set the service's failing or slow requests apart.
    pub group: Option<bool>,
}

impl SearchTraces {
    pub fn outliers_of(service: &str) -> SearchTraces {
        SearchTraces {
            service: Some(service.to_owned()),
            group: Some(true),
            ..SearchTraces::default()
        }
    }
}

impl Tool for SearchTraces {
    type Output = TraceSearchResult;

    const NAME: &'static str = "search_traces";
    const TITLE: &'static str = "Search traces";
    const DESCRIPTION: &'static str = "Finds the traces that began in a time window by service, status, duration and any attribute, \
        and lists them. Returns how many match and the slowest or newest of them. Traces may be sampled, so their number is \
        not the number of requests.";
    const ANNOTATIONS: Annotations = READ_ONLY;
    const PERMISSION: Permission = Permission::Read;

    async fn run(self, context: &Context) -> Result<Answer<TraceSearchResult>> {
        let Context {
            sitrep,
            clock,
            subject,
            ..
        } = context;
        let searched = context.searched_service(self.service.as_deref()).await?;
        let service = searched.as_ref().map(|service| service.name.as_str());
        let chosen = context.chosen_window(self.from, self.to)?;
        let mut window = context.query_window(chosen);
        let mut focus = View {
            status: self.status,
            min_duration_ms: self.min_duration_ms.map(|least| least.0),
            max_duration_ms: self.max_duration_ms.map(|most| most.0),
            filter: self.filter.unwrap_or_default(),
            group_by: self.group_by.map(|key| key.0),
            sort: self.sort.unwrap_or_default(),
            group: self.group == Some(true),
            ..context.focus(Tab::Traces, service, chosen)
        };
        let after = turn_page(self.cursor, &mut focus, service, &mut window)?;
        let limit = self.limit.map(|limit| limit.0 as usize);
        let rows = match focus.group_by {
            Some(_) => ROWS_BESIDE_GROUPS,
            None => DEFAULT_LIMIT,
        };
        let view = &focus;
        let search = Search { view, service };
        let query = TraceQuery {
            after,
            limit: limit.unwrap_or(rows),
            ..search.traces(window)?
        };
        let selection = query.selection.clone();
        let found = sitrep
            .telemetry
            .search_traces(context.environment(), query)
            .await?;
        let mut result = TraceSearchResult {
            total: found.total,
            groups: groups(view, &found, limit),
            distinct_values: view.group_by.as_ref().map(|_| found.groups.values()),
            traces: found.items.iter().map(trace_row).collect(),
            outliers: None,
        };
        let paging = paging("traces", search, window, &found);
        let scope = context.key_scope(searched.as_ref(), Signal::Traces, window);
        let hint = context.search_hint(scope, &selection, &found).await?;

        let summary = if view.group {
            let Some(service) = service.or(subject.service.as_deref()) else {
                return Err(Problem::invalid(
                    "Grouping traces needs a service",
                    "Give a service with group.",
                ));
            };
            let outliers = sitrep
                .briefs
                .outliers(
                    clock.data_time,
                    context.environment(),
                    service,
                    selection,
                    window,
                )
                .await?;
            result.outliers = Some(outlier_summary(&outliers));
            match outliers.items.first() {
                Some(Outlier {
                    key,
                    value,
                    with,
                    without,
                    ..
                }) => {
                    format!(
                        "{} of {service}'s requests with {key}={} fail or are slow, compared with {} of the rest",
                        with.percent(),
                        format::clip_middle(value, 60),
                        without.percent()
                    )
                }
                None => format!("No attribute stands out in {service}'s failed or slow requests"),
            }
        } else {
            let noun = if view.status == Some(TraceStatus::Error) {
                "failed trace"
            } else {
                "trace"
            };
            let slowest = found
                .items
                .first()
                .filter(|_| {
                    view.sort == TraceOrder::Slowest && view.filter.is_empty() && after.is_none()
                })
                .map(|trace| format!(", slowest {}", format::latency(trace.duration)));
            format!(
                "{}{}{}",
                format::count(found.total, noun),
                slowest.unwrap_or_default(),
                selection_summary(view, &result.groups)
            )
        };
        Ok(Answer::new(result, summary, focus)
            .with_query(window, found.partial || found.total > found.items.len())
            .with_source(context.source_of(Signal::Traces))
            .with_paging(paging)
            .with_hint(hint)
            .with_budget_raised(self.limit.is_some()))
    }
}

fn trace_row(trace: &TraceSummary) -> TraceRow {
    TraceRow {
        trace_id: trace.trace_id,
        duration_ms: rounded_millis(trace.duration),
        status: trace.status,
        service: trace.service.clone(),
        name: format::clip_middle(&trace.name, 120),
        time: trace.start.floor(MILLISECOND),
    }
}

fn outlier_summary(outliers: &Outliers) -> OutlierSummary {
    let row = |outlier: &Outlier| OutlierRow {
        key: outlier.key.clone(),
        value: format::clip_middle(&outlier.value, 80),
        with: outlier.with,
        without: outlier.without,
        only_before_and_after: outlier.only_before_and_after,
        trace_id: outlier.example,
    };
    OutlierSummary {
        requests: outliers.requests,
        slow_above_ms: rounded_millis(outliers.slow_above),
        counted_with_baseline: outliers.with_baseline,
        values: outliers.items.iter().map(row).collect(),
    }
}
