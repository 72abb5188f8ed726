//! How long a read may take, and which of its errors the caller can carry on from.

use std::time::Duration;

use futures::FutureExt;
use sitrep_model::{ErrorCode, Problem, Result};
use tokio::time::{Instant, timeout_at};

const QUERY_TIME_LIMIT: Duration = Duration::from_secs(20);
/// Shorter than a whole query's, so that a page still shows its other parts.
const PART_TIME_LIMIT: Duration = Duration::from_secs(15);
const HINT_TIME_LIMIT: Duration = Duration::from_secs(4);

/// When a read is given up. Nothing that writes may be run under one.
#[derive(Clone, Copy)]
pub(crate) struct Deadline {
    started: Instant,
    limit: Duration,
}

impl Deadline {
    /// Starts the time that the parts of a page share.
    pub fn for_parts() -> Deadline {
        Deadline {
            started: Instant::now(),
            limit: PART_TIME_LIMIT,
        }
    }

    /// Starts the time for reads that only explain a result.
    pub fn for_hints() -> Deadline {
        Deadline {
            started: Instant::now(),
            limit: HINT_TIME_LIMIT,
        }
    }

    pub fn bound<T>(
        self,
        read: impl Future<Output = Result<T>>,
    ) -> impl Future<Output = Result<T>> {
        // Boxed, as several reads side by side would not fit on a thread's stack.
        timeout_at(self.started + self.limit, Box::pin(read)).map(move |outcome| {
            outcome.unwrap_or_else(|_| {
                let message = format!("The query took more than {} seconds", self.limit.as_secs());
                Err(Problem::new(
                    ErrorCode::TooLarge,
                    message,
                    "Ask for a shorter window or one service.",
                ))
            })
        })
    }
}

/// Gives a read up if it takes too long.
pub fn within_time_limit<T>(
    read: impl Future<Output = Result<T>>,
) -> impl Future<Output = Result<T>> {
    Deadline {
        started: Instant::now(),
        limit: QUERY_TIME_LIMIT,
    }
    .bound(read)
}

/// Sorts a read's errors. The inner one is a source's, and costs only what was being read. The outer one is Sitrep's
/// own or the caller's.
pub(crate) fn tolerate_source_error<T>(read: Result<T>) -> Result<Result<T>> {
    match read {
        Err(problem)
            if !matches!(
                problem.code,
                ErrorCode::TooLarge | ErrorCode::SourceUnavailable | ErrorCode::Unsupported
            ) =>
        {
            Err(problem)
        }
        read => Ok(read),
    }
}
