//! Finds when each sender wrote a metric, and whether it was then one of the service's.

use std::collections::{BTreeMap, BTreeSet};

use sitrep_model::{Attributes, MINUTE, NANOSECOND, Result, Time, TimeDelta, Window};
use sitrep_otlp::conventions::{Field, Fields, INSTANCE_KEYS};

use super::client::{LabelledSeries, Prometheus, Range, time_of};
use super::discovery::Catalogue;
use super::identity::{Labels, describes, target_of};
use super::promql::SeriesSet;
use super::selection::{Described, labels_of, masked};
use crate::query::SeriesQuery;
use crate::series_builder::LOOKBACK;

/// Returns the times at which queries are evaluated: those of the window, and of the samples on either side of it.
pub fn range_around(query: SeriesQuery, step: TimeDelta) -> Range {
    let whole_steps = |length: TimeDelta| (length + step - NANOSECOND) / step * step;
    let first = query.window.from - whole_steps(LOOKBACK);
    let end = query.now.min(query.window.to + LOOKBACK).max(first);
    // A query frontend may move every time back to a multiple of the step.
    let spare = if step > MINUTE { step } else { TimeDelta::ZERO };
    Range {
        first,
        last: first + whole_steps(end - first) + spare,
        step,
    }
}

/// Series that the query is about.
pub struct Wanted {
    pub group: String,
    /// The attributes that name their process, and its version.
    pub resource: Attributes,
}

impl Wanted {
    fn of(series: &Described, query: SeriesQuery) -> Option<Wanted> {
        let pair = |key: &'static str| {
            let value = series.field(&Field::Attribute(key.into()));
            (key.to_owned(), value.to_owned())
        };
        let keys = INSTANCE_KEYS.into_iter().chain(["service.version"]);
        Some(Wanted {
            group: query.selection.group_of(series)?,
            resource: keys.map(pair).collect(),
        })
    }
}

/// One meaning of a sender's labels. It has several if its `target_info` changed, as a restart with a new version does.
struct Meaning {
    wanted: Option<Wanted>,
    /// The samples of that `target_info` in the step before each evaluation.
    samples: BTreeMap<Time, f64>,
}

/// What is known of one sender. With a selection, each combination of the labels that it needs counts as one.
#[derive(Default)]
pub struct Sender {
    /// The time of the newest sample at each evaluation. Prometheus only tells it for five minutes.
    pub newest: BTreeMap<Time, Time>,
    meanings: Vec<Meaning>,
}

impl Sender {
    /// Returns `None` unless the sender was one that the query is about in the step before this evaluation.
    pub fn wanted_at(&self, at: Time) -> Option<&Wanted> {
        let remoteness = |meaning: &&Meaning| {
            let before = meaning.samples.range(..=at).next_back();
            let nearby = before.into_iter().chain(meaning.samples.range(at..).next());
            let rank = |(time, count): (&Time, &f64)| ((*time - at).abs(), -(*count as i64));
            nearby.map(rank).min()
        };
        self.meanings.iter().min_by_key(remoteness)?.wanted.as_ref()
    }

    /// Returns the last sample before `end`, and the time between exports if it is known. One missed export does not
    /// make that longer.
    pub fn export_before(&self, end: Time) -> Option<(Time, Option<TimeDelta>)> {
        let mut times: Vec<Time> = Vec::new();
        for (_, time) in self.newest.range(..=end).rev() {
            if *time < times.last().copied().unwrap_or(end) {
                times.push(*time);
            }
            if times.len() == 3 {
                break;
            }
        }
        let gaps = times.windows(2).map(|pair| pair[0] - pair[1]);
        Some((*times.first()?, gaps.filter(|gap| *gap <= LOOKBACK).min()))
    }

    /// Returns the last sample, and the time between exports. That is zero if it is unknown, or so short that steps of
    /// this length hide it.
    pub fn last_export(&self, step: TimeDelta) -> Option<(Time, TimeDelta)> {
        let (last, interval) = self.export_before(Time::MAX)?;
        let interval = interval.filter(|interval| *interval > step + step / 10);
        Some((last, interval.unwrap_or_default()))
    }
}

/// The senders of one name of a series.
pub struct Exports {
    /// The matchers of the series that may be the service's.
    pub selector: SeriesSet,
    pub range: Range,
    /// The labels that tell senders apart, for the `by` of an aggregation.
    pub by: String,
    pub senders: BTreeMap<Labels, Sender>,
    /// The keys of the selection that any of the service's series has.
    pub keys_found: BTreeSet<String>,
}

impl Exports {
    /// Narrows the range to the evaluations that see each sender's samples on either side of the window.
    pub fn range_for(&self, window: Window) -> Range {
        let step = self.range.step;
        // The times of samples may be missing in longer steps, whose margins are small anyway.
        if step > MINUTE {
            return self.range;
        }
        let mut first = window.from;
        let mut last = window.to;
        for sender in self.senders.values() {
            let before = sender.newest.values().rfind(|time| **time <= window.from);
            first = before.map_or(first, |time| first.min(time.floor(step)));
            let after = sender.newest.iter().find(|(_, time)| **time >= window.to);
            let after = after.or(sender.newest.last_key_value());
            last = after.map_or(last, |(at, _)| last.max(*at + step));
        }
        let last = last.min(self.range.last);
        Range {
            first: first.clamp(self.range.first, last),
            last,
            step,
        }
    }

    pub async fn read(
        source: &Prometheus,
        query: SeriesQuery<'_>,
        catalogue: &Catalogue,
        (name, selector): (&str, &str),
        step: TimeDelta,
    ) -> Result<Exports> {
        let range = range_around(query, step);
        let by = source.labels.of_sender(&labels_of(query.selection));
        let selector = SeriesSet::matching(selector);
        let series = SeriesSet::named(name).and(&selector);
        // Unlike `timestamp`, the second part also finds a sender that ended early in a long step.
        let mut newest = series.each(|selector| format!("timestamp({selector})"));
        if step > MINUTE {
            newest += &format!(" or 0 * {}", series.over("count_over_time", step));
        }
        let newest = format!("max by ({by}) ({newest})");
        let infos = catalogue.info.over("count_over_time", step);
        let infos = format!("max by ({by}) {infos}");
        let (newest, infos) = tokio::try_join!(
            source.query_range(&newest, range),
            source.query_range(&infos, range)
        )?;

        let mut by_target: BTreeMap<_, Vec<&LabelledSeries>> = BTreeMap::new();
        for info in &infos {
            let target = target_of(&info.labels);
            by_target.entry(target).or_default().push(info);
        }
        let mut senders = BTreeMap::new();
        let mut keys_found = BTreeSet::new();
        for LabelledSeries { labels, points } in newest {
            let mut meaning = |info: Option<&LabelledSeries>| {
                let samples = info.iter().flat_map(|it| it.points.clone()).collect();
                let info = info.map(|it| &it.labels);
                let identity = source.labels.identify(&labels, info).filter(|identity| {
                    query.service.contains(&identity.service)
                        && query.version.is_none_or(|it| it == identity.version)
                });
                let wanted = identity.as_ref().and_then(|identity| {
                    let info = info.map(|it| masked(&source.masks, it));
                    let series = Described {
                        labels: &masked(&source.masks, &labels),
                        info: info.as_ref(),
                        identity,
                    };
                    keys_found.extend(query.selection.keys_in(&series));
                    Wanted::of(&series, query)
                });
                Meaning { wanted, samples }
            };
            let infos = by_target.get(&target_of(&labels)).into_iter().flatten();
            let mut meanings: Vec<Meaning> = infos
                .filter(|info| describes(&info.labels, &labels))
                .map(|info| meaning(Some(info)))
                .collect();
            if meanings.is_empty() {
                meanings.push(meaning(None));
            }
            if meanings.iter().any(|meaning| meaning.wanted.is_some()) {
                let known = points.into_iter().filter(|(_, seconds)| *seconds > 0.0);
                let newest = known.map(|(at, seconds)| (at, time_of(seconds))).collect();
                senders.insert(labels, Sender { newest, meanings });
            }
        }
        Ok(Exports {
            selector,
            range,
            by,
            senders,
            keys_found,
        })
    }
}
