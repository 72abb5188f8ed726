//! Words SQLite's errors for whoever wrote the query.

use sitrep_model::{ErrorCode, Problem};

use super::protocol::TIME_LIMIT;
use super::query::{MAX_COLUMNS, MEMORY_MIB};
use super::sums::NOT_A_NUMBER;

pub enum QueryError {
    Sqlite(rusqlite::Error),
    Other(Problem),
}

impl From<rusqlite::Error> for QueryError {
    fn from(error: rusqlite::Error) -> QueryError {
        QueryError::Sqlite(error)
    }
}

impl From<Problem> for QueryError {
    fn from(problem: Problem) -> QueryError {
        QueryError::Other(problem)
    }
}

pub fn too_slow() -> Problem {
    let message = format!("The query took more than {} seconds", TIME_LIMIT.as_secs());
    Problem::new(
        ErrorCode::TooLarge,
        message,
        "Join on a key, and filter first.",
    )
}

/// `tables` has the names of all tables, and `signatures` the columns of those that the query names.
pub fn explain(error: rusqlite::Error, tables: &[String], signatures: &[String]) -> Problem {
    use rusqlite::ErrorCode::{
        AuthorizationForStatementDenied, OperationInterrupted, OutOfMemory, TooBig,
    };
    let message = match (error.sqlite_error_code(), &error) {
        (Some(OperationInterrupted), _) => return too_slow(),
        (Some(OutOfMemory | TooBig), _) => {
            let message = format!(
                "The query needs more than {MEMORY_MIB} MiB of memory, or makes a value of more than 1 MiB"
            );
            return Problem::new(ErrorCode::TooLarge, message, "Filter or aggregate earlier.");
        }
        (Some(AuthorizationForStatementDenied), _)
        | (_, rusqlite::Error::InvalidQuery | rusqlite::Error::MultipleStatement) => {
            return Problem::forbidden(
                "Only one SELECT can be run",
                "Nothing can be written, attached or set.",
            );
        }
        (_, rusqlite::Error::InvalidColumnIndex(_)) => {
            return Problem::invalid(
                format!("A result has at most {MAX_COLUMNS} columns"),
                "Name those that you need.",
            );
        }
        (_, rusqlite::Error::SqlInputError { msg, .. }) => msg.clone(),
        _ => error.to_string(),
    };
    // SQLite has one code for every mistake in a query, so only its message tells these apart.
    let hint = if message.starts_with("no such table") {
        format!("Tables: {}.", tables.join(", "))
    } else if message.starts_with("no such column") {
        format!("It reads {}.", signatures.join(" and "))
    } else if message.ends_with(NOT_A_NUMBER) {
        "Leave such rows out, or attach the file again and set the column's type to number."
            .to_owned()
    } else {
        "It is SQLite's SQL.".to_owned()
    };
    Problem::invalid(message, hint)
}
