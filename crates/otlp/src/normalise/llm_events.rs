//! Takes prompts and completions out of the events that carry them.

use serde_json::Value;

use crate::conventions::gen_ai::{CONTENT_EVENTS, EVENT_NAME_KEY, FINISH_REASONS, describes_event};
use crate::masks::Masks;
use crate::wire::{self, AnyValue, KeyValue};

const FINISH_REASON_FIELD: &str = "finish_reason";
/// A finish reason is one word, so anything longer may be content.
const MAX_REASON_BYTES: usize = 40;

fn text_of<'a>(pairs: &'a [KeyValue], key: &str) -> Option<&'a str> {
    let pair = pairs.iter().find(|pair| pair.key == key)?;
    pair.value.as_ref()?.string_value.as_deref()
}

/// Returns a log record's name, if it is an event with content. Some bridges send the name as the body.
fn content_event(record: &wire::LogRecord) -> Option<&'static str> {
    let names = [
        Some(record.event_name.as_str()),
        text_of(&record.attributes, EVENT_NAME_KEY),
        record
            .body
            .as_ref()
            .and_then(|it| it.string_value.as_deref()),
    ];
    let mut stated = names.into_iter().flatten();
    stated.find_map(|name| CONTENT_EVENTS.into_iter().find(|known| *known == name))
}

fn finish_reason_in(body: &AnyValue) -> Option<String> {
    let reason = match &body.kvlist_value {
        Some(map) => text_of(&map.values, FINISH_REASON_FIELD)?.to_owned(),
        None => {
            let parsed: Value = serde_json::from_str(body.string_value.as_deref()?).ok()?;
            parsed[FINISH_REASON_FIELD].as_str()?.to_owned()
        }
    };
    (reason.len() <= MAX_REASON_BYTES).then_some(reason)
}

pub fn strip_log(record: &mut wire::LogRecord, masks: &Masks) {
    let Some(name) = content_event(record) else {
        return;
    };
    // For a streamed reply, this can be the only record of why it ended.
    if let Some(reason) = record.body.as_ref().and_then(finish_reason_in) {
        let pair = [(FINISH_REASONS[0], reason.as_str())];
        record.attributes.extend(wire::text_attributes(&pair));
    }
    if masks.empties_event(name) {
        record.body = Some(name.into());
        record.attributes.retain(|pair| describes_event(&pair.key));
    }
}

pub fn strip_span_event(event: &mut wire::Event, masks: &Masks) {
    let other_name = text_of(&event.attributes, EVENT_NAME_KEY).unwrap_or_default();
    if masks.empties_event(&event.name) || masks.empties_event(other_name) {
        event.attributes.retain(|pair| describes_event(&pair.key));
    }
}
