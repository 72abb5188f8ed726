//! An incident as a test: derives its checks, lets people edit them, and judges later versions by them.

mod deriving;
mod editing;
mod following;
mod panel;
mod service;
mod store;
mod verifying;
mod wording;

#[cfg(test)]
mod tests;

pub use editing::CheckEdit;
pub(crate) use service::SignatureDependencies;
pub use service::Signatures;
pub(crate) use store::ProvenFix;
pub(crate) use wording::verify_command;
