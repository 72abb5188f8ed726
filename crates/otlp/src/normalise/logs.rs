//! Converts log records.

use std::sync::Arc;

use foldhash::HashMap;
use sitrep_model::{Attributes, Level, Log, LogHash, MILLISECOND, Resource, SpanId, TraceId};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::llm_events::strip_log;
use super::normaliser::{Normaliser, timestamp};
use crate::levels::stated_level;
use crate::wire;

fn hash_attributes(attributes: &Attributes, seed: u64) -> u64 {
    attributes.iter().fold(seed, |hash, (_, value)| {
        xxh3_64_with_seed(value.as_bytes(), hash)
    })
}

/// Hashes a log, with the hash of its resource as the seed.
fn hash_log(log: &Log, observed_nanos: u64, seed: u64) -> u64 {
    let mut fixed = [0; 41];
    fixed[..8].copy_from_slice(&log.time.nanos().to_le_bytes());
    fixed[8..16].copy_from_slice(&observed_nanos.to_le_bytes());
    fixed[16..32].copy_from_slice(&log.trace_id.map(TraceId::bytes).unwrap_or_default());
    fixed[32..40].copy_from_slice(&log.span_id.map(SpanId::bytes).unwrap_or_default());
    fixed[40] = log.level as u8;
    let hash = xxh3_64_with_seed(log.message.as_bytes(), xxh3_64_with_seed(&fixed, seed));
    hash_attributes(&log.attributes, hash)
}

impl Normaliser<'_> {
    pub fn add_logs(&mut self, resource_logs: Vec<wire::ResourceLogs>) {
        let mut occurrences: HashMap<u64, u64> = HashMap::default();
        for raw in resource_logs {
            let resource = self.resource(raw.resource);
            let seed = hash_attributes(&resource.attributes, 0);
            for record in raw
                .scope_logs
                .into_iter()
                .flat_map(|scope| scope.log_records)
            {
                let times = [record.time_unix_nano, record.observed_time_unix_nano];
                let log = self.log(record, &resource);
                let hash = hash_log(&log, times[1], seed);
                // Equal logs within one payload are each a record of their own.
                let earlier = occurrences.entry(hash).or_default();
                self.intake.batch.log_hashes.push(LogHash {
                    hash: hash.wrapping_add(*earlier),
                    is_unique: times
                        .iter()
                        .any(|nanos| nanos % MILLISECOND.nanos() as u64 != 0),
                });
                *earlier += 1;
                self.intake.batch.logs.push(log);
            }
        }
    }

    fn log(&mut self, mut raw: wire::LogRecord, resource: &Arc<Resource>) -> Log {
        strip_log(&mut raw, self.masks);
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
