//! Renames a service throughout the workspace, when a second namespace takes its name or gives it up.
//!
//! The event log, evidence and approved payloads stay as they were written.

use std::collections::BTreeMap;

use serde_json::Value;
use sitrep_model::{Environment, Result};
use sitrep_sqlite::{Transaction, store_error};
use sqlx::AssertSqlSafe;
use sqlx::types::Json;

use super::board_renames::rename_in_boards;
use super::resolution::Environments;

const TABLES: [&str; 7] = [
    "incidents",
    "alerts",
    "releases",
    "adjustments",
    "reports",
    "deployed_commits",
    "silences",
];

const INCIDENTS_ENVIRONMENT: &str = "(SELECT environment FROM incidents WHERE id = incident_id)";
const RULES_ENVIRONMENT: &str = "coalesce(definition ->> 'environment', '')";
const REQUESTS_ENVIRONMENT: &str = "coalesce(plan ->> 'environment', '')";

/// The JSON columns that name services: the table, the column, and the row's environment.
const DOCUMENTS: [(&str, &str, &str); 9] = [
    ("hypotheses", "results", INCIDENTS_ENVIRONMENT),
    ("memories", "signature", INCIDENTS_ENVIRONMENT),
    ("memories", "correction", INCIDENTS_ENVIRONMENT),
    ("signatures", "signature", INCIDENTS_ENVIRONMENT),
    ("approvals", "plan", REQUESTS_ENVIRONMENT),
    ("approvals", "recovery", REQUESTS_ENVIRONMENT),
    ("rules", "definition", RULES_ENVIRONMENT),
    ("rules", "proposal", RULES_ENVIRONMENT),
    (
        "slos",
        "indicator",
        "coalesce(indicator ->> 'environment', '')",
    ),
];

/// The keys in those documents whose values are names of services, or lists that start with them.
const NAME_KEYS: [&str; 5] = ["service", "services", "culprit", "asked_scope", "dropped"];

/// Maps each name that no longer holds to the one that replaces it.
fn renames_in(
    environment: &Environment,
    before: &Environments,
    after: &Environments,
) -> BTreeMap<String, String> {
    let old = before.directory(environment);
    let new = after.directory(environment);
    let mut renames = BTreeMap::new();
    for id in before
        .services
        .iter()
        .chain(&after.services)
        .map(|it| &it.id)
    {
        if id.namespace.is_empty() || !new.includes(id) {
            continue;
        }
        // Without telemetry, `namespace/name` is stored as it is given.
        let qualified = id.qualified_name();
        let was = old.name_for(&qualified);
        let is = new.name_for(&qualified);
        // A service that is gone keeps its name, unless another namespace takes that over.
        let is_gone = new.find(&qualified).is_none();
        let is_taken = |service: &sitrep_model::Service| {
            service.ids.iter().any(|other| !other.namespace.is_empty())
        };
        if is_gone && !new.find(was).is_some_and(is_taken) && new.namesakes(was).is_empty() {
            continue;
        }
        if was != is {
            renames.insert(was.to_owned(), is.to_owned());
        }
    }
    renames
}

fn rename_in(value: &mut Value, is_name: bool, from: &str, to: &str) {
    match value {
        Value::String(name) if is_name && name == from => *name = to.to_owned(),
        Value::Array(items) => {
            for item in items {
                match item {
                    // A pair of a name and its health.
                    Value::Array(pair) if is_name => {
                        pair.iter_mut()
                            .take(1)
                            .for_each(|name| rename_in(name, true, from, to));
                    }
                    item => rename_in(item, is_name, from, to),
                }
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                rename_in(field, NAME_KEYS.contains(&key.as_str()), from, to);
            }
        }
        _ => {}
    }
}

async fn rename(
    tx: &mut Transaction,
    environment: &Environment,
    from: &str,
    to: &str,
) -> sqlx::Result<()> {
    for table in TABLES {
        sqlx::query(AssertSqlSafe(format!(
            "UPDATE {table} SET service = ? WHERE service = ? AND environment IN (SELECT value FROM json_each(?))"
        )))
        .bind(to)
        .bind(from)
        .bind(Json(&environment.stored_as))
        .execute(&mut **tx)
        .await?;
    }
    // A dashboard belongs to no environment, and opens in the default one.
    if environment.is_default() {
        rename_in_boards(tx, from, to).await?;
    }
    for (table, column, its_environment) in DOCUMENTS {
        let rows: Vec<(i64, Json<Value>)> = sqlx::query_as(AssertSqlSafe(format!(
            "SELECT rowid, {column} FROM {table}
             WHERE instr({column}, json_quote(?)) AND {its_environment} IN (SELECT value FROM json_each(?))"
        )))
        .bind(from)
        .bind(Json(&environment.stored_as))
        .fetch_all(&mut **tx)
        .await?;
        for (row, mut document) in rows {
            rename_in(&mut document, false, from, to);
            sqlx::query(AssertSqlSafe(format!(
                "UPDATE {table} SET {column} = ? WHERE rowid = ?"
            )))
            .bind(document)
            .bind(row)
            .execute(&mut **tx)
            .await?;
        }
    }
    Ok(())
}

pub(super) async fn apply_renames(
    tx: &mut Transaction,
    before: &Environments,
    after: &Environments,
) -> Result<()> {
    for environment in after.all() {
        let mut renames = Vec::from_iter(renames_in(&environment, before, after));
        // A plain name is vacated before another namespace's rows move to it.
        renames.sort_by_key(|(from, to)| from.len() > to.len());
        for (from, to) in renames {
            rename(tx, &environment, &from, &to)
                .await
                .map_err(store_error)?;
        }
    }
    Ok(())
}
