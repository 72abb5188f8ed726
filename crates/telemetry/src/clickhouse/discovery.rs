//! Finds out what a service's records are like: which processes sent them, and which attributes they have.

use sitrep_model::{Attributes, Level, MINUTE, Result, ServiceId, Signal, Time, TimeDelta, Window};
use sitrep_otlp::conventions::{EVENT_KEYS, INSTANCE_KEYS};

use super::attributes::{RawAttributes, attributes};
use super::catalogue;
use super::client::ClickHouse;
use super::levels::level;
use super::query::{Query, literals, nanos};
use super::schema::Table;
use super::span_rules::HAS_ERROR_STATUS;
use crate::endpoint::CachePolicy;
use crate::query::{RECORDS_SAMPLED, SeriesQuery};
use crate::source::SenderSeen;
use crate::standard;

const MAX_SENDERS: usize = 2_000;
/// A sample reads every attribute of every row, so it is taken from no more than the end of a window.
const SAMPLED_LENGTH: TimeDelta = TimeDelta::minutes(15);

pub async fn senders(
    source: &ClickHouse,
    signal: Signal,
    service: &[ServiceId],
    window: Window,
) -> Result<Vec<SenderSeen>> {
    let schema = source.schema()?;
    let bound = Query::default().service(service).window("window", window);
    let mut senders = Vec::new();
    for table in Vec::from_iter(schema.tables_for(&[signal])) {
        let sql = format!(
            "SELECT any(ResourceAttributes), {} AS last FROM {} WHERE {} AND {} GROUP BY {}, {}
             ORDER BY last DESC LIMIT {MAX_SENDERS}",
            nanos(&format!("max({})", table.time())),
            table.name(),
            table.sent_by(service),
            table.within("window"),
            table.attribute("ResourceAttributes", &INSTANCE_KEYS),
            table.version(),
        );
        let rows: Vec<(RawAttributes, i64)> =
            source.rows(bound.with_sql(sql), CachePolicy::Short).await?;
        senders.extend(rows.into_iter().map(|(resource, last)| SenderSeen {
            attributes: attributes(resource, &source.masks),
            last_seen: Time::from_nanos(last),
        }));
    }
    Ok(senders)
}

/// Reads rows of a record's attributes, those of its resource, and its values of [`EVENT_KEYS`].
async fn sample(source: &ClickHouse, query: Query, window: Window) -> Result<Vec<Attributes>> {
    let from = window.from.max(window.to - SAMPLED_LENGTH);
    let query = query.window("window", Window { from, ..window }.aligned(MINUTE));
    let rows: Vec<(RawAttributes, RawAttributes, Vec<String>)> =
        source.rows(query, CachePolicy::Long).await?;
    let masks = &source.masks;
    let joined = |(own, resource, of_events): (_, _, Vec<String>)| {
        let mut all = attributes(own, masks);
        for (key, value) in EVENT_KEYS.into_iter().zip(of_events) {
            all.push((key.to_owned(), masks.apply(value)));
        }
        all.extend(attributes(resource, masks));
        all
    };
    Ok(rows.into_iter().map(joined).collect())
}

pub async fn record_attributes(
    source: &ClickHouse,
    signal: Signal,
    services: &[ServiceId],
    window: Window,
) -> Result<Vec<Attributes>> {
    let schema = source.schema()?;
    let mut of_events = literals(&[]);
    let (table, is_error) = if signal == Signal::Logs {
        let logs = schema.table(Table::Logs)?;
        (logs, format!("{} >= {}", level(logs), Level::Error as u8))
    } else {
        let traces = schema.table(Table::Traces)?;
        if traces.has("Events.Attributes") {
            let values = EVENT_KEYS.map(|key| traces.event_attribute(key));
            of_events = format!("[{}]", values.join(", "));
        }
        (traces, HAS_ERROR_STATUS.to_owned())
    };
    let part = |condition: &str, records: usize| {
        format!(
            "(SELECT {}, ResourceAttributes, {of_events} FROM {} WHERE {} AND {} AND {condition}
              ORDER BY cityHash64(SpanId, Timestamp) LIMIT {records})",
            table.attributes_column(),
            table.name(),
            table.sent_by(services),
            table.within("window"),
        )
    };
    let parts = [
        part("1", RECORDS_SAMPLED),
        part(&is_error, RECORDS_SAMPLED / 4),
    ];
    let query = Query::new(parts.join(" UNION ALL ")).service(services);
    sample(source, query, window).await
}

pub async fn stream_attributes(
    source: &ClickHouse,
    query: SeriesQuery<'_>,
) -> Result<Vec<Attributes>> {
    let schema = source.schema()?;
    let names = standard::metric_names(query.metric);
    let mut all = Vec::new();
    for metric in catalogue::read(source, query.service).await? {
        if !names.contains(&metric.name) {
            continue;
        }
        let table = schema.table(metric.table)?;
        let sql = format!(
            "SELECT Attributes, ResourceAttributes, [] FROM {} WHERE {} AND {} AND MetricName = {{metric:String}}
             LIMIT 1 BY {}, {} LIMIT {RECORDS_SAMPLED}",
            table.name(),
            table.sent_by(query.service),
            table.within("window"),
            table.attributes_hash("Attributes"),
            table.attributes_hash("ResourceAttributes"),
        );
        let statement = Query::new(sql)
            .service(query.service)
            .bind("metric", &metric.stored_name);
        all.extend(sample(source, statement, query.window).await?);
    }
    Ok(all)
}
