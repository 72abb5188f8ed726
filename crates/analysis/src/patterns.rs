//! Mines log lines into templates, and compares each template's frequency with a baseline.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use sitrep_model::{
    Level, Log, LogCounts, MINUTE, Pattern, Patterns, ShapeKey, Time, Trend, VARIABLE, Window,
    shape,
};

use crate::stats::{Rate, surprise_of_rates};

/// The share of their words that two shapes must have in common to join one cluster.
const MIN_SIMILARITY: f64 = 0.6;
/// The similar shapes needed to merge them into one template. "Payment succeeded" and "Payment failed" are two
/// statements, while four similar shapes are one statement with a name in it.
const MIN_VARIANTS: usize = 4;
/// Bounds the work for a service whose every line is different.
const MAX_CLUSTERS_COMPARED: usize = 200;
/// The surprise from which a trend is notable: p = 0.005.
const NOTABLE: f64 = 2.3;
/// The multiple of its baseline rate at which a pattern is surging.
const SURGE_FACTOR: f64 = 3.0;
/// The lines below warning level needed to measure a service's activity. With fewer, elapsed time is the better measure.
const MIN_ORDINARY_LINES: usize = 20;
/// The lines that a service would have logged by now, from which its silence counts.
const MIN_MISSING_LINES: f64 = 30.0;

#[derive(Clone, Copy, Default)]
struct Tally {
    count: usize,
    baseline_count: usize,
    /// From the first line in the window to the last.
    seen: Option<Window>,
}

impl Tally {
    fn add(&mut self, other: Tally) {
        self.count += other.count;
        self.baseline_count += other.baseline_count;
        self.seen = self
            .seen
            .into_iter()
            .chain(other.seen)
            .reduce(Window::union);
    }
}

/// How active a service was in each period, in log lines or in nanoseconds.
#[derive(Clone, Copy)]
struct Exposure {
    during: f64,
    before: f64,
}

/// Mines the patterns of a window and sorts them: those that changed first, then by severity, then by count.
///
/// Each pair holds the window and its baseline. `unfiltered` includes the lines that a filter kept out of the first pair.
pub fn mine([during, before]: [&LogCounts; 2], unfiltered: [&LogCounts; 2]) -> Patterns {
    let mut shapes: BTreeMap<&ShapeKey, Tally> = BTreeMap::new();
    for (key, (count, seen)) in &during.shapes {
        shapes.insert(
            key,
            Tally {
                count: *count,
                baseline_count: 0,
                seen: Some(*seen),
            },
        );
    }
    for (key, (count, _)) in &before.shapes {
        shapes.entry(key).or_default().baseline_count = *count;
    }

    let shapes: Vec<_> = shapes.into_iter().collect();
    let mut items = Vec::new();
    for of_service in shapes.chunk_by(|(a, _), (b, _)| a.service == b.service) {
        let service = &of_service[0].0.service;
        let exposure = exposure(service, unfiltered);
        for of_level in of_service.chunk_by(|(a, _), (b, _)| a.level == b.level) {
            let level = of_level[0].0.level;
            for (template, tally) in templates(of_level) {
                let TrendTest {
                    mut trend,
                    surprise,
                } = match exposure {
                    Some(exposure) => test_trend(
                        sampled_rate(tally.count, exposure.during, during.scale(level)),
                        sampled_rate(tally.baseline_count, exposure.before, before.scale(level)),
                    ),
                    None => TrendTest {
                        trend: Trend::Unknown,
                        surprise: 0.0,
                    },
                };
                if trend == Trend::Steady && has_stopped(tally, during.window) {
                    trend = Trend::Gone;
                }
                if tally.count > 0 || trend == Trend::Gone {
                    items.push(Pattern {
                        service: service.clone(),
                        level,
                        template,
                        count: tally.count,
                        baseline_count: tally.baseline_count,
                        trend,
                        first_seen: tally.seen.map(|seen| seen.from),
                        surprise,
                    });
                }
            }
        }
    }
    items.sort_by_key(|pattern| {
        (
            pattern.trend,
            Reverse((pattern.level, pattern.count, pattern.baseline_count)),
        )
    });
    let total = items.iter().map(|pattern| pattern.count).sum();
    let estimated = during.scales != [1; 2] || before.scales != [1; 2];
    Patterns {
        baseline: before.window,
        total,
        estimated,
        items,
    }
}

/// Measures a service's activity, so that more traffic does not look like a surge. Returns `None` if the baseline has no logs.
fn exposure(service: &str, [during, before]: [&LogCounts; 2]) -> Option<Exposure> {
    let first_key = ShapeKey {
        service: service.to_owned(),
        level: Level::Unset,
        shape: String::new(),
    };
    let ordinary = during
        .shapes
        .range(first_key..)
        .take_while(|(key, _)| key.service == service && key.level < Level::Warn);
    let mut lines = 0;
    let mut baseline_lines = 0;
    for (key, (count, _)) in ordinary {
        if let Some((baseline_count, _)) = before.shapes.get(key) {
            lines += count;
            baseline_lines += baseline_count;
        }
    }
    if lines.min(baseline_lines) >= MIN_ORDINARY_LINES {
        return Some(Exposure {
            during: lines as f64,
            before: baseline_lines as f64,
        });
    }
    // A service that logs only when something is wrong was quiet, provided that logs were being kept at all.
    let first_line = before.shapes.values().map(|(_, seen)| seen.from).min()?;
    Some(Exposure {
        during: during.window.length().nanos() as f64,
        before: (before.window.to - first_line).nanos() as f64,
    })
}

/// Scales an estimated count back down to the lines that were read, as only those are evidence.
fn sampled_rate(count: usize, exposure: f64, scale: usize) -> Rate {
    Rate {
        count: count.div_ceil(scale),
        exposure: exposure / scale as f64,
    }
}

struct TrendTest {
    trend: Trend,
    surprise: f64,
}

fn test_trend(during: Rate, before: Rate) -> TrendTest {
    let risen = surprise_of_rates(during, before);
    let fallen = surprise_of_rates(before, during);
    if before.count == 0 {
        TrendTest {
            trend: Trend::New,
            surprise: risen,
        }
    } else if during.count == 0 && fallen >= NOTABLE {
        TrendTest {
            trend: Trend::Gone,
            surprise: fallen,
        }
    } else if risen >= NOTABLE
        && during.count as f64 / during.exposure
            >= SURGE_FACTOR * before.count as f64 / before.exposure
    {
        TrendTest {
            trend: Trend::Surging,
            surprise: risen,
        }
    } else {
        TrendTest {
            trend: Trend::Steady,
            surprise: 0.0,
        }
    }
}

/// Returns whether a pattern is missing from the last third of the window, in which its rate predicts twenty lines.
fn has_stopped(tally: Tally, window: Window) -> bool {
    let Some(seen) = tally.seen else { return false };
    let active = seen.to - window.from;
    let quiet = window.to - seen.to;
    quiet > (active / 2).max(2 * MINUTE)
        && tally.count as f64 * quiet.nanos() as f64 >= 20.0 * active.nanos() as f64
}

/// Lists the services that logged steadily in the baseline and have stopped while others go on, each with its last line's time.
pub fn stopped_services(during: &LogCounts, before: &LogCounts) -> Vec<(String, Time)> {
    let by_service = |counts: &LogCounts| {
        let mut services: BTreeMap<String, (usize, Window)> = BTreeMap::new();
        for (key, (count, seen)) in &counts.shapes {
            let total = services.entry(key.service.clone()).or_insert((0, *seen));
            *total = (total.0 + count, total.1.union(*seen));
        }
        services
    };
    let [now, earlier] = [during, before].map(by_service);
    let kept = earlier
        .values()
        .map(|(_, seen)| *seen)
        .reduce(Window::union);
    let newest = now.values().map(|(_, seen)| seen.to).max();
    let Some((kept, newest)) = kept.zip(newest) else {
        return Vec::new();
    };
    let stopped = |(service, (count, seen)): (String, (usize, Window))| {
        let last = now.get(&service).map_or(seen.to, |(_, seen)| seen.to);
        let quiet = newest - last.max(during.window.from);
        let expected = count as f64 * quiet.ratio(kept.length().max(MINUTE));
        let was_steady = seen.length() >= kept.length() / 2;
        (was_steady && quiet >= 2 * MINUTE && expected >= MIN_MISSING_LINES)
            .then_some((service, last))
    };
    earlier.into_iter().filter_map(stopped).collect()
}

/// Returns whether a pattern's trend is significant. Being new is not enough, as a rare line is new to most windows.
pub(crate) fn is_notable(pattern: &Pattern) -> bool {
    pattern.surprise >= NOTABLE
}

/// Checks whether a log record is one of a pattern's lines.
pub fn covers(pattern: &Pattern, log: &Log) -> bool {
    let shape = shape(&log.message).text;
    let words = shape.split(' ');
    let template = pattern.template.split(' ');
    log.resource.service == pattern.service
        && log.level == pattern.level
        && words.clone().count() == template.clone().count()
        && template
            .zip(words)
            .all(|(expected, word)| expected == word || expected == VARIABLE)
}

/// One shape in a cluster of similar ones.
struct Variant<'a> {
    words: Vec<&'a str>,
    tally: Tally,
}

/// Clusters similar shapes, and replaces the words that vary within a large enough cluster by a placeholder.
fn templates(shapes: &[(&ShapeKey, Tally)]) -> BTreeMap<String, Tally> {
    let mut clusters_by_length: BTreeMap<usize, Vec<Vec<Variant>>> = BTreeMap::new();
    for (key, tally) in shapes {
        let variant = Variant {
            words: key.shape.split(' ').collect(),
            tally: *tally,
        };
        let clusters = clusters_by_length.entry(variant.words.len()).or_default();
        // The shapes are sorted, so a similar one is in one of the latest clusters.
        let mut latest = clusters.iter_mut().rev().take(MAX_CLUSTERS_COMPARED);
        match latest.find(|cluster| are_similar(&cluster[0].words, &variant.words)) {
            Some(cluster) => cluster.push(variant),
            None => clusters.push(vec![variant]),
        }
    }
    let mut templates: BTreeMap<String, Tally> = BTreeMap::new();
    for cluster in clusters_by_length.into_values().flatten() {
        let first = &cluster[0].words;
        let varies = |index: usize| {
            cluster.len() >= MIN_VARIANTS
                && cluster
                    .iter()
                    .any(|variant| variant.words[index] != first[index])
        };
        let is_variable: Vec<bool> = (0..first.len()).map(varies).collect();
        for Variant { words, tally } in &cluster {
            let words: Vec<&str> = words
                .iter()
                .zip(&is_variable)
                .map(|(word, varies)| if *varies { VARIABLE } else { word })
                .collect();
            templates.entry(words.join(" ")).or_default().add(*tally);
        }
    }
    templates
}

/// Returns whether two shapes of one length share enough words. They never do if a differing word has a digit: the
/// only digits left in a shape are a call site's, and two call sites are two statements.
fn are_similar(one: &[&str], other: &[&str]) -> bool {
    let mut differing = one.iter().zip(other).filter(|(a, b)| a != b);
    differing.clone().count() as f64 <= (1.0 - MIN_SIMILARITY) * one.len() as f64
        && !differing.any(|(word, _)| word.bytes().any(|byte| byte.is_ascii_digit()))
}
