//! Dashboards: their list, a board, a proposal's review, and the form that adds a view to a board.

mod arranging;
mod board;
mod controls;
mod editor;
pub mod functions;
mod list;
mod offers;
mod panel;
mod review;
mod scope;
mod tile;

pub use board::DashboardPage;
pub use list::DashboardsPage;
pub use offers::Offers;
