//! The `outline` of a block of spans: a summary of its traces, which is all that a search without a filter reads.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use sitrep_model::{Time, TimeDelta};

use super::columns::{DeltaEncoded, StringColumn};
use crate::trace_extent::TraceExtent;

/// One row for each trace in a block, which describes the part of the trace that the block holds.
#[derive(Default, Serialize, Deserialize)]
pub struct Outline {
    pub names: StringColumn,
    pub shapes: Vec<TraceShape>,
    pub start: DeltaEncoded,
    pub duration: Vec<TimeDelta>,
    /// Indexes into `shapes`.
    pub shape: Vec<u32>,
    /// The rest of the extent of each part that its root does not enclose, in the order of the rows.
    open_ended: Vec<OpenEnded>,
    #[serde(skip)]
    open_ended_of_row: OnceLock<Vec<Option<u32>>>,
}

/// The times of a [`TraceExtent`] from the start of its row, where it has them.
#[derive(Serialize, Deserialize)]
struct OpenEnded {
    row: usize,
    root_start: Option<TimeDelta>,
    longest_span: TimeDelta,
    callees: Option<[TimeDelta; 2]>,
    caller_end: Option<TimeDelta>,
}

impl Outline {
    pub fn push_extent(&mut self, extent: TraceExtent) {
        let TraceExtent { start, end, .. } = extent;
        if !extent.is_enclosed_by_root() {
            let has_callees = extent.callee_start < Time::MAX;
            self.open_ended.push(OpenEnded {
                row: self.duration.len(),
                root_start: (extent.root_start < Time::MAX).then(|| extent.root_start - start),
                longest_span: extent.longest_span,
                callees: has_callees
                    .then(|| [extent.callee_start - start, extent.callee_end - start]),
                caller_end: (extent.caller_end > Time::MIN).then(|| extent.caller_end - start),
            });
        }
        self.start.0.push(start.nanos());
        self.duration.push(end - start);
    }

    fn index(&self) -> Vec<Option<u32>> {
        let mut positions = vec![None; self.duration.len()];
        for (part, position) in self.open_ended.iter().zip(0..) {
            positions[part.row] = Some(position);
        }
        positions
    }

    pub fn extent(&self, row: usize) -> TraceExtent {
        let start = Time::from_nanos(self.start.0[row]);
        let whole = TraceExtent::of_root(start, self.duration[row]);
        let Some(found) = self.open_ended_of_row.get_or_init(|| self.index())[row] else {
            return whole;
        };
        let part = &self.open_ended[found as usize];
        TraceExtent {
            root_start: part.root_start.map_or(Time::MAX, |offset| start + offset),
            longest_span: part.longest_span,
            callee_start: part.callees.map_or(Time::MAX, |[from, _]| start + from),
            callee_end: part.callees.map_or(Time::MIN, |[_, to]| start + to),
            caller_end: part.caller_end.map_or(Time::MIN, |offset| start + offset),
            ..whole
        }
    }
}

/// The properties that many traces share. Each number is an index into the outline's names.
#[derive(PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TraceShape {
    pub failed: bool,
    /// The lead span names the trace. It is the root if the block has that, and otherwise the earliest.
    pub lead_is_root: bool,
    /// Whether the root is a server span that is no request.
    pub is_probe: bool,
    pub lead_service: u32,
    pub lead_name: u32,
    /// Each service, with the name of its earliest span.
    pub services: Vec<(u32, u32)>,
}
