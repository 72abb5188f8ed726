//! Encodes the contents of blobs: postcard, with zstd around the larger ones.

use std::cell::RefCell;
use std::error::Error;

use serde::Serialize;
use serde::de::DeserializeOwned;
use zstd::bulk::{Compressor, Decompressor};

use sitrep_model::{Problem, Result};

/// The fastest regular level. A slower one gains little on columns.
const ZSTD_LEVEL: i32 = 1;

pub fn to_bytes(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("stored types have known lengths")
}

pub fn append(bytes: &mut Vec<u8>, value: &impl Serialize) {
    postcard::to_io(value, bytes).expect("stored types have known lengths");
}

pub fn from_bytes<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(damaged)
}

pub fn from_json<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(damaged)
}

/// Serialises and compresses a value.
pub fn pack(value: &impl Serialize) -> Vec<u8> {
    compress(&to_bytes(value))
}

pub fn compress(bytes: &[u8]) -> Vec<u8> {
    thread_local! {
        /// Reused, as creating a compressor takes longer than compressing a small block.
        static ZSTD: RefCell<Compressor<'static>> = RefCell::default();
    }
    let compressed = ZSTD.with_borrow_mut(|zstd| {
        zstd.set_compression_level(ZSTD_LEVEL)?;
        zstd.include_checksum(true)?;
        zstd.compress(bytes)
    });
    compressed.expect("compressing in memory cannot fail")
}

/// Returns the size of a packed value after decompression.
pub fn unpacked_size(packed: &[u8]) -> usize {
    let stated = zstd::zstd_safe::get_frame_content_size(packed)
        .ok()
        .flatten();
    stated
        .and_then(|size| u32::try_from(size).ok())
        .unwrap_or_default() as usize
}

pub fn unpack<T: DeserializeOwned>(packed: &[u8]) -> Result<T> {
    from_bytes(&decompress(packed, unpacked_size(packed))?)
}

/// Decompresses one or more frames, which have `size` bytes together.
pub fn decompress(packed: &[u8], size: usize) -> Result<Vec<u8>> {
    thread_local! {
        static ZSTD: RefCell<Decompressor<'static>> = RefCell::default();
    }
    ZSTD.with_borrow_mut(|zstd| zstd.decompress(packed, size))
        .map_err(damaged)
}

/// Reports stored bytes that cannot be decoded.
pub fn damaged(cause: impl Into<Box<dyn Error + Send + Sync>>) -> Problem {
    let cause = cause.into();
    tracing::error!(%cause, "telemetry.db holds a damaged record");
    Problem::internal(format!("telemetry.db holds a damaged record: {cause}")).with_source(cause)
}
