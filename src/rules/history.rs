//! Reads a rule's metric minute by minute, as far back as a backtest goes.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use sitrep_model::{
    ErrorCode, Filter, MINUTE, Metric, Problem, Result, Series, Time, TimeDelta, Window,
};
use tokio::time::Instant;

use super::rule::Rule;
use super::service::Rules;
use crate::checks::{LONGEST_BY_MINUTE, Subject, settled_until};
use crate::fingerprint::fingerprint;

const LONGEST: TimeDelta = TimeDelta::days(30);
/// After this long no older part is read.
const READING_TIME: Duration = Duration::from_secs(8);
/// Long enough for a silence after the last record to be judged.
const AFTER_LAST_RECORD: TimeDelta = TimeDelta::minutes(10);
/// A histogram's first point counts the requests of the interval before it.
const BEFORE_FIRST_RECORD: TimeDelta = TimeDelta::minutes(16);
const HISTORIES_KEPT: usize = 8;
const KEPT_FOR: TimeDelta = TimeDelta::minutes(1);

/// Whether a history that was read in the last minute will do.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Freshness {
    Current,
    /// For a page, which is read again at each live update and each edit of a threshold.
    Recent,
}

/// The stored past of one metric. It is the same for every bound.
pub(crate) struct History {
    /// It has a step of a minute, however long it is.
    pub series: Series,
    pub is_cut: bool,
    /// The dates of the service's telemetry.
    pub dates: Window,
    /// For a filtered request rate, the minutes in which the service reported at all.
    pub reported: Vec<Time>,
}

struct Kept {
    key: String,
    read_at: Time,
    history: Arc<History>,
}

#[derive(Default)]
pub(super) struct HistoryCache(Mutex<VecDeque<Kept>>);

impl HistoryCache {
    fn get(&self, now: Time, key: &str) -> Option<Arc<History>> {
        let all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let is_wanted = |it: &&Kept| it.key == key && (now - it.read_at).abs() < KEPT_FOR;
        all.iter().find(is_wanted).map(|it| it.history.clone())
    }

    fn keep(&self, kept: Kept) {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|it| it.key != kept.key);
        all.push_front(kept);
        all.truncate(HISTORIES_KEPT);
    }
}

impl Rules {
    /// Reads the window in parts, the newest first, and returns as much as it has when the time is up.
    async fn read_minutes(&self, now: Time, subject: Subject<'_>, whole: Window) -> Result<Series> {
        let deadline = Instant::now() + READING_TIME;
        let part_before = |to: Time| Window {
            from: whole.from.max(to - LONGEST_BY_MINUTE),
            to,
        };
        let mut series = self
            .evaluator
            .read(now, subject, part_before(whole.to))
            .await?;
        while series.window.from > whole.from && Instant::now() < deadline {
            let window = part_before(series.window.from);
            let older = match self.evaluator.read(now, subject, window).await {
                Ok(older) => older,
                Err(problem) if problem.code == ErrorCode::Internal => return Err(problem),
                Err(_) => break,
            };
            if series.points.is_empty() {
                series.unit = older.unit;
                series.basis = older.basis;
            }
            series.points.splice(0..0, older.points);
            series.window.from = window.from;
        }
        series.overall = None;
        if let Some(end) = series.provisional_from.take() {
            series.points.retain(|(minute, _)| *minute < end);
            series.window.to = end;
        }
        Ok(series)
    }

    pub(crate) async fn history(
        &self,
        now: Time,
        rule: &Rule,
        freshness: Freshness,
    ) -> Result<Arc<History>> {
        let telemetry = &self.deps.telemetry;
        let environment = telemetry
            .environment_of(rule.environment.as_deref())
            .await?;
        let service = telemetry.service(&environment, &rule.service).await?;
        let Some(dates) = service.dates() else {
            return Err(Problem::not_found(
                format!("No telemetry has arrived from {} yet", service.name),
                "There is nothing to test a rule on.",
            ));
        };
        let end = settled_until(now).min(dates.to.ceil(MINUTE) + AFTER_LAST_RECORD);
        let first_record = dates.from.floor(MINUTE);
        let whole = Window {
            from: (first_record - BEFORE_FIRST_RECORD).clamp(end - LONGEST, end - MINUTE),
            to: end,
        };
        let key = fingerprint(&(
            &environment.name,
            &service.name,
            &rule.metric,
            &rule.filter,
            dates.from,
        ));
        if freshness == Freshness::Recent
            && let Some(history) = self.histories.get(now, &key)
        {
            return Ok(history);
        }
        let subject = rule.subject(&environment);
        let all_requests = Subject {
            filter: &Filter::NONE,
            ..subject
        };
        let reported = async {
            if rule.metric != Metric::RequestRate || rule.filter.is_empty() {
                return Ok(Vec::new());
            }
            let traffic = self.read_minutes(now, all_requests, whole).await?;
            Ok(traffic.points.iter().map(|(minute, _)| *minute).collect())
        };
        let (mut series, reported) =
            tokio::try_join!(self.read_minutes(now, subject, whole), reported)?;
        let first_point = series.points.first().map_or(end, |(minute, _)| *minute);
        let start = first_record.min(first_point).min(series.window.to - MINUTE);
        let is_cut = series.window.from > whole.from.max(first_record);
        series.window.from = series.window.from.max(start);
        let history = Arc::new(History {
            is_cut,
            series,
            dates,
            reported,
        });
        self.histories.keep(Kept {
            key,
            read_at: now,
            history: history.clone(),
        });
        Ok(history)
    }
}
