//! Uploading a CSV or Excel file. It becomes a preview, which the person then keeps or discards.

use std::collections::BTreeMap;

use axum::extract::multipart::{MultipartError, MultipartRejection};
use axum::extract::{Multipart, Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use serde_json::json;
use sitrep_core::report::{Questions, Upload};
use sitrep_model::page::Previewed;
use sitrep_model::{Actor, Choices, ErrorCode, IncidentId, Problem, Result};
use sitrep_tables::spreadsheet::MAX_BYTES;

use super::auth::SignedIn;
use super::reply::{NoFields, Submission};
use super::state::Server;

pub const MAX_UPLOAD_BYTES: usize = MAX_BYTES + (16 << 10);

fn invalid_upload(error: MultipartError) -> Problem {
    match error.status() {
        StatusCode::PAYLOAD_TOO_LARGE => Problem::new(
            ErrorCode::TooLarge,
            format!("A file has at most {} MiB", MAX_BYTES >> 20),
            "Export only the incident's hours.",
        ),
        _ => Problem::invalid(error.body_text(), "Send it again."),
    }
}

async fn read_upload(form: Result<Multipart, MultipartRejection>) -> Result<(Upload, Questions)> {
    let missing = || {
        Problem::invalid(
            "There is no file",
            "Send it as the field `file` of a multipart form.",
        )
    };
    let mut form = form.map_err(|_| missing())?;
    let mut file = None;
    let mut fields = BTreeMap::new();
    while let Some(field) = form.next_field().await.map_err(invalid_upload)? {
        match (
            field.name().unwrap_or_default().to_owned(),
            field.file_name().map(str::to_owned),
        ) {
            (key, Some(name)) if key == "file" => {
                file = Some((name, field.bytes().await.map_err(invalid_upload)?.to_vec()))
            }
            (key, _) => drop(
                fields.insert(
                    key,
                    field
                        .text()
                        .await
                        .map_err(invalid_upload)?
                        .trim()
                        .to_owned(),
                ),
            ),
        }
    }
    fields.retain(|_, text| !text.is_empty());
    let choices: Choices = serde_json::from_value(json!(fields)).map_err(|cause| {
        Problem::invalid(
            format!("A field is not valid: {cause}"),
            "dates is day_first or month_first, and decimal is point or comma.",
        )
    })?;
    let questions = match fields.get("ask").map(String::as_str) {
        Some("true") => Questions::Ask,
        _ => Questions::Refuse,
    };
    let (name, bytes) = file
        .filter(|(name, _)| !name.is_empty())
        .ok_or_else(missing)?;
    let upload = Upload {
        name: fields
            .get("name")
            .map_or(name, |name| format!("{name}.csv")),
        bytes,
        choices,
    };
    Ok((upload, questions))
}

pub async fn preview(
    State(server): State<Server>,
    SignedIn(member): SignedIn,
    Path(id): Path<IncidentId>,
    headers: HeaderMap,
    form: Result<Multipart, MultipartRejection>,
) -> Response {
    let staged = async {
        let (upload, questions) = read_upload(form).await?;
        server
            .sitrep()
            .reports
            .stage_file(&Actor::Person(member.person), &id, upload, questions)
            .await
    };
    Submission::with(NoFields {}, &headers)
        .reply(staged.await.map(|staged| json!(Previewed::from(staged))))
}
