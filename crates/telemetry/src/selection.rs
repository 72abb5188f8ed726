//! A filter and a grouping, checked and typed. Each source evaluates this, or writes it in its own query language.

use regex::{Regex, RegexBuilder};
use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Hir, HirKind, Look};
use sitrep_model::{Filter, Matcher, Operator, Problem, Result, decimal};
use sitrep_otlp::conventions::{Fields, Key};

/// RE2, which ClickHouse uses, takes no more repetitions than this, also when they are nested.
const MAX_REPETITIONS: u32 = 1_000;
const MAX_REGEX_BYTES: usize = 2 << 20;

#[derive(Clone, Debug)]
pub enum ValueTest {
    Equals(String),
    /// Both are anchored at either end.
    Matches(Regex, Hir),
    /// It fails for a value that is no number.
    Compares(Operator, f64),
}

#[derive(Clone, Debug)]
pub struct KeyTest {
    pub key: Key,
    pub test: ValueTest,
    pub is_negated: bool,
}

fn repetitions(expression: &Hir) -> u32 {
    let inner = expression.kind().subs().iter().map(repetitions).max();
    let own = match expression.kind() {
        HirKind::Repetition(repetition) => repetition.max.unwrap_or(repetition.min).max(1),
        _ => 1,
    };
    own.saturating_mul(inner.unwrap_or(1))
}

fn whole_value_pattern(pattern: &str) -> Result<ValueTest, String> {
    let mut parser = ParserBuilder::new().dot_matches_new_line(true).build();
    let parsed = parser.parse(pattern).map_err(|error| {
        let (cause, span) = match &error {
            regex_syntax::Error::Parse(error) => (error.kind().to_string(), error.span()),
            regex_syntax::Error::Translate(error) => (error.kind().to_string(), error.span()),
            other => return other.to_string(),
        };
        format!("{cause}, at its character {}", span.start.column)
    })?;
    if repetitions(&parsed) > MAX_REPETITIONS {
        return Err(format!("it repeats over {MAX_REPETITIONS} times"));
    }
    let whole = Hir::concat(vec![Hir::look(Look::Start), parsed, Hir::look(Look::End)]);
    let regex = RegexBuilder::new(&whole.to_string())
        .size_limit(MAX_REGEX_BYTES)
        .build();
    let regex = regex.map_err(|_| "it is too large".to_owned())?;
    Ok(ValueTest::Matches(regex, whole))
}

impl KeyTest {
    fn new(matcher: &Matcher) -> Result<KeyTest> {
        let Matcher {
            key,
            operator,
            value,
        } = matcher;
        let test = match operator {
            Operator::Equal | Operator::NotEqual => ValueTest::Equals(value.clone()),
            Operator::Matches | Operator::NotMatches => {
                whole_value_pattern(value).map_err(|cause| {
                    Problem::invalid(
                        format!("filter: the regular expression for {key} is invalid: {cause}"),
                        "It has to match the whole value, so write .* for any text, as in \"/api/.*\".",
                    )
                })?
            }
            _ => ValueTest::Compares(*operator, decimal(value).unwrap_or(f64::NAN)),
        };
        Ok(KeyTest {
            key: Key::new(key),
            test,
            is_negated: matches!(operator, Operator::NotEqual | Operator::NotMatches),
        })
    }

    pub fn holds(&self, value: &str) -> bool {
        let holds = match &self.test {
            ValueTest::Equals(wanted) => value == wanted,
            ValueTest::Matches(regex, _) => regex.is_match(value),
            ValueTest::Compares(operator, bound) => {
                decimal(value).is_some_and(|number| match operator {
                    Operator::Greater => number > *bound,
                    Operator::GreaterOrEqual => number >= *bound,
                    Operator::Less => number < *bound,
                    _ => number <= *bound,
                })
            }
        };
        holds != self.is_negated
    }
}

/// Which records a query is about, and how it groups them.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// All of them hold for a record that is selected.
    pub tests: Vec<KeyTest>,
    pub group_by: Option<Key>,
}

/// Selects every record, in one group.
pub static EVERYTHING: Selection = Selection {
    tests: Vec::new(),
    group_by: None,
};

impl Selection {
    /// Fails if a regular expression is invalid.
    pub fn new(filter: &Filter, group_by: Option<&str>) -> Result<Selection> {
        Ok(Selection {
            tests: filter.0.iter().map(KeyTest::new).collect::<Result<_>>()?,
            group_by: group_by.map(Key::new),
        })
    }

    /// Selects the records that have a value for each of the keys.
    pub fn having<'a>(keys: impl IntoIterator<Item = &'a Key>) -> Selection {
        let has_value = |key: &Key| KeyTest {
            key: key.clone(),
            test: ValueTest::Equals(String::new()),
            is_negated: true,
        };
        Selection {
            tests: keys.into_iter().map(has_value).collect(),
            group_by: None,
        }
    }

    pub fn has_pattern(&self) -> bool {
        let mut tests = self.tests.iter();
        tests.any(|it| matches!(it.test, ValueTest::Matches(..)))
    }

    pub fn is_everything(&self) -> bool {
        self.tests.is_empty() && self.group_by.is_none()
    }

    pub fn grouped_by(&self, key: Option<&str>) -> Selection {
        Selection {
            tests: self.tests.clone(),
            group_by: key.map(Key::new),
        }
    }

    /// Selects, in one group, the records of all groups but these.
    pub(crate) fn without_groups(&self, values: &[String]) -> Selection {
        let mut rest = self.grouped_by(None);
        if let Some(key) = &self.group_by {
            rest.tests.extend(values.iter().map(|value| KeyTest {
                key: key.clone(),
                test: ValueTest::Equals(value.clone()),
                is_negated: true,
            }));
        }
        rest
    }

    /// Lists the keys of the filter, and then that of the grouping.
    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.tests.iter().map(|it| &it.key).chain(&self.group_by)
    }

    /// Checks whether it filters or groups by any of these attributes.
    pub(crate) fn mentions(&self, attributes: &[&str]) -> bool {
        let mut names = self.keys().flat_map(Key::attribute_names);
        // Prometheus's labels have underscores for the dots.
        let is_same = |a: &str, b: &str| a.replace('.', "_") == b.replace('.', "_");
        names.any(|name| attributes.iter().any(|it| is_same(it, name)))
    }

    pub fn matches(&self, record: &impl Fields) -> bool {
        let holds = |test: &KeyTest| test.holds(&test.key.value_in(record));
        self.tests.iter().all(holds)
    }

    /// Returns the value of the record's group, or `None` if the record is not selected.
    pub(crate) fn group_of(&self, record: &impl Fields) -> Option<String> {
        let group = self.group_by.as_ref().map(|key| key.value_in(record));
        self.matches(record)
            .then(|| group.unwrap_or_default().into_owned())
    }

    /// Lists the names of the keys for which the record has a value.
    pub(crate) fn keys_in(&self, record: &impl Fields) -> impl Iterator<Item = String> {
        let found = self.keys().filter(|key| !key.value_in(record).is_empty());
        found.map(|key| key.name.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compile(text: &str) -> Result<Selection> {
        Selection::new(&text.parse().unwrap(), None)
    }

    #[test]
    fn a_pattern_is_for_the_whole_value_and_a_bound_for_numbers() {
        for (filter, value, holds) in [
            ("a=~'x|y'", "xy", false),
            ("a=~'x.y'", "x\ny", true),
            ("a=~'(?x) x # to the end'", "x", true),
            ("a!~x.*", "", true),
            ("a>=500", "500", true),
            ("a>99", "500", true),
            ("a<500", "", false),
            ("a>0", "inf", false),
        ] {
            let test = &compile(filter).unwrap().tests[0];
            assert_eq!(test.holds(value), holds, "{filter} on {value:?}");
        }
    }

    #[test]
    fn a_bad_pattern_says_where() {
        for (filter, error) in [
            ("a=~'x)(y'", "unopened group, at its character 2"),
            ("a=~*.js", "missing expression, at its character 1"),
            ("a=~'(x{50}){50}'", "repeats over 1000 times"),
        ] {
            let message = compile(filter).unwrap_err().message;
            assert!(message.contains(error), "{message}");
        }
    }
}
