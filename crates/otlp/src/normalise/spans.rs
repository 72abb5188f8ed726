//! Converts spans.

use std::sync::Arc;

use sitrep_model::{
    Resource, Span, SpanEvent, SpanId, SpanKind, SpanLink, Time, TimeDelta, TraceId,
};

use super::llm_events::strip_span_event;
use super::normaliser::{Normaliser, timestamp};
use super::requests::{Parent, mark_requests};
use crate::conventions::{FAILURE, sampling_attribute};
use crate::wire;

/// The bits of a span's flags that say whether its parent's process is known, and whether it is another.
const KNOWS_PARENT: u32 = 0x100;
const PARENT_IS_REMOTE: u32 = 0x200;

fn parent_by_flags(flags: u32) -> Parent {
    if flags & PARENT_IS_REMOTE != 0 {
        Parent::Remote
    } else if flags & KNOWS_PARENT != 0 {
        Parent::Local
    } else {
        Parent::Unknown
    }
}

impl Normaliser<'_> {
    pub fn add_spans(&mut self, resource_spans: Vec<wire::ResourceSpans>) {
        let mut parents = Vec::new();
        for raw in resource_spans {
            let resource = self.resource(raw.resource);
            for span in raw.scope_spans.into_iter().flat_map(|scope| scope.spans) {
                let parent = parent_by_flags(span.flags);
                let Some(span) = self.span(span, &resource) else {
                    let reason = "spans without a valid trace id and span id";
                    self.intake.rejected.leave_out(reason, 1);
                    continue;
                };
                self.intake.batch.spans.push(span);
                parents.push(parent);
            }
        }
        mark_requests(&mut self.intake.batch.spans, &parents);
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
        attributes.extend(sampling_attribute(&raw.trace_state));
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
        if status.code == wire::STATUS_UNSET {
            span.failed = FAILURE.holds(&span);
        }
        Some(span)
    }

    fn event(&mut self, mut raw: wire::Event, span_start: Time) -> SpanEvent {
        strip_span_event(&mut raw, self.masks);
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
