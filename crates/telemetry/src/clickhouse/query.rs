//! A statement with its bound parameters, and fragments of SQL that many statements share.

use std::collections::BTreeMap;

use sitrep_model::{NANOSECOND, Time, TimeDelta, Window};

use crate::query::SeriesQuery;

/// The latest bound that is sent, the year 2100. `DateTime` ends in 2106, and a later one would wrap around.
const LATEST: Time = Time::from_nanos(TimeDelta::seconds(4_102_444_800).nanos());

#[derive(Clone, Default)]
pub struct Query {
    pub sql: String,
    pub parameters: BTreeMap<String, String>,
    /// A limit on the rows read that is lower than the one in the settings.
    pub max_rows: Option<u64>,
}

impl Query {
    pub fn new(sql: String) -> Query {
        Query {
            sql,
            ..Query::default()
        }
    }

    /// Binds `window`, `step`, the service and `version`, with no statement yet.
    pub fn for_series(query: SeriesQuery, step: TimeDelta) -> Query {
        let bound = Query::default()
            .window("window", query.window)
            .bind("step", step.nanos());
        bound
            .service(query.service)
            .bind("version", query.version.unwrap_or_default())
    }

    /// Returns another statement with the same parameters.
    pub fn with_sql(&self, sql: String) -> Query {
        Query {
            sql,
            ..self.clone()
        }
    }

    /// Binds a parameter. It is escaped, as ClickHouse reads it as a field of tab-separated text.
    pub fn bind(mut self, name: &str, value: impl ToString) -> Query {
        let escapes = [
            ('\\', "\\\\"),
            ('\t', "\\t"),
            ('\n', "\\n"),
            ('\r', "\\r"),
            ('\0', "\\0"),
        ];
        let escaped = escapes
            .iter()
            .fold(value.to_string(), |text, (letter, escape)| {
                text.replace(*letter, escape)
            });
        self.parameters.insert(name.to_owned(), escaped);
        self
    }

    /// Adds the parameters of another query.
    pub fn and(mut self, other: &Query) -> Query {
        self.parameters.extend(other.parameters.clone());
        self
    }

    /// Binds a window as `NAME_from` and `NAME_to`, in nanoseconds.
    pub fn window(self, name: &str, window: Window) -> Query {
        let [from, to] = [window.from, window.to].map(|time| time.min(LATEST).nanos());
        self.bind(&format!("{name}_from"), from)
            .bind(&format!("{name}_to"), to)
    }
}

/// Returns SQL that converts a `DateTime` or a `DateTime64` to nanoseconds.
pub fn nanos(time: &str) -> String {
    format!("toUnixTimestamp64Nano(toDateTime64({time}, 9))")
}

/// Returns SQL for the start of the step of the bound `window` in which `nanos` falls.
pub fn step_start(nanos: &str) -> String {
    format!("({nanos} - ({nanos} - {{window_from:Int64}}) % {{step:Int64}})")
}

/// Returns the window that includes both times, which are in nanoseconds.
pub fn window_between(first: i64, last: i64) -> Window {
    Window {
        from: Time::from_nanos(first),
        to: Time::from_nanos(last) + NANOSECOND,
    }
}

/// Returns the condition that any of these holds.
pub fn any(conditions: impl IntoIterator<Item = String>) -> String {
    joined(conditions, " OR ", "0")
}

/// Returns the condition that all of these hold.
pub fn all(conditions: impl IntoIterator<Item = String>) -> String {
    joined(conditions, " AND ", "1")
}

fn joined(conditions: impl IntoIterator<Item = String>, operator: &str, if_none: &str) -> String {
    let each: Vec<String> = conditions.into_iter().map(|it| format!("({it})")).collect();
    if each.is_empty() {
        if_none.to_owned()
    } else {
        format!("({})", each.join(operator))
    }
}

/// Returns an SQL array of strings. They are not escaped, so they must be Sitrep's own constants.
pub fn literals<'a>(words: impl IntoIterator<Item = &'a &'a str>) -> String {
    format!(
        "[{}]",
        words
            .into_iter()
            .map(|word| format!("'{word}'"))
            .collect::<Vec<_>>()
            .join(", ")
    )
}
