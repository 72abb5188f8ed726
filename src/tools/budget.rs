//! Cuts a JSON result down to a size that a model can take in.

use std::cmp::Reverse;

use serde_json::Value;
use sitrep_model::format::clip_middle;

/// The usual size of a result, in characters of JSON.
pub const DEFAULT_BUDGET: usize = 4_000;
/// The size of a result whose caller asked for more, such as by setting `limit`.
pub const RAISED_BUDGET: usize = 60_000;
/// A favoured field counts as this many times smaller than it is.
const FAVOUR: usize = 4;
/// A text of up to this many characters is never cut, so ids and times stay whole.
const SHORT_TEXT: usize = 64;

/// The lists whose every item matters: the last group adds up the rest, and the last suspect may be the live one.
const WHOLE_LISTS: [&str; 2] = ["groups", "suspects"];

/// The keys of a result that are spared when it is cut.
#[derive(Clone, Copy)]
pub struct FieldPriorities {
    pub protected: &'static [&'static str],
    pub favoured: &'static [&'static str],
}

/// Counts the characters of a value's JSON.
pub fn size(value: &Value) -> usize {
    value.to_string().chars().count()
}

/// Drops the end of the largest list, or the middle of the largest text. Returns false if nothing is left to cut.
pub fn shrink(value: &mut Value, priorities: FieldPriorities) -> bool {
    shrink_keeping(value, priorities, true) || shrink_keeping(value, priorities, false)
}

/// With `keeps_items`, the items of [`WHOLE_LISTS`] are shortened and none is dropped.
fn shrink_keeping(value: &mut Value, priorities: FieldPriorities, keeps_items: bool) -> bool {
    let shrink = |part: &mut Value| shrink_keeping(part, priorities, keeps_items);
    match value {
        Value::Array(items) if items.len() > 1 => {
            items.truncate(items.len() - items.len().div_ceil(20));
            true
        }
        Value::Array(items) => match items.first_mut() {
            // A table's last row keeps all of its cells.
            Some(Value::Array(cells)) => cells.iter_mut().any(shrink),
            Some(only) => shrink(only),
            None => false,
        },
        Value::Object(fields) => {
            let mut candidates: Vec<_> = fields
                .iter_mut()
                .filter(|(key, _)| !priorities.protected.contains(&key.as_str()))
                .collect();
            candidates.sort_by_cached_key(|(key, field)| {
                let favour = if priorities.favoured.contains(&key.as_str()) {
                    FAVOUR
                } else {
                    1
                };
                Reverse(size(field) / favour)
            });
            candidates.into_iter().any(|(key, field)| match field {
                Value::Array(items) if WHOLE_LISTS.contains(&key.as_str()) && keeps_items => {
                    let mut largest_first: Vec<&mut Value> = items.iter_mut().collect();
                    largest_first.sort_by_cached_key(|item| Reverse(size(item)));
                    largest_first.into_iter().any(shrink)
                }
                _ => shrink(field),
            })
        }
        Value::String(text) if text.chars().count() > SHORT_TEXT => {
            *text = clip_middle(text, text.chars().count() * 3 / 4);
            true
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_protected_field_stays_whole_at_any_depth() {
        let long = "x".repeat(200);
        let mut result = json!({ "rows": [{ "link": long, "text": long }] });
        while shrink(
            &mut result,
            FieldPriorities {
                protected: &["link"],
                favoured: &[],
            },
        ) {}
        assert_eq!(result["rows"][0]["link"], long);
        assert!(size(&result["rows"][0]["text"]) < 70);
    }

    #[test]
    fn a_favoured_field_is_cut_after_a_smaller_one() {
        let mut result = json!({ "brief": vec![1; 30], "notes": vec![1; 20] });
        assert!(shrink(
            &mut result,
            FieldPriorities {
                protected: &[],
                favoured: &["brief"]
            }
        ));
        assert_eq!(
            result,
            json!({ "brief": vec![1; 30], "notes": vec![1; 19] })
        );
    }
}
