#![no_main]

use std::ops::ControlFlow;
use std::sync::LazyLock;

use sitrep_otlp::Masks;
use sitrep_otlp::files::{self, Piece};
use sitrep_otlp::kubernetes::read_object;

static MASKS: LazyLock<Masks> = LazyLock::new(Masks::default);

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    files::read(file, |piece| {
        match piece {
            Piece::Telemetry(export) => sitrep_fuzz::check(export),
            Piece::Object { object, .. } => drop(read_object(&object, &MASKS)),
        }
        ControlFlow::Continue(())
    });
});
