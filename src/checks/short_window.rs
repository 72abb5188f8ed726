//! A service's figures in a window of seconds. Rollups are by the minute, so these come from the spans.

use std::collections::HashSet;

use sitrep_model::{
    Environment, Filter, MINUTE, Metric, Result, Share, Span, TimeDelta, TraceId, Window,
};
use sitrep_otlp::conventions::{OperationKind, adjusted_count};
use sitrep_telemetry::{SampleQuery, Selection, TraceQuery};

use crate::telemetry::Telemetry;

/// A window shorter than this has too few whole minutes.
pub const SHORT_WINDOW: TimeDelta = TimeDelta::minutes(2);
const SPANS_SAMPLED: usize = 20_000;

pub fn per_minute(count: f64, length: TimeDelta) -> f64 {
    count * MINUTE.nanos() as f64 / length.nanos() as f64
}

pub(super) struct Requests {
    /// The failures among the requests that the sampled spans stand for.
    pub failures: Share,
    /// The p50, the p95 and the p99, unless no request matches the filter.
    percentiles: [Option<TimeDelta>; 3],
    per_minute: f64,
}

impl Requests {
    /// Reads a service's requests that match a filter. Returns `None` unless each half of the window has some with its keys.
    pub async fn read(
        telemetry: &Telemetry,
        environment: &Environment,
        service: &str,
        filter: &Filter,
        window: Window,
    ) -> Result<Option<Requests>> {
        let sample = telemetry.sample(
            environment,
            SampleQuery {
                window,
                favoured: Some(service.to_owned()),
                spans: SPANS_SAMPLED,
                with_logs: false,
                with_probes: true,
            },
        );
        let count = telemetry.search_traces(
            environment,
            TraceQuery {
                service: Some(service.to_owned()),
                ..TraceQuery::all_in(window)
            },
        );
        let (sample, traces) = tokio::try_join!(sample, count)?;

        let of_service = || {
            sample
                .spans
                .iter()
                .filter(|span| span.resource.service == service)
        };
        let mut requests: Vec<&Span> = of_service()
            .filter(|span| span.entry && window.contains(span.start))
            .collect();
        let serves =
            |span: &&Span| OperationKind::of_span(span) != Some(OperationKind::OutgoingCall);
        if requests.iter().any(serves) {
            requests.retain(serves);
        }
        let selection = Selection::new(filter, None)?;
        let with_keys = Selection::having(selection.keys());
        requests.retain(|span| selection.matches(*span) || with_keys.matches(*span));
        let middle = window.from + window.length() / 2;
        let fills_both_halves = |requests: &[&Span]| {
            let in_second_half = requests.iter().filter(|span| span.start >= middle).count();
            0 < in_second_half && in_second_half < requests.len()
        };
        if !fills_both_halves(&requests) {
            return Ok(None);
        }
        requests.retain(|span| selection.matches(*span));

        // The traces are counted. The sample says only how many requests a trace has.
        let sampled_traces: HashSet<TraceId> = of_service().map(|span| span.trace_id).collect();
        let weight = |span: &&Span| adjusted_count(&span.attributes);
        let all: f64 = requests.iter().map(weight).sum();
        let failed: f64 = requests.iter().filter(|span| span.failed).map(weight).sum();
        let requests_per_trace = all / sampled_traces.len() as f64;
        let per_minute = per_minute(traces.total as f64 * requests_per_trace, window.length());
        // A few matches at one moment have a rate, but say nothing of how the rest of the window went.
        if !fills_both_halves(&requests) {
            return Ok(Some(Requests {
                failures: Share::default(),
                percentiles: [None; 3],
                per_minute,
            }));
        }
        requests.sort_by_key(|span| span.duration);
        let percentile = |percent: f64| {
            let mut so_far = 0.0;
            let found = requests.iter().find(|span| {
                so_far += weight(span);
                100.0 * so_far >= percent * all
            });
            found.map(|span| span.duration)
        };
        Ok(Some(Requests {
            failures: Share {
                bad: failed.round() as usize,
                of: all.round() as usize,
            },
            percentiles: [50.0, 95.0, 99.0].map(percentile),
            per_minute,
        }))
    }

    /// Returns the metric's figure, unless requests alone cannot give it.
    pub fn figure(&self, metric: &Metric) -> Option<f64> {
        let Share { bad, of } = self.failures;
        let [p50, p95, p99] = self.percentiles.map(|it| it.map(TimeDelta::as_millis_f64));
        match metric {
            Metric::ErrorRate => (of > 0).then(|| 100.0 * bad as f64 / of as f64),
            Metric::P50Latency => p50,
            Metric::P95Latency => p95,
            Metric::P99Latency => p99,
            Metric::RequestRate => Some(self.per_minute),
            Metric::DbLatency | Metric::Ingested(_) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::*;

    #[tokio::test]
    async fn probes_and_polls_are_no_requests_and_sampling_is_weighted() {
        let live = Fixture::empty().await;
        let each_ten_seconds = |first: u64, fields: serde_json::Value| {
            (0..6).map(move |n| with(span(first + n, 1, 0, n as i64 * 10_000, 5), fields.clone()))
        };
        let all = each_ten_seconds(10, json!({ "kind": 2, "status": { "code": 2 } }))
            .chain(each_ten_seconds(
                20,
                json!({ "kind": 2, "traceState": "ot=th:c" }),
            ))
            .chain(each_ten_seconds(
                30,
                json!({ "kind": 2, "name": "GET /healthz" }),
            ))
            .chain(each_ten_seconds(40, json!({ "kind": 3 })));
        live.send(spans("api", all)).await;
        let window = Window::ending(NOON + MINUTE, MINUTE);
        let read = Requests::read(
            &live.sitrep.telemetry,
            &Environment::unnamed(),
            "api",
            &Filter::NONE,
            window,
        )
        .await;
        let requests = read.unwrap().unwrap();
        assert_eq!(requests.figure(&Metric::RequestRate), Some(30.0));
        assert_eq!(requests.figure(&Metric::ErrorRate), Some(20.0));
    }

    #[tokio::test]
    async fn one_matching_request_has_a_rate_but_no_error_rate() {
        let live = Fixture::empty().await;
        let request = |n: u64| span(n + 1, 1, 0, n as i64 * 10_000, 5);
        let payment = with(request(0), json!({ "name": "pay" }));
        live.send(spans("api", (1..6).map(request).chain([payment])))
            .await;
        let window = Window::ending(NOON + MINUTE, MINUTE);
        let (environment, filter) = (Environment::unnamed(), "name=pay".parse().unwrap());
        let read = Requests::read(&live.sitrep.telemetry, &environment, "api", &filter, window);
        let requests = read.await.unwrap().unwrap();
        assert_eq!(requests.figure(&Metric::RequestRate), Some(1.0));
        assert_eq!(requests.figure(&Metric::ErrorRate), None);
    }
}
