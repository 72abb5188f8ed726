//! Sends read-only queries to ClickHouse over HTTP, within its limits, and reads the replies.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use reqwest::StatusCode;
use serde::de::DeserializeOwned;
use sitrep_model::format::clip;
use sitrep_model::{Problem, Result, TimeDelta};
use sitrep_otlp::Masks;
use tokio::task::spawn_blocking;

use super::query::Query;
use super::schema::{Schema, Table};
use super::span_minutes::SpanMinutes;
use super::text_search::TextSearch;
use crate::endpoint::{CachePolicy, Endpoint, Request};

const SETTINGS: [(&str, &str); 7] = [
    // Level 1 would also forbid setting the limits.
    ("readonly", "2"),
    ("default_format", "JSONCompactEachRow"),
    ("output_format_json_quote_64bit_integers", "0"),
    ("output_format_json_named_tuples_as_objects", "0"),
    // A search spells out the masks' classes of characters, and one `\w` takes several kilobytes.
    ("max_query_size", "4194304"),
    ("cancel_http_readonly_queries_on_client_close", "1"),
    // Otherwise a failure can come after a 200.
    ("wait_end_of_query", "1"),
];

/// What each kind of limit does when it is reached. A user's profile may say `break`, which gives a part of the answer
/// as if it were all.
const OVERFLOW_MODES: [&str; 9] = [
    "read_overflow_mode",
    "read_overflow_mode_leaf",
    "timeout_overflow_mode",
    "group_by_overflow_mode",
    "sort_overflow_mode",
    "result_overflow_mode",
    "set_overflow_mode",
    "distinct_overflow_mode",
    "transfer_overflow_mode",
];

pub struct ClickHouse {
    pub endpoint: Endpoint,
    pub database: String,
    pub tables: BTreeMap<Table, String>,
    pub max_rows: u64,
    pub history: TimeDelta,
    pub masks: Arc<Masks>,
    pub text_search: TextSearch,
    pub span_minutes: SpanMinutes,
    /// The tables as the last health check found them.
    pub schema: Mutex<Option<Arc<Schema>>>,
}

impl ClickHouse {
    /// Returns the tables as the last health check found them, or fails if none has succeeded.
    pub fn schema(&self) -> Result<Arc<Schema>> {
        let known = self
            .schema
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        let not_yet = || {
            self.endpoint
                .failure("has not answered yet", "Try again in a moment.")
        };
        known.ok_or_else(|| self.endpoint.problem().unwrap_or_else(not_yet))
    }

    pub fn set_schema(&self, schema: Schema) {
        *self.schema.lock().unwrap_or_else(PoisonError::into_inner) = Some(Arc::new(schema));
    }

    fn request(&self, query: Query) -> Request {
        let query = self
            .tables
            .iter()
            .fold(query, |query, (table, name)| query.bind(table.key(), name));
        let Query {
            sql,
            parameters,
            max_rows,
        } = query.bind("database", &self.database);
        let max_rows = max_rows.map_or(self.max_rows, |own| own.min(self.max_rows));
        let mut url = self.endpoint.url.clone();
        url.query_pairs_mut()
            .extend_pairs(SETTINGS)
            .extend_pairs(OVERFLOW_MODES.map(|setting| (setting, "throw")))
            .append_pair(
                "max_execution_time",
                &self.endpoint.timeout.as_secs().to_string(),
            )
            .append_pair("max_rows_to_read", &max_rows.to_string())
            .extend_pairs(
                parameters
                    .iter()
                    .map(|(name, value)| (format!("param_{name}"), value)),
            );
        Request::Text(url, sql)
    }

    /// Runs a query, and reads each row's columns by position.
    pub async fn rows<Row: DeserializeOwned + Send + 'static>(
        &self,
        query: Query,
        cache_policy: CachePolicy,
    ) -> Result<Vec<Row>> {
        self.parse(
            self.endpoint
                .fetch(self.request(query), cache_policy, |status, text| {
                    self.parse_error(status, text)
                })
                .await?,
        )
        .await
    }

    /// Runs a query of a health check, which is sent even while the source is down.
    pub async fn probe_rows<Row: DeserializeOwned + Send + 'static>(
        &self,
        query: Query,
    ) -> Result<Vec<Row>> {
        self.parse(
            self.endpoint
                .send(self.request(query), |status, text| {
                    self.parse_error(status, text)
                })
                .await?,
        )
        .await
    }

    async fn parse<Row: DeserializeOwned + Send + 'static>(
        &self,
        reply: Bytes,
    ) -> Result<Vec<Row>> {
        let parse = move || {
            let row = |line: &str| serde_json::from_str(line).map_err(|_| line.to_owned());
            String::from_utf8_lossy(&reply)
                .lines()
                .map(row)
                .collect::<Result<Vec<Row>, String>>()
        };
        spawn_blocking(parse)
            .await
            .map_err(Problem::internal)?
            .map_err(|line| self.parse_error(StatusCode::OK, &line))
    }

    /// Turns an error reply into a problem, by the number in its `Code: 159. DB::Exception: …`.
    fn parse_error(&self, status: StatusCode, text: &str) -> Problem {
        let endpoint = &self.endpoint;
        let exception = match text.split_once("Code: ") {
            Some((_, exception)) if text.contains("Exception") => exception,
            _ => return endpoint.unexpected_reply(status, text),
        };
        let digits = exception
            .split(|letter: char| !letter.is_ascii_digit())
            .next();
        let code = digits.and_then(|digits| digits.parse::<u16>().ok());
        let detail = clip(exception.lines().next().unwrap_or_default(), 300);
        match code {
            None => endpoint.unexpected_reply(status, text),
            Some(159 | 160) => endpoint.too_large(&format!("could not answer within {} s", endpoint.timeout.as_secs())),
            Some(158) => endpoint.too_large(&format!("would have to read more than {} rows", self.max_rows)),
            Some(191 | 241 | 307 | 396) => endpoint.too_large("reached one of its own limits on memory or size"),
            Some(192 | 193 | 194 | 516) => {
                endpoint.failure("refused the user or the password", "Check clickhouse.user and clickhouse.password.")
            }
            Some(164 | 452) => endpoint.failure(
                format!("does not let this user set a query's limits ({detail})"),
                "Give the user readonly = 2 and not 1, and no constraint that is stricter than clickhouse.timeout.",
            ),
            Some(497) => endpoint
                .failure(format!("refused the query ({detail})"), "Grant the user SELECT on the exporter's tables."),
            Some(_) => endpoint.failure(
                format!("could not run a query ({detail})"),
                "`sitrep check` compares its tables with the exporter's.",
            ),
        }
    }
}
