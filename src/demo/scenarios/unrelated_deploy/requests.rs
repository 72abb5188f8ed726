//! One minute of requests. Every one is traced, so the figures come from spans.

use sitrep_model::{Level, MINUTE, SECOND, ScenarioId, Time, TimeDelta};

use sitrep_otlp::wire::text_attributes;

use super::cluster;
use super::parameters::Parameters;
use crate::demo::scenarios::cast::{Cast, ZONES};
use crate::demo::scenarios::otlp::OtlpWriter;
use crate::demo::scenarios::rng::Rng;
use crate::demo::scenarios::span_spec::{Query, SpanSpec};

const BASELINE_ERROR_PERCENT: f64 = 0.3;

/// Builds the requests of one minute.
struct RequestBuilder<'a> {
    parameters: &'a Parameters,
    /// The scenario whose fault is active in this minute.
    fault: Option<ScenarioId>,
    drained_zone: Option<&'static str>,
    rng: Rng,
}

pub fn write(writer: &mut OtlpWriter, parameters: &Parameters, start: Time, is_fixed: bool) {
    let has_begun = start >= parameters.fault_at;
    let fault = (has_begun && !is_fixed).then_some(parameters.id);
    let drained_zone =
        (is_fixed && parameters.id == ScenarioId::BadZone).then_some(parameters.cast.bad_zone);
    let mut builder = RequestBuilder {
        parameters,
        fault,
        drained_zone,
        rng: Rng::new(start, &["requests", &parameters.seed]),
    };
    let Cast {
        web,
        api,
        payments,
        stock,
        users,
        ..
    } = parameters.cast;
    // Scaling the service does not make the extra traffic go away.
    let load = if has_begun && parameters.id == ScenarioId::TrafficSpike {
        3.0 + 2.0 * parameters.severity
    } else {
        1.0
    };
    for _ in 0..(parameters.requests_per_minute * load * builder.rng.between(0.85, 1.15)) as usize {
        let request = builder.request();
        let offset = builder
            .rng
            .between(0.0, (MINUTE - 3 * SECOND).nanos() as f64) as i64;
        writer.trace(
            start + TimeDelta::from_nanos(offset),
            &request,
            &mut builder.rng,
        );
    }
    for (service, idle) in [
        (web, 0.08),
        (api, 0.11),
        (payments, 0.06),
        (stock, 0.31),
        (users, 0.05),
    ] {
        let is_silent = builder.is_down(service) || builder.is_dropped(service);
        if !is_silent {
            let scaled = is_fixed && service == stock;
            let used = f64::min(if scaled { idle } else { idle * load }, 0.96)
                * builder.rng.between(0.96, 1.04);
            writer.gauge(service, start, "container.cpu.utilization", "1", used);
            if parameters.id == ScenarioId::FailedRollout {
                write_pods(writer, parameters, service, start, used);
            }
        }
    }
    if parameters.id == ScenarioId::FailedRollout {
        write_nodes(writer, web, start);
    }
}

/// Writes what the kubelets say of their nodes, as a Collector beside `service` would.
fn write_nodes(writer: &mut OtlpWriter, service: &'static str, minute: Time) {
    for (name, load) in cluster::NODES.into_iter().zip([0.9, 1.3, 0.8]) {
        for (metric, unit, value) in [
            ("k8s.node.cpu.usage", "{cpu}", load),
            ("k8s.node.memory.working_set", "By", load * 5e9),
        ] {
            let point = writer.gauge(service, minute, metric, unit, value);
            point.attributes = text_attributes(&[("k8s.node.name", name)]);
        }
    }
}

/// Writes what the kubelet says of a service's pods.
fn write_pods(
    writer: &mut OtlpWriter,
    parameters: &Parameters,
    service: &'static str,
    minute: Time,
    cpu_share: f64,
) {
    let is_new = service == parameters.cast.api && minute >= parameters.deployed_at;
    let names = cluster::pod_names(service, if is_new { "v1.8" } else { "v1.7" });
    for (name, factor) in names.iter().zip([1.0, 0.9]) {
        let cpu = factor * cpu_share * cluster::CPU_LIMIT;
        let memory = factor * (140.0 + 700.0 * cpu_share) * 1024.0 * 1024.0;
        for (metric, unit, value) in [
            ("k8s.pod.cpu.usage", "{cpu}", cpu),
            ("k8s.pod.memory.working_set", "By", memory),
        ] {
            let point = writer.gauge(service, minute, metric, unit, value);
            point.attributes = text_attributes(&[("k8s.pod.name", name)]);
        }
    }
}

impl RequestBuilder<'_> {
    fn is_down(&self, service: &str) -> bool {
        matches!(
            self.fault,
            Some(ScenarioId::DependencyOutage | ScenarioId::FailedRollout)
        ) && service == self.parameters.cast.payments
    }

    fn is_dropped(&self, service: &str) -> bool {
        self.fault == Some(ScenarioId::TelemetryGap) && service == self.parameters.cast.api
    }

    fn zone(&mut self) -> &'static str {
        let serving: Vec<&str> = ZONES
            .into_iter()
            .filter(|zone| Some(*zone) != self.drained_zone)
            .collect();
        serving[self.rng.next_u64() as usize % serving.len()]
    }

    /// Decides whether the fault hits a request. The chance goes from `low` to `high` percent with the severity.
    fn fault_hits(&mut self, low: f64, high: f64) -> bool {
        self.rng
            .chance(low + (high - low) * self.parameters.severity)
    }

    fn span(
        &mut self,
        service: &'static str,
        zone: &'static str,
        name: &'static str,
        typical_ms: f64,
    ) -> SpanSpec {
        let self_ms = typical_ms * (0.7 + 1.3 * self.rng.between(0.0, 1.0).powi(3));
        SpanSpec {
            service,
            name,
            self_ms,
            zone: Some(zone),
            is_dropped: self.is_dropped(service),
            ..SpanSpec::default()
        }
    }

    /// Builds the server's span of a request, in a random zone. Its first child is `query`.
    fn handler(&mut self, service: &'static str, name: &'static str, query: Query) -> SpanSpec {
        let zone = self.zone();
        let mut query = SpanSpec {
            statement: Some(query.sql),
            ..self.span(service, zone, query.span_name, 8.0)
        };
        let mut handler = self.span(service, zone, name, 12.0);
        let Cast {
            api,
            stock,
            bad_zone,
            ..
        } = self.parameters.cast;
        let fault = self.fault;
        match fault {
            Some(ScenarioId::TrafficSpike) if service == stock => {
                handler.self_ms *= 30.0;
                if self.fault_hits(10.0, 25.0) {
                    handler.fail("Too many requests are waiting, so this one was shed");
                }
            }
            Some(ScenarioId::BadZone)
                if service == api && zone == bad_zone && self.fault_hits(45.0, 90.0) =>
            {
                query.self_ms = self.rng.between(1_000.0, 1_020.0);
                query.fail("Connection to the database timed out after 1000 ms");
            }
            Some(ScenarioId::ConfigChange) if service == api && self.fault_hits(15.0, 40.0) => {
                query.self_ms = self.rng.between(2_000.0, 2_010.0);
                query.fail(
                    "Timeout after 2000 ms waiting for a database connection (5 of 5 in use)",
                );
            }
            _ if self.rng.chance(BASELINE_ERROR_PERCENT) => query.fail("Deadlock detected"),
            _ => {}
        }
        handler.add_child(query);
        handler
    }

    /// Adds a call from `caller` to `callee`, unless `caller` has already failed.
    fn call(&mut self, caller: &mut SpanSpec, callee: SpanSpec) {
        if caller.failure.is_some() {
            return;
        }
        let zone = caller.zone.unwrap_or_default();
        let mut client = SpanSpec {
            peer: Some(callee.service),
            ..self.span(caller.service, zone, callee.name, 1.5)
        };
        if self.is_down(callee.service) {
            client.fail(&format!("Connection to {} refused", callee.service));
        } else {
            client.add_child(callee);
        }
        caller.add_child(client);
    }

    fn request(&mut self) -> SpanSpec {
        let Cast {
            web,
            api,
            payments,
            stock,
            users,
            ..
        } = self.parameters.cast;
        let mut order = self.handler(
            api,
            "POST /api/checkout",
            Query {
                span_name: "SELECT carts",
                sql: "SELECT * FROM carts WHERE id = $1",
            },
        );
        let reserve = self.handler(
            stock,
            "POST /reservations",
            Query {
                span_name: "SELECT stock",
                sql: "SELECT available FROM stock WHERE sku = $1",
            },
        );
        self.call(&mut order, reserve);
        // The other orders are paid by invoice.
        if self.rng.chance(60.0) {
            let charge = self.handler(
                payments,
                "POST /charges",
                Query {
                    span_name: "INSERT charges",
                    sql: "INSERT INTO charges VALUES ($1, $2)",
                },
            );
            self.call(&mut order, charge);
        }
        let number = self.rng.next_u64() % 900_000 + 100_000;
        order.log = Some(match order.failure {
            Some(_) => (
                Level::Error,
                format!("POST /api/checkout returned 500 for order {number}"),
            ),
            None => (Level::Info, format!("Order {number} placed")),
        });

        let zone = self.zone();
        let mut page = self.span(web, zone, "POST /checkout", 15.0);
        let profile = self.handler(
            users,
            "GET /users/{id}",
            Query {
                span_name: "SELECT users",
                sql: "SELECT * FROM users WHERE id = $1",
            },
        );
        self.call(&mut page, profile);
        self.call(&mut page, order);
        page
    }
}
