//! Reads a window of time from a Parquet file, and fetches only the byte ranges that hold it.

mod columns;
mod file;

pub use file::{FileSpec, MAX_FETCHED_BYTES, ParquetFile, RangeSource};
