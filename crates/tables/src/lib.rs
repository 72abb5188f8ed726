//! Business data as typed tables, and read-only SQL over them. It knows nothing of incidents, and opens no file or
//! connection: its caller hands it the bytes.

mod names;
pub mod parquet;
pub mod spreadsheet;
pub mod sql;

pub use names::identifier;
