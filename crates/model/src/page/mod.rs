//! The data that each page is drawn from.

mod admin;
mod approvals;
mod dashboards;
mod home;
mod infrastructure;
mod live;
mod report;
mod search;
mod workspace;

pub use admin::*;
pub use approvals::*;
pub use dashboards::*;
pub use home::*;
pub use infrastructure::*;
pub use live::*;
pub use report::*;
pub use search::*;
pub use workspace::*;
