use std::process::ExitCode;

use sitrep_core::allocator;
use sitrep_model::Problem;

#[global_allocator]
static ALLOCATOR: allocator::Allocator = allocator::Allocator;

fn main() -> ExitCode {
    allocator::keep_small();
    match sitrep::run() {
        Ok(status) => status,
        Err(error) => {
            eprintln!("sitrep: {}", describe(&error));
            ExitCode::FAILURE
        }
    }
}

/// Joins an error and its causes. It stops at a `Problem`, whose message already holds its cause.
fn describe(error: &anyhow::Error) -> String {
    let mut parts = Vec::new();
    for cause in error.chain() {
        parts.push(cause.to_string());
        if cause.is::<Problem>() {
            break;
        }
    }
    parts.join(": ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_of_a_problem_is_printed_once() {
        let error = anyhow::Error::new(Problem::internal("a bad row")).context("cannot open it");
        assert!(describe(&error).starts_with("cannot open it: "));
        assert_eq!(describe(&error).matches("a bad row").count(), 1);
    }
}
