//! One file for each command, and what they share.

mod accept;
mod approve;
mod backup;
mod check;
mod data_folder;
mod explain;
mod export;
mod import;
mod links;
mod listen;
mod people;
mod serve;
mod terminal;
mod tokens;
mod verify;

pub use accept::accept;
pub use approve::approve;
pub use backup::{backup, restore};
pub use check::check;
pub use explain::explain;
pub use export::{ExportFormat, export};
pub use import::import;
pub use links::{DEFAULT_PERSON, invite, login};
pub use people::{PeopleCommand, people};
pub use serve::{demo, lab, open, serve};
pub use tokens::{TokenCommand, tokens};
pub use verify::verify;
