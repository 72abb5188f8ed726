//! Decodes OTLP requests and telemetry files into model types. This crate knows nothing of HTTP or of the stores.

mod compression;
pub mod conventions;
pub mod files;
mod json;
pub mod kubernetes;
mod lenient;
pub mod levels;
mod masks;
mod normalise;
mod payload;
mod prescan;
mod split;
pub mod wire;

pub use compression::Compression;
pub use masks::{MASKED, MaskPattern, Masks};
pub use normalise::{Intake, mark_requests_without_flags, normalise, reclassify};
pub use payload::{Encoding, MAX_PAYLOAD_BYTES, Payload, Pieces, decode_json, decode_protobuf};
