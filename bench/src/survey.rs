//! Draws the questions from the data itself, as it is written.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use fastrand::Rng;
use sitrep_model::{MINUTE, TraceId};
use sitrep_otlp::wire::{KeyValue, LogRecord, Span};

use crate::plan::{Kind, Plan, Question};

const SERVICES_ASKED: usize = 8;
const TRACES_ASKED: usize = 20;
const TEXTS_ASKED: usize = 8;
const TEXT_LENGTH: usize = 12;
const LOGS_OF_A_TRACE: usize = 100;
const SEARCH_MINUTES: i64 = 15;
const SERIES_MINUTES: i64 = 60;
const ROUTE_KEY: &str = "http.route";
const POD_KEY: &str = "k8s.pod.name";
const USER_KEY: &str = "user.id";

/// An even sample of a stream of unknown length.
struct Sample<T> {
    seen: usize,
    kept: Vec<T>,
}

impl<T> Sample<T> {
    fn new() -> Sample<T> {
        Sample {
            seen: 0,
            kept: Vec::new(),
        }
    }

    fn offer(&mut self, rng: &mut Rng, size: usize, item: impl FnOnce() -> T) {
        self.seen += 1;
        if self.kept.len() < size {
            self.kept.push(item());
        } else if let Some(slot) = self.kept.get_mut(rng.usize(..self.seen)) {
            *slot = item();
        }
    }
}

/// Looks at the data as it is written. Times are in minutes since 1970.
pub struct Survey {
    rng: Rng,
    pub spans: usize,
    logs: usize,
    batches: usize,
    minutes: BTreeSet<i64>,
    spans_by_minute: BTreeMap<i64, BTreeMap<String, usize>>,
    roots: Sample<(i64, TraceId)>,
    logged_traces: Sample<(i64, TraceId)>,
    messages: Sample<(i64, String)>,
    routed_services: BTreeSet<String>,
    users: Sample<(i64, Attribute)>,
    log_attributes: Sample<(i64, Attribute)>,
}

type Attribute = (String, String);

fn text_attribute(pair: &KeyValue) -> Option<Attribute> {
    let value = pair.value.as_ref()?.string_value.clone()?;
    (!value.is_empty()).then(|| (pair.key.clone(), value))
}

fn minute(nanos: u64) -> i64 {
    nanos.cast_signed() / MINUTE.nanos()
}

impl Survey {
    pub fn new(seed: u64) -> Survey {
        Survey {
            rng: Rng::with_seed(seed),
            spans: 0,
            logs: 0,
            batches: 0,
            minutes: BTreeSet::new(),
            spans_by_minute: BTreeMap::new(),
            roots: Sample::new(),
            logged_traces: Sample::new(),
            messages: Sample::new(),
            routed_services: BTreeSet::new(),
            users: Sample::new(),
            log_attributes: Sample::new(),
        }
    }

    pub fn add_spans(&mut self, service: &str, spans: &[Span]) {
        self.batches += 1;
        self.spans += spans.len();
        for same_minute in
            spans.chunk_by(|a, b| minute(a.start_time_unix_nano) == minute(b.start_time_unix_nano))
        {
            let minute = minute(same_minute[0].start_time_unix_nano);
            self.minutes.insert(minute);
            *self
                .spans_by_minute
                .entry(minute)
                .or_default()
                .entry(service.to_owned())
                .or_default() += same_minute.len();
            for pair in same_minute.iter().flat_map(|span| &span.attributes) {
                if pair.key == ROUTE_KEY && !self.routed_services.contains(service) {
                    self.routed_services.insert(service.to_owned());
                }
                if pair.key == USER_KEY
                    && let Some(user) = text_attribute(pair)
                {
                    self.users
                        .offer(&mut self.rng, TEXTS_ASKED, || (minute, user));
                }
            }
            let roots = same_minute
                .iter()
                .filter(|span| span.parent_span_id.is_empty());
            for id in roots.filter_map(|span| TraceId::from_bytes(&span.trace_id)) {
                self.roots
                    .offer(&mut self.rng, TRACES_ASKED, || (minute, id));
            }
        }
    }

    pub fn add_logs(&mut self, logs: &[LogRecord]) {
        self.batches += 1;
        self.logs += logs.len();
        for log in logs {
            let minute = minute(log.time_unix_nano);
            self.minutes.insert(minute);
            if let Some(id) = TraceId::from_bytes(&log.trace_id) {
                self.logged_traces
                    .offer(&mut self.rng, TRACES_ASKED, || (minute, id));
            }
            for attribute in log.attributes.iter().filter_map(text_attribute) {
                self.log_attributes
                    .offer(&mut self.rng, TEXTS_ASKED, || (minute, attribute));
            }
            let message = log
                .body
                .as_ref()
                .and_then(|body| body.string_value.as_deref());
            if let Some(message) =
                message.filter(|text| text.is_ascii() && text.len() >= TEXT_LENGTH)
            {
                self.messages
                    .offer(&mut self.rng, TEXTS_ASKED, || (minute, message.to_owned()));
            }
        }
    }

    fn spans_by_service(&self, first: i64, minutes: i64) -> BTreeMap<&str, usize> {
        let mut totals = BTreeMap::new();
        for (service, spans) in self
            .spans_by_minute
            .range(first..first + minutes)
            .flat_map(|(_, counts)| counts)
        {
            *totals.entry(service.as_str()).or_default() += spans;
        }
        totals
    }

    pub fn finish(mut self) -> Result<Plan> {
        let spans_in = |first, minutes| {
            self.spans_by_service(first, minutes)
                .into_values()
                .sum::<usize>()
        };
        let busiest_hour = self
            .spans_by_minute
            .keys()
            .min_by_key(|first| Reverse(spans_in(**first, SERIES_MINUTES)));
        let hour = *busiest_hour.context("the data holds no spans")?;
        let (first, last) = (
            self.minutes.first().map_or(hour, |m| *m),
            self.minutes.last().map_or(hour, |m| *m),
        );
        let mut services: Vec<_> = self
            .spans_by_service(hour, SERIES_MINUTES)
            .into_iter()
            .collect();
        services.sort_by_key(|(_, spans)| Reverse(*spans));
        let services: Vec<String> = services
            .iter()
            .take(SERVICES_ASKED)
            .map(|(name, _)| (*name).to_owned())
            .collect();
        // Searches start at minutes with spans, spread over the hour.
        let starts = self
            .spans_by_minute
            .range(hour..=hour + SERIES_MINUTES - SEARCH_MINUTES);
        let starts: Vec<i64> = starts.map(|(minute, _)| *minute).collect();
        let start = |turn: usize| starts[turn * starts.len() / services.len()];
        let hour_around = |minute: i64| first + (minute - first) / SERIES_MINUTES * SERIES_MINUTES;

        let mut questions = Vec::new();
        for kind in [Kind::Series, Kind::Comparison, Kind::Slowest, Kind::Failed] {
            for (turn, service) in services.iter().enumerate() {
                let question = match kind {
                    Kind::Series => Question::new(kind, hour, SERIES_MINUTES),
                    Kind::Comparison => {
                        Question::new(kind, hour + SERIES_MINUTES / 2, SERIES_MINUTES / 2)
                    }
                    _ => Question::new(kind, start(turn), SEARCH_MINUTES),
                };
                questions.push(Question {
                    service: (kind != Kind::Failed).then(|| service.clone()),
                    ..question
                });
            }
        }
        for (kind, sample) in [
            (Kind::Trace, &self.roots),
            (Kind::TraceLogs, &self.logged_traces),
        ] {
            for (minute, id) in &sample.kept {
                let question = Question::new(kind, hour_around(*minute), SERIES_MINUTES);
                questions.push(Question {
                    trace_id: Some(*id),
                    limit: LOGS_OF_A_TRACE,
                    ..question
                });
            }
        }
        for (minute, message) in &self.messages.kept {
            // Cut anywhere, so that some texts are common and some rare, and few are whole words.
            let text = message[self.rng.usize(..=message.len() - TEXT_LENGTH)..][..TEXT_LENGTH]
                .to_ascii_uppercase();
            let question = Question::new(Kind::LogSearch, hour_around(*minute), SERIES_MINUTES);
            questions.push(Question {
                text: Some(text.trim().to_owned()),
                ..question
            });
        }
        let routed = Vec::from_iter(self.routed_services.iter().take(SERVICES_ASKED).cloned());
        for (kind, key, asked) in [
            (Kind::RouteLatency, ROUTE_KEY, &routed),
            (Kind::PodErrors, POD_KEY, &services),
        ] {
            questions.extend(asked.iter().map(|service| Question {
                service: Some(service.clone()),
                key: Some(key.to_owned()),
                ..Question::new(kind, hour, SERIES_MINUTES)
            }));
        }
        for (kind, sample) in [
            (Kind::UserTraces, &self.users),
            (Kind::AttributeLogs, &self.log_attributes),
        ] {
            questions.extend(sample.kept.iter().map(|(minute, (key, value))| Question {
                key: Some(key.clone()),
                value: Some(value.clone()),
                ..Question::new(kind, hour_around(*minute), SERIES_MINUTES)
            }));
        }
        // Whole hours, so that no copy of the data reaches into a window that is asked about.
        let minutes = (last.max(hour + SERIES_MINUTES - 1) - first) / SERIES_MINUTES
            * SERIES_MINUTES
            + SERIES_MINUTES;
        Ok(Plan {
            spans: self.spans,
            logs: self.logs,
            traces: self.roots.seen,
            services: self.spans_by_service(first, minutes).len(),
            batches: self.batches,
            minutes,
            questions,
        })
    }
}
