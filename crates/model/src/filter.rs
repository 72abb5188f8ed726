//! Filters on attributes, such as `http.route="/cart", http.response.status_code>=500`.

use std::fmt::{self, Write};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The key under which a request has its method and route, or else its RPC method, its queue or its span's name.
pub const ENDPOINT_KEY: &str = "service.endpoint";
/// The key under which a record has the id, the pod or the host of its process.
pub const INSTANCE_KEY: &str = "service.instance";
/// The key under which a span has the database, the queue or the host that it calls.
pub const DEPENDENCY_KEY: &str = "service.dependency";
/// The key under which a span has its name.
pub const NAME_KEY: &str = "name";
/// The key under which an outlier has a span's name.
pub const OPERATION_KEY: &str = "operation";
/// The value of the group that adds up all groups that are not listed.
pub const OTHER_VALUES: &str = "(other)";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Equal,
    NotEqual,
    Matches,
    NotMatches,
    Greater,
    GreaterOrEqual,
    Less,
    LessOrEqual,
}

impl Operator {
    /// Each comes before any whose symbol starts its own.
    pub const ALL: [Operator; 8] = [
        Operator::Matches,
        Operator::NotMatches,
        Operator::NotEqual,
        Operator::GreaterOrEqual,
        Operator::LessOrEqual,
        Operator::Equal,
        Operator::Greater,
        Operator::Less,
    ];

    pub fn symbol(self) -> &'static str {
        match self {
            Operator::Equal => "=",
            Operator::NotEqual => "!=",
            Operator::Matches => "=~",
            Operator::NotMatches => "!~",
            Operator::Greater => ">",
            Operator::GreaterOrEqual => ">=",
            Operator::Less => "<",
            Operator::LessOrEqual => "<=",
        }
    }

    pub fn compares_numbers(self) -> bool {
        self.symbol().starts_with(['<', '>'])
    }
}

/// Reads a decimal number. Unlike `parse`, it takes no `inf`, `nan` or leading `+`, on which sources disagree.
pub fn decimal(text: &str) -> Option<f64> {
    let starts_well = text
        .strip_prefix('-')
        .unwrap_or(text)
        .starts_with(|first: char| first.is_ascii_digit());
    starts_well.then(|| text.parse().ok())?
}

/// One condition on one key. A record without the key has empty text as its value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Matcher {
    pub key: String,
    pub operator: Operator,
    pub value: String,
}

impl Matcher {
    pub fn new(key: &str, operator: Operator, value: &str) -> Matcher {
        Matcher {
            key: key.to_owned(),
            operator,
            value: value.to_owned(),
        }
    }
}

/// Matchers that all hold. Without any, it matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Option<String>", into = "String")]
pub struct Filter(pub Vec<Matcher>);

impl Filter {
    pub const MAX_CHARACTERS: usize = 2_000;
    pub const MAX_MATCHERS: usize = 20;
    pub const NONE: Filter = Filter(Vec::new());

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds a matcher, in place of any that asks for or excludes the same value of its key.
    pub fn with(&self, added: Matcher) -> Filter {
        let mut matchers = self.0.clone();
        matchers.retain(|known| {
            let is_exact = matches!(known.operator, Operator::Equal | Operator::NotEqual);
            !(is_exact && known.key == added.key && known.value == added.value)
        });
        matchers.push(added);
        Filter(matchers)
    }

    /// Returns the filter as text, unless it is empty.
    pub fn text(&self) -> Option<String> {
        (!self.is_empty()).then(|| self.to_string())
    }

    /// Returns the words that follow the name of what is filtered. They are empty if the filter is.
    pub fn clause(&self) -> String {
        self.text()
            .map(|text| format!(" where {text}"))
            .unwrap_or_default()
    }
}

fn is_plain_in_value(letter: char) -> bool {
    !letter.is_whitespace() && !",\"'“”‘’{}".contains(letter)
}

fn is_plain_in_key(letter: char) -> bool {
    is_plain_in_value(letter) && !"=!<>~".contains(letter)
}

fn write_quoted(f: &mut fmt::Formatter, text: &str) -> fmt::Result {
    f.write_char('"')?;
    for letter in text.chars() {
        match letter {
            '"' => f.write_str("\\\""),
            '\\' => f.write_str("\\\\"),
            '\n' => f.write_str("\\n"),
            '\r' => f.write_str("\\r"),
            '\t' => f.write_str("\\t"),
            _ => f.write_char(letter),
        }?;
    }
    f.write_char('"')
}

impl fmt::Display for Matcher {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.key.chars().all(is_plain_in_key) {
            f.write_str(&self.key)?;
        } else {
            write_quoted(f, &self.key)?;
        }
        f.write_str(self.operator.symbol())?;
        if decimal(&self.value).is_some() {
            f.write_str(&self.value)
        } else {
            write_quoted(f, &self.value)
        }
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (index, matcher) in self.0.iter().enumerate() {
            let separator = if index == 0 { "" } else { ", " };
            write!(f, "{separator}{matcher}")?;
        }
        Ok(())
    }
}

/// Reads a filter from left to right.
pub struct FilterReader<'a> {
    text: &'a str,
    /// What has not been read yet.
    pub rest: &'a str,
}

impl<'a> FilterReader<'a> {
    pub fn new(text: &'a str) -> FilterReader<'a> {
        FilterReader { text, rest: text }
    }

    fn expected(&self, what: &str) -> String {
        let read = &self.text[..self.text.len() - self.rest.len()];
        let position = read.chars().count() + 1;
        if self.rest.is_empty() {
            return format!("expected {what} at character {position}, where the filter ends");
        }
        let found: String = self.rest.chars().take(20).collect();
        format!("expected {what} at character {position}, but found `{found}`")
    }

    /// Skips spaces, and then reads `symbol` if that comes next.
    pub fn take(&mut self, symbol: &str) -> bool {
        self.rest = self.rest.trim_start();
        let after = self.rest.strip_prefix(symbol);
        self.rest = after.unwrap_or(self.rest);
        after.is_some()
    }

    /// Reads up to the closing quote. An unknown escape stays as it is, so that `"\d+"` is a regular expression.
    fn quoted(&mut self, quote: char) -> Result<String, String> {
        let mut text = String::new();
        let mut letters = self.rest.chars();
        while let Some(letter) = letters.next() {
            if letter == quote {
                self.rest = letters.as_str();
                return Ok(text);
            }
            if letter != '\\' {
                text.push(letter);
                continue;
            }
            match letters.next() {
                Some('n') => text.push('\n'),
                Some('r') => text.push('\r'),
                Some('t') => text.push('\t'),
                Some(escaped @ ('"' | '\'' | '\\')) => text.push(escaped),
                other => text.extend(['\\'].into_iter().chain(other)),
            }
        }
        self.rest = "";
        Err(self.expected(&format!("a closing {quote}")))
    }

    fn word(&mut self, what: &str, is_plain: fn(char) -> bool) -> Result<String, String> {
        // Chat programs and word processors turn straight quotes into curly ones.
        for (opening, closing) in [("\"", '"'), ("'", '\''), ("“", '”'), ("‘", '’')] {
            if self.take(opening) {
                return self.quoted(closing);
            }
        }
        if !self.rest.starts_with(is_plain_in_key) {
            return Err(self.expected(what));
        }
        let end = self.rest.find(|letter| !is_plain(letter));
        let word;
        (word, self.rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        Ok(word.to_owned())
    }

    pub fn key(&mut self) -> Result<String, String> {
        let before = self.rest;
        let key = self.word("a key", is_plain_in_key)?;
        if key.is_empty() {
            self.rest = before.trim_start();
            return Err(self.expected("a key"));
        }
        Ok(key)
    }

    pub fn operator(&mut self) -> Result<Operator, String> {
        if self.take("==") {
            return Ok(Operator::Equal);
        }
        let found = Operator::ALL.into_iter().find(|it| self.take(it.symbol()));
        found.ok_or_else(|| self.expected("one of = != =~ !~ > >= < <="))
    }

    pub fn matcher(&mut self) -> Result<Matcher, String> {
        let key = self.key()?;
        let operator = self.operator()?;
        let before = self.rest.trim_start();
        let value = self.word("a value", is_plain_in_value)?;
        if operator.compares_numbers() && !decimal(&value).is_some_and(f64::is_finite) {
            self.rest = before;
            return Err(self.expected("a number"));
        }
        Ok(Matcher {
            key,
            operator,
            value,
        })
    }
}

impl FromStr for Filter {
    type Err = String;

    fn from_str(text: &str) -> Result<Filter, String> {
        if text.chars().count() > Filter::MAX_CHARACTERS {
            return Err(format!("it has over {} characters", Filter::MAX_CHARACTERS));
        }
        let mut reader = FilterReader::new(text.trim_end());
        // PromQL and LogQL put braces around their matchers.
        if text.trim_end().ends_with('}') && reader.take("{") {
            reader.text = &reader.text[..reader.text.len() - 1];
            reader.rest = &reader.rest[..reader.rest.len() - 1];
        }
        let mut matchers = Vec::new();
        while !reader.rest.trim().is_empty() {
            matchers.push(reader.matcher()?);
            if !reader.take(",") && !reader.rest.is_empty() {
                return Err(reader.expected("a comma, or quotes around the value,"));
            }
        }
        if matchers.len() > Filter::MAX_MATCHERS {
            return Err(format!("it has over {} matchers", Filter::MAX_MATCHERS));
        }
        // It is stored with quotes and escapes, and has to be read back from that.
        let filter = Filter(matchers);
        if filter.to_string().chars().count() > Filter::MAX_CHARACTERS {
            let limit = Filter::MAX_CHARACTERS;
            return Err(format!(
                "it has over {limit} characters once its values are quoted"
            ));
        }
        Ok(filter)
    }
}

impl TryFrom<Option<String>> for Filter {
    type Error = String;
    fn try_from(text: Option<String>) -> Result<Filter, String> {
        text.unwrap_or_default().parse()
    }
}

impl From<Filter> for String {
    fn from(filter: Filter) -> String {
        filter.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_spelling_gives_the_same_filter() {
        for text in [
            r#"http.route="/cart", status>=500"#,
            " http.route = /cart ,status >= 500 , ",
            "{http.route=='/cart',status>=\"500\"}",
            "http.route=“/cart”,\n\"status\">=500",
        ] {
            let filter: Filter = text.parse().unwrap();
            assert_eq!(filter.to_string(), r#"http.route="/cart", status>=500"#);
        }
        assert_eq!(" ".parse(), Ok(Filter::NONE));
        assert_eq!("{}".parse(), Ok(Filter::NONE));
        let regex: Filter = r#"a=~"\d+\\.x""#.parse().unwrap();
        assert_eq!(regex.0[0].value, r"\d+\.x");
    }

    #[test]
    fn any_key_and_value_survive_being_written() {
        let awkward = ["a b", "\"'\\d\\", "=~", "x,y=1", "{é}", "\n\t", "1e+5", "“"];
        for (key, value) in awkward.into_iter().zip(awkward.into_iter().rev()) {
            for operator in [Operator::Equal, Operator::NotMatches] {
                let filter = Filter(vec![Matcher::new(key, operator, value); 2]);
                assert_eq!(filter.to_string().parse(), Ok(filter));
            }
        }
    }

    #[test]
    fn a_syntax_error_says_where() {
        for (text, error) in [
            ("route", "<= at character 6, where the filter ends"),
            ("é=1, b:2", "<= at character 9, where"),
            ("a=", "a value at character 3"),
            ("a=>1", "a value at character 3, but found `>1`"),
            ("a=\"b", "a closing \" at character 5"),
            ("a>fast", "a number at character 3, but found `fast`"),
            ("a>1e999", "a number at character 3"),
            ("a=1 and b=2", "value, at character 5, but found `and b=2`"),
            ("a=1,,b=2", "a key at character 5"),
            ("\"\"=1", "a key at character 1"),
        ] {
            let found = text.parse::<Filter>().unwrap_err();
            assert!(found.contains(error), "{text}: {found}");
        }
    }
}
