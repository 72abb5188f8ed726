//! Cuts logs down to what their rows show. A line can have megabytes, and a page has hundreds of lines.

use sitrep_analysis::exceptions::of_log;
use sitrep_model::format::{clip, clip_middle};
use sitrep_model::page::LogLine;
use sitrep_model::{Filter, INSTANCE_KEY, Log, Matcher, Operator, Tab, View};
use sitrep_otlp::conventions::Key;
use sitrep_telemetry::Position;

const HEADLINE_CHARACTERS: usize = 400;
const COLUMN_CHARACTERS: usize = 80;
/// What a line that is not opened in full may have of one text, and of all its attributes together.
const TEXT_CHARACTERS: usize = 2_000;
const ATTRIBUTE_CHARACTERS: usize = 4_000;
/// What is left of a value once those are used up.
const SHORT_VALUE_CHARACTERS: usize = 100;
const MAX_ATTRIBUTES: usize = 60;

fn id_of(position: Position) -> String {
    format!("{}-{:x}", position.rank.unsigned_abs(), position.tie)
}

fn exception_line(log: &Log, headline: &str) -> Option<String> {
    let exception = of_log(log)?;
    let parts = Vec::from_iter(exception.type_name.into_iter().chain(exception.message));
    let is_new = !parts.iter().all(|part| headline.contains(part));
    is_new.then(|| clip(&parts.join(": "), HEADLINE_CHARACTERS))
}

/// Returns the view of all that the log's process logged just before and after it.
fn around(log: &Log, view: &View) -> View {
    let instance = Key::new(INSTANCE_KEY).value_in(log).into_owned();
    let mut filter = Filter::NONE;
    if !instance.is_empty() && instance.len() <= HEADLINE_CHARACTERS {
        filter = filter.with(Matcher::new(INSTANCE_KEY, Operator::Equal, &instance));
    }
    View {
        service: Some(log.resource.service.clone()),
        filter,
        around: Some(log.time),
        columns: view.columns.clone(),
        ..view.linked_to(Tab::Logs)
    }
}

pub fn log_line(log: &Log, position: Position, view: &View) -> LogLine {
    let id = id_of(position);
    let mut lines = log.message.trim().lines();
    let headline = clip(lines.next().unwrap_or_default(), HEADLINE_CHARACTERS);
    let is_whole = view.line.as_ref() == Some(&id);
    let mut is_cut = false;
    let mut shortened = |text: &str, limit: usize| {
        let limit = if is_whole { usize::MAX } else { limit };
        let shown = clip_middle(text, limit);
        is_cut |= shown != text;
        shown
    };
    let message =
        (headline != log.message.trim()).then(|| shortened(&log.message, TEXT_CHARACTERS));
    let all = log.attributes.iter().chain(&log.resource.attributes);
    let count = if is_whole { usize::MAX } else { MAX_ATTRIBUTES };
    let mut room = ATTRIBUTE_CHARACTERS;
    let mut attributes = Vec::new();
    for (key, value) in all.clone().take(count) {
        let value = shortened(value, room.clamp(SHORT_VALUE_CHARACTERS, TEXT_CHARACTERS));
        room = room.saturating_sub(value.len());
        attributes.push((key.clone(), value));
    }
    let column = |key: &String| clip(&Key::new(key).value_in(log), COLUMN_CHARACTERS);
    LogLine {
        time: log.time,
        level: log.level,
        service: log.resource.service.clone(),
        exception: exception_line(log, &headline),
        folded_lines: lines.count(),
        is_cut: is_cut || attributes.len() < all.count(),
        columns: view.columns.iter().map(column).collect(),
        trace_id: log.trace_id,
        span_id: log.span_id,
        around: around(log, view).href(),
        id,
        headline,
        message,
        attributes,
    }
}
