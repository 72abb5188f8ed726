//! The keys that records have: for completion, for `get_service`, and to say what a misspelt key may have meant.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use sitrep_model::{
    Attributes, DEPENDENCY_KEY, ENDPOINT_KEY, Environment, Group, INSTANCE_KEY, Metric, NAME_KEY,
    Result, Service, ServiceId, Signal, Time, Window,
};
use sitrep_otlp::conventions::{KIND_KEY, Key, LEVEL_KEY, Labelled};
use sitrep_telemetry::{GroupChoice, LogQuery, Selection, SeriesQuery, TraceQuery};

use super::limits::{Deadline, tolerate_source_error};
use super::service::{Measure, Telemetry};

/// Words in the keys that an investigation turns to first, in that order.
const TELLING: [&str; 12] = [
    "route",
    "status",
    "service.version",
    "exception.type",
    "error.type",
    "user",
    "customer",
    "tenant",
    "pod",
    "zone",
    "operation",
    "method",
];
/// Words in the keys whose values differ without saying anything.
const NOISE: [&str; 8] = [
    "port",
    "stack",
    "code.",
    "telemetry.",
    "process.",
    "thread",
    "agent",
    "tracestate",
];
/// How alike two keys must be, from 0 to 1, for one to be suggested for the other.
const ALIKE: f64 = 0.6;
const NOT_ATTRIBUTES: [&str; 4] = ["status", "error", "duration", "duration_ms"];
const KEYS_SUGGESTED: usize = 8;

/// The records whose keys are asked about.
#[derive(Clone, Copy)]
pub(crate) struct KeyScope<'a> {
    pub now: Time,
    pub environment: &'a Environment,
    /// `None` stands for all services.
    pub service: Option<&'a Service>,
    pub signal: Signal,
    /// The metric, if the signal is metrics.
    pub metric: &'a Metric,
    pub window: Window,
}

impl<'a> KeyScope<'a> {
    /// Returns the scope of one service's metric, in the hour before `end`.
    pub fn of_metric(
        now: Time,
        service: &'a Service,
        metric: &'a Metric,
        end: Time,
    ) -> KeyScope<'a> {
        KeyScope {
            now,
            environment: &service.environment,
            service: Some(service),
            signal: Signal::Metrics,
            metric,
            window: Window::ending(end, sitrep_model::HOUR),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct KeySummary {
    pub key: String,
    /// Its values in a sample of the records. It is empty for a key that Sitrep derives.
    pub values: BTreeSet<String>,
    /// Whether it tells some records of the sample from others.
    pub is_telling: bool,
}

fn summarise(sample: Vec<Attributes>) -> Vec<KeySummary> {
    let records = sample.len();
    let mut by_key: BTreeMap<String, (usize, BTreeSet<String>)> = BTreeMap::new();
    for (key, value) in sample.into_iter().flatten() {
        if !key.is_empty() && !value.is_empty() {
            let (count, values) = by_key.entry(key).or_default();
            *count += 1;
            values.insert(value);
        }
    }
    // Prometheus has the same attributes with underscores.
    let dotted = by_key.keys().filter(|key| key.contains('.'));
    let twins: BTreeSet<String> = dotted.map(|key| key.replace('.', "_")).collect();
    by_key.retain(|key, _| !twins.contains(key));
    let mut ranked = Vec::new();
    for (key, (count, values)) in by_key {
        let dotted = key.replace('_', ".");
        let is_noise = NOISE
            .iter()
            .any(|word| key.contains(word) && !key.contains("status"));
        let place = TELLING.iter().position(|word| dotted.contains(word));
        let varies = values.len() > 1 || count < records && place.is_some();
        // The few requests of another version may be missing from a sample.
        let is_telling = !is_noise && (varies || dotted == "service.version");
        let rank = (!is_telling, place.unwrap_or(TELLING.len()), Reverse(count));
        let summary = KeySummary {
            key,
            values,
            is_telling,
        };
        ranked.push((rank, summary));
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, summary)| summary).collect()
}

/// Lists the keys that every record of the scope can have.
fn derived_keys(scope: KeyScope) -> &'static [&'static str] {
    match scope.signal {
        Signal::Traces => &[
            ENDPOINT_KEY,
            INSTANCE_KEY,
            NAME_KEY,
            KIND_KEY,
            DEPENDENCY_KEY,
        ],
        Signal::Logs => &[LEVEL_KEY, INSTANCE_KEY],
        Signal::Metrics if scope.metric.is_derived() => &[ENDPOINT_KEY, INSTANCE_KEY, NAME_KEY],
        Signal::Metrics => &[INSTANCE_KEY],
    }
}

/// Finds the key that is most like `wanted`, if any is like it. `route` is like `http.route`.
fn nearest<'a>(wanted: &str, keys: &'a [KeySummary]) -> Option<&'a str> {
    let plain = |key: &str| key.to_lowercase().replace(['_', '-'], ".");
    let wanted = plain(wanted);
    let likeness = |summary: &'a KeySummary| {
        let key = plain(&summary.key);
        let mut likeness = strsim::normalized_damerau_levenshtein(&wanted, &key);
        if key.strip_suffix(".name") == Some(&wanted) {
            likeness = likeness.max(ALIKE + 0.3);
        } else if wanted.len() > 2 && key.contains(&wanted) {
            likeness = likeness.max(ALIKE + 0.2);
        }
        (likeness, summary.key.as_str())
    };
    // Of two that are as alike, the last counts, and that should be the more telling.
    let all = keys.iter().rev().map(likeness);
    let (likeness, key) = all.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (likeness >= ALIKE).then_some(key)
}

fn has_key(keys: &[KeySummary], key: &Key) -> bool {
    let present = |it: &KeySummary| (it.key.clone(), "1".to_owned());
    let record = Labelled {
        attributes: &keys.iter().map(present).collect(),
        resource: &Vec::new(),
    };
    !key.value_in(&record).is_empty()
}

impl Telemetry {
    async fn attribute_sample(&self, scope: KeyScope<'_>) -> Result<Vec<Attributes>> {
        let services = match scope.service {
            Some(service) => vec![service.clone()],
            None => self.reporting_services(scope.environment).await?,
        };
        let ids: Vec<ServiceId> = services.iter().flat_map(|it| it.ids.clone()).collect();
        let mut window = scope.window;
        let seen = services
            .iter()
            .filter_map(Service::dates)
            .reduce(Window::union);
        match seen.filter(|seen| seen.overlaps(window)) {
            Some(seen) => window.to = window.to.min(seen.to),
            None => return Ok(Vec::new()),
        }
        let sources = self.sources();
        if scope.signal != Signal::Metrics {
            return sources.record_attributes(scope.signal, &ids, window).await;
        }
        let query = SeriesQuery::new(&ids, scope.metric, window, scope.now);
        let mut sample = sources.stream_attributes(query).await?;
        if scope.metric.is_derived() {
            let of_spans = sources.record_attributes(Signal::Traces, &ids, window);
            sample.extend(tolerate_source_error(of_spans.await)?.unwrap_or_default());
        }
        Ok(sample)
    }

    /// Lists the keys in a sample of the records, the most telling first.
    pub(crate) async fn keys(&self, scope: KeyScope<'_>) -> Result<Vec<KeySummary>> {
        let mut keys = summarise(self.attribute_sample(scope).await?);
        let derived = derived_keys(scope);
        keys.retain(|it| !derived.contains(&it.key.as_str()));
        let place = keys.iter().take_while(|it| it.is_telling).count();
        let summary = |key: &&str| KeySummary {
            key: (*key).to_owned(),
            values: BTreeSet::new(),
            is_telling: false,
        };
        keys.splice(place..place, derived.iter().map(summary));
        Ok(keys)
    }

    /// Returns whether any record is selected, and the `limit` largest groups. A metric's groups have no counts.
    pub(crate) async fn tally(
        &self,
        scope: KeyScope<'_>,
        selection: Selection,
        limit: usize,
    ) -> Result<(bool, Vec<Group>)> {
        let KeyScope {
            environment,
            window,
            ..
        } = scope;
        let service = scope.service.map(|it| it.name.clone());
        if scope.signal == Signal::Logs {
            let query = LogQuery {
                service,
                selection,
                ..LogQuery::all_in(window)
            };
            let found = self.search_logs(environment, query).await?;
            return Ok((found.total > 0, found.groups.largest(limit)));
        }
        let Some(service) = scope.service.filter(|_| scope.signal == Signal::Metrics) else {
            let query = TraceQuery {
                service,
                selection,
                ..TraceQuery::all_in(window)
            };
            let found = self.search_traces(environment, query).await?;
            return Ok((found.total > 0, found.groups.largest(limit)));
        };
        let measure = Measure {
            selection: &selection,
            ..Measure::of(service, scope.metric)
        };
        let choice = GroupChoice::Largest(limit);
        let grouped = self
            .grouped_series(scope.now, measure, window, choice)
            .await?;
        let groups = grouped.groups.into_iter().map(|group| Group {
            value: group.value,
            ..Group::default()
        });
        Ok((grouped.all.overall.is_some(), groups.collect()))
    }

    /// Says which key of a selection no record has, and what may have been meant. `values` are those of the result's
    /// groups. Keys that the result shows to exist are not looked for.
    pub(crate) async fn unknown_key_hint(
        &self,
        scope: KeyScope<'_>,
        selection: &Selection,
        has_matches: bool,
        mut values: impl Iterator<Item = &str> + Send,
    ) -> Result<Option<String>> {
        let tests = selection.tests.iter();
        let doubtful = tests.filter(|test| !has_matches || test.holds(""));
        let mut doubtful: Vec<&Key> = doubtful.map(|test| &test.key).collect();
        let valueless = selection
            .group_by
            .as_ref()
            .filter(|_| values.all(str::is_empty));
        doubtful.extend(valueless);
        if doubtful.is_empty() {
            return Ok(None);
        }
        // A hint is not worth the result that it goes with.
        let hint = Deadline::for_hints().bound(self.first_unknown(scope, doubtful));
        let unknown = tolerate_source_error(hint.await)?.unwrap_or_default();
        let elsewhere = valueless.filter(|_| has_matches).map(|key| {
            format!(
                "None of the matches has the key {:?}. Others may have it: try all services, or fewer conditions.",
                key.name
            )
        });
        Ok(unknown.or(elsewhere))
    }

    async fn first_unknown(
        &self,
        scope: KeyScope<'_>,
        doubtful: Vec<&Key>,
    ) -> Result<Option<String>> {
        let keys = self.keys(scope).await?;
        let sampled = Vec::from_iter(keys.iter().filter(|it| !it.values.is_empty()).cloned());
        if sampled.is_empty() {
            return Ok(None);
        }
        for key in doubtful {
            if has_key(&sampled, key) || self.tally(scope, Selection::having([key]), 0).await?.0 {
                continue;
            }
            let (records, other_signal) = match scope.signal {
                Signal::Logs => ("log", Signal::Traces),
                Signal::Metrics if !scope.metric.is_derived() => ("series", Signal::Traces),
                Signal::Metrics => ("request metric or span", Signal::Logs),
                Signal::Traces => ("span", Signal::Logs),
            };
            let of = scope.service.map(|it| format!(" of {}", it.name));
            let of = of.unwrap_or_default();
            let name = &key.name;
            let mut hint = format!("No {records}{of} has the key {name:?} in that window.");
            let others = Vec::from_iter(keys.iter().filter(|it| it.key != *name).cloned());
            let elsewhere = KeyScope {
                signal: other_signal,
                ..scope
            };
            let elsewhere = tolerate_source_error(self.attribute_sample(elsewhere).await)?;
            let elsewhere = summarise(elsewhere.unwrap_or_default());
            if scope.signal == Signal::Traces && NOT_ATTRIBUTES.contains(&name.as_str()) {
                hint += " A trace's status and duration have conditions of their own, beside the filter.";
            } else if let Some(near) = nearest(name, &others) {
                hint += &format!(" Did you mean {near}?");
            } else if let Some(near) = nearest(name, &elsewhere) {
                hint += &format!(" The {} have {near}.", other_signal.name());
            } else {
                let some = others.iter().take(KEYS_SUGGESTED).map(|it| it.key.as_str());
                hint += &format!(" Its keys include {}.", Vec::from_iter(some).join(", "));
            }
            return Ok(Some(hint));
        }
        Ok(None)
    }
}
