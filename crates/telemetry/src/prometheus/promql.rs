//! Writes PromQL. It has no bound parameters, so every outside name is escaped here.

use sitrep_model::{SECOND, TimeDelta};
use sitrep_otlp::conventions::Condition;

/// Escapes text for the inside of a string. Nothing that could end the string is left, whichever
/// quotes are around it.
pub fn escape(text: &str) -> String {
    let is_plain = |letter: char| {
        !letter.is_ascii() || letter.is_ascii_alphanumeric() || "-_.".contains(letter)
    };
    text.chars()
        .map(|letter| {
            if is_plain(letter) {
                letter.to_string()
            } else {
                format!("\\x{:02x}", letter as u8)
            }
        })
        .collect()
}

/// Returns the inside of a string with a regular expression that matches exactly these texts.
pub fn any_of(texts: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let literal = |text: &str| escape(&regex::escape(text));
    let literals: Vec<String> = texts.into_iter().map(|it| literal(it.as_ref())).collect();
    literals.join("|")
}

/// Returns the name that Prometheus gives to an attribute or a metric of OpenTelemetry.
pub fn translated(name: &str) -> String {
    name.replace('.', "_")
}

pub fn duration(length: TimeDelta) -> String {
    format!("{}s", length / SECOND)
}

/// A set of series: those that match all the matchers of any one alternative.
#[derive(Clone, Debug)]
pub struct SeriesSet(Vec<Vec<String>>);

impl SeriesSet {
    pub fn all() -> SeriesSet {
        SeriesSet(vec![Vec::new()])
    }

    /// Selects by matchers as PromQL writes them between braces.
    pub fn matching(matchers: &str) -> SeriesSet {
        SeriesSet(vec![vec![matchers.to_owned()]])
    }

    pub fn named(name: &str) -> SeriesSet {
        SeriesSet::matching(&format!("__name__=\"{}\"", escape(name)))
    }

    pub fn meeting(condition: &Condition) -> SeriesSet {
        SeriesSet::compile(condition, true)
    }

    pub fn not_meeting(condition: &Condition) -> SeriesSet {
        SeriesSet::compile(condition, false)
    }

    fn compile(condition: &Condition, holds: bool) -> SeriesSet {
        let each = |parts: &[Condition]| -> Vec<SeriesSet> {
            let compiled = parts.iter().map(|part| SeriesSet::compile(part, holds));
            compiled.collect()
        };
        let (parts, needs_all) = match condition {
            Condition::Not(inner) => return SeriesSet::compile(inner, !holds),
            Condition::All(parts) => (each(parts), holds),
            Condition::Any(parts) => (each(parts), !holds),
            Condition::Matches(matcher) => {
                let operator = if holds { "=~" } else { "!~" };
                let pattern = escape(&matcher.pattern);
                let of_key = |key: &&str| {
                    SeriesSet::matching(&format!("{}{operator}\"{pattern}\"", translated(key)))
                };
                (matcher.keys.iter().map(of_key).collect(), !holds)
            }
        };
        if needs_all {
            parts.iter().fold(SeriesSet::all(), |all, it| all.and(it))
        } else {
            parts.iter().fold(SeriesSet(Vec::new()), SeriesSet::or)
        }
    }

    pub fn and(&self, other: &SeriesSet) -> SeriesSet {
        let mut both = Vec::new();
        for ours in &self.0 {
            both.extend(other.0.iter().map(|theirs| [&ours[..], theirs].concat()));
        }
        SeriesSet(both)
    }

    pub fn or(mut self, other: &SeriesSet) -> SeriesSet {
        self.0.extend_from_slice(&other.0);
        self
    }

    /// Returns the union of `wrap` around the selector of each alternative.
    pub fn each(&self, wrap: impl Fn(String) -> String) -> String {
        let selector = |matchers: &Vec<String>| wrap(format!("{{{}}}", matchers.join(", ")));
        let all: Vec<String> = self.0.iter().map(selector).collect();
        format!("({})", all.join(" or "))
    }

    /// Applies a function of a range, such as `last_over_time`, to each series.
    pub fn over(&self, function: &str, range: TimeDelta) -> String {
        self.each(|selector| format!("{function}({selector}[{}])", duration(range)))
    }
}
