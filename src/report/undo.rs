//! Takes back an entry of the report's history, as a new entry.

use sitrep_model::format::count;
use sitrep_model::{Actor, Block, Clock, IncidentId, Person, Problem, ReportEntry, Result};
use sitrep_sqlite::{Sql, store_error};

use super::history::{BlockChange, LATEST, NewEntry, add_entry, blocks, content_of, entries};
use super::service::Reports;

/// Returns the latest order with the two blocks that a move swapped put back, unless they have been moved since.
fn order_without(before: &[Block], after: &[Block], latest: &[Block]) -> Option<Vec<u32>> {
    let (lower, upper) = before.iter().zip(after).find(|(was, is)| was.id != is.id)?;
    let mut order = Vec::from_iter(latest.iter().map(|block| block.id));
    let position = order
        .windows(2)
        .position(|pair| pair == [upper.id, lower.id])?;
    order.swap(position, position + 1);
    Some(order)
}

impl Reports {
    /// Takes back that entry, or else the person's latest. A block that has changed since is left as it is.
    pub async fn undo(
        &self,
        clock: Clock,
        person: &Person,
        incident_id: &IncidentId,
        number: Option<u32>,
    ) -> Result<u32> {
        let mut tx = self.db.write().await?;
        let is_wanted = |entry: &ReportEntry| match number {
            Some(number) => entry.number == number && !entry.is_draft() && !entry.is_undone,
            None => entry.is_next_undo_of(person),
        };
        let undone = entries(&mut *tx, incident_id)
            .await?
            .into_iter()
            .find(is_wanted)
            .ok_or_else(|| {
                Problem::conflict("There is nothing to undo", "History lists every entry.")
            })?;
        let before = blocks(&mut *tx, incident_id, undone.number - 1).await?;
        let after = blocks(&mut *tx, incident_id, undone.number).await?;
        let latest = blocks(&mut *tx, incident_id, LATEST).await?;
        let touched: Vec<u32> = sqlx::query_scalar(
            "SELECT block FROM report_changes WHERE incident_id = ? AND entry = ?",
        )
        .bind(Sql(incident_id))
        .bind(undone.number)
        .fetch_all(&mut *tx)
        .await
        .map_err(store_error)?;
        let is_move = touched.is_empty();
        let (unchanged, edited_since): (Vec<u32>, Vec<u32>) = touched
            .into_iter()
            .partition(|id| content_of(&latest, *id) == content_of(&after, *id));
        let order = if is_move {
            order_without(&before, &after, &latest)
        } else {
            None
        };
        if unchanged.is_empty() && order.is_none() {
            let message = format!(
                "All that version {} changed has been edited since",
                undone.number
            );
            return Err(Problem::conflict(
                message,
                "Nothing was undone. In History you can undo the later edits first, or an earlier one.",
            ));
        }
        let mut summary = format!("Undid version {} of the report", undone.number);
        if undone.undoes.is_none() {
            summary += &format!(" (“{}”)", undone.summary);
        }
        if !edited_since.is_empty() {
            summary += &format!(
                ", but for {} edited since",
                count(edited_since.len(), "block")
            );
        }
        let changes = unchanged
            .into_iter()
            .map(|id| BlockChange {
                id: Some(id),
                content: content_of(&before, id),
            })
            .collect();
        let author = Actor::Person(person.clone());
        let entry = NewEntry {
            undoes: Some(undone.number),
            order,
            ..NewEntry::new(&author, summary, changes)
        };
        let version = add_entry(&mut tx, clock, incident_id, entry).await?;
        self.db.commit(tx).await?;
        Ok(version)
    }
}
