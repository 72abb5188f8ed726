//! The state that is shared while one export is converted.

use std::cell::RefCell;

use foldhash::HashSet;
use sitrep_model::{Batch, Rejected, Time};

use crate::masks::Masks;

/// What an export held: the batch to store, and what was rejected or cut.
#[derive(Debug, Default)]
pub struct Intake {
    pub batch: Batch,
    /// The accepted metric points, as the sender counts them. One point of a summary is several in the batch.
    pub points: usize,
    pub rejected: Rejected,
}

pub struct Normaliser<'a> {
    pub arrival: Time,
    pub masks: &'a Masks,
    pub intake: Intake,
    /// Some keys that name no secret. Records repeat a few keys, and the masks take long over each.
    pub harmless_keys: RefCell<HashSet<String>>,
}

/// Converts an OTLP timestamp. Returns `None` for zero, which means unknown, and for a wrapped time before 1970.
pub fn timestamp(nanos: u64) -> Option<Time> {
    i64::try_from(nanos)
        .ok()
        .filter(|nanos| *nanos != 0)
        .map(Time::from_nanos)
}
