//! Each service's request rate, error rate and latency, minute by minute.

use sitrep_model::{DAY, HOUR, MINUTE, Release, Time, Window};

use super::services::{
    CHECKOUT, FAULTY_CHECKOUT, FAULTY_INVENTORY, FRONTEND, INVENTORY, PAYMENT, USER,
};
use super::traffic;
use crate::demo::scenarios::calendar::at;
use crate::demo::scenarios::histogram::Distribution;
use crate::demo::scenarios::otlp::{OtlpWriter, RequestCounts, releases_until};
use crate::demo::scenarios::rng::jitter;

const COLD_USER_CACHE: Window = Window {
    from: at(0, 3, 5),
    to: at(0, 3, 31),
};
/// The factor by which a sale makes all of today busier than yesterday. It has nothing to do with the incident.
const SALE: f64 = 1.205;
const POOL_SIZE: f64 = 50.0;

#[derive(Clone, Copy)]
pub struct ServiceMetrics {
    requests: f64,
    pub error_percent: f64,
    pub p95_ms: f64,
    pub db_p95_ms: Option<f64>,
}

const fn metrics(
    requests: f64,
    error_percent: f64,
    p95_ms: f64,
    db_p95_ms: Option<f64>,
) -> ServiceMetrics {
    ServiceMetrics {
        requests,
        error_percent,
        p95_ms,
        db_p95_ms,
    }
}

pub const HEALTHY_CHECKOUT: ServiceMetrics = metrics(20_000.0, 0.8, 410.0, Some(38.0));

/// Rises from 0 at minute `from` to 1 at minute `to`. The higher `curve` is, the more slowly it starts.
fn ramp(minutes: f64, from: f64, to: f64, curve: f64) -> f64 {
    ((minutes - from) / (to - from)).clamp(0.0, 1.0).powf(curve)
}

fn checkout(minute: Time, releases: &[Release]) -> ServiceMetrics {
    let mut history = releases_until(releases, CHECKOUT, minute);
    let Some(live) = history.next() else {
        return HEALTHY_CHECKOUT;
    };
    let minutes = ((minute - live.time) / MINUTE) as f64;
    let with = |error_percent, p95_ms, db_p95_ms| ServiceMetrics {
        error_percent,
        p95_ms,
        db_p95_ms: Some(db_p95_ms),
        ..HEALTHY_CHECKOUT
    };
    if live.version == FAULTY_CHECKOUT {
        // The query is slower at once. Requests queue behind it a little later, and time out later still.
        let db = 96.0 + 2_304.0 * ramp(minutes, -1.0, 26.0, 1.8);
        with(
            0.8 + 17.6 * ramp(minutes, 15.0, 30.0, 1.2),
            410.0 + 2_390.0 * ramp(minutes, 4.0, 27.0, 1.4),
            db,
        )
    } else if !history.any(|release| release.version == FAULTY_CHECKOUT) {
        HEALTHY_CHECKOUT
    } else if minutes == 0.0 {
        // The queue drains in the first minute after the faulty version has gone.
        with(7.9, 1_350.0, 940.0)
    } else {
        with(1.1, 430.0, 44.0)
    }
}

/// Returns a service's figures before noise and the daily rhythm are applied.
fn steady(service: &str, minute: Time, releases: &[Release]) -> ServiceMetrics {
    let runs = |version| {
        releases_until(releases, service, minute)
            .next()
            .is_some_and(|live| live.version == version)
    };
    match service {
        CHECKOUT => checkout(minute, releases),
        FRONTEND => {
            let backend = checkout(minute, releases);
            let added_error_percent = backend.error_percent - HEALTHY_CHECKOUT.error_percent;
            let added_ms = backend.p95_ms - HEALTHY_CHECKOUT.p95_ms;
            metrics(
                96_000.0,
                0.3 + added_error_percent * 20.0 / 96.0,
                470.0 + added_ms * 0.42,
                None,
            )
        }
        PAYMENT => metrics(
            18_500.0 * (1.0 - checkout(minute, releases).error_percent / 100.0),
            0.2,
            240.0,
            Some(16.0),
        ),
        INVENTORY if runs(FAULTY_INVENTORY) => metrics(61_000.0, 7.2, 92.0, Some(21.0)),
        INVENTORY => metrics(61_000.0, 0.1, 88.0, Some(21.0)),
        USER if COLD_USER_CACHE.contains(minute) => metrics(74_000.0, 0.2, 380.0, Some(290.0)),
        _ => metrics(74_000.0, 0.1, 62.0, Some(12.0)),
    }
}

/// Returns the share of peak traffic at a time of day. It is low at night, and level through the early afternoon.
fn daily_rhythm(minute: Time) -> f64 {
    let hour = (minute - minute.floor(DAY)).ratio(HOUR);
    let from_plateau = (12.5 - hour).max(hour - 16.5).max(0.0).min(hour + 7.5);
    0.62 + 0.38 * (from_plateau / 10.0 * std::f64::consts::PI).cos()
}

pub fn of(service: &str, minute: Time, releases: &[Release]) -> ServiceMetrics {
    let steady = steady(service, minute, releases);
    let noise = |figure, amplitude| jitter(minute, &[service, figure], amplitude);
    let sale = if minute >= at(0, 0, 0) { SALE } else { 1.0 };
    ServiceMetrics {
        requests: steady.requests * daily_rhythm(minute) * sale * noise("requests", 0.008),
        error_percent: steady.error_percent * noise("errors", 0.01),
        p95_ms: steady.p95_ms * noise("p95", 0.008),
        db_p95_ms: steady.db_p95_ms.map(|p95| p95 * noise("db", 0.02)),
    }
}

impl ServiceMetrics {
    pub fn write(self, writer: &mut OtlpWriter, service: &'static str, minute: Time) {
        let failed = self.requests * self.error_percent / 100.0;
        let durations = Distribution::with_p95(self.p95_ms / 1000.0);
        let served = traffic::by_route(
            service,
            durations.bucket_counts(self.requests - failed),
            durations.bucket_counts(failed),
        );
        let queries = self.db_p95_ms.map(|p95| RequestCounts {
            attributes: vec![("db.system.name", "postgresql")],
            buckets: Distribution::with_p95(p95 / 1000.0).bucket_counts(self.requests),
        });
        let served = served.iter().map(|it| ("http.server.request.duration", it));
        let histograms = served.chain(
            queries
                .iter()
                .map(|it| ("db.client.operation.duration", it)),
        );
        let pods = traffic::pods(minute);
        for pod in 0..pods {
            writer.pod = Some(pod);
            for (name, all) in histograms.clone() {
                writer.durations(service, minute, name, traffic::of_pod(all, pod, pods));
            }
            if service == CHECKOUT {
                let noise = jitter(minute, &["cpu", &pod.to_string()], 0.05);
                let busy =
                    (0.14 - 0.03 * pod as f64 + self.requests / pods as f64 / 36_000.0) * noise;
                writer.gauge(service, minute, "process.cpu.utilization", "1", busy);
            }
        }
        writer.pod = None;
        if service == CHECKOUT
            && let Some(p95) = self.db_p95_ms
        {
            let in_use = (self.requests / 2_400.0 + p95 / 26.0)
                .min(POOL_SIZE)
                .round();
            writer.gauge(
                service,
                minute,
                "db.client.connection.count",
                "{connection}",
                in_use,
            );
        }
    }
}
