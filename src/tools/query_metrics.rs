//! Returns one metric of a service over a window.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sitrep_model::results::{MetricGroup, MetricResult, SamplePoint};
use sitrep_model::{
    Annotations, Filter, GivenTime, MINUTE, Metric, OTHER_VALUES, Permission, Result, Series,
    Signal, Stats, Tab, View, format, thinned,
};
use sitrep_telemetry::{GroupChoice, GroupSeries, Grouped, Selection};

use super::answer::Answer;
use super::arguments::KeyName;
use super::context::Context;
use super::figures::{gap_warning, rounded};
use super::selection::{DEFAULT_GROUPS, VALUE_CHARACTERS};
use super::tool::{READ_ONLY, Tool};
use crate::telemetry::{KeyScope, Measure};

const SAMPLE_POINTS: usize = 18;
const SAMPLE_POINTS_BESIDE_GROUPS: usize = 6;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct QueryMetrics {
    /// The service's name.
    pub service: String,
    /// error_rate (percent), p50_latency, p95_latency, p99_latency (ms), db_latency (p95, ms), request_rate (a minute), or any ingested metric's name.
    #[schemars(with = "String")]
    pub metric: Metric,
    /// Matchers on any attribute, all of which hold: http.route="/cart", http.response.status_code>=500. Also != =~ !~ (regex) > < <=.
    #[schemars(with = "Option<String>")]
    pub filter: Option<Filter>,
    /// One key, such as http.route, service.version or k8s.pod.name. Returns the ten groups with the highest figure.
    pub group_by: Option<KeyName>,
    /// Start: RFC 3339 with an offset, or such as now-15m. Default: the window selected in the page.
    #[schemars(with = "Option<String>")]
    pub from: Option<GivenTime>,
    /// End: RFC 3339 with an offset, or now.
    #[schemars(with = "Option<String>")]
    pub to: Option<GivenTime>,
}

impl Tool for QueryMetrics {
    type Output = MetricResult;

    const NAME: &'static str = "query_metrics";
    const TITLE: &'static str = "Chart a metric";
    const DESCRIPTION: &'static str = "Returns one metric of a service over a time window, and shows its chart: the \
        minimum, the maximum, the figure over the whole window (mean), the latest value, and a few points with the peaks. \
        It can be filtered and grouped by any attribute, as for errors by route or CPU by pod. \
        stats is null where there is no data, which is not the same as zero.";
    const ANNOTATIONS: Annotations = READ_ONLY;
    const PERMISSION: Permission = Permission::Read;

    async fn run(self, context: &Context) -> Result<Answer<MetricResult>> {
        let Context { sitrep, clock, .. } = context;
        let service = context.service(&self.service).await?;
        let chosen = context.chosen_window(self.from, self.to)?;
        let window = context.query_window(chosen);
        let focus = View {
            metric: Some(self.metric.clone()),
            filter: self.filter.unwrap_or_default(),
            group_by: self.group_by.map(|key| key.0),
            ..context.focus(Tab::Metrics, Some(&service.name), chosen)
        };
        let selection = &Selection::new(&focus.filter, focus.group_by.as_deref())?;
        let measure = Measure {
            selection,
            ..Measure::of(&service, &self.metric)
        };
        let choice = GroupChoice::Largest(DEFAULT_GROUPS);
        let telemetry = &sitrep.telemetry;
        let Grouped { all, groups } = telemetry
            .grouped_series(clock.data_time, measure, window, choice)
            .await?;
        let points = match focus.group_by {
            Some(_) => SAMPLE_POINTS_BESIDE_GROUPS,
            None => SAMPLE_POINTS,
        };
        let sample = thinned(&all.points, points);
        let stats = all.stats();
        let result = MetricResult {
            service: service.name.clone(),
            metric: self.metric.clone(),
            unit: all.unit.clone(),
            stats: stats.map(rounded_stats),
            groups: (focus.group_by.as_ref()).map(|_| groups.iter().map(group_row).collect()),
            sample: sample
                .iter()
                .map(|&(time, value)| SamplePoint {
                    time,
                    value: rounded(value),
                })
                .collect(),
            step_minutes: all.step / MINUTE,
            minutes_with_data: all.covered() / MINUTE,
            computed_from: all.overall.is_some().then(|| all.basis.clone()),
            provisional_from: all.provisional_from.filter(|_| stats.is_some()),
        };

        let scope = KeyScope {
            metric: &self.metric,
            ..context.key_scope(Some(&service), Signal::Metrics, window)
        };
        let values = groups.iter().map(|group| group.value.as_str());
        let hint = telemetry.unknown_key_hint(scope, selection, stats.is_some(), values);
        let hint = match (hint.await?, stats) {
            (Some(hint), _) => Some(hint),
            (None, Some(_)) => gap_warning(&all),
            (None, None) => {
                let otherwise = if focus.filter.is_empty() {
                    "This metric has no data in that window."
                } else {
                    "Nothing matched the filter in that window."
                };
                let hint = context.empty_hint(Some(&service.name), window, otherwise);
                Some(hint.await?)
            }
        };
        let summary = format!(
            "{} of {}{}: {}",
            self.metric.label(),
            service.name,
            focus.filter.clause(),
            figures(&all, &groups, focus.group_by.as_deref())
        );
        let has_rest = groups.iter().any(|group| group.value == OTHER_VALUES);
        Ok(Answer::new(result, summary, focus)
            .with_query(all.window, has_rest || sample.len() < all.points.len())
            .with_source(&all.source)
            .with_hint(hint))
    }
}

fn figures(all: &Series, groups: &[GroupSeries], key: Option<&str>) -> String {
    let Some(Stats { mean, last, .. }) = all.stats() else {
        return "no data".to_owned();
    };
    let value = |figure| format::value(figure, &all.unit);
    let highest = groups
        .iter()
        .find(|group| !group.value.is_empty() && group.series.overall != Some(0.0));
    match (key, highest) {
        (Some(key), Some(highest)) => format!(
            "{} overall. By {key}, {} is highest: {}",
            value(mean),
            format::clip_middle(&highest.value, 60),
            format::value_or_none(highest.series.overall, &all.unit)
        ),
        _ => match all.ended_at() {
            Some(end) => format!(
                "{} overall, no data after {} UTC",
                value(mean),
                format::near(end, all.window.to)
            ),
            None => format!("{} overall, latest {}", value(mean), value(last)),
        },
    }
}

fn rounded_stats(stats: Stats) -> Stats {
    Stats {
        min: rounded(stats.min),
        max: rounded(stats.max),
        mean: rounded(stats.mean),
        last: rounded(stats.last),
    }
}

fn group_row(group: &GroupSeries) -> MetricGroup {
    MetricGroup {
        value: format::clip_middle(&group.value, VALUE_CHARACTERS),
        stats: group.series.stats().map(rounded_stats),
        count: group.count.and_then(sitrep_model::finite).map(rounded),
    }
}
