//! A dashboard as a JSON file.

use std::collections::BTreeMap;
use std::io::Read;

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserialize;
use serde_json::{Value, json};
use sitrep_model::{Board, ErrorCode, PanelFields, Problem, Result, Variables};

use super::edits::{defaults_for, ensure_within_limits};
use super::fields::{given_fields, in_panel, panel_from, title};

pub const MAX_FILE_BYTES: usize = 1 << 20;
const FORMAT: u64 = 1;
const HINT: &str = "Import a file that a dashboard's Export wrote, or correct this one.";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BoardFile {
    #[serde(rename = "sitrep_dashboard")]
    _format: u64,
    title: String,
    #[serde(default)]
    variables: BTreeMap<String, String>,
    panels: Vec<PanelFields>,
}

pub fn file_too_large() -> Problem {
    let message = format!(
        "A dashboard's file has at most {} MiB",
        MAX_FILE_BYTES >> 20
    );
    Problem::new(ErrorCode::TooLarge, message, HINT)
}

pub(super) fn write(board: &Board) -> String {
    let mut variables = BTreeMap::new();
    for (name, _) in board.variables() {
        variables.extend(board.defaults.get(name).map(|value| (name, value)));
    }
    let file = json!({
        "sitrep_dashboard": FORMAT,
        "title": board.title,
        "variables": variables,
        "panels": Value::from_iter(board.panels.iter().map(given_fields)),
    });
    format!("{file:#}\n")
}

fn parse(bytes: &[u8]) -> Result<Value> {
    let mut text = String::new();
    let decoded = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes)
        .read_to_string(&mut text);
    if decoded.is_err() || text.contains('\0') {
        return Err(Problem::invalid(
            "The file is not text in UTF-8, or in UTF-16 with a byte order mark",
            "Save it as UTF-8.",
        ));
    }
    if text.trim().is_empty() {
        return Err(Problem::invalid("The file is empty", HINT));
    }
    serde_json::from_str(&text)
        .map_err(|cause| Problem::invalid(format!("The file is not JSON: {cause}"), HINT))
}

/// Recognises Grafana's export, the reply of its API, and its Kubernetes-style resource.
fn is_from_grafana(file: &Value) -> bool {
    let board = file.get("dashboard").unwrap_or(file);
    board.get("schemaVersion").is_some()
        || board["panels"][0].get("gridPos").is_some()
        || (file["apiVersion"].as_str()).is_some_and(|it| it.contains("grafana"))
}

fn ensure_format(file: &Value) -> Result<()> {
    match file["sitrep_dashboard"].as_u64() {
        Some(FORMAT) => Ok(()),
        Some(other) => Err(Problem::invalid(
            format!("The file has format {other}, and this Sitrep reads format {FORMAT}"),
            "Upgrade Sitrep.",
        )),
        None if file.get("sitrep_dashboard").is_some() => Err(Problem::invalid(
            "sitrep_dashboard: it is not a whole number",
            format!("Write it as {FORMAT}, with no quotes."),
        )),
        None if is_from_grafana(file) => Err(Problem::invalid(
            "This is a Grafana dashboard, whose queries Sitrep cannot run",
            "Add the panels from the explorer, or give the file to an agent and ask it to propose the same dashboard.",
        )),
        None => Err(Problem::invalid(
            format!(
                "The file is not a Sitrep dashboard: it is no object with \"sitrep_dashboard\": {FORMAT}"
            ),
            HINT,
        )),
    }
}

pub(super) fn read(bytes: &[u8]) -> Result<Board> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(file_too_large());
    }
    let file = parse(bytes)?;
    ensure_format(&file)?;
    let file: BoardFile = serde_path_to_error::deserialize(file)
        .map_err(|cause| Problem::invalid(cause.to_string(), HINT))?;
    let mut board = Board {
        title: title(&file.title)?,
        ..Board::default()
    };
    for (index, fields) in file.panels.into_iter().enumerate() {
        board.add(panel_from(fields).map_err(|problem| in_panel(index, problem))?);
        ensure_within_limits(&board)?;
    }
    board.defaults = defaults_for(&board, Variables(Vec::from_iter(file.variables)))?;
    Ok(board)
}
