//! What the tests of all features share.

pub mod desk;
pub mod engines;
pub mod lines;
mod fixture;
pub mod production;

pub use fixture::*;
