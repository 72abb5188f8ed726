//! Converts spans, and decides which of them are requests.

use std::collections::HashSet;
use std::sync::Arc;

use sitrep_model::{
    Resource, Span, SpanEvent, SpanId, SpanKind, SpanLink, Time, TimeDelta, TraceId,
};

use super::normaliser::{Normaliser, timestamp};
use crate::wire;

/// The bit of a span's flags that says that its parent is in another process.
const PARENT_IS_REMOTE: u32 = 0x200;

impl Normaliser<'_> {
    pub fn add_spans(&mut self, resource_spans: Vec<wire::ResourceSpans>) {
        for raw in resource_spans {
            let resource = self.resource(raw.resource);
            for span in raw.scope_spans.into_iter().flat_map(|scope| scope.spans) {
                match self.span(span, &resource) {
                    Some(span) => self.intake.batch.spans.push(span),
                    None => self
                        .intake
                        .rejected
                        .leave_out("spans without a valid trace id and span id", 1),
                }
            }
        }
        mark_entries_without_kind(&mut self.intake.batch.spans);
    }

    fn span(&mut self, raw: wire::Span, resource: &Arc<Resource>) -> Option<Span> {
        let trace_id = TraceId::from_bytes(&raw.trace_id)?;
        let id = SpanId::from_bytes(&raw.span_id)?;
        let end = timestamp(raw.end_time_unix_nano);
        let start = timestamp(raw.start_time_unix_nano)
            .or(end)
            .unwrap_or(self.arrival);
        let duration = end.unwrap_or(start) - start;
        let mut attributes = self.attributes(raw.attributes);
        if duration < TimeDelta::ZERO {
            attributes.push((
                "sitrep.warning".into(),
                "it ended before it started, so its duration is 0".into(),
            ));
        }
        let parent_id = SpanId::from_bytes(&raw.parent_span_id);
        if parent_id.is_none() && raw.parent_span_id.iter().any(|byte| *byte != 0) {
            let reason = "spans with an invalid parent id, which were stored without it";
            self.intake.rejected.cap(reason, 1);
        }
        let status = raw.status.unwrap_or_default();
        let mut span = Span {
            trace_id,
            id,
            parent_id,
            resource: resource.clone(),
            name: self.sanitise(raw.name),
            kind: match raw.kind {
                1 => SpanKind::Internal,
                2 => SpanKind::Server,
                3 => SpanKind::Client,
                4 => SpanKind::Producer,
                5 => SpanKind::Consumer,
                _ => SpanKind::Unspecified,
            },
            entry: false,
            start,
            duration: duration.max(TimeDelta::ZERO),
            failed: status.code == wire::STATUS_ERROR,
            status_message: self.sanitise(status.message),
            attributes,
            events: raw
                .events
                .into_iter()
                .map(|event| self.event(event, start))
                .collect(),
            links: raw
                .links
                .into_iter()
                .filter_map(|link| self.link(link))
                .collect(),
        };
        let is_local_root = span.parent_id.is_none() || raw.flags & PARENT_IS_REMOTE != 0;
        span.entry = matches!(span.kind, SpanKind::Server | SpanKind::Consumer)
            || (is_local_root && span.database().is_none());
        Some(span)
    }

    fn event(&mut self, raw: wire::Event, span_start: Time) -> SpanEvent {
        SpanEvent {
            time: timestamp(raw.time_unix_nano).unwrap_or(span_start),
            name: self.sanitise(raw.name),
            attributes: self.attributes(raw.attributes),
        }
    }

    fn link(&mut self, raw: wire::Link) -> Option<SpanLink> {
        let ids = TraceId::from_bytes(&raw.trace_id).zip(SpanId::from_bytes(&raw.span_id));
        let Some((trace_id, span_id)) = ids else {
            let reason = "span links without valid ids, which were dropped";
            self.intake.rejected.cap(reason, 1);
            return None;
        };
        Some(SpanLink {
            trace_id,
            span_id,
            attributes: self.attributes(raw.attributes),
        })
    }
}

/// Marks each span with no kind as a request, unless the batch shows its parent in the same service.
fn mark_entries_without_kind(spans: &mut [Span]) {
    let undecided = |span: &Span| {
        span.kind == SpanKind::Unspecified && !span.entry && span.database().is_none()
    };
    if !spans.iter().any(undecided) {
        return;
    }
    let known: HashSet<_> = spans
        .iter()
        .map(|span| (span.trace_id, Some(span.id), &span.resource.service))
        .collect();
    let is_entry = |span: &Span| {
        undecided(span) && !known.contains(&(span.trace_id, span.parent_id, &span.resource.service))
    };
    let entries: Vec<bool> = spans.iter().map(is_entry).collect();
    for (span, is_entry) in spans.iter_mut().zip(entries) {
        span.entry |= is_entry;
    }
}
