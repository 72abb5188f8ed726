//! Requests and database calls counted by service, endpoint, version and minute. Charts read these, not spans.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use foldhash::HashMap;
use rusqlite::params;
use serde::{Deserialize, Serialize};
use sitrep_model::{ENDPOINT_KEY, MINUTE, Result, Span, Time, TimeDelta};
use sitrep_otlp::conventions::{Key, OperationKind};

use super::span_columns::SpanTraits;
use super::writer::{Transaction, json};
use super::{StoredQuery, codec};
use crate::query::MAX_SPAN_GROUPS;
use crate::series_builder::Aggregate;
use crate::sketch::Sketch;
use crate::source::Measured;

/// The most operations of one service in one minute. Instrumentation that puts ids into span names
/// would have no end of them. A query that needs the rest reads the spans.
const MAX_OPERATIONS: usize = 500;
const MAX_OPERATION_NAME: usize = 255;
const OTHER_OPERATIONS: &str = "(other operations)";

static ENDPOINT: LazyLock<Key> = LazyLock::new(|| Key::new(ENDPOINT_KEY));

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Operation {
    kind: OperationKind,
    /// Its endpoint.
    name: String,
    version: Option<String>,
}

/// Each span counts as many as its sampling says that it stands for.
#[derive(Default, Serialize, Deserialize)]
pub struct Rollup {
    count: f64,
    errors: f64,
    durations: Sketch,
}

impl Rollup {
    pub fn add(&mut self, weight: f64, failed: bool, duration: Option<TimeDelta>) {
        self.count += weight;
        if failed {
            self.errors += weight;
        }
        if let Some(duration) = duration {
            self.durations.add(duration, weight);
        }
    }

    pub fn add_to(&self, aggregate: &mut Aggregate, with_durations: bool) {
        aggregate.count += self.count;
        aggregate.errors += self.errors;
        if with_durations {
            aggregate.durations.merge(&self.durations);
        }
    }

    fn merge(&mut self, other: &Rollup) {
        self.count += other.count;
        self.errors += other.errors;
        self.durations.merge(&other.durations);
    }
}

type Totals = BTreeMap<OperationKind, Rollup>;
type Operations = BTreeMap<Operation, Rollup>;

/// What a batch adds, by service and minute.
pub struct Additions(BTreeMap<(String, Time), Vec<(Operation, Rollup)>>);

pub fn of_spans<'a>(spans: impl IntoIterator<Item = (&'a Span, SpanTraits)>) -> Additions {
    let mut rollups: HashMap<_, Rollup> = HashMap::default();
    for (span, traits) in spans {
        let Some(kind) = traits.operation else {
            continue;
        };
        let key = (
            &span.resource.service,
            span.start.floor(MINUTE),
            kind,
            ENDPOINT.value_in(span),
            &span.resource.version,
        );
        let rollup = rollups.entry(key).or_default();
        rollup.add(traits.weight(), span.failed, Some(span.duration));
    }
    let mut minutes: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for ((service, minute, kind, name, version), rollup) in rollups {
        let operation = Operation {
            kind,
            name: if name.len() <= MAX_OPERATION_NAME {
                name.into_owned()
            } else {
                OTHER_OPERATIONS.to_owned()
            },
            version: version.clone(),
        };
        minutes
            .entry((service.clone(), minute))
            .or_default()
            .push((operation, rollup));
    }
    Additions(minutes)
}

pub fn add(tx: Transaction, additions: Additions, arrival: Time) -> Result<()> {
    for ((service, minute), mut added) in additions.0 {
        let select = "SELECT totals, operations FROM span_rollups WHERE service = ? AND minute = ?";
        let stored: Option<(Vec<u8>, Vec<u8>)> =
            tx.rows(select, params![service, minute.nanos()])?.pop();
        let (mut totals, mut operations): (Totals, Operations) = match stored {
            Some((totals, operations)) => {
                (codec::from_bytes(&totals)?, codec::from_bytes(&operations)?)
            }
            None => Default::default(),
        };
        // The busiest operations get the room that is left.
        added.sort_by(|(_, a), (_, b)| b.count.total_cmp(&a.count));
        for (mut operation, rollup) in added {
            totals.entry(operation.kind).or_default().merge(&rollup);
            if operations.len() >= MAX_OPERATIONS && !operations.contains_key(&operation) {
                operation = Operation {
                    name: OTHER_OPERATIONS.to_owned(),
                    version: None,
                    ..operation
                };
            }
            operations.entry(operation).or_default().merge(&rollup);
        }
        tx.execute(
            "INSERT INTO span_rollups VALUES (NULL, ?1, ?2, ?3, ?3, ?4, ?5)
             ON CONFLICT DO UPDATE SET arrived_at = max(arrived_at, ?3), totals = ?4, operations = ?5",
            params![service, minute.nanos(), arrival.nanos(), codec::to_bytes(&totals), codec::to_bytes(&operations)],
        )?;
    }
    Ok(())
}

/// Measures operations. Returns `None` if the rollups do not hold all that the query asks about.
pub fn read(
    tx: Transaction,
    query: &StoredQuery,
    kinds: &[OperationKind],
) -> Result<Option<Vec<Measured>>> {
    let selection = &query.selection;
    if query.all_spans || selection.keys().any(|key| key.name != ENDPOINT_KEY) {
        return Ok(None);
    }
    let needs_operations = query.version.is_some() || !selection.is_everything();
    let mut by_kind: BTreeMap<OperationKind, Measured> = BTreeMap::new();
    let mut add = |minute: Time, kind: OperationKind, group: &str, rollup: Rollup| {
        if !kinds.contains(&kind) {
            return;
        }
        let measured = by_kind.entry(kind).or_insert_with(|| Measured {
            keys_found: selection.keys().map(|key| key.name.clone()).collect(),
            ..Measured::of_spans(kind, query.builder())
        });
        let aggregate = measured.steps.in_group(group, minute);
        rollup.add_to(aggregate, query.statistic.is_percentile());
    };
    let mut is_complete = true;
    let mut endpoints = foldhash::HashSet::default();
    tx.for_each(
        "SELECT minute, iif(?, operations, totals) FROM span_rollups
         WHERE service IN (SELECT value FROM json_each(?)) AND minute >= ? AND minute < ?",
        params![
            needs_operations,
            json(&query.services),
            query.window.from.nanos(),
            query.window.to.nanos()
        ],
        |(minute, stored): (i64, Vec<u8>)| {
            let minute = Time::from_nanos(minute);
            if !needs_operations {
                for (kind, rollup) in codec::from_bytes::<Totals>(&stored)? {
                    add(minute, kind, "", rollup);
                }
            }
            if !needs_operations || !is_complete {
                return Ok(());
            }
            for (operation, rollup) in codec::from_bytes::<Operations>(&stored)? {
                let Operation {
                    kind,
                    name,
                    version,
                } = operation;
                is_complete &= name != OTHER_OPERATIONS || !kinds.contains(&kind);
                let matches = selection.tests.iter().all(|test| test.holds(&name));
                if !matches || !query.wants(version.as_deref()) {
                    continue;
                }
                if selection.group_by.is_none() {
                    add(minute, kind, "", rollup);
                } else if kinds.contains(&kind) {
                    add(minute, kind, &name, rollup);
                    endpoints.insert(name);
                    is_complete &= endpoints.len() <= MAX_SPAN_GROUPS;
                }
            }
            Ok(())
        },
    )?;
    Ok(is_complete.then(|| by_kind.into_values().collect()))
}
