//! Random telemetry as a plain list, and random filters that are evaluated on it without any of the product's code.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use super::super::conformance::otlp::{
    HALF_PAST, SERVER, Sender, every, gauge, histogram, service,
};
use crate::testing::{attributes, failed, log, span, with};

pub const SERVICES: [&str; 2] = ["front", "back"];
pub const METERED: &str = "metered";
pub const GAUGE: &str = "backlog";

/// Each key with its values. Many would break a query that they were spliced into.
const OWN_KEYS: [(&str, &[&str]); 4] = [
    (
        "http.route",
        &["/cart", "/cart/{id}", "/Cart", "/a.b", "/aXb"],
    ),
    ("retries", &["0", "3", "12", "-1", "2.5", "many"]),
    (
        "user_id",
        &[
            "o'hara",
            "say \"hi\"",
            "back\\slash",
            "100%_",
            "a, b",
            "{x:String}",
            "日本",
            "two\nlines",
        ],
    ),
    ("zone", &["a", "b"]),
];
const PODS: [(&str, &str); 3] = [("pod-1", "a"), ("pod-2", "c"), ("pod-10", "")];
const NAMES: [&str; 3] = ["GET /cart", "POST /cart", "work"];
type Meaning = fn(&str) -> bool;
/// Each with what it means, for the whole of a value.
const PATTERNS: [(&str, Meaning); 7] = [
    ("/cart", |it| it == "/cart"),
    ("/cart.*", |it| it.starts_with("/cart")),
    ("(?i)/cart", |it| it.eq_ignore_ascii_case("/cart")),
    ("/a\\.b|a|", |it| matches!(it, "/a.b" | "a" | "")),
    (".+", |it| !it.is_empty()),
    (".*['\"\\\\].*", |it| it.contains(['\'', '"', '\\'])),
    ("pod-\\d", |it| matches!(it, "pod-1" | "pod-2")),
];

#[derive(Clone, Debug)]
pub struct Record {
    pub service: &'static str,
    /// Its own attributes, over those of its resource.
    pub values: BTreeMap<&'static str, &'static str>,
    /// The trace of a span, or the message of a log.
    pub id: u64,
    pub is_error: bool,
    /// A stream's requests in a minute, and its gauge's level.
    pub amount: i64,
}

impl Record {
    pub fn value(&self, key: &str) -> &'static str {
        self.values.get(key).copied().unwrap_or_default()
    }
}

#[derive(Default)]
pub struct Plain {
    pub spans: Vec<Record>,
    pub logs: Vec<Record>,
    pub streams: Vec<Record>,
    pub documents: Vec<Value>,
}

/// Returns a record, its own attributes, and its pod.
fn draw(
    rng: &mut Rng,
    service: &'static str,
    id: u64,
) -> (Record, Vec<(&'static str, &'static str)>, usize) {
    let mut own = Vec::new();
    for (key, values) in OWN_KEYS {
        if rng.u8(..4) > 0 {
            own.push((key, *rng.choice(values).unwrap()));
        }
    }
    let pod = rng.usize(..PODS.len());
    let mut values = BTreeMap::from([("service.instance.id", PODS[pod].0), ("zone", PODS[pod].1)]);
    values.extend(own.iter().copied());
    let record = Record {
        service,
        values,
        id,
        is_error: rng.u8(..4) == 0,
        amount: 60 * rng.i64(1..50),
    };
    (record, own, pod)
}

fn sender(name: &str, pod: usize) -> Sender {
    match PODS[pod] {
        (id, "") => service(name).pod(id),
        (id, zone) => service(name).pod(id).with("zone", zone),
    }
}

impl Plain {
    /// Traces and logs from 12:30 to 12:40. Times and durations repeat, so that pages end among equal rows.
    pub fn records(seed: u64, ids: std::ops::Range<u64>) -> Plain {
        let rng = &mut Rng::with_seed(seed);
        let mut plain = Plain::default();
        for id in ids {
            let start = (HALF_PAST + 15 * rng.i64(0..40)) * 1_000;
            let mut millis = 100 * rng.i64(2..6);
            for (depth, name) in (0..rng.u64(1..4)).zip(SERVICES.iter().cycle()) {
                let (mut record, own, pod) = draw(rng, name, id);
                let operation = *rng.choice(&NAMES).unwrap();
                record.values.insert("name", operation);
                let fields =
                    json!({ "kind": SERVER, "name": operation, "attributes": attributes(&own) });
                let sent = with(span(id, depth + 1, depth, start, millis), fields);
                let sent = if record.is_error { failed(sent) } else { sent };
                plain.documents.push(sender(name, pod).spans([sent]));
                plain.spans.push(record);
                millis /= 2;
            }
            let name = *rng.choice(&SERVICES).unwrap();
            let (record, own, pod) = draw(rng, name, id);
            let severity = if record.is_error { 17 } else { 9 };
            let fields = json!({ "severityNumber": severity, "attributes": attributes(&own) });
            let sent = with(log(start, &id.to_string()), fields);
            plain.documents.push(sender(name, pod).logs([sent]));
            plain.logs.push(record);
        }
        plain
    }

    /// Adds a service that sends a request histogram and a gauge, and no spans.
    pub fn with_streams(mut self, seed: u64) -> Plain {
        let rng = &mut Rng::with_seed(seed);
        for id in 0..24 {
            let (mut record, mut own, pod) = draw(rng, METERED, id);
            let status = if record.is_error { "500" } else { "200" };
            own.push(("http.response.status_code", status));
            record.values.insert("http.response.status_code", status);
            if self.streams.iter().any(|it| it.values == record.values) {
                continue;
            }
            let schedule = every(60, 0);
            let requests = schedule.requests(&own, [record.amount, 0, 0]);
            let levels = schedule.values(&own, record.amount as f64);
            self.documents.push(sender(METERED, pod).metrics([
                histogram("http.server.request.duration", "s", &[requests]),
                gauge(GAUGE, &[levels]),
            ]));
            self.streams.push(record);
        }
        self
    }
}

#[derive(Debug)]
struct Condition {
    key: &'static str,
    operator: &'static str,
    value: &'static str,
}

impl Condition {
    fn holds(&self, record: &Record) -> bool {
        let found = record.value(self.key);
        let matches = || {
            PATTERNS
                .iter()
                .any(|(text, is)| *text == self.value && is(found))
        };
        let numbers = found
            .parse::<f64>()
            .ok()
            .zip(self.value.parse::<f64>().ok());
        match self.operator {
            "=" => found == self.value,
            "!=" => found != self.value,
            "=~" => matches(),
            "!~" => !matches(),
            ">" => numbers.is_some_and(|(found, bound)| found > bound),
            ">=" => numbers.is_some_and(|(found, bound)| found >= bound),
            "<" => numbers.is_some_and(|(found, bound)| found < bound),
            _ => numbers.is_some_and(|(found, bound)| found <= bound),
        }
    }
}

#[derive(Debug)]
pub struct Question {
    conditions: Vec<Condition>,
    pub group_by: &'static str,
}

impl Question {
    /// Takes its keys and values from the records, so that most filters match some.
    pub fn about(records: &[Record], rng: &mut Rng) -> Question {
        let pair = |rng: &mut Rng| {
            let values = &rng.choice(records).unwrap().values;
            let (key, value) = rng.choice(values).unwrap();
            (*key, *value)
        };
        let condition = |rng: &mut Rng| {
            let (key, value) = pair(rng);
            let operators = ["=", "=", "!=", "!=", "=~", "!~", "!~", ">", ">=", "<", "<="];
            let operator = rng.choice(operators).unwrap();
            let (key, value) = match operator {
                "=" | "!=" if rng.u8(..6) == 0 => (key, ""),
                "=" | "!=" => (key, value),
                "=~" | "!~" => (key, rng.choice(PATTERNS).unwrap().0),
                _ => ("retries", rng.choice(["0", "2.5", "3", "-1"]).unwrap()),
            };
            Condition {
                key,
                operator,
                value,
            }
        };
        Question {
            conditions: (0..rng.u8(..3)).map(|_| condition(rng)).collect(),
            group_by: pair(rng).0,
        }
    }

    pub fn filter(&self) -> String {
        let text = |it: &Condition| format!("{}{}{}", it.key, it.operator, json!(it.value));
        Vec::from_iter(self.conditions.iter().map(text)).join(", ")
    }

    pub fn selects(&self, record: &Record) -> bool {
        self.conditions.iter().all(|it| it.holds(record))
    }
}
