//! Reads files of telemetry, of any size. A file's format is detected from its content, never from its name.

mod chunks;
mod documents;
mod jaeger;
mod kubectl;
mod protobuf;
mod scanner;
mod signal;
mod sink;
mod source;

use std::cell::OnceCell;
use std::io::{self, Cursor, Read};
use std::ops::ControlFlow;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use memchr::memmem;

use sink::Sink;
pub use sink::{Fault, Piece, Verdict};
use source::{GZIP_MAGIC, StopOnError, ZSTD_MAGIC, read_up_to};

/// How much of a file is used to detect its format.
const HEAD_BYTES: u64 = 64 << 10;
/// The limit on layers of compression, as an archive can be made to hold itself. The Collector's zstd inside a
/// rotation tool's gzip makes two.
const MAX_LAYERS: usize = 3;

/// Passes the telemetry in `file` to `consume`, a chunk at a time, until the file ends or `consume` breaks.
///
/// Where a chunk ends depends on the content alone. So the store recognises the chunks of a file that it has seen,
/// however that file is laid out or compressed, and whatever was repaired in its other chunks.
pub fn read(file: impl Read, mut consume: impl FnMut(Piece) -> ControlFlow<()>) -> Verdict {
    let first_error = OnceCell::new();
    let mut sink = Sink::new(&mut consume);
    unpack(
        &mut StopOnError {
            source: file,
            first_error: &first_error,
        },
        &first_error,
        MAX_LAYERS,
        &mut sink,
    );
    sink.finish(first_error.into_inner())
}

/// Removes up to `layers` layers of compression, and passes the content to the reader for its format.
fn unpack(
    source: &mut dyn Read,
    first_error: &OnceCell<io::Error>,
    layers: usize,
    sink: &mut Sink,
) {
    let mut head = Vec::new();
    read_up_to(source, HEAD_BYTES, &mut head);
    let mut whole = Cursor::new(&head).chain(source);
    // Parallel compressors start with a frame that decoders skip.
    let is_zstd =
        head.starts_with(ZSTD_MAGIC) || matches!(head[..], [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..]);
    if (is_zstd || head.starts_with(GZIP_MAGIC)) && layers == 0 {
        sink.fault(
            None,
            format!("it is compressed more than {MAX_LAYERS} times over"),
        );
    } else if head.starts_with(GZIP_MAGIC) {
        unpack(
            &mut StopOnError {
                source: MultiGzDecoder::new(whole),
                first_error,
            },
            first_error,
            layers - 1,
            sink,
        );
    } else if is_zstd {
        match zstd::Decoder::new(whole) {
            Ok(source) => unpack(
                &mut StopOnError {
                    source,
                    first_error,
                },
                first_error,
                layers - 1,
                sink,
            ),
            Err(error) => drop(first_error.set(error)),
        }
    } else if let Some(archive) = archive_format(&head) {
        sink.fault(None, format!("it is a {archive} archive. Unpack it first"));
    } else if protobuf::is_length_prefixed(&head) {
        protobuf::read_length_prefixed(&mut whole, sink);
    } else if protobuf::is_bare(&head) {
        protobuf::read_bare(&mut whole, sink);
    } else if is_text(&head) {
        documents::read(
            &mut DecodeReaderBytesBuilder::new()
                .utf8_passthru(true)
                .strip_bom(true)
                .build(whole),
            sink,
        );
    } else {
        sink.fault(
            None,
            "it is neither OTLP protobuf nor text in UTF-8, or in UTF-16 with a byte-order mark",
        );
    }
}

/// Names the archive format of a binary file, among those that must be unpacked before they are read.
fn archive_format(head: &[u8]) -> Option<&'static str> {
    let signatures: [(usize, &[u8], _); 4] = [
        (0, b"PK\x03\x04", "zip"),
        (0, b"\xfd7zXZ\0", "xz"),
        (0, b"BZh9", "bzip2"),
        (257, b"ustar", "tar"),
    ];
    let has_magic = |offset: usize, magic| {
        head.get(offset..)
            .is_some_and(|rest| rest.starts_with(magic))
    };
    signatures
        .into_iter()
        .find(|(offset, magic, _)| has_magic(*offset, *magic) && head.contains(&0))
        .map(|(_, _, name)| name)
}

/// Returns whether a file is text: it has a UTF-16 byte-order mark, no zero byte, or the start of an OTLP document.
/// The last is needed as a crash can leave a run of zeros in the middle of JSON Lines.
fn is_text(head: &[u8]) -> bool {
    matches!(head, [0xff, 0xfe, ..] | [0xfe, 0xff, ..])
        || !head.contains(&0)
        || memmem::find(head, b"{\"resource").is_some()
}
