//! Finds the exception in a log record or a span, in its attributes or in its text.

mod fields;
mod source_files;
mod stack_trace;
#[cfg(test)]
mod tests;

use sitrep_model::{Exception, Log, Span, shape};

use fields::Fields;
pub use source_files::changed_among;
use stack_trace::Chain;

/// An exception, with the files in its stack trace that are not a library's, the innermost first.
pub struct Located {
    pub exception: Exception,
    pub files: Vec<String>,
}

fn locate(fields: &Fields) -> Option<Located> {
    let files = fields
        .texts()
        .map(source_files::named_in)
        .find(|files| !files.is_empty())?;
    Some(Located {
        exception: read(fields)?,
        files,
    })
}

pub fn located_in_log(log: &Log) -> Option<Located> {
    locate(&Fields::new(&log.attributes, &log.message))
}

pub fn located_in_span(span: &Span) -> Option<Located> {
    let mut events = span.events.iter().rev();
    events.find_map(|event| locate(&Fields::new(&event.attributes, "")))
}

/// Returns the exception that a log record reports, if it reports one.
pub fn of_log(log: &Log) -> Option<Exception> {
    read(&Fields::new(&log.attributes, &log.message))
}

/// Returns the exceptions that a span recorded, the last one first.
pub fn of_span(span: &Span) -> Vec<Exception> {
    let mut found: Vec<Exception> = span
        .events
        .iter()
        .rev()
        .filter_map(|event| read(&Fields::new(&event.attributes, "")))
        .collect();
    if found.is_empty() {
        found.extend(read(&Fields::new(&span.attributes, &span.status_message)));
    }
    found
}

/// Checks whether two exceptions differ only in the values in their messages, such as ids and durations.
pub fn are_alike(one: &Exception, other: &Exception) -> bool {
    let shaped = |text: &Option<String>| text.as_deref().map(|text| shape(text).text);
    one.type_name == other.type_name
        && shaped(&one.message) == shaped(&other.message)
        && shaped(&one.root_cause) == shaped(&other.root_cause)
}

/// Combines what the fields state with what the stack trace says. The stated type and message are preferred.
fn read(fields: &Fields) -> Option<Exception> {
    let stated = fields.stated();
    let (type_name, message, traced_root) = match fields.texts().find_map(stack_trace::parse) {
        Some(Chain { outermost, root }) => (
            stated.type_name.or(outermost.type_name),
            stated.message.or(outermost.message),
            Some(root),
        ),
        None => {
            let unstructured = fields.unstructured().map(str::to_owned);
            let message = stated.message.or(unstructured);
            if message.is_none() && !fields.names_a_class() {
                return None;
            }
            (stated.type_name, message, None)
        }
    };
    let thrown_at = traced_root.as_ref().and_then(|root| root.frame.clone());
    let root = fields.nested_cause().or(traced_root);
    let root_cause = root
        .filter(|root| !root.restates(type_name.as_deref(), message.as_deref()))
        .map(|root| root.headline());
    Some(Exception {
        type_name,
        message,
        root_cause,
        thrown_at,
    })
}
