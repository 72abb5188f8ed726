//! The tables that people attach to an incident.

use sitrep_model::format::count;
use sitrep_model::{
    Actor, Attachment, Choices, Clock, IncidentId, Interpretation, Problem, Result, Sheet, Table,
};
use sitrep_sqlite::{RowExt, Sql, store_error};
use sitrep_tables::{identifier, spreadsheet};
use sqlx::Row;
use sqlx::sqlite::SqliteRow;
use sqlx::types::Json;
use tokio::task::spawn_blocking;

use super::history::announce;
use super::service::Reports;
use super::views::check_table_name;

const MAX_ATTACHMENTS: u32 = 10;
const FIRST_ROWS_PREVIEWED: usize = 5;
const LAST_ROWS_PREVIEWED: usize = 3;

pub struct Upload {
    /// The table's name, or the file's.
    pub name: String,
    pub bytes: Vec<u8>,
    pub choices: Choices,
}

/// What to do with a file that leaves a question open.
#[derive(Clone, Copy, PartialEq)]
pub enum Questions {
    /// Keep it, for a person to answer in the preview.
    Ask,
    Refuse,
}

/// The file that a table was read from.
struct Source {
    bytes: Vec<u8>,
    interpretation: Interpretation,
}

fn unanswered(interpretation: &Interpretation) -> Result<()> {
    match interpretation.questions.first() {
        Some(question) => Err(Problem::invalid(
            question,
            "Say which the file uses. Nothing was attached.",
        )),
        None => Ok(()),
    }
}

fn attachment_from(row: SqliteRow) -> sqlx::Result<Attachment> {
    Ok(Attachment {
        id: row.try_get("id")?,
        preview: row.json("preview")?,
        last_rows: row.json("last_rows")?,
        interpretation: row.optional_json("interpretation")?,
        added_by: row.json("added_by")?,
        is_attached: row.try_get("is_attached")?,
    })
}

fn describe(verb: &str, preview: &Sheet) -> String {
    format!(
        "{verb} the table {}, of {}",
        preview.name,
        count(preview.table.total, "row")
    )
}

impl Reports {
    /// Lists an incident's tables, staged ones too, oldest first.
    pub async fn attachments(&self, incident_id: &IncidentId) -> Result<Vec<Attachment>> {
        sqlx::query("SELECT id, preview, last_rows, interpretation, added_by, is_attached FROM attachments WHERE incident_id = ? ORDER BY id")
            .bind(Sql(incident_id))
            .try_map(attachment_from)
            .fetch_all(self.db.reader())
            .await
            .map_err(store_error)
    }

    async fn attachment(&self, incident_id: &IncidentId, id: i64) -> Result<Attachment> {
        let attachments = self.attachments(incident_id).await?;
        attachments
            .into_iter()
            .find(|attachment| attachment.id == id)
            .ok_or_else(|| Problem::not_found("There is no such table", "Choose the file again."))
    }

    /// Reads an attachment with all of its rows.
    pub(super) async fn full_sheet(&self, attachment: Attachment) -> Result<Sheet> {
        let Attachment { id, preview, .. } = attachment;
        let rows: String = sqlx::query_scalar("SELECT rows FROM attachments WHERE id = ?")
            .bind(id)
            .fetch_one(self.db.reader())
            .await
            .map_err(store_error)?;
        let rows = spawn_blocking(move || serde_json::from_str(&rows))
            .await
            .map_err(Problem::internal)?
            .map_err(Problem::internal)?;
        Ok(Sheet {
            table: Table {
                rows,
                ..preview.table
            },
            ..preview
        })
    }

    /// Reads a CSV or Excel file, and keeps it for a person to look at.
    pub async fn stage_file(
        &self,
        by: &Actor,
        incident_id: &IncidentId,
        upload: Upload,
        questions: Questions,
    ) -> Result<Attachment> {
        let Upload {
            name,
            bytes,
            choices,
        } = upload;
        self.deps.incidents.get_referenced(incident_id).await?;
        let name = identifier(name.rsplit_once('.').map_or(&name, |(stem, _)| stem));
        check_table_name(&name)?;
        if self.parquet_tables.iter().any(|table| table.name == name) {
            return Err(Problem::invalid(
                format!("The settings have a table called {name} already"),
                "Give it another name.",
            ));
        }
        let read = move || spreadsheet::read(&name, &bytes, choices).map(|read| (read, bytes));
        let ((sheet, interpretation), bytes) =
            spawn_blocking(read).await.map_err(Problem::internal)??;
        if questions == Questions::Refuse {
            unanswered(&interpretation)?;
        }
        self.stage(
            by,
            incident_id,
            sheet,
            Some(Source {
                bytes,
                interpretation,
            }),
        )
        .await
    }

    /// Reads a staged table's file again, as a person has chosen. The new preview takes the place of the old.
    pub async fn reread(
        &self,
        incident_id: &IncidentId,
        id: i64,
        mut choices: Choices,
    ) -> Result<Attachment> {
        let staged = self.attachment(incident_id, id).await?;
        let file: Option<Vec<u8>> =
            sqlx::query_scalar("SELECT max(file) FROM attachments WHERE id = ?")
                .bind(id)
                .fetch_one(self.db.reader())
                .await
                .map_err(store_error)?;
        let (Some(bytes), Some(earlier)) = (file, staged.interpretation) else {
            return Err(Problem::conflict(
                "The table's file was not kept",
                "Choose the file again.",
            ));
        };
        // The lines and columns of one worksheet say nothing of another's.
        if choices.worksheet != earlier.choices.worksheet {
            choices.columns.clear();
            choices.rows.clear();
        }
        let upload = Upload {
            name: staged.preview.name,
            bytes,
            choices,
        };
        self.stage_file(&staged.added_by, incident_id, upload, Questions::Ask)
            .await
    }

    /// Attaches a table of Sitrep's own.
    pub(crate) async fn attach_sheet(
        &self,
        clock: Clock,
        incident_id: &IncidentId,
        sheet: Sheet,
    ) -> Result<()> {
        let staged = self.stage(&Actor::Sitrep, incident_id, sheet, None).await?;
        self.attach(clock, &Actor::Sitrep, incident_id, staged.id)
            .await
    }

    /// Keeps a table for a person to look at before it is attached. It replaces the last one that they staged.
    async fn stage(
        &self,
        by: &Actor,
        incident_id: &IncidentId,
        mut sheet: Sheet,
        source: Option<Source>,
    ) -> Result<Attachment> {
        let split = move || {
            let all = &mut sheet.table.rows;
            let rows = serde_json::to_string(all).unwrap_or_default();
            let hidden = all.len().saturating_sub(FIRST_ROWS_PREVIEWED);
            let last_rows = all.split_off(all.len() - hidden.min(LAST_ROWS_PREVIEWED));
            all.truncate(FIRST_ROWS_PREVIEWED);
            (rows, last_rows, sheet)
        };
        let (rows, last_rows, preview) = spawn_blocking(split).await.map_err(Problem::internal)?;
        let (file, interpretation) = source.map(|it| (it.bytes, Json(it.interpretation))).unzip();
        let mut tx = self.db.write().await?;
        sqlx::query(
            "DELETE FROM attachments WHERE incident_id = ? AND added_by = ? AND NOT is_attached",
        )
        .bind(Sql(incident_id))
        .bind(Json(by))
        .execute(&mut *tx)
        .await
        .map_err(store_error)?;
        let others: u32 = sqlx::query_scalar(
            "SELECT count(*) FROM attachments WHERE incident_id = ? AND name != ?",
        )
        .bind(Sql(incident_id))
        .bind(&preview.name)
        .fetch_one(&mut *tx)
        .await
        .map_err(store_error)?;
        if others >= MAX_ATTACHMENTS {
            return Err(Problem::conflict(
                format!("An incident has at most {MAX_ATTACHMENTS} tables"),
                "Remove one first.",
            ));
        }
        let staged = sqlx::query(
            "INSERT INTO attachments VALUES (NULL, ?, ?, false, ?, ?, ?, ?, ?, ?)
             RETURNING id, preview, last_rows, interpretation, added_by, is_attached",
        )
        .bind(Sql(incident_id))
        .bind(&preview.name)
        .bind(Json(by))
        .bind(Json(&preview))
        .bind(rows)
        .bind(Json(last_rows))
        .bind(file)
        .bind(interpretation)
        .try_map(attachment_from)
        .fetch_one(&mut *tx)
        .await
        .map_err(store_error)?;
        self.db.commit(tx).await?;
        Ok(staged)
    }

    /// Attaches a staged table, in place of any with the same name.
    pub async fn attach(
        &self,
        clock: Clock,
        by: &Actor,
        incident_id: &IncidentId,
        id: i64,
    ) -> Result<()> {
        let Attachment {
            preview,
            is_attached,
            interpretation,
            ..
        } = self.attachment(incident_id, id).await?;
        unanswered(&interpretation.unwrap_or_default())?;
        let mut tx = self.db.write().await?;
        sqlx::query("DELETE FROM attachments WHERE incident_id = ? AND name = ? AND is_attached AND id != ?")
            .bind(Sql(incident_id))
            .bind(&preview.name)
            .bind(id)
            .execute(&mut *tx)
            .await
            .map_err(store_error)?;
        sqlx::query("UPDATE attachments SET is_attached = true, file = NULL, interpretation = NULL WHERE id = ?")
            .bind(id)
            .execute(&mut *tx)
            .await
            .map_err(store_error)?;
        // The demo's own table is there from the start, so it has no event.
        if !is_attached && *by != Actor::Sitrep {
            announce(
                &mut tx,
                clock,
                incident_id,
                by,
                describe("Attached", &preview),
            )
            .await?;
        }
        self.db.commit(tx).await
    }

    /// Removes a table, whether it is attached or only staged.
    pub async fn remove_attachment(
        &self,
        clock: Clock,
        by: &Actor,
        incident_id: &IncidentId,
        id: i64,
    ) -> Result<()> {
        let Attachment {
            preview,
            is_attached,
            ..
        } = self.attachment(incident_id, id).await?;
        let mut tx = self.db.write().await?;
        sqlx::query("DELETE FROM attachments WHERE id = ?")
            .bind(id)
            .execute(&mut *tx)
            .await
            .map_err(store_error)?;
        if is_attached {
            announce(
                &mut tx,
                clock,
                incident_id,
                by,
                describe("Removed", &preview),
            )
            .await?;
        }
        self.db.commit(tx).await
    }
}
