//! The shop's routes, pods and customers. They divide each service's figures without changing their sums.

use sitrep_model::{DAY, MINUTE, Time};

use super::services::{CHECKOUT, FRONTEND, INVENTORY, PAYMENT};
use crate::demo::scenarios::otlp::{RequestCounts, Traffic};

const CUSTOMERS: u64 = 40;

pub const TRAFFIC: Traffic = Traffic { pods, customer };

/// Each service scales out for the early afternoon.
pub fn pods(time: Time) -> u64 {
    let minute_of_day = (time - time.floor(DAY)) / MINUTE;
    if (750..990).contains(&minute_of_day) {
        3
    } else {
        1
    }
}

fn customer(draw: u64) -> [(&'static str, String); 2] {
    // The lesser of two draws, so that a few customers send many of the requests.
    let number = (draw % CUSTOMERS).min(draw / CUSTOMERS % CUSTOMERS);
    let tier = match number {
        0..3 => "business",
        3..12 => "plus",
        _ => "free",
    };
    [
        ("customer.id", format!("synthetic-{:02}", number + 1)),
        ("customer.tier", tier.to_owned()),
    ]
}

/// Returns the route that has the service's failures and its slowest requests, and another with its percentage of the rest.
fn routes(service: &str) -> (&'static str, Option<(&'static str, u64)>) {
    match service {
        FRONTEND => ("POST /checkout", Some(("GET /products/{sku}", 79))),
        CHECKOUT => ("POST /api/checkout", Some(("GET /api/cart", 15))),
        INVENTORY => ("GET /stock/{sku}", Some(("POST /reservations", 32))),
        PAYMENT => ("POST /charges", None),
        _ => ("GET /users/{id}", None),
    }
}

/// Takes a percentage of the requests out of the buckets, from among the faster ones.
fn take_faster(buckets: &mut [u64], percent: u64) -> Vec<u64> {
    let mut wanted = buckets.iter().sum::<u64>() * percent / 100;
    let most_percent = (2 * percent).min(90);
    let take = |count: &mut u64| {
        let taken = (*count * most_percent / 100).min(wanted);
        *count -= taken;
        wanted -= taken;
        taken
    };
    buckets.iter_mut().map(take).collect()
}

pub fn by_route(service: &str, mut succeeded: Vec<u64>, failed: Vec<u64>) -> Vec<RequestCounts> {
    let counts = |endpoint: &'static str, status: &'static str, buckets: Vec<u64>| {
        let (method, route) = endpoint.split_once(' ').unwrap_or_default();
        let attributes = vec![
            ("http.request.method", method),
            ("http.route", route),
            ("http.response.status_code", status),
        ];
        RequestCounts {
            attributes,
            buckets,
        }
    };
    let (main, other) = routes(service);
    let mut all = Vec::new();
    if let Some((endpoint, percent)) = other {
        all.push(counts(
            endpoint,
            "200",
            take_faster(&mut succeeded, percent),
        ));
    }
    all.push(counts(main, "200", succeeded));
    all.push(counts(main, "500", failed));
    all
}

/// Returns one pod's part of the requests. Connections last, so the older pods get more.
pub fn of_pod(all: &RequestCounts, pod: u64, pods: u64) -> RequestCounts {
    let weight_before = |pod: u64| (0..pod).map(|older| 8 - older).sum::<u64>();
    let before =
        |pod: u64, count: u64| (2 * count * weight_before(pod) / weight_before(pods)).div_ceil(2);
    let part = |count: &u64| before(pod + 1, *count) - before(pod, *count);
    RequestCounts {
        attributes: all.attributes.clone(),
        buckets: all.buckets.iter().map(part).collect(),
    }
}
