//! Judges a rollback by its operation's state and the Application's health.

use serde_json::Value;

use super::history::{live_revision, time};
use super::mask::secrets_of;
use crate::executor::Progress;
use crate::kubernetes::object::text;

/// Reports on the operation `sent`.
pub fn of(application: &Value, sent: &Value) -> Progress {
    let status = &application["status"];
    let state = &status["operationState"];
    let is_sent = |operation: &Value| operation["info"] == sent["info"];

    // The controller clears the request when the operation has ended.
    let requested = &application["operation"];
    if requested.is_object() && !is_sent(requested) {
        return Progress::Elsewhere("Another sync of the Application is under way.".to_owned());
    }
    if !is_sent(&state["operation"]) {
        if requested.is_object() {
            return Progress::RollingOut("Argo CD has not begun the sync yet.".to_owned());
        }
        let live = live_revision(application).map_or("nothing".to_owned(), |it| it.label());
        return Progress::Elsewhere(format!("The Application was last synced to {live}."));
    }

    match text(&state["phase"]) {
        "Succeeded" => {}
        "Failed" | "Error" => {
            let reason = secrets_of(sent).quote(text(&state["message"]));
            return Progress::Stuck(format!("Argo CD's sync failed: {reason}"));
        }
        _ => return Progress::RollingOut("Argo CD is syncing.".to_owned()),
    }
    // Until the next refresh, the health is that of the version which was replaced.
    if time(&status["reconciledAt"]) < time(&state["finishedAt"]) {
        return Progress::RollingOut(
            "Argo CD has synced, and has not assessed health yet.".to_owned(),
        );
    }
    // Degraded is not final: a Deployment keeps the bad rollout's missed deadline until it sees progress.
    let health = status["health"]["status"].as_str().unwrap_or("Unknown");
    let summary = format!("Argo CD has synced, and the Application is {health}.");
    if health == "Healthy" {
        Progress::Done(summary)
    } else {
        Progress::RollingOut(summary)
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use serde_json::json;

    use super::*;

    fn sent() -> Value {
        let source = json!({ "helm": { "values": "user: shop\npassword: 'hunter2'" } });
        json!({ "info": [{ "name": "Reason", "value": "Rollback" }], "sync": { "source": source } })
    }

    #[test]
    fn only_health_from_after_the_sync_ends_the_rollback() {
        let progress = |reconciled_at: &str, health: &str| {
            let state = json!({ "operation": sent(), "phase": "Succeeded", "finishedAt": "2026-03-12T14:00:10Z" });
            let status = json!({ "operationState": state, "reconciledAt": reconciled_at, "health": { "status": health } });
            of(&json!({ "status": status }), &sent())
        };
        let before = "2026-03-12T14:00:09Z";
        let after = "2026-03-12T14:00:11Z";
        assert_matches!(progress(before, "Healthy"), Progress::RollingOut(_));
        assert_matches!(progress(after, "Degraded"), Progress::RollingOut(_));
        assert_matches!(progress(after, "Healthy"), Progress::Done(_));
    }

    #[test]
    fn a_failure_is_quoted_without_values_and_only_if_it_is_the_rollbacks() {
        let failure_of = |operation: Value| {
            let state = json!({ "operation": operation, "phase": "Failed", "message": "hunter2 is too short" });
            of(&json!({ "status": { "operationState": state } }), &sent())
        };
        assert_eq!(
            failure_of(sent()),
            Progress::Stuck("Argo CD's sync failed: [masked] is too short".to_owned())
        );
        assert_matches!(failure_of(json!({ "sync": {} })), Progress::Elsewhere(_));
    }
}
