//! Finds the attribute values that set failing and slow requests apart from the rest.

use std::collections::BTreeMap;

use sitrep_model::format::clip;
use sitrep_model::{NANOSECOND, Outlier, Share, Span, TimeDelta, Window};

use crate::stats::{SIGNIFICANT, median, quantile, surprise};

const MAX_OUTLIERS: usize = 8;
const MIN_SLOW_THRESHOLD: TimeDelta = TimeDelta::milliseconds(10);
/// The requests that a baseline needs for its p95 to be used.
const MIN_BASELINE_REQUESTS: usize = 10;
/// The key under which a span's name counts as an attribute.
const OPERATION: &str = sitrep_model::OPERATION_KEY;
pub const VERSION: &str = "service.version";
/// Words in the keys that say where a process runs, from the narrowest scope to the widest.
const LOCATIONS: [&str; 7] = [
    "instance", "pod", "host", "node", "zone", "cluster", "region",
];

/// Returns whether an attribute only says that a request failed, and not why.
fn is_outcome(key: &str) -> bool {
    ["status_code", "error", "exception", "response", "sitrep."]
        .iter()
        .any(|part| key.contains(part))
}

/// Returns whether an attribute is a port that the system picks for each connection.
fn is_ephemeral(key: &str) -> bool {
    key.ends_with(".port") && !["server.port", "net.host.port"].contains(&key)
}

/// Returns the duration above which a request is slow: twice the baseline's p95, or without a baseline five times the median.
pub fn slow_above(requests: &[&Span], baseline: &[&Span]) -> TimeDelta {
    let nanos = |span: &&Span| span.duration.nanos() as f64;
    let threshold = if baseline.len() >= MIN_BASELINE_REQUESTS {
        quantile(baseline.iter().map(nanos), 0.95).map(|p95| 2.0 * p95)
    } else {
        median(requests.iter().map(nanos)).map(|median| 5.0 * median)
    };
    TimeDelta::from_nanos(threshold.unwrap_or_default() as i64).max(MIN_SLOW_THRESHOLD)
}

/// Returns whether a request failed or was slow.
pub fn is_bad(request: &Span, slow_above: TimeDelta) -> bool {
    request.failed || request.duration > slow_above
}

/// Counts the requests that failed or were slow.
pub fn share(requests: &[&Span], slow_above: TimeDelta) -> Share {
    Share {
        bad: requests
            .iter()
            .filter(|request| is_bad(request, slow_above))
            .count(),
        of: requests.len(),
    }
}

/// The requests that have one value of one attribute.
struct Group<'a> {
    share: Share,
    worst: &'a Span,
    /// From the start of the first request to that of the last.
    seen: Window,
}

/// Groups the requests by each attribute's key and value.
fn group_by_attribute<'a>(
    requests: &[&'a Span],
    slow_above: TimeDelta,
) -> BTreeMap<(&'a str, &'a str), Group<'a>> {
    let mut groups = BTreeMap::new();
    for &request in requests {
        let attributes = request
            .attributes
            .iter()
            .chain(&request.resource.attributes);
        let mut pairs: Vec<_> = attributes
            .map(|(key, value)| (key.as_str(), value.as_str()))
            .filter(|(key, _)| !is_outcome(key) && !is_ephemeral(key))
            .collect();
        pairs.push((OPERATION, &request.name));
        pairs.sort_unstable();
        pairs.dedup();
        let instant = Window {
            from: request.start,
            to: request.start + NANOSECOND,
        };
        for pair in pairs {
            let group = groups.entry(pair).or_insert(Group {
                share: Share::default(),
                worst: request,
                seen: instant,
            });
            group.seen = group.seen.union(instant);
            group.share.count(is_bad(request, slow_above));
            group.worst =
                std::cmp::max_by_key(group.worst, request, |span| (span.failed, span.duration));
        }
    }
    groups
}

/// Finds the attribute values whose requests are bad significantly more often than the rest, the most significant first.
pub fn find(requests: &[&Span], slow_above: TimeDelta) -> Vec<Outlier> {
    let all = share(requests, slow_above);
    let groups = group_by_attribute(requests, slow_above);
    let mut cardinality: BTreeMap<&str, f64> = BTreeMap::new();
    for (key, _) in groups.keys() {
        *cardinality.entry(key).or_default() += 1.0;
    }
    let mut found = Vec::new();
    for (
        (key, value),
        Group {
            share: with,
            worst,
            seen,
        },
    ) in groups
    {
        let without = Share {
            bad: all.bad - with.bad,
            of: all.of - with.of,
        };
        let surprise = surprise(with, without);
        // A Bonferroni correction: among a thousand customers, one will have bad luck.
        if surprise >= SIGNIFICANT + cardinality[key].log10() && with.rate() >= 2.0 * without.rate()
        {
            let concurrent = requests
                .iter()
                .filter(|request| seen.contains(request.start))
                .count()
                - with.of;
            let outlier = Outlier {
                key: key.to_owned(),
                value: clip(value, 200),
                with,
                without,
                only_before_and_after: 10 * concurrent < without.of.min(with.of),
                example: worst.trace_id,
            };
            found.push((surprise, outlier));
        }
    }
    // Of attributes that pick out the very same requests, the widest says the most: a zone before its one pod.
    found.sort_by(|(a_surprise, a), (b_surprise, b)| {
        b_surprise
            .total_cmp(a_surprise)
            .then(scope_width(&b.key).cmp(&scope_width(&a.key)))
    });
    let mut kept: Vec<Outlier> = Vec::new();
    for (_, outlier) in found {
        // One pod has a name, an id, a process id and a command line. They say the same.
        let is_of_process = |it: &Outlier| {
            is_place(&it.key) || it.key.starts_with("process.") || it.key.starts_with("container.")
        };
        let repeats = |other: &Outlier| {
            other.with == outlier.with && other.example == outlier.example && is_place(&other.key)
        };
        if kept.len() < MAX_OUTLIERS && !(is_of_process(&outlier) && kept.iter().any(repeats)) {
            kept.push(outlier);
        }
    }
    kept
}

/// Returns whether the key names where a process runs. `http.host` and `net.peer.host` name its peer, so they do not.
pub fn is_place(key: &str) -> bool {
    key != VERSION && scope_width(key) > 0
}

/// Names a location for use in a sentence, such as `zone eu-west-1b`.
pub fn place_name(key: &str, value: &str) -> String {
    let noun = scope_width(key)
        .checked_sub(1)
        .and_then(|index| LOCATIONS.get(index))
        .unwrap_or(&key);
    format!("{noun} {}", clip(value, 60))
}

/// Ranks a key by how much of a service it covers: 0 if it is no location, then [`LOCATIONS`] in order, then the version.
fn scope_width(key: &str) -> usize {
    if key == VERSION {
        return LOCATIONS.len() + 1;
    }
    let names_peer = ["http.", "net.", "url.", "client.", "db."]
        .iter()
        .any(|prefix| key.starts_with(prefix));
    if names_peer {
        return 0;
    }
    let is_in_key = |location: &&str| key.split(['.', '_', '-']).any(|part| part == *location);
    LOCATIONS
        .iter()
        .rposition(is_in_key)
        .map_or(0, |index| index + 1)
}
