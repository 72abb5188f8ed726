//! Writes the conditions of the semantic conventions in SQL.

use sitrep_otlp::conventions::{Condition, Matcher, SPAN_NAME};

use super::query::{all, any, literals};
use super::re2::literal;
use super::schema::{Table, TableSchema};

impl TableSchema {
    /// Returns the condition for a span or a metric point.
    pub fn meets(&self, condition: &Condition) -> String {
        match condition {
            Condition::Matches(matcher) => self.matches(matcher),
            Condition::Not(inner) => format!("(NOT {})", self.meets(inner)),
            Condition::All(parts) => all(parts.iter().map(|part| self.meets(part))),
            Condition::Any(parts) => any(parts.iter().map(|part| self.meets(part))),
        }
    }

    fn matches(&self, matcher: &Matcher) -> String {
        let regex = literal(&format!("^{}$", matcher.pattern));
        let is_span = self.table == Table::Traces;
        let column = self.attributes_column();
        if matcher.keys == [SPAN_NAME] {
            return if is_span {
                format!("match(SpanName, {regex})")
            } else {
                "0".to_owned()
            };
        }
        if self.is_json(column) {
            let of_key = |key: &&str| format!("match({}, {regex})", self.attribute(column, &[key]));
            return any(matcher.keys.iter().map(of_key));
        }
        // Most rows have none of the keys, and are ruled out without a look at their values.
        format!(
            "({} AND arrayExists((key, text) -> has({}, key) AND match(text, {regex}), mapKeys({column}), mapValues({column})))",
            self.has_attribute(column, matcher.keys),
            literals(matcher.keys),
        )
    }
}
