//! An incident's report: its draft, edits and their review, tables with SQL, and the postmortem.

mod attachments;
mod closing;
mod course;
mod data;
mod diff;
mod draft;
mod drafting;
mod editing;
mod exhibits;
mod following;
mod history;
mod impact;
mod page;
mod parquet_tables;
mod postmortem;
mod references;
mod review;
mod sandbox;
mod saving;
mod service;
mod staleness;
mod timeline;
mod undo;
mod views;

#[cfg(test)]
mod tests;

pub use attachments::{Questions, Upload};
pub use data::QueryOutput;
pub use editing::{BlockEdit, Completion, ProposedEdit};
pub use exhibits::table_in;
pub use parquet_tables::{ParquetTable, ParquetTables, TableSettings};
pub use postmortem::Postmortem;
pub(crate) use references::without_addresses;
pub use saving::SeenBlock;
pub(crate) use service::ReportDependencies;
pub use service::Reports;
pub use views::views;
