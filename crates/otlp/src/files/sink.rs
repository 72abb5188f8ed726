//! Collects what the readers of each format find in a file.

use std::io;
use std::ops::ControlFlow;

use serde_json::Value;
use sitrep_model::format::clip;

use crate::wire::Export;

const MAX_FAULTS: usize = 20;
/// The limit on a fault's cause, which quotes input of any length.
const MAX_CAUSE_CHARS: usize = 400;

/// A part of a file that could not be read.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    /// The line, in a text file. In a binary file the cause gives the position.
    pub line: Option<usize>,
    pub cause: String,
}

/// What a file turned out to be.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Telemetry {
        /// The first few faults.
        faults: Vec<Fault>,
        /// The number of all faults.
        fault_count: usize,
    },
    Empty,
    /// Some other kind of file, with the reason why it is not telemetry.
    NotTelemetry(String),
}

/// A part of a file.
pub enum Piece {
    Telemetry(Export),
    /// A Kubernetes object. One that `is_listed` is an item of a list.
    Object {
        object: Value,
        is_listed: bool,
    },
}

/// Passes pieces on to the caller, and records faults.
pub struct Sink<'a> {
    consume: &'a mut dyn FnMut(Piece) -> ControlFlow<()>,
    /// Whether the caller has asked to stop.
    pub stopped: bool,
    /// Whether anything so far had the shape of telemetry.
    pub recognised: bool,
    /// The number of the length-prefixed message that is being read.
    pub message: Option<usize>,
    faults: Vec<Fault>,
    pub fault_count: usize,
}

impl<'a> Sink<'a> {
    pub fn new(consume: &'a mut dyn FnMut(Piece) -> ControlFlow<()>) -> Sink<'a> {
        Sink {
            consume,
            stopped: false,
            recognised: false,
            message: None,
            faults: Vec::new(),
            fault_count: 0,
        }
    }

    pub fn emit(&mut self, export: Export) {
        self.pass(Piece::Telemetry(export));
    }

    pub fn pass(&mut self, piece: Piece) {
        self.recognised = true;
        self.stopped = self.stopped || (self.consume)(piece).is_break();
    }

    pub fn fault(&mut self, line: Option<usize>, cause: impl AsRef<str>) {
        self.fault_count += 1;
        if self.faults.len() < MAX_FAULTS {
            let cause = clip(cause.as_ref(), MAX_CAUSE_CHARS);
            self.faults.push(match self.message {
                Some(number) => Fault {
                    line: None,
                    cause: format!("message {number}: {cause}"),
                },
                None => Fault { line, cause },
            });
        }
    }

    /// Gives the verdict. `read_error` is the error that cut the file short, which is always among the listed faults.
    pub fn finish(mut self, read_error: Option<io::Error>) -> Verdict {
        if let Some(error) = read_error {
            // The file may well be telemetry, so it must not be skipped as something else.
            self.recognised = true;
            self.faults.truncate(MAX_FAULTS - 1);
            self.fault(None, format!("the file cannot be read to its end: {error}"));
        }
        if self.recognised {
            return Verdict::Telemetry {
                faults: self.faults,
                fault_count: self.fault_count,
            };
        }
        self.faults
            .into_iter()
            .next()
            .map_or(Verdict::Empty, |first| Verdict::NotTelemetry(first.cause))
    }
}
