//! Compares a metric in one window with a baseline.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sitrep_model::results::PeriodComparison;
use sitrep_model::{
    Annotations, DAY, Filter, GivenTime, Metric, Permission, Problem, Result, Signal, Tab, Time,
    View, Window, format, ratio,
};
use sitrep_telemetry::Selection;

use super::answer::Answer;
use super::context::Context;
use super::figures::{gap_warning, rounded};
use super::tool::{READ_ONLY, Tool};
use crate::telemetry::{KeyScope, Measure};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ComparePeriods {
    /// The service's name.
    pub service: String,
    /// error_rate (percent), p50_latency, p95_latency, p99_latency (ms), db_latency (p95, ms), request_rate (a minute), or any ingested metric's name.
    #[schemars(with = "String")]
    pub metric: Metric,
    /// Matchers on any attribute, all of which hold: http.route="/cart", http.response.status_code>=500. Also != =~ !~ (regex) > < <=.
    #[schemars(with = "Option<String>")]
    pub filter: Option<Filter>,
    /// Start: RFC 3339 with an offset, or such as now-15m. Default: the window selected in the page.
    #[schemars(with = "Option<String>")]
    pub from: Option<GivenTime>,
    /// End: RFC 3339 with an offset, or now.
    #[schemars(with = "Option<String>")]
    pub to: Option<GivenTime>,
    /// Start of the baseline: RFC 3339 with an offset, or such as now-1d. Default: the same window a day earlier.
    #[schemars(with = "Option<String>")]
    pub baseline_from: Option<GivenTime>,
    /// End of the baseline. With only one end given, the baseline is as long as the window.
    #[schemars(with = "Option<String>")]
    pub baseline_to: Option<GivenTime>,
}

impl Tool for ComparePeriods {
    type Output = PeriodComparison;

    const NAME: &'static str = "compare_periods";
    const TITLE: &'static str = "Compare with a baseline";
    const DESCRIPTION: &'static str = "Compares one metric of a service in a time window with a baseline period, by \
        default the same window a day earlier, and overlays the two on its chart. Returns both figures and their \
        ratio. Use it to tell what is abnormal from what is merely busy, or to compare before and after a change.";
    const ANNOTATIONS: Annotations = READ_ONLY;
    const PERMISSION: Permission = Permission::Read;

    async fn run(self, context: &Context) -> Result<Answer<PeriodComparison>> {
        let Context { sitrep, clock, .. } = context;
        let service = context.service(&self.service).await?;
        let chosen = context.chosen_window(self.from, self.to)?;
        let window = context.query_window(chosen);
        let chosen_baseline = self.chosen_baseline(clock.data_time, window)?;
        let baseline_window = chosen_baseline.unwrap_or(window.earlier(DAY));
        let filter = self.filter.unwrap_or_default();
        let selection = &Selection::new(&filter, None)?;
        let measure = Measure {
            selection,
            ..Measure::of(&service, &self.metric)
        };
        let telemetry = &sitrep.telemetry;
        let (current, baseline) = tokio::try_join!(
            telemetry.series_of(clock.data_time, measure, window),
            telemetry.series_of(clock.data_time, measure, baseline_window)
        )?;
        let ratio = ratio(current.overall, baseline.overall);
        let unit = if current.overall.is_some() {
            &current.unit
        } else {
            &baseline.unit
        };
        let result = PeriodComparison {
            service: service.name.clone(),
            metric: self.metric.clone(),
            unit: unit.clone(),
            current: current.overall.map(rounded),
            baseline: baseline.overall.map(rounded),
            ratio: ratio.map(rounded),
            baseline_window: baseline.window,
            computed_from: current.overall.is_some().then(|| current.basis.clone()),
        };

        let scope = KeyScope {
            metric: &self.metric,
            ..context.key_scope(Some(&service), Signal::Metrics, window)
        };
        let has_matches = current.overall.is_some();
        let unknown_key = telemetry
            .unknown_key_hint(scope, selection, has_matches, std::iter::empty())
            .await?;
        let hint = if unknown_key.is_some() {
            unknown_key
        } else if current.overall.is_none() {
            Some(
                context
                    .empty_hint(Some(&service.name), window, "The window has no data.")
                    .await?,
            )
        } else if baseline.overall.is_none() {
            let stored = context
                .empty_hint(Some(&service.name), baseline_window, "")
                .await?;
            Some(format!(
                "The baseline has no data, so give baseline_from and baseline_to. {}",
                stored.trim()
            ))
        } else if current.basis != baseline.basis {
            Some(format!("The baseline is computed from {}.", baseline.basis))
        } else if ratio.is_none() {
            Some("The baseline is zero, so there is no ratio.".to_owned())
        } else {
            gap_warning(&current)
        };
        let summary = format!(
            "{} of {}{}: {}, baseline {}{}",
            self.metric.label(),
            service.name,
            filter.clause(),
            format::value_or_none(current.overall, unit),
            format::value_or_none(baseline.overall, unit),
            ratio
                .map(|ratio| format!(" ({})", format::multiple(ratio)))
                .unwrap_or_default(),
        );
        let focus = View {
            metric: Some(self.metric),
            baseline: chosen_baseline,
            filter,
            ..context.focus(Tab::Metrics, Some(&service.name), chosen)
        };
        Ok(Answer::new(result, summary, focus)
            .with_query(current.window, false)
            .with_source(&current.source)
            .with_hint(hint))
    }
}

impl ComparePeriods {
    /// Returns the baseline that the arguments name. With only one end given, it is as long as `window`.
    fn chosen_baseline(&self, now: Time, window: Window) -> Result<Option<Window>> {
        let resolve = |given: Option<GivenTime>| given.map(|it| it.resolve(now));
        let baseline = match (resolve(self.baseline_from), resolve(self.baseline_to)) {
            (None, None) => return Ok(None),
            (Some(from), Some(to)) => Window { from, to },
            (Some(from), None) => Window {
                from,
                to: from + window.length(),
            },
            (None, Some(to)) => Window::ending(to, window.length()),
        };
        if baseline.from >= baseline.to {
            return Err(Problem::invalid(
                "The baseline is empty",
                "baseline_from must be before baseline_to.",
            ));
        }
        Ok(Some(baseline))
    }
}
