//! Converts OTLP messages to model types. A bad record is rejected by itself, never with its batch.

mod llm_events;
mod logs;
mod metrics;
mod normaliser;
mod requests;
mod spans;
mod values;

use sitrep_model::{MINUTE, Time};
use xxhash_rust::xxh3::xxh3_128;

use crate::masks::Masks;
use crate::wire::Export;
pub use normaliser::Intake;
use normaliser::Normaliser;
pub use requests::{mark_requests_without_flags, reclassify};

/// Converts an export to a batch, masking secrets and applying limits. `arrival` replaces times that the sender left out.
pub fn normalise(export: Export, arrival: Time, masks: &Masks) -> Intake {
    let mut fingerprint = content_hash(&export);
    let mut normaliser = Normaliser {
        arrival,
        masks,
        intake: Intake::default(),
        harmless_keys: Default::default(),
    };
    normaliser.add_spans(export.resource_spans);
    normaliser.add_logs(export.resource_logs);
    normaliser.add_metrics(export.resource_metrics);
    let mut intake = normaliser.intake;

    // A fingerprint starts with its batch's minute, so that those of one time are close together in the store's index.
    let earliest = intake
        .batch
        .record_times()
        .map(|(_, time)| time)
        .filter(|time| *time != arrival)
        .min();
    let minute = (earliest.unwrap_or_default().nanos() / MINUTE.nanos()) as u32;
    fingerprint[..4].copy_from_slice(&minute.to_be_bytes());
    intake.batch.fingerprint = fingerprint;
    intake
}

/// Hashes the decoded data, so that neither the encoding nor the layout of a file makes the same data look new.
fn content_hash(export: &Export) -> [u8; 16] {
    let canonical = postcard::to_stdvec(export).expect("OTLP's lists have known lengths");
    xxh3_128(&canonical).to_be_bytes()
}
