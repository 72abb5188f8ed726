//! Writes a scenario's requests, logs and figures as OTLP, the way instrumented services would.

use std::collections::BTreeMap;

use sitrep_model::{Level, MILLISECOND, MINUTE, Release, Time, TimeDelta};
use sitrep_otlp::wire::{self, text_attributes};

use super::histogram::BOUNDS;
use super::rng::Rng;
use super::span_spec::SpanSpec;

const SPAN_KIND_INTERNAL: i32 = 1;
const SPAN_KIND_SERVER: i32 = 2;
const SPAN_KIND_CLIENT: i32 = 3;

/// The requests of one minute that have the same attributes, by the bucket of their duration.
pub struct RequestCounts {
    pub attributes: Vec<(&'static str, &'static str)>,
    pub buckets: Vec<u64>,
}

/// Who sent a request, and how many pods each service had to serve it.
#[derive(Clone, Copy)]
pub struct Traffic {
    pub pods: fn(Time) -> u64,
    /// Gives the attributes of the customer that a number stands for.
    pub customer: fn(u64) -> [(&'static str, String); 2],
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ResourceKey<'a> {
    service: &'static str,
    version: &'a str,
    zone: Option<&'static str>,
    pod: Option<u64>,
}

#[derive(Default)]
struct ResourceRecords {
    spans: Vec<wire::Span>,
    logs: Vec<wire::LogRecord>,
    metrics: BTreeMap<&'static str, wire::Metric>,
}

pub struct OtlpWriter<'a> {
    /// The releases so far, oldest first. They decide each record's `service.version`.
    releases: &'a [Release],
    /// The zone of the span that is being written.
    zone: Option<&'static str>,
    traffic: Option<Traffic>,
    /// The number of the pod whose records are being written.
    pub pod: Option<u64>,
    resources: BTreeMap<ResourceKey<'a>, ResourceRecords>,
}

/// Returns the release of `service` that is live at `time`, and then those before it, newest first.
pub fn releases_until<'a>(
    releases: &'a [Release],
    service: &str,
    time: Time,
) -> impl Iterator<Item = &'a Release> {
    releases
        .iter()
        .rev()
        .filter(move |release| release.service == service && release.time <= time)
}

fn nanos(time: Time) -> u64 {
    time.nanos() as u64
}

impl<'a> OtlpWriter<'a> {
    pub fn new(releases: &'a [Release]) -> OtlpWriter<'a> {
        OtlpWriter {
            releases,
            zone: None,
            traffic: None,
            pod: None,
            resources: BTreeMap::new(),
        }
    }

    /// Makes each trace come from a customer, and pass through one pod of each service.
    pub fn with_traffic(self, traffic: Traffic) -> OtlpWriter<'a> {
        OtlpWriter {
            traffic: Some(traffic),
            ..self
        }
    }

    fn records(&mut self, service: &'static str, time: Time) -> &mut ResourceRecords {
        let version = releases_until(self.releases, service, time)
            .next()
            .map_or("", |release| &release.version);
        self.resources
            .entry(ResourceKey {
                service,
                version,
                zone: self.zone,
                pod: self.pod,
            })
            .or_default()
    }

    pub fn log(
        &mut self,
        service: &'static str,
        time: Time,
        level: Level,
        message: &str,
    ) -> &mut wire::LogRecord {
        self.records(service, time).logs.push_mut(wire::LogRecord {
            time_unix_nano: nanos(time),
            severity_text: level.name().to_uppercase(),
            body: Some(message.into()),
            ..Default::default()
        })
    }

    pub fn trace(&mut self, start: Time, root: &SpanSpec, rng: &mut Rng) {
        let trace_id = [rng.next_u64().to_be_bytes(), rng.next_u64().to_be_bytes()].concat();
        self.span(&trace_id, &[], start, root, rng);
        self.zone = None;
        self.pod = None;
    }

    /// Writes a span and its descendants, and returns the time at which it ends.
    fn span(
        &mut self,
        trace_id: &[u8],
        parent_id: &[u8],
        start: Time,
        spec: &SpanSpec,
        rng: &mut Rng,
    ) -> Time {
        let span_id = rng.next_u64().to_be_bytes().to_vec();
        let self_time =
            TimeDelta::from_nanos((spec.self_ms * MILLISECOND.nanos() as f64).round() as i64);
        // The self time is spread evenly before, between and after the children.
        let child_count = spec.children.len() as i64;
        let gap = self_time / (child_count + 1);
        let mut end = start;
        for child in &spec.children {
            end = self.span(trace_id, &span_id, end + gap, child, rng);
        }
        end = end + (self_time - gap * child_count);

        if spec.is_dropped {
            return end;
        }
        self.zone = spec.zone;
        let (method, route) = spec.name.split_once(' ').unwrap_or_default();
        let status = if spec.failure.is_some() { "500" } else { "200" };
        let attributes = match (spec.statement, spec.peer) {
            (Some(sql), _) => [
                ("db.system.name", "postgresql"),
                ("db.namespace", database_of(spec.service)),
                ("db.query.text", sql),
            ],
            (None, Some(peer)) => [
                ("http.request.method", method),
                ("url.template", route),
                ("server.address", peer),
            ],
            (None, None) => [
                ("http.request.method", method),
                ("http.route", route),
                ("http.response.status_code", status),
            ],
        };
        let mut customer = Vec::new();
        if let Some(traffic) = self.traffic {
            // Drawn from the trace's id, so that they take no number from the scenario's own sequence.
            let draw = |purpose| Rng::of_bytes(trace_id, purpose).next_u64();
            self.pod = Some(draw(spec.service) % (traffic.pods)(start));
            let pairs = (traffic.customer)(draw("customer"));
            customer =
                text_attributes(&pairs.each_ref().map(|(key, value)| (*key, value.as_str())));
        }
        let mut attributes = text_attributes(&attributes);
        if !spec.gen_ai.is_empty() {
            let pairs = spec
                .gen_ai
                .iter()
                .map(|(key, value)| (*key, value.as_str()));
            attributes = text_attributes(&Vec::from_iter(pairs));
        }
        if spec.statement.is_none() {
            attributes.extend(customer.clone());
        }
        if let Some((level, message)) = &spec.log {
            let record = self.log(spec.service, end, *level, message);
            record.attributes = customer;
            record.trace_id = trace_id.to_vec();
            record.span_id = span_id.clone();
        }
        self.records(spec.service, start).spans.push(wire::Span {
            trace_id: trace_id.to_vec(),
            span_id,
            parent_span_id: parent_id.to_vec(),
            name: spec.name.to_owned(),
            kind: if spec.statement.or(spec.peer).is_some() {
                SPAN_KIND_CLIENT
            } else if !spec.gen_ai.is_empty() {
                SPAN_KIND_INTERNAL
            } else {
                SPAN_KIND_SERVER
            },
            start_time_unix_nano: nanos(start),
            end_time_unix_nano: nanos(end),
            attributes,
            status: spec.failure.clone().map(|message| wire::Status {
                message,
                code: wire::STATUS_ERROR,
            }),
            ..Default::default()
        });
        end
    }

    fn metric(
        &mut self,
        service: &'static str,
        minute: Time,
        name: &'static str,
        unit: &str,
    ) -> &mut wire::Metric {
        let empty = || wire::Metric {
            name: name.to_owned(),
            unit: unit.to_owned(),
            ..Default::default()
        };
        self.records(service, minute)
            .metrics
            .entry(name)
            .or_insert_with(empty)
    }

    pub fn gauge(
        &mut self,
        service: &'static str,
        minute: Time,
        name: &'static str,
        unit: &str,
        value: f64,
    ) -> &mut wire::NumberPoint {
        let point = wire::NumberPoint {
            time_unix_nano: nanos(minute + MINUTE / 2),
            as_double: Some(value),
            ..Default::default()
        };
        self.metric(service, minute, name, unit)
            .gauge
            .get_or_insert_default()
            .data_points
            .push_mut(point)
    }

    /// Writes one minute of a duration histogram.
    pub fn durations(
        &mut self,
        service: &'static str,
        minute: Time,
        name: &'static str,
        counts: RequestCounts,
    ) {
        let histogram = self
            .metric(service, minute, name, "s")
            .histogram
            .get_or_insert_default();
        histogram.aggregation_temporality = wire::DELTA;
        histogram.data_points.push(wire::HistogramPoint {
            start_time_unix_nano: nanos(minute),
            time_unix_nano: nanos(minute + MINUTE),
            count: counts.buckets.iter().sum(),
            bucket_counts: counts.buckets,
            explicit_bounds: BOUNDS.to_vec(),
            attributes: text_attributes(&counts.attributes),
            ..Default::default()
        });
    }

    pub fn finish(self) -> wire::Export {
        let mut export = wire::Export::default();
        for (
            ResourceKey {
                service,
                version,
                zone,
                pod,
            },
            ResourceRecords {
                spans,
                logs,
                metrics,
            },
        ) in self.resources
        {
            let pod = pod.map(|number| format!("{service}-{number}"));
            let mut attributes = vec![("service.name", service), ("service.version", version)];
            attributes.extend(zone.map(|zone| ("cloud.availability_zone", zone)));
            attributes.extend(pod.as_deref().map(|pod| ("k8s.pod.name", pod)));
            let resource = || {
                Some(wire::Resource {
                    attributes: text_attributes(&attributes),
                })
            };
            let scope_metrics = vec![wire::ScopeMetrics {
                scope: None,
                metrics: metrics.into_values().collect(),
            }];
            export.resource_spans.push(wire::ResourceSpans {
                resource: resource(),
                scope_spans: vec![wire::ScopeSpans { spans }],
            });
            export.resource_logs.push(wire::ResourceLogs {
                resource: resource(),
                scope_logs: vec![wire::ScopeLogs { log_records: logs }],
            });
            export.resource_metrics.push(wire::ResourceMetrics {
                resource: resource(),
                scope_metrics,
            });
        }
        export
    }
}

fn database_of(service: &str) -> &str {
    service.split('-').next().unwrap_or(service)
}
