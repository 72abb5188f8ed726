//! Adds counters and histograms to a series: each sender's increases, shared among the steps.

use std::collections::BTreeSet;

use sitrep_model::{Result, SECOND, Time, Window};

use super::client::Prometheus;
use super::discovery::Catalogue;
use super::exports::{Exports, Sender};
use super::gains::{Counted, Gain, GainReader};
use super::identity::Labels;
use super::selection::labels_of;
use crate::query::SeriesQuery;
use crate::series_builder::{LOOKBACK, SeriesBuilder};

/// Past this many senders times steps, a histogram's buckets are read in longer steps, so that they fit in a reply.
const MAX_HISTOGRAMS: usize = 20_000;

/// Finds the same process among the senders of other metrics. The labels of the selection may have other names there.
fn same_process<'a>(
    others: &'a [Exports],
    sender: &Labels,
    selected: &BTreeSet<String>,
) -> Vec<&'a Sender> {
    let is_own = |(name, _): &(&String, &String)| !selected.contains(*name);
    let all = others.iter().flat_map(|other| &other.senders);
    let same = all.filter(|(labels, _)| {
        labels
            .iter()
            .filter(is_own)
            .eq(sender.iter().filter(is_own))
    });
    same.map(|(_, sender)| sender).collect()
}

/// Checks whether any of the senders wrote within a second of `time`.
fn also_exported(senders: &[&Sender], time: Time) -> bool {
    senders.iter().any(|sender| {
        let soon_after = sender.newest.range(time - SECOND..).take(2);
        soon_after
            .into_iter()
            .any(|(_, other)| (*other - time).abs() <= SECOND)
    })
}

/// Adds the metric, without the samples at which their sender also wrote one of `preferred`. Returns its senders.
pub async fn add(
    source: &Prometheus,
    query: SeriesQuery<'_>,
    catalogue: &Catalogue,
    counted: &Counted<'_>,
    preferred: &[Exports],
    builder: &mut SeriesBuilder,
) -> Result<Vec<Exports>> {
    let mut all = Vec::new();
    let selected = &labels_of(query.selection) - &source.labels.identifying();
    for selector in catalogue.names.get(counted.name).into_iter().flatten() {
        let series = (counted.name, selector.as_str());
        let fine = Exports::read(source, query, catalogue, series, builder.step).await?;
        if fine.senders.is_empty() {
            all.push(fine);
            continue;
        }
        let size: usize = fine.senders.values().map(|it| it.newest.len()).sum();
        let coarse = if counted.bucket_scale.is_some() && size > MAX_HISTOGRAMS {
            let step = size.div_ceil(MAX_HISTOGRAMS) as i64 * builder.step;
            Some(Exports::read(source, query, catalogue, series, step).await?)
        } else {
            None
        };
        let exports = coarse.as_ref().unwrap_or(&fine);
        let step = exports.range.step;
        let reader = GainReader {
            source,
            catalogue,
            exports,
            counted,
            range: exports.range_for(query.window),
        };
        for (labels, gains) in reader.read().await? {
            let Some(sender) = exports.senders.get(&labels) else {
                continue;
            };
            let mut times = sender.newest.clone();
            for at in gains.keys() {
                times.entry(*at).or_insert(query.now.min(*at));
            }
            let elsewhere = same_process(preferred, &labels, &selected);
            let mut is_counted = false;
            for (at, gain) in gains {
                let time = times[&at];
                let before = times.range(..at).next_back();
                let since = before.map_or(at - step, |(_, since)| *since);
                if since >= time {
                    continue;
                }
                let wanted = sender
                    .wanted_at(at)
                    .filter(|_| !also_exported(&elsewhere, time));
                is_counted = wanted.is_some();
                if let Some(wanted) = wanted
                    && time - since <= LOOKBACK + step
                {
                    let scale = counted.bucket_scale.unwrap_or(1.0);
                    let gained_in = Window {
                        from: since,
                        to: time,
                    };
                    share_out(builder, &wanted.group, &gain, gained_in, scale);
                }
            }
            if is_counted && let Some((last, interval)) = sender.last_export(step) {
                builder.note_last_point(last, interval);
            }
        }
        all.push(fine);
    }
    Ok(all)
}

/// Gives each of a group's steps its share of a gain.
fn share_out(builder: &mut SeriesBuilder, group: &str, gain: &Gain, gained_in: Window, scale: f64) {
    let buckets = gain.buckets();
    let end = gained_in.to.min(builder.window.to);
    let mut from = gained_in.from.max(builder.window.from);
    while from < end {
        let to = end.min(builder.start_of(from) + builder.step);
        let share = (to - from).ratio(gained_in.length());
        let aggregate = builder.in_group(group, from);
        aggregate.count += gain.count * share;
        aggregate.errors += gain.errors * share;
        aggregate.values.add_histogram(&buckets, scale, share);
        from = to;
    }
}
