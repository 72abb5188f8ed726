//! The searches that a view asks for, and the cursors that page through them. Tools and pages share both.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use sha2::{Digest, Sha256};
use sitrep_model::{Problem, Result, Tab, Time, View, Window};
use sitrep_telemetry::{LogQuery, Position, Selection, TraceQuery};

/// Where a page ended. It holds the window, so that one which follows the clock does not move between two pages.
#[derive(Clone, Copy)]
pub(crate) struct Cursor {
    pub window: Window,
    pub position: Position,
}

/// One search of the Traces or the Logs tab.
#[derive(Clone, Copy)]
pub(crate) struct Search<'a> {
    pub view: &'a View,
    /// The name that the service goes by, or `None` for all services.
    pub service: Option<&'a str>,
}

impl Search<'_> {
    pub fn selection(self) -> Result<Selection> {
        Selection::new(&self.view.filter, self.view.group_by.as_deref())
    }

    pub fn logs(self, window: Window) -> Result<LogQuery> {
        Ok(LogQuery {
            service: self.service.map(str::to_owned),
            text: self.view.query.clone(),
            level: self.view.level,
            trace_id: self.view.trace,
            selection: self.selection()?,
            ..LogQuery::all_in(window)
        })
    }

    pub fn traces(self, window: Window) -> Result<TraceQuery> {
        Ok(TraceQuery {
            service: self.service.map(str::to_owned),
            status: self.view.status,
            min_duration_ms: self.view.min_duration_ms,
            max_duration_ms: self.view.max_duration_ms,
            selection: self.selection()?,
            order: self.view.sort,
            ..TraceQuery::all_in(window)
        })
    }

    /// Hashes a cursor's content with all that decides which rows there are, and in which order.
    fn checksum(self, content: &[u8]) -> [u8; 4] {
        let view = self.view;
        let terms = match view.tab {
            Tab::Logs => serde_json::json!([view.query, view.level, view.trace]),
            _ => serde_json::json!([
                view.status,
                view.min_duration_ms,
                view.max_duration_ms,
                view.sort
            ]),
        };
        let hash = Sha256::digest(format!(
            "{:?} {} {terms} {content:?}",
            self.service, view.filter
        ));
        [hash[0], hash[1], hash[2], hash[3]]
    }

    pub fn write_cursor(self, Cursor { window, position }: Cursor) -> String {
        let numbers = [window.from.nanos(), window.to.nanos(), position.rank];
        let mut content = numbers.map(i64::to_be_bytes).concat();
        content.extend(position.tie.to_be_bytes());
        BASE64.encode([&self.checksum(&content)[..], &content].concat())
    }

    pub fn read_cursor(self, text: &str) -> Result<Cursor> {
        let bytes = BASE64.decode(text.trim()).unwrap_or_default();
        let decode = || {
            let (checksum, rest) = bytes.split_first_chunk::<4>()?;
            let (numbers, tie) = rest.split_last_chunk::<16>()?;
            let (&[from, to, rank], []) = numbers.as_chunks::<8>() else {
                return None;
            };
            let [from, to] = [from, to].map(|it| Time::from_nanos(i64::from_be_bytes(it)));
            let position = Position {
                rank: i64::from_be_bytes(rank),
                tie: u128::from_be_bytes(*tie),
            };
            let window = Window { from, to };
            (from < to).then_some((
                *checksum == self.checksum(rest),
                Cursor { window, position },
            ))
        };
        match decode() {
            Some((true, cursor)) => Ok(cursor),
            Some(_) => Err(Problem::invalid(
                "cursor: it belongs to another search, or was changed",
                "Give it with the same service, filter and other conditions as the call that returned it.",
            )),
            None => Err(Problem::invalid(
                "cursor: that is no cursor",
                "Give the next_cursor of an earlier result, unchanged.",
            )),
        }
    }
}
