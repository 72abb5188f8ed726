//! A client for Prometheus's HTTP API.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use reqwest::{StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;

use super::discovery::KnownServices;
use super::identity::{Labels, ServiceLabels};
use super::template::Template;
use crate::endpoint::{CachePolicy, Endpoint, Request};
use sitrep_model::format::clip;
use sitrep_model::{
    ErrorCode, MILLISECOND, Point, Problem, Result, SECOND, Time, TimeDelta, Window,
};
use sitrep_otlp::Masks;

const MAX_NAMES: usize = 6_000;

pub struct Prometheus {
    pub endpoint: Endpoint,
    pub labels: ServiceLabels,
    pub masks: Masks,
    pub templates: BTreeMap<String, Template>,
    /// The time between two samples of the series that the templates read.
    pub interval: Option<TimeDelta>,
    pub history: TimeDelta,
    /// The window in which the names of metrics are looked for.
    pub recent: Mutex<Window>,
    /// The time of the oldest data, once it has been looked for.
    pub oldest: OnceCell<Option<Time>>,
    pub known: Mutex<KnownServices>,
}

/// The times at which an expression is evaluated: from `first` to `last`, both included.
#[derive(Clone, Copy)]
pub struct Range {
    pub first: Time,
    pub last: Time,
    pub step: TimeDelta,
}

pub struct LabelledSeries {
    pub labels: Labels,
    pub points: Vec<Point>,
}

#[derive(Deserialize)]
struct Reply<T> {
    data: T,
    #[serde(default, rename = "isPartial")]
    is_partial: bool,
    #[serde(default)]
    warnings: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ErrorReply {
    error_type: String,
    error: String,
}

#[derive(Deserialize)]
struct Matrix {
    result: Vec<MatrixSeries>,
}

#[derive(Deserialize)]
struct MatrixSeries {
    metric: Labels,
    /// Each sample's time and value. A native histogram has none.
    #[serde(default)]
    values: Vec<(f64, String)>,
}

#[derive(Deserialize)]
#[serde(tag = "resultType", content = "result", rename_all = "lowercase")]
enum InstantResult {
    Vector(Vec<VectorSample>),
    Scalar((f64, String)),
}

#[derive(Deserialize)]
struct VectorSample {
    metric: Labels,
    /// The time and the value. A native histogram has none.
    value: Option<(f64, String)>,
}

#[derive(Deserialize)]
struct Metadata {
    #[serde(rename = "type")]
    kind: String,
}

/// Reads a time in seconds. Prometheus keeps milliseconds.
pub fn time_of(seconds: f64) -> Time {
    Time::MIN + (seconds * 1e3).round() as i64 * MILLISECOND
}

/// Reads a sample's value. NaN, such as a share of no requests, is none.
fn figure(value: &str) -> Option<f64> {
    value.parse().ok().filter(|value: &f64| value.is_finite())
}

fn seconds(time: Time) -> String {
    (time.nanos() / SECOND.nanos()).to_string()
}

impl Prometheus {
    fn url(&self, path: &str) -> Url {
        let mut url = self.endpoint.url.clone();
        url.set_path(&format!(
            "{}/api/v1/{path}",
            url.path().trim_end_matches('/')
        ));
        url
    }

    /// Builds a POST request, as a query can be longer than a proxy allows a URL to be.
    fn form(&self, path: &str, mut fields: Vec<(&str, String)>) -> Request {
        fields.push(("timeout", self.endpoint.timeout.as_secs().to_string()));
        // Thanos and VictoriaMetrics would otherwise leave out a store that is down, and with it perhaps the errors.
        fields.extend([
            ("partial_response", "false".to_owned()),
            ("deny_partial_response", "1".to_owned()),
        ]);
        Request::Form(
            self.url(path),
            serde_urlencoded::to_string(fields).unwrap_or_default(),
        )
    }

    fn parse_error(&self, status: StatusCode, text: &str) -> Problem {
        match serde_json::from_str::<ErrorReply>(text) {
            Ok(reply) if reply.error_type == "timeout" => self.endpoint.too_large(&format!(
                "could not answer within {} s",
                self.endpoint.timeout.as_secs()
            )),
            // The API gives this limit no error type of its own.
            Ok(reply) if reply.error.contains("too many samples") => self
                .endpoint
                .too_large("would have to read too many samples"),
            Ok(reply) => self.endpoint.failure(
                format!("said: {}", reply.error),
                "`sitrep check` tries each of [prometheus.queries].",
            ),
            Err(_) => self.endpoint.unexpected_reply(status, text),
        }
    }

    fn parse<T: DeserializeOwned>(&self, reply: &[u8]) -> Result<T> {
        let Ok(reply) = serde_json::from_slice::<Reply<T>>(reply) else {
            return Err(self.parse_error(StatusCode::OK, &String::from_utf8_lossy(reply)));
        };
        // A store that could not be read is only a warning. Remarks on the query itself start with "PromQL".
        let warning = reply.warnings.iter().find(|it| !it.starts_with("PromQL"));
        if reply.is_partial || warning.is_some() {
            let detail = warning.map_or(String::new(), |it| format!(" ({})", clip(it, 200)));
            return Err(self.endpoint.failure(
                format!("gave only a part of the answer{detail}"),
                "One of its stores is down.",
            ));
        }
        Ok(reply.data)
    }

    async fn fetch<T: DeserializeOwned>(&self, request: Request, cache: CachePolicy) -> Result<T> {
        let parse_error = |status, text: &str| self.parse_error(status, text);
        self.parse(&self.endpoint.fetch(request, cache, parse_error).await?)
    }

    /// Tries an instant query, which is sent even while the source is down.
    pub async fn probe(&self, expression: &str, now: Time) -> Result<()> {
        let request = self.form(
            "query",
            vec![("query", expression.to_owned()), ("time", seconds(now))],
        );
        let reply = self
            .endpoint
            .send(request, |status, text| self.parse_error(status, text))
            .await?;
        self.parse::<serde::de::IgnoredAny>(&reply).map(drop)
    }

    async fn names(
        &self,
        mut url: Url,
        window: Window,
        cache: CachePolicy,
    ) -> Result<BTreeSet<String>> {
        url.query_pairs_mut()
            .extend_pairs([("start", seconds(window.from)), ("end", seconds(window.to))]);
        let names: Option<Vec<String>> = self.fetch(Request::Get(url), cache).await?;
        Ok(names.into_iter().flatten().take(MAX_NAMES).collect())
    }

    /// Lists the names of the series that these matchers select.
    pub async fn series_names(
        &self,
        matchers: &str,
        window: Window,
        cache: CachePolicy,
    ) -> Result<BTreeSet<String>> {
        let mut url = self.url("label/__name__/values");
        url.query_pairs_mut()
            .append_pair("match[]", &format!("{{{matchers}}}"));
        self.names(url, window, cache).await
    }

    pub async fn label_names(&self, window: Window) -> Result<BTreeSet<String>> {
        self.names(self.url("labels"), window, CachePolicy::Long)
            .await
    }

    /// Checks whether the server knows the metric to be a counter. One that keeps no metadata knows of none.
    pub async fn is_counter(&self, name: &str) -> bool {
        let mut url = self.url("metadata");
        url.query_pairs_mut().append_pair("metric", name);
        let known: Result<BTreeMap<String, Vec<Metadata>>> =
            self.fetch(Request::Get(url), CachePolicy::Long).await;
        let entries = known.unwrap_or_default().remove(name).unwrap_or_default();
        !entries.is_empty() && entries.iter().all(|entry| entry.kind == "counter")
    }

    /// Evaluates an expression at one time.
    pub async fn query(
        &self,
        expression: &str,
        time: Time,
        cache: CachePolicy,
    ) -> Result<BTreeMap<Labels, f64>> {
        let fields = vec![("query", expression.to_owned()), ("time", seconds(time))];
        let samples = match self.fetch(self.form("query", fields), cache).await? {
            InstantResult::Vector(samples) => samples,
            InstantResult::Scalar(value) => vec![VectorSample {
                metric: Labels::new(),
                value: Some(value),
            }],
        };
        let entry = |sample: VectorSample| Some((sample.metric, figure(&sample.value?.1)?));
        Ok(samples.into_iter().filter_map(entry).collect())
    }

    pub async fn query_range(&self, expression: &str, range: Range) -> Result<Vec<LabelledSeries>> {
        let fields = vec![
            ("query", expression.to_owned()),
            ("start", seconds(range.first)),
            ("end", seconds(range.last)),
            ("step", (range.step / SECOND).to_string()),
        ];
        let request = self.form("query_range", fields);
        let matrix: Matrix = self.fetch(request, CachePolicy::Short).await?;
        let point = |(time, value): (f64, String)| Some((time_of(time), figure(&value)?));
        let series = |series: MatrixSeries| LabelledSeries {
            labels: series.metric,
            points: series.values.into_iter().filter_map(point).collect(),
        };
        Ok(matrix.result.into_iter().map(series).collect())
    }

    /// Evaluates an expression that must give at most one series.
    pub async fn single_series(&self, expression: &str, range: Range) -> Result<Vec<Point>> {
        let mut streams = self.query_range(expression, range).await?;
        if streams.len() > 1 {
            let message = format!(
                "That query gives {} series, and a chart takes one",
                streams.len()
            );
            return Err(Problem::new(
                ErrorCode::Unsupported,
                message,
                "Put sum, avg or max around it in [prometheus.queries].",
            ));
        }
        Ok(streams
            .pop()
            .map(|series| series.points)
            .unwrap_or_default())
    }
}
