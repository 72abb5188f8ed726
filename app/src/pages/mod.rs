//! The pages that are one file each. The workspace, the report, the settings and the console have folders of their own.

mod approvals;
mod audit;
mod connect;
pub mod functions;
mod home;
mod incidents;
mod infrastructure;
mod not_found;
mod services;

pub use approvals::{QueuePage, RequestPage};
pub use audit::AuditPage;
pub use connect::ConnectPage;
pub use home::HomePage;
pub use incidents::IncidentsPage;
pub use infrastructure::InfrastructurePage;
pub use not_found::NotFoundPage;
pub use services::ServicesPage;
