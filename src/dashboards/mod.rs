//! Boards of saved queries: their versions, their files, and the panels that agents propose for them.

mod edits;
mod fields;
mod file;
mod proposal;
mod review;
mod service;
mod store;
#[cfg(test)]
mod tests;
mod undo;

pub use edits::{Edit, Move};
pub(crate) use fields::{caption, fields_of, given_fields, suggested_fields};
pub use fields::{panel_from, without_unused};
pub use file::{MAX_FILE_BYTES, file_too_large};
pub use proposal::{Draft, DraftRow, Proposal};
pub use review::Approval;
pub use service::{Dashboards, Saved};
pub use store::Stored;
