//! Reads whole spans from the table of traces.

use std::sync::Arc;

use foldhash::HashSet;
use serde::Deserialize;
use sitrep_model::{
    Problem, Resource, Result, Span, SpanEvent, SpanKind, SpanLink, Time, TimeDelta,
};
use sitrep_otlp::conventions::{FAILURE, sampling_attribute};
use sitrep_otlp::{Masks, mark_requests_without_flags};
use tokio::task::spawn_blocking;

use super::attributes::{self, RawAttributes, ResourceRows};
use super::client::ClickHouse;
use super::query::{Query, nanos};
use super::schema::TableSchema;
use super::span_rules::{HAS_ERROR_STATUS, HAS_OK_STATUS, LENGTH};
use crate::directory::Directory;
use crate::endpoint::CachePolicy;

// The fields of these rows are in the order of the query's columns.
#[derive(Deserialize)]
struct SpanRow {
    trace_id: String,
    id: String,
    parent_id: String,
    name: String,
    kind: String,
    trace_state: String,
    start: i64,
    duration: TimeDelta,
    has_error_status: u8,
    has_ok_status: u8,
    status_message: String,
    attributes: RawAttributes,
    events: Vec<EventRow>,
    links: Vec<LinkRow>,
}

#[derive(Deserialize)]
struct EventRow {
    time: i64,
    name: String,
    attributes: RawAttributes,
}

#[derive(Deserialize)]
struct LinkRow {
    trace_id: String,
    span_id: String,
    attributes: RawAttributes,
}

pub struct SpansRead {
    pub spans: Vec<Span>,
    /// Whether the limit was reached, in which case the trace with the highest id may lack spans.
    pub is_truncated: bool,
}

/// Reads up to `limit` spans that match the filter, each span id once.
pub async fn read(
    source: &ClickHouse,
    directory: &Directory,
    traces: &TableSchema,
    bound: Query,
    filter: &str,
    limit: usize,
) -> Result<SpansRead> {
    let nested = |first: &str, all: String| {
        if traces.has(first) {
            format!("arrayZip({all})")
        } else {
            "[]".to_owned()
        }
    };
    let events = format!(
        "arrayMap(moment -> {}, Events.Timestamp), Events.Name, Events.Attributes",
        nanos("moment")
    );
    let sql = format!(
        "SELECT sender, any(ResourceAttributes), groupArray(span) FROM (
             SELECT {identity} AS sender, ResourceAttributes,
                    (TraceId, SpanId, ParentSpanId, SpanName, SpanKind, {trace_state}, {start}, {LENGTH}, {HAS_ERROR_STATUS},
                     {HAS_OK_STATUS}, StatusMessage, SpanAttributes, {events}, {links}) AS span
             FROM {name} WHERE {filter} ORDER BY TraceId LIMIT {limit})
         GROUP BY sender, {process}",
        identity = traces.identity(),
        trace_state = if traces.has("TraceState") { "TraceState" } else { "''" },
        start = nanos("Timestamp"),
        events = nested("Events.Name", events),
        links = nested("Links.TraceId", "Links.TraceId, Links.SpanId, Links.Attributes".to_owned()),
        name = traces.name(),
        process = traces.attributes_hash("ResourceAttributes"),
    );
    let groups: Vec<ResourceRows<SpanRow>> =
        source.rows(bound.with_sql(sql), CachePolicy::Never).await?;
    let is_truncated = groups.iter().map(|group| group.rows.len()).sum::<usize>() >= limit;
    let masks = source.masks.clone();
    let directory = directory.clone();
    let spans = spawn_blocking(move || into_spans(groups, &directory, &masks))
        .await
        .map_err(Problem::internal)?;
    Ok(SpansRead {
        spans,
        is_truncated,
    })
}

fn into_spans(
    groups: Vec<ResourceRows<SpanRow>>,
    directory: &Directory,
    masks: &Masks,
) -> Vec<Span> {
    let mut spans = Vec::new();
    let mut seen = HashSet::default();
    for ResourceRows {
        service,
        resource,
        rows,
    } in groups
    {
        let resource = attributes::resource(service, resource, directory, masks);
        let converted = rows
            .into_iter()
            .filter_map(|row| row.into_span(&resource, masks));
        spans.extend(converted.filter(|span| seen.insert((span.trace_id, span.id))));
    }
    mark_requests_without_flags(&mut spans);
    spans
}

impl SpanRow {
    /// Returns `None` if the span's ids are not valid.
    fn into_span(self, resource: &Arc<Resource>, masks: &Masks) -> Option<Span> {
        let event = |event: EventRow| SpanEvent {
            time: Time::from_nanos(event.time),
            attributes: attributes::event_attributes(&event.name, event.attributes, masks),
            name: masks.apply(event.name),
        };
        let link = |link: LinkRow| {
            Some(SpanLink {
                trace_id: link.trace_id.parse().ok()?,
                span_id: link.span_id.parse().ok()?,
                attributes: attributes::attributes(link.attributes, masks),
            })
        };
        let mut span = Span {
            trace_id: self.trace_id.parse().ok()?,
            id: self.id.parse().ok()?,
            parent_id: self.parent_id.parse().ok(),
            resource: resource.clone(),
            name: masks.apply(self.name),
            kind: kind_of(&self.kind),
            entry: false,
            start: Time::from_nanos(self.start),
            duration: self.duration,
            failed: self.has_error_status == 1,
            status_message: masks.apply(self.status_message),
            attributes: attributes::attributes(self.attributes, masks),
            events: self.events.into_iter().map(event).collect(),
            links: self.links.into_iter().filter_map(link).collect(),
        };
        span.attributes
            .extend(sampling_attribute(&self.trace_state));
        span.failed = span.failed || (self.has_ok_status == 0 && FAILURE.holds(&span));
        Some(span)
    }
}

fn kind_of(name: &str) -> SpanKind {
    match name {
        "Internal" | "SPAN_KIND_INTERNAL" => SpanKind::Internal,
        "Server" | "SPAN_KIND_SERVER" => SpanKind::Server,
        "Client" | "SPAN_KIND_CLIENT" => SpanKind::Client,
        "Producer" | "SPAN_KIND_PRODUCER" => SpanKind::Producer,
        "Consumer" | "SPAN_KIND_CONSUMER" => SpanKind::Consumer,
        _ => SpanKind::Unspecified,
    }
}
