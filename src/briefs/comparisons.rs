//! Compares logs, requests and traces with what was usual.

use std::collections::HashSet;

use sitrep_analysis::profile::Traces;
use sitrep_analysis::{compare, outliers, patterns};
use sitrep_model::{
    CompareTarget, DAY, Environment, HOUR, MINUTE, Outliers, Patterns, Problem, Result, Sample,
    Span, Time, Trace, TraceComparison, TraceId, Window,
};
use sitrep_telemetry::{LogQuery, Selection};
use tokio::task::spawn_blocking;

use super::service::Briefs;

fn requests_to<'a>(sample: &'a Sample, service: &str, selection: &Selection) -> Vec<&'a Span> {
    let own = || {
        sample
            .spans
            .iter()
            .filter(|span| span.resource.service == service)
    };
    // As in a search, any of the service's spans can make its trace match.
    let matching = own().filter(|span| selection.matches(*span));
    let traces: HashSet<TraceId> = matching.map(|span| span.trace_id).collect();
    own()
        .filter(|span| span.entry && traces.contains(&span.trace_id))
        .collect()
}

impl Briefs {
    /// Groups logs into patterns, and compares them with `baseline`, or else with the calm before the window.
    pub async fn log_patterns(
        &self,
        now: Time,
        environment: &Environment,
        query: LogQuery,
        baseline: Option<Window>,
    ) -> Result<Patterns> {
        if query.trace_id.is_some() {
            return Err(Problem::invalid(
                "One trace's logs cannot be grouped",
                "Leave out the trace, or the grouping.",
            ));
        }
        let baseline = match baseline {
            Some(chosen) => chosen,
            None => {
                self.baseline_for(now, environment, query.window, query.service.as_deref())
                    .await?
            }
        };
        let telemetry = &self.telemetry;
        let (during, before) = tokio::try_join!(
            telemetry.count_logs(environment, query.clone()),
            telemetry.count_logs(
                environment,
                LogQuery {
                    window: baseline,
                    ..query.clone()
                }
            ),
        )?;
        // A filter picks the patterns to show. Whether they changed is judged among all that the service logged.
        let mut unfiltered = None;
        if query.text.is_some() || query.level.is_some() || !query.selection.tests.is_empty() {
            let count_all = |window| {
                telemetry.count_logs(
                    environment,
                    LogQuery {
                        service: query.service.clone(),
                        ..LogQuery::all_in(window)
                    },
                )
            };
            unfiltered = Some(tokio::try_join!(
                count_all(query.window),
                count_all(baseline)
            )?);
        }
        let mine = move || match &unfiltered {
            Some((all_during, all_before)) => {
                patterns::mine([&during, &before], [all_during, all_before])
            }
            None => patterns::mine([&during, &before], [&during, &before]),
        };
        spawn_blocking(mine).await.map_err(Problem::internal)
    }

    pub async fn outliers(
        &self,
        now: Time,
        environment: &Environment,
        service: &str,
        selection: Selection,
        window: Window,
    ) -> Result<Outliers> {
        let baseline = self
            .baseline_for(now, environment, window, Some(service))
            .await?;
        let (during, before) = tokio::try_join!(
            self.sample(now, environment, window, Some(service), false),
            self.sample(now, environment, baseline, Some(service), false),
        )?;
        let service = service.to_owned();
        let find = move || {
            let current = requests_to(&during, &service, &selection);
            let earlier = requests_to(&before, &service, &selection);
            let slow_above = outliers::slow_above(&current, &earlier);
            let mut items = outliers::find(&current, slow_above);
            let mut with_baseline = None;
            // Where all of the window is alike, what sets it apart can only show against the time before.
            if items.is_empty() && !earlier.is_empty() {
                items = outliers::find(&[current.as_slice(), &earlier].concat(), slow_above);
                with_baseline = Some(baseline);
            }
            Outliers {
                requests: outliers::share(&current, slow_above),
                service,
                slow_above,
                with_baseline,
                items,
            }
        };
        spawn_blocking(find).await.map_err(Problem::internal)
    }

    pub async fn compare_trace(
        &self,
        now: Time,
        environment: &Environment,
        trace: &Trace,
        with: CompareTarget,
    ) -> Result<TraceComparison> {
        let other = match with {
            CompareTarget::Trace(id) => self.telemetry.trace(environment, id).await?,
            CompareTarget::Typical => self.typical_trace(now, environment, trace).await?,
        };
        Ok(compare::compare(trace, &other))
    }

    /// Finds a healthy trace of the same request. It looks first in the calm before the trace, since in an outage
    /// even the successful requests are slow.
    async fn typical_trace(
        &self,
        now: Time,
        environment: &Environment,
        trace: &Trace,
    ) -> Result<Trace> {
        let around = Window::ending(trace.summary.start + MINUTE, 5 * MINUTE);
        let service = trace.summary.service.as_str();
        let calm = self
            .baseline_for(now, environment, around, Some(service))
            .await?;
        for window in [
            calm,
            around.earlier(DAY).widened(HOUR),
            around.widened(HOUR),
        ] {
            let sample = self
                .sample(now, environment, window, Some(service), false)
                .await?;
            let candidates = spawn_blocking(|| Traces::from(sample).traces)
                .await
                .map_err(Problem::internal)?;
            if let Some(typical) = compare::typical(trace, candidates) {
                return Ok(typical);
            }
        }
        let message = "No successful trace of the same request was found in the hours around it, or a day earlier";
        Err(Problem::not_found(
            message,
            "Give another trace's id to compare with.",
        ))
    }
}
