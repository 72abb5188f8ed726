//! Dashboards for programs: their list, and each as a file to export or import.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{FromRequest, Multipart, Path, Request, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::Response;
use serde_json::{Value, json};
use sitrep_core::dashboards::{MAX_FILE_BYTES, file_too_large};
use sitrep_model::{DashboardId, Place, Problem, Result};

use super::auth::SignedIn;
use super::downloads::attachment;
use super::reply::{ApiError, Submission};
use super::request_meta::header;
use super::state::Server;

pub const MAX_UPLOAD_BYTES: usize = MAX_FILE_BYTES + (16 << 10);

pub async fn list(State(server): State<Server>) -> Result<Json<Value>, ApiError> {
    let boards = server.sitrep().dashboards.list().await?.into_iter();
    let rows = boards.map(|it| {
        json!({ "id": it.id, "title": it.title, "panels": it.panels, "version": it.last_change.version })
    });
    Ok(Json(json!({ "dashboards": Value::from_iter(rows) })))
}

pub async fn export(
    State(server): State<Server>,
    Path(id): Path<DashboardId>,
) -> Result<Response, ApiError> {
    let file = server.sitrep().dashboards.export(&id).await?;
    Ok(attachment(&format!("{id}.json"), "application/json", file))
}

fn unreadable(status: StatusCode, cause: String) -> Problem {
    match status {
        StatusCode::PAYLOAD_TOO_LARGE => file_too_large(),
        _ => Problem::invalid(
            cause,
            "Send the file as the body, or as the field `file` of a multipart form.",
        ),
    }
}

async fn read_file(request: Request) -> Result<Bytes> {
    let kind = header(request.headers(), CONTENT_TYPE);
    if !kind.is_some_and(|kind| kind.starts_with("multipart/")) {
        let body = Bytes::from_request(request, &()).await;
        return body.map_err(|error| unreadable(error.status(), error.body_text()));
    }
    let form = Multipart::from_request(request, &()).await;
    let mut form = form.map_err(|error| unreadable(error.status(), error.body_text()))?;
    let file = async {
        while let Some(field) = form.next_field().await? {
            if field.name() == Some("file") {
                return field.bytes().await.map(Some);
            }
        }
        Ok(None)
    };
    (file.await)
        .map_err(|error| unreadable(error.status(), error.body_text()))?
        .ok_or_else(|| unreadable(StatusCode::BAD_REQUEST, "There is no file".to_owned()))
}

pub async fn import(
    State(server): State<Server>,
    SignedIn(member): SignedIn,
    request: Request,
) -> Response {
    let form = Submission::with((), request.headers());
    let imported = async {
        let file = read_file(request).await?;
        let sitrep = server.sitrep();
        let saved = sitrep
            .dashboards
            .import(sitrep.clock(), &member.person, &file)
            .await?;
        let next = Place::Dashboard(saved.id.clone()).path();
        Ok(
            json!({ "id": saved.id, "version": saved.version, "summary": saved.summary, "next": next }),
        )
    };
    form.reply(imported.await)
}
