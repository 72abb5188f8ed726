//! The few events that are worth telling people who are not looking, and how far each target has been told.

mod briefing;
mod notice;
mod service;
mod storms;
mod threads;
mod wording;

#[cfg(test)]
mod tests;

pub use briefing::Briefer;
pub use notice::{Audience, Notice, NoticeKind, Route};
pub(crate) use service::NotificationDependencies;
pub use service::Notifications;
pub use threads::{Heard, Thread};
