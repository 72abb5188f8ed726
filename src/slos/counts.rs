//! The SQL of an objective's counts. Counts are added up, and never their ratios.

use sitrep_model::{MINUTE, Result, SloId, Time, TimeDelta, Window};
use sitrep_sqlite::{Sql, Transaction, store_error};
use sitrep_telemetry::StepCounts;
use sqlx::types::Json;

use super::service::Slos;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Counts {
    pub total: f64,
    pub bad: f64,
}

impl Counts {
    /// Returns the share of bad requests, from 0 to 1.
    pub fn bad_share(self) -> Option<f64> {
        (self.total > 0.0).then(|| self.bad / self.total)
    }
}

/// Which of two counts of a minute is kept.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Keep {
    Newer,
    /// For old minutes, of which retention may have deleted a part.
    Larger,
}

pub(super) async fn store(
    tx: &mut Transaction,
    id: &SloId,
    steps: &[StepCounts],
    keep: Keep,
) -> Result<()> {
    let rows = steps
        .iter()
        .map(|step| (step.start.nanos(), step.total, step.bad));
    sqlx::query(
        "INSERT INTO slo_counts SELECT slos.id, value ->> 0, value ->> 1, value ->> 2 FROM slos, json_each(?2) WHERE slos.id = ?1
         ON CONFLICT DO UPDATE SET total = excluded.total, bad = excluded.bad
         WHERE excluded.total > total OR ?3 AND (excluded.total != total OR excluded.bad != bad)",
    )
    .bind(Sql(id))
    .bind(Json(Vec::from_iter(rows)))
    .bind(keep == Keep::Newer)
    .execute(&mut **tx)
    .await
    .map_err(store_error)?;
    Ok(())
}

/// Notes that all stored telemetry has been counted, and deletes the counts from before `oldest`.
pub(super) async fn finish_sweep(tx: &mut Transaction, id: &SloId, oldest: Time) -> Result<()> {
    sqlx::query("UPDATE slos SET is_backfilled = true WHERE id = ?")
        .bind(Sql(id))
        .execute(&mut **tx)
        .await
        .map_err(store_error)?;
    sqlx::query("DELETE FROM slo_counts WHERE slo_id = ? AND minute < ?")
        .bind(Sql(id))
        .bind(Sql(oldest))
        .execute(&mut **tx)
        .await
        .map_err(store_error)?;
    Ok(())
}

impl Slos {
    pub(crate) async fn counts(&self, id: &SloId, window: Window) -> Result<Counts> {
        let (total, bad) = sqlx::query_as(
            "SELECT total(total), total(bad) FROM slo_counts WHERE slo_id = ? AND minute >= ? AND minute < ?",
        )
            .bind(Sql(id))
            .bind(Sql(window.from))
            .bind(Sql(window.to))
            .fetch_one(self.db.reader())
            .await
            .map_err(store_error)?;
        Ok(Counts { total, bad })
    }

    /// Returns the time from the window's first request to its last, without the gaps that are longer than `lull`.
    pub(super) async fn time_with_traffic(
        &self,
        id: &SloId,
        window: Window,
        lull: TimeDelta,
    ) -> Result<TimeDelta> {
        let length: Sql<TimeDelta> = sqlx::query_scalar(
            "SELECT coalesce(sum(iif(gap <= ?4, gap, ?5)), ?5)
             FROM (SELECT minute - lag(minute) OVER (ORDER BY minute) AS gap FROM slo_counts
                   WHERE slo_id = ?1 AND minute >= ?2 AND minute < ?3)",
        )
        .bind(Sql(id))
        .bind(Sql(window.from))
        .bind(Sql(window.to))
        .bind(Sql(lull))
        .bind(Sql(MINUTE))
        .fetch_one(self.db.reader())
        .await
        .map_err(store_error)?;
        Ok(length.0)
    }

    /// Counts the bad requests in each step of the window that had any request.
    pub(crate) async fn bad_by_step(
        &self,
        id: &SloId,
        window: Window,
        step: TimeDelta,
    ) -> Result<Vec<(Time, f64)>> {
        let rows: Vec<(Sql<Time>, f64)> = sqlx::query_as(
            "SELECT minute - (minute - ?2) % ?4, total(bad) FROM slo_counts
             WHERE slo_id = ?1 AND minute >= ?2 AND minute < ?3 GROUP BY 1 ORDER BY 1",
        )
        .bind(Sql(id))
        .bind(Sql(window.from))
        .bind(Sql(window.to))
        .bind(Sql(step))
        .fetch_all(self.db.reader())
        .await
        .map_err(store_error)?;
        Ok(rows
            .into_iter()
            .map(|(start, bad)| (start.0, bad))
            .collect())
    }
}
