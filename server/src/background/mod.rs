//! The work that no request starts: named tasks under one supervisor.

mod alerting_tasks;
mod gate_tasks;
mod schedule;
mod status;
mod supervisor;
mod task;
mod telemetry_tasks;
mod workspace_tasks;

pub use schedule::Background;
pub use status::{TaskStatus, TaskStatuses};
pub use supervisor::{RETRY_DELAY, Supervisor};
pub use task::{OnShutdown, Periodic, Task};
