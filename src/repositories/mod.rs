//! Services' repositories on GitHub: its reports of deployments, and the commits behind each deployment.

mod deployments;
mod github;
mod service;
mod settings;

pub use github::GitHub;
pub use service::Repositories;
pub use settings::GitHubSettings;
