//! Reads CSV, as spreadsheets really save it, into a table with typed columns. An ambiguous value is refused, and the
//! error names it.

mod columns;
mod hints;
mod layout;
mod reader;
mod totals;
mod units;
mod values;

pub use hints::{DateOrder, Decimal, Hints};
pub use layout::identifier;
pub use reader::{MAX_BYTES, read};
