//! The built-in investigator: fixed rules, or a model if one is configured. It learns and acts only by calling tools, like any other agent.

mod answers;
mod briefing;
mod driver;
mod hypotheses;
mod investigate;
mod question;
mod service;
mod session;
mod status;

#[cfg(test)]
mod tests;

pub use driver::{Endpoint, ModelSettings};
pub use service::Investigator;
pub use session::Assignment;
