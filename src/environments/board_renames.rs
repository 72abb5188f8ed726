//! Renames a service in the dashboards, in their earlier versions and in their proposals.

use serde_json::Value;
use sitrep_model::{View, variable_in};
use sitrep_sqlite::Transaction;
use sqlx::AssertSqlSafe;
use sqlx::types::Json;

const DOCUMENTS: [(&str, &str); 2] = [
    ("dashboard_versions", "board"),
    ("dashboard_proposals", "proposal"),
];

/// Renames the service in each panel's view, and notes the variables that stand for services.
fn rename_in_views(value: &mut Value, from: &str, to: &str, variables: &mut Vec<String>) {
    if let Some(Ok(mut view)) = value["view"].as_str().map(View::parse) {
        let service = view.service.as_deref().unwrap_or_default();
        variables.extend(variable_in(service).map(str::to_owned));
        if service == from {
            view.service = Some(to.to_owned());
            value["view"] = view.href().into();
        }
        return;
    }
    let children: Vec<&mut Value> = match value {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => fields.values_mut().collect(),
        _ => Vec::new(),
    };
    for child in children {
        rename_in_views(child, from, to, variables);
    }
}

fn rename_in(document: &mut Value, from: &str, to: &str) {
    let mut variables = Vec::new();
    rename_in_views(document, from, to, &mut variables);
    for pair in document["defaults"].as_array_mut().into_iter().flatten() {
        if pair[1] == from && variables.iter().any(|name| pair[0] == *name) {
            pair[1] = to.into();
        }
    }
}

pub(super) async fn rename_in_boards(
    tx: &mut Transaction,
    from: &str,
    to: &str,
) -> sqlx::Result<()> {
    let in_address = serde_urlencoded::to_string([("service", from)]).unwrap_or_default();
    let in_address = in_address.replace("%3A", ":");
    for (table, column) in DOCUMENTS {
        let rows: Vec<i64> = sqlx::query_scalar(AssertSqlSafe(format!(
            "SELECT rowid FROM {table} WHERE instr({column}, ?) OR instr({column}, json_quote(?))"
        )))
        .bind(&in_address)
        .bind(from)
        .fetch_all(&mut **tx)
        .await?;
        // One at a time, as there can be thousands of versions.
        for row in rows {
            let read = format!("SELECT {column} FROM {table} WHERE rowid = ?");
            let mut document: Json<Value> = sqlx::query_scalar(AssertSqlSafe(read))
                .bind(row)
                .fetch_one(&mut **tx)
                .await?;
            rename_in(&mut document, from, to);
            let write = format!("UPDATE {table} SET {column} = ? WHERE rowid = ?");
            sqlx::query(AssertSqlSafe(write))
                .bind(document)
                .bind(row)
                .execute(&mut **tx)
                .await?;
        }
    }
    Ok(())
}
