//! Computes the series of a metric by its own name, from its chunks.

use foldhash::HashMap;
use sitrep_model::format::count;
use sitrep_model::{Measurement, Result, StreamKind, Time};
use sitrep_otlp::conventions::{SplitMetric, split_metric};
use xxhash_rust::xxh3::xxh3_64;

use super::chunks::{self, Slice};
use super::counts::{Counter, SenderState};
use super::levels::{Gauge, Levels};
use super::streams::{Stream, StreamCache};
use crate::description::{Ingested, split_by_default};
use crate::grouped::Computed;
use crate::query::Quantity;
use crate::series_builder::{LOOKBACK, SeriesBuilder, Statistic, ensure_few_cells};
use crate::sqlite::writer::Transaction;
use crate::sqlite::{StoredQuery, codec};

/// The streams of one type and unit. A name can change either between releases, and mixing them would be nonsense.
struct Variant {
    statistic: Statistic,
    unit: String,
    builder: SeriesBuilder,
    /// Those of each group.
    levels: HashMap<String, Levels>,
    streams: foldhash::HashSet<i64>,
    newest: Time,
}

struct Reader<'a> {
    query: &'a StoredQuery,
    split: Option<&'static SplitMetric>,
    leaves_out_unused: bool,
    senders: HashMap<i64, SenderState>,
    variants: Vec<Variant>,
}

pub fn series(tx: Transaction, query: &StoredQuery, name: &str) -> Result<Computed> {
    let mut reader = Reader {
        query,
        split: split_metric(name),
        leaves_out_unused: split_by_default(name, &query.selection).is_some(),
        senders: HashMap::default(),
        variants: Vec::new(),
    };
    let mut streams = StreamCache::default();
    let near = query.window.widened(LOOKBACK);
    chunks::read(tx, &query.services, &[name], near, |slice| {
        streams.load(tx, slice.streams.keys())?;
        reader.add(&slice, &streams)
    })?;
    Ok(reader.finish(name))
}

fn is_count(stream: &Stream) -> bool {
    matches!(stream.kind, StreamKind::Delta | StreamKind::Cumulative)
}

fn counter(stream: &Stream) -> Counter {
    Counter {
        stream: stream.id,
        kind: stream.kind,
        metric: None,
    }
}

impl Reader<'_> {
    fn add(&mut self, slice: &Slice, streams: &StreamCache) -> Result<()> {
        let mut wanted = Vec::new();
        for (id, series) in &slice.streams {
            let Some(stream) = streams.get(*id) else {
                continue;
            };
            let is_unused = |split: &SplitMetric| split.unused.holds(&stream.attributes);
            let is_left_out = self.leaves_out_unused && self.split.is_some_and(is_unused);
            if self.query.wants(stream.version.as_deref()) && !is_left_out {
                wanted.push((stream, series));
            }
        }
        for (stream, series) in wanted.iter().filter(|(stream, _)| is_count(stream)) {
            let state = self.senders.entry(stream.sender).or_default();
            for interval in series.intervals(slice.window)? {
                state.note_export(counter(stream), interval);
            }
        }
        for (stream, series) in wanted {
            if let Some(group) = self.query.selection.group_of(&stream.fields()) {
                self.add_stream(stream, group, series.points(slice.window)?);
            }
        }
        if self.query.selection.group_by.is_some() {
            let levels = self.variants.iter().flat_map(|it| it.levels.values());
            let counts = self.variants.iter().map(|it| it.builder.cells());
            ensure_few_cells(levels.map(Levels::minutes).chain(counts).sum())?;
        }
        self.senders.values_mut().for_each(SenderState::prune);
        Ok(())
    }

    fn add_stream(&mut self, stream: &Stream, group: String, points: Vec<Measurement>) {
        let Some(last) = points.last() else { return };
        let statistic = match stream.kind {
            _ if last.histogram.is_some() => Statistic::P95,
            StreamKind::Delta | StreamKind::Cumulative => Statistic::PerMinute,
            StreamKind::Quantile => Statistic::Max,
            _ if self.split.is_some_and(|split| split.takes_highest) => Statistic::Max,
            StreamKind::Gauge => Statistic::Mean,
            StreamKind::Level => Statistic::Sum,
        };
        let index = self.variant(statistic, &stream.unit);
        let variant = &mut self.variants[index];
        variant.streams.insert(stream.id);
        variant.newest = variant.newest.max(last.time);
        if !is_count(stream) {
            let gauge = Gauge {
                stream: stream.id,
                kind: stream.kind,
                whole: self.split.map(|split| whole_of(stream, split)),
            };
            let new = || Levels::new(self.query.window);
            let levels = variant.levels.entry(group).or_insert_with(new);
            return levels.add(gauge, &points);
        }
        let builder = &mut variant.builder;
        let state = self.senders.entry(stream.sender).or_default();
        let adds_values = self.query.quantity == Quantity::HistogramSum;
        state.advance(counter(stream), points, |mut increase| {
            if adds_values {
                let Some(sum) = increase.buckets.take().and_then(|it| it.sum) else {
                    return;
                };
                increase.value = sum;
            }
            increase.spread(builder.window, builder.step, |start, share| {
                let aggregate = builder.in_group(&group, start);
                aggregate.count += increase.value * share;
                if let Some(buckets) = &increase.buckets {
                    aggregate.values.add_histogram(buckets, 1.0, share);
                }
            });
        });
    }

    fn variant(&mut self, statistic: Statistic, unit: &str) -> usize {
        let is_same = |known: &Variant| known.statistic == statistic && known.unit == unit;
        self.variants.iter().position(is_same).unwrap_or_else(|| {
            self.variants.push(Variant {
                statistic,
                unit: unit.to_owned(),
                builder: self.query.builder(),
                levels: HashMap::default(),
                streams: Default::default(),
                newest: Time::MIN,
            });
            self.variants.len() - 1
        })
    }

    /// Returns the series of the variant that reported last.
    fn finish(self, name: &str) -> Computed {
        let all: usize = self.variants.iter().map(|known| known.streams.len()).sum();
        let Some(mut variant) = self.variants.into_iter().max_by_key(|known| known.newest) else {
            return Computed::empty(self.query.builder());
        };
        for export in self.senders.values().flat_map(SenderState::last_exports) {
            variant
                .builder
                .note_last_point(export.time, export.interval);
        }
        let statistic = variant.statistic;
        for (group, levels) in variant.levels {
            levels.finish(&mut variant.builder, &group, statistic, self.query.now);
        }
        let used = variant.streams.len();
        let metric = Ingested {
            name,
            unit: &variant.unit,
            statistic,
            subject: &count(used, "stream"),
            selection: &self.query.selection,
        };
        let mut computed = metric.described(variant.builder);
        if used < all {
            computed.basis += &format!(", without {} of another type or unit", all - used);
        }
        computed
    }
}

/// Hashes what the parts of one whole have in common.
fn whole_of(stream: &Stream, split: &SplitMetric) -> u64 {
    let shared: Vec<_> = stream
        .attributes
        .iter()
        .filter(|(key, _)| !split.part_keys.contains(&key.as_str()))
        .collect();
    xxh3_64(&codec::to_bytes(&(stream.sender, shared)))
}
