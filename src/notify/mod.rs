//! The few events that are worth telling people who are not looking, and how far each target has been told.

mod briefing;
mod notice;
mod service;
mod wording;

#[cfg(test)]
mod tests;

pub use briefing::Briefer;
pub use notice::{Notice, NoticeKind, Route};
pub use service::{Notifications, Thread};
