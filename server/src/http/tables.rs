//! Uploading a CSV file. It becomes a preview, which the person then keeps or discards.

use std::collections::BTreeMap;

use axum::extract::multipart::{MultipartError, MultipartRejection};
use axum::extract::{Multipart, Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use serde_json::json;
use sitrep_core::report::csv::{Hints, MAX_BYTES};
use sitrep_model::{Actor, ErrorCode, IncidentId, Problem, Result};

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

struct Upload {
    name: String,
    bytes: Vec<u8>,
    hints: Hints,
}

async fn read_upload(form: Result<Multipart, MultipartRejection>) -> Result<Upload> {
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
    let invalid_hint = |key: &str| {
        Problem::invalid(
            format!("{key} cannot be {:?}", fields[key]),
            "dates is day_first or month_first, decimal is point or comma, and offset is like +01:00.",
        )
    };
    let hints = Hints {
        dates: serde_json::from_value(json!(fields.get("dates")))
            .map_err(|_| invalid_hint("dates"))?,
        decimal: serde_json::from_value(json!(fields.get("decimal")))
            .map_err(|_| invalid_hint("decimal"))?,
        offset: fields
            .get("offset")
            .map(|text| text.parse())
            .transpose()
            .map_err(|_| invalid_hint("offset"))?,
    };
    let (name, bytes) = file
        .filter(|(name, _)| !name.is_empty())
        .ok_or_else(missing)?;
    Ok(Upload {
        name: fields
            .get("name")
            .map_or(name, |name| format!("{name}.csv")),
        bytes,
        hints,
    })
}

pub async fn preview(
    State(server): State<Server>,
    SignedIn(member): SignedIn,
    Path(id): Path<IncidentId>,
    headers: HeaderMap,
    form: Result<Multipart, MultipartRejection>,
) -> Response {
    let staged = async {
        let Upload { name, bytes, hints } = read_upload(form).await?;
        server
            .sitrep()
            .reports
            .stage_csv(&Actor::Person(member.person), &id, &name, bytes, hints)
            .await
    };
    Submission::with(NoFields {}, &headers).reply(
        staged
            .await
            .map(|staged| json!({ "table": staged.id, "preview": staged.preview })),
    )
}
