#![no_main]

use std::ops::ControlFlow;

use prost::Message;
use sitrep_model::Signal;
use sitrep_otlp::wire::Export;
use sitrep_otlp::{decode_json, files};

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let Some(export) = Signal::ALL
        .into_iter()
        .find_map(|signal| decode_json(signal, body).ok())
    else {
        return;
    };
    // Import has a scanner of its own. Where it finds no fault, it must read what a request would have brought.
    let mut imported = Vec::new();
    let verdict = files::read(body, |piece| {
        if let files::Piece::Telemetry(export) = piece {
            imported.push(export);
        }
        ControlFlow::Continue(())
    });
    let is_plain = !body.contains(&b'\\') && export != Export::default();
    if is_plain && matches!(verdict, files::Verdict::Telemetry { fault_count: 0, .. }) {
        // As bytes, since NaN is not equal to itself.
        assert!(
            imported
                .iter()
                .any(|piece| piece.encode_to_vec() == export.encode_to_vec())
        );
    }
    sitrep_fuzz::check(export);
});
