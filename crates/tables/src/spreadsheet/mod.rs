//! Reads CSV and Excel files, as people really save them, into a table with typed columns. What is ambiguous becomes
//! a question, which a person answers with [`sitrep_model::Choices`].

mod columns;
mod csv;
mod findings;
mod grid;
mod layout;
mod reader;
mod totals;
mod units;
mod values;
mod workbook;

pub use grid::MAX_BYTES;
pub use reader::read;
pub(crate) use values::is_value;
