//! What a tool hands to the dispatcher: its result, and what the page and the event log need to know of it.

use serde::Serialize;
use serde_json::{Map, Value, json};
use sitrep_model::{Environment, Problem, Result, View, Window};

use super::budget::{DEFAULT_BUDGET, FieldPriorities, RAISED_BUDGET, shrink, size};

/// The characters left free for the fields that the dispatcher adds after a result is cut.
const RESERVED_CHARACTERS: usize = 50;

/// The characters of `next_cursor`, with its key.
const CURSOR_CHARACTERS: usize = 80;

/// How to go on from a list of rows. Cutting the result drops rows, so the cursor is chosen after that.
pub struct Paging {
    /// The key of the list.
    pub list: &'static str,
    /// The cursor after each row.
    pub cursors: Vec<String>,
    /// Whether there are rows after the last of those.
    pub has_more: bool,
}

impl Paging {
    fn next_cursor(&self, result: &Value) -> Option<&str> {
        let rows = result[self.list].as_array()?.len();
        let last = self.cursors.get(rows.checked_sub(1)?)?;
        (self.has_more || rows < self.cursors.len()).then_some(last)
    }
}

/// A tool's typed result, with its metadata.
pub struct Answer<T> {
    output: T,
    meta: AnswerMeta,
}

pub struct AnswerMeta {
    /// One line for the activity feed.
    pub summary: String,
    /// The view that shows the result.
    pub focus: View,
    /// Set for a query, whose result is kept as evidence.
    pub query: Option<QueryMeta>,
    /// The source of telemetry that answered, if it was only one.
    pub source: Option<String>,
    environment: Option<Environment>,
    hint: Option<String>,
    paging: Option<Paging>,
    /// In characters of JSON.
    budget: usize,
}

#[derive(Clone, Copy)]
pub struct QueryMeta {
    pub window: Window,
    pub truncated: bool,
}

impl<T: Serialize> Answer<T> {
    pub fn new(output: T, summary: String, focus: View) -> Answer<T> {
        Answer {
            output,
            meta: AnswerMeta {
                summary,
                focus,
                query: None,
                source: None,
                environment: None,
                hint: None,
                paging: None,
                budget: DEFAULT_BUDGET,
            },
        }
    }

    /// Marks the result as that of a query over `window`, so that it is kept as evidence.
    pub fn with_query(mut self, window: Window, truncated: bool) -> Answer<T> {
        self.meta.query = Some(QueryMeta { window, truncated });
        self
    }

    /// Names the environment that the result is of, unless the tool has named another.
    pub fn in_environment(mut self, environment: &Environment) -> Answer<T> {
        if self.meta.environment.is_none() {
            if let (Some(_), Some(name)) = (self.meta.query, &environment.name) {
                self.meta.summary = format!("In {name}: {}", self.meta.summary);
            }
            self.meta.environment = Some(environment.clone());
        }
        self
    }

    pub fn with_paging(mut self, paging: Paging) -> Answer<T> {
        self.meta.paging = Some(paging);
        self
    }

    pub fn with_source(mut self, source: &str) -> Answer<T> {
        self.meta.source = Some(source.to_owned());
        self
    }

    /// Adds a hint, after any that the answer already has.
    pub fn with_hint(mut self, hint: Option<String>) -> Answer<T> {
        let hints = self.meta.hint.take().into_iter().chain(hint);
        self.meta.hint = hints.reduce(|first, second| format!("{first} {second}"));
        self
    }

    pub fn with_budget_raised(mut self, raised: bool) -> Answer<T> {
        self.meta.budget = if raised {
            RAISED_BUDGET
        } else {
            DEFAULT_BUDGET
        };
        self
    }

    pub fn into_json(self, priorities: FieldPriorities) -> Result<JsonAnswer> {
        match serde_json::to_value(self.output).map_err(Problem::internal)? {
            Value::Object(fields) => Ok(JsonAnswer {
                fields,
                priorities,
                meta: self.meta,
            }),
            _ => Err(Problem::internal("a tool's result is not a JSON object")),
        }
    }
}

/// An answer whose result has been serialised.
pub struct JsonAnswer {
    fields: Map<String, Value>,
    priorities: FieldPriorities,
    pub meta: AnswerMeta,
}

impl JsonAnswer {
    /// Returns the result as the caller gets it: with its metadata, and cut to its budget.
    pub fn render(&self, source: &str) -> Value {
        let AnswerMeta {
            focus,
            query,
            hint,
            budget,
            ..
        } = &self.meta;
        let mut result = Value::Object(self.fields.clone());
        if let Some(hint) = hint {
            result["hint"] = hint.as_str().into();
        }
        if let Some(name) = self
            .meta
            .environment
            .as_ref()
            .and_then(|it| it.name.as_deref())
        {
            result["environment"] = name.into();
        }
        result["source"] = source.into();
        if let Some(query) = query {
            result["window"] = json!(query.window);
            result["truncated"] = query.truncated.into();
        }
        // The focus is added last so that it is never cut. A very long one takes no more than half of the budget.
        let focus = Value::from(focus.href());
        let mut room = budget - size(&focus).min(budget / 2) - RESERVED_CHARACTERS;
        if self.meta.paging.is_some() {
            room -= CURSOR_CHARACTERS;
        }
        while size(&result) > room && shrink(&mut result, self.priorities) {
            result["truncated"] = true.into();
        }
        if let Some(paging) = &self.meta.paging {
            result["next_cursor"] = paging.next_cursor(&result).into();
        }
        result["focus"] = focus;
        result
    }
}
