//! Converts log records.

use std::sync::Arc;

use sitrep_model::{Level, Log, Resource, SpanId, TraceId};

use super::normaliser::{Normaliser, timestamp};
use crate::levels::stated_level;
use crate::wire;

impl Normaliser<'_> {
    pub fn add_logs(&mut self, resource_logs: Vec<wire::ResourceLogs>) {
        for raw in resource_logs {
            let resource = self.resource(raw.resource);
            for record in raw
                .scope_logs
                .into_iter()
                .flat_map(|scope| scope.log_records)
            {
                let log = self.log(record, &resource);
                self.intake.batch.logs.push(log);
            }
        }
    }

    fn log(&mut self, raw: wire::LogRecord, resource: &Arc<Resource>) -> Log {
        let body = self.text(raw.body);
        let attributes = self.attributes(raw.attributes);
        let level = level_of_severity(raw.severity_number)
            .unwrap_or_else(|| stated_level(&raw.severity_text, &attributes, &body));
        let message = if body.is_empty() {
            self.sanitise(raw.event_name)
        } else {
            body
        };
        let trace_id = TraceId::from_bytes(&raw.trace_id);
        // Senders write a missing id as nothing, or as zeros.
        if trace_id.is_none() && raw.trace_id.iter().any(|byte| *byte != 0) {
            let reason = "logs with an invalid trace id, which were stored without it";
            self.intake.rejected.cap(reason, 1);
        }
        Log {
            time: timestamp(raw.time_unix_nano)
                .or(timestamp(raw.observed_time_unix_nano))
                .unwrap_or(self.arrival),
            level,
            resource: resource.clone(),
            message,
            trace_id,
            span_id: SpanId::from_bytes(&raw.span_id),
            attributes,
        }
    }
}

/// Converts an OTLP severity number. Each level has four, from 1 to 24.
fn level_of_severity(number: i32) -> Option<Level> {
    (1..=24)
        .contains(&number)
        .then(|| Level::STATED[(number as usize - 1) / 4])
}
