//! An objective's error budget: how many bad requests its period allows.

use sitrep_model::alerting::Slo;
use sitrep_model::{Result, Time, TimeDelta, Window, format};
use sitrep_sqlite::{Sql, store_error};

use super::counts::Counts;
use super::service::Slos;
use crate::checks::settled_until;

/// For an estimate, a longer time without a request is missing data, and not a quiet night.
const LONGEST_LULL: TimeDelta = TimeDelta::hours(16);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Budget {
    /// The part of the period since counting began.
    pub counted: Window,
    /// That part without its long gaps.
    pub with_traffic: TimeDelta,
    pub counts: Counts,
    /// The bad requests that a whole period allows. While less has been counted, the rest is taken to be as busy.
    pub allowed: f64,
    pub is_estimated: bool,
}

impl Budget {
    /// Returns so many bad requests as a percentage of the budget.
    pub fn percent_for(&self, bad: f64) -> f64 {
        100.0 * bad / self.allowed
    }

    /// Checks whether the counted requests were worse than the objective.
    pub fn is_missed(&self, slo: &Slo) -> bool {
        self.counts.bad_share() > Some(slo.allowed_share())
    }

    pub fn left_percent(&self) -> f64 {
        100.0 - self.percent_for(self.counts.bad)
    }

    pub fn left_text(&self) -> String {
        match self.left_percent() {
            left if left < 0.0 => format!("overspent by {}", format::value(-left, "%")),
            left => format!("{} left", format::value(left, "%")),
        }
    }
}

/// Formats the share of good requests with one more decimal than the objective needs. It is rounded down, so that it
/// never reads as met when it is not.
pub(crate) fn share_text(slo: &Slo, counts: Counts) -> Option<String> {
    let decimals = (1.0 - (100.0 - slo.target.objective).log10())
        .round()
        .clamp(2.0, 6.0);
    let scale = 10f64.powf(decimals);
    let good = 100.0 * (1.0 - counts.bad_share()?);
    Some(format!("{}%", (good * scale + 1e-6).floor() / scale))
}

impl Slos {
    /// Returns the time from the first counted minute to `end`.
    pub(super) async fn counted_length(&self, slo: &Slo, end: Time) -> Result<TimeDelta> {
        let first: Option<Sql<Time>> =
            sqlx::query_scalar("SELECT min(minute) FROM slo_counts WHERE slo_id = ?")
                .bind(Sql(&slo.id))
                .fetch_one(self.db.reader())
                .await
                .map_err(store_error)?;
        Ok(first.map_or(TimeDelta::ZERO, |first| end - first.0))
    }

    /// Returns the budget of the period that ends at `end`, unless it had no request.
    pub(super) async fn budget_until(&self, slo: &Slo, end: Time) -> Result<Option<Budget>> {
        let length = self.counted_length(slo, end).await?.min(slo.period());
        let counted = Window::ending(end, length);
        let counts = self.counts(&slo.id, counted).await?;
        if counts.total <= 0.0 {
            return Ok(None);
        }
        let is_estimated = length < slo.period();
        let mut with_traffic = length;
        if is_estimated {
            with_traffic = self
                .time_with_traffic(&slo.id, counted, LONGEST_LULL)
                .await?;
        }
        Ok(Some(Budget {
            counted,
            with_traffic,
            counts,
            allowed: slo.allowed_share() * counts.total * slo.period().ratio(with_traffic),
            is_estimated,
        }))
    }

    pub(crate) async fn budget(&self, now: Time, slo: &Slo) -> Result<Option<Budget>> {
        self.budget_until(slo, settled_until(now)).await
    }
}
