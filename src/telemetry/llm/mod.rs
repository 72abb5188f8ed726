//! A service's calls to language models, by model and operation.

mod figures;
mod reading;
mod rows;
mod settings;
mod usage;

pub use settings::LlmSettings;
