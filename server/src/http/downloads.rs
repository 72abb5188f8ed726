//! An incident's downloads: the postmortem, the incident file, and a result as CSV.

use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::Value;
use sitrep_core::report::table_in;
use sitrep_model::{EvidenceId, IncidentId, Problem, Result, cell_text};
use tokio::sync::Semaphore;
use tokio_util::io::ReaderStream;

use super::assets::standalone_styles;
use super::reply::ApiError;
use super::state::Server;

/// Starts a CSV download. Without it, Excel reads a CSV file in the system's old encoding.
pub const BYTE_ORDER_MARK: &str = "\u{feff}";
pub const CSV: &str = "text/csv; charset=utf-8";

/// Escapes a cell that starts like a formula, which a spreadsheet would run.
pub fn escape_formula(cell: String) -> String {
    if cell.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{cell}")
    } else {
        cell
    }
}

/// Writes CSV. Every text is quoted, so that a spreadsheet which splits at semicolons
/// cannot start a cell in the middle of one.
pub fn as_csv(rows: impl IntoIterator<Item = impl IntoIterator<Item = String>>) -> Result<Vec<u8>> {
    let mut writer = csv::WriterBuilder::new()
        .quote_style(csv::QuoteStyle::NonNumeric)
        .flexible(true)
        .from_writer(Vec::new());
    rows.into_iter()
        .try_for_each(|row| writer.write_record(row))
        .map_err(Problem::internal)?;
    writer
        .into_inner()
        .map_err(|error| Problem::internal(error.into_error()))
}

pub fn attachment(name: &str, content_type: &str, body: impl Into<Body>) -> Response {
    let name = name.replace(
        |letter: char| !letter.is_ascii_alphanumeric() && !"-.".contains(letter),
        "_",
    );
    (
        [
            (CONTENT_TYPE, content_type.to_owned()),
            (
                CONTENT_DISPOSITION,
                format!("attachment; filename=\"{name}\""),
            ),
        ],
        body.into(),
    )
        .into_response()
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Format {
    #[default]
    Markdown,
    Html,
}

#[derive(Deserialize)]
pub struct PostmortemQuery {
    #[serde(default)]
    format: Format,
}

pub async fn postmortem(
    State(server): State<Server>,
    Path(id): Path<IncidentId>,
    query: Result<Query<PostmortemQuery>, QueryRejection>,
) -> Result<Response, ApiError> {
    let query = query
        .map_err(|cause| Problem::invalid(cause.body_text(), "format is markdown or html."))?;
    let sitrep = server.sitrep();
    let postmortem = sitrep
        .reports
        .postmortem(sitrep.clock(), &id, server.url())
        .await?;
    Ok(match query.format {
        Format::Markdown => attachment(
            &format!("{id}.md"),
            "text/markdown; charset=utf-8",
            postmortem.markdown(),
        ),
        Format::Html => {
            let page = app::postmortem_html(&postmortem, standalone_styles());
            attachment(&format!("{id}.html"), "text/html; charset=utf-8", page)
        }
    })
}

pub async fn bundle(
    State(server): State<Server>,
    Path(id): Path<IncidentId>,
) -> Result<Response, ApiError> {
    // Each export takes room on the disk.
    static ONE_AT_A_TIME: Semaphore = Semaphore::const_new(1);
    let _permit = ONE_AT_A_TIME.acquire().await;
    let sitrep = server.sitrep();
    sitrep.incidents.get(&id).await?;
    let written = async {
        let staged = crate::bundle::write(sitrep, &id, sitrep.storage.folder()).await?;
        anyhow::Ok(staged.file.reopen()?)
    };
    let file = written.await.map_err(|cause| {
        cause.downcast::<Problem>().unwrap_or_else(|cause| {
            Problem::unavailable(format!("The incident file could not be written: {cause:#}"))
        })
    })?;
    let body = Body::from_stream(ReaderStream::new(tokio::fs::File::from_std(file)));
    Ok(attachment(
        &format!("{id}.sitrep"),
        "application/octet-stream",
        body,
    ))
}

pub async fn table(
    State(server): State<Server>,
    Path(id): Path<EvidenceId>,
) -> Result<Response, ApiError> {
    let table = table_in(&server.sitrep().events.evidence(&id).await?.result);
    let table = table.ok_or_else(|| {
        Problem::not_found(
            format!("{id} holds no table"),
            "Give a query's evidence_id.",
        )
    })?;
    // A negative number is no formula.
    let cell = |cell: &Value| {
        if cell.is_number() {
            cell_text(cell)
        } else {
            escape_formula(cell_text(cell))
        }
    };
    let heading: Vec<String> = table.columns.iter().cloned().map(escape_formula).collect();
    let rows = table.rows.iter().map(|row| row.iter().map(cell).collect());
    let rows = as_csv([heading].into_iter().chain(rows))?;
    let part = (table.rows.len() < table.total)
        .then(|| format!("-first-{}-of-{}", table.rows.len(), table.total));
    Ok(attachment(
        &format!("{id}{}.csv", part.unwrap_or_default()),
        CSV,
        [BYTE_ORDER_MARK.as_bytes(), &rows].concat(),
    ))
}
