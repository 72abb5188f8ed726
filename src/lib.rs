//! Sitrep without a web framework. `docs/architecture.md` says what each module must not know.

pub mod model;

#[cfg(feature = "native")]
pub mod actions;
#[cfg(feature = "native")]
pub mod analysis;
#[cfg(feature = "native")]
mod database;
#[cfg(feature = "native")]
mod disk;
#[cfg(feature = "native")]
pub mod documents;
#[cfg(feature = "native")]
pub mod engine;
#[cfg(feature = "native")]
pub mod intake;
#[cfg(feature = "native")]
pub mod investigator;
#[cfg(feature = "native")]
pub mod memory;
#[cfg(feature = "native")]
pub mod sandbox;
#[cfg(feature = "native")]
pub mod scenarios;
#[cfg(feature = "native")]
pub mod telemetry;
#[cfg(feature = "native")]
pub mod tools;
#[cfg(feature = "native")]
pub mod web;
#[cfg(feature = "native")]
pub mod workspace;
