//! What a release promises: programs that were written against it keep working, and what it stored opens whole.
//!
//! A snapshot may gain lines. One that is lost or changed is a break. `INSTA_UPDATE=always` writes them anew.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};
use sitrep_core::Sitrep;
use sitrep_core::tools::{Caller, dispatch, every_descriptor};
use sitrep_model::{Actor, Clock, Rights, Time};
use tempfile::TempDir;

use crate::support::*;

#[test]
fn the_tools_keep_their_descriptors() {
    insta::assert_snapshot!("tools", format!("{:#}", json!(every_descriptor())));
}

#[test]
fn the_routes_keep_their_paths_and_callers() {
    let outside = sitrep::http::routes()
        .into_iter()
        .filter(|route| !route.path.starts_with("/ui/"));
    insta::assert_snapshot!(
        "routes",
        String::from_iter(outside.map(|route| format!("{} {:?}\n", route.path, route.requirement)))
    );
}

fn usage(before: &str, command: &clap::Command) -> String {
    let name = format!("{before}{} ", command.get_name());
    let argument = |argument: &clap::Arg| {
        let flag = argument
            .get_long()
            .map_or(argument.get_id().as_str().to_uppercase(), |long| {
                format!("--{long}")
            });
        let marks = [
            (argument.is_required_set(), " required"),
            (argument.get_action().takes_values(), " value"),
        ];
        let marks = String::from_iter(marks.into_iter().filter(|mark| mark.0).map(|mark| mark.1));
        let choices = String::from_iter(
            argument
                .get_possible_values()
                .iter()
                .map(|value| format!(" {}", value.get_name())),
        );
        format!(
            "{name}{flag}{}{marks}{choices}\n",
            argument
                .get_short()
                .map(|short| format!(" -{short}"))
                .unwrap_or_default()
        )
    };
    let below = command
        .get_subcommands()
        .filter(|it| !it.is_hide_set())
        .map(|it| usage(&name, it));
    String::from_iter(
        [format!("{}\n", name.trim())]
            .into_iter()
            .chain(command.get_arguments().map(argument))
            .chain(below),
    )
}

#[test]
fn the_commands_keep_their_flags() {
    insta::assert_snapshot!("flags", usage("", &sitrep::command()));
}

const FORMATS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats");

/// Returns a folder whose `data` has the stores of a compressed backup, not yet opened.
fn restored_from(packed: &Path) -> TempDir {
    let folder = folder_with(&[]);
    let backup = zstd::decode_all(std::fs::File::open(packed).unwrap()).unwrap();
    std::fs::write(folder.path().join("backup.tar"), backup).unwrap();
    sitrep(folder.path(), "restore backup.tar --data data").unwrap();
    folder
}

/// A result may gain fields.
fn lacking(path: &str, actual: &Value, recorded: &Value) -> Vec<String> {
    match recorded {
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(key, value)| lacking(&format!("{path}.{key}"), &actual[key], value))
            .collect(),
        Value::Array(items)
            if actual
                .as_array()
                .is_some_and(|all| all.len() == items.len()) =>
        {
            items
                .iter()
                .enumerate()
                .flat_map(|(place, item)| lacking(path, &actual[place], item))
                .collect()
        }
        Value::Number(number) if actual.as_f64() == number.as_f64() => Vec::new(),
        _ => {
            Vec::from_iter((actual != recorded).then(|| format!("{path}: {actual} was {recorded}")))
        }
    }
}

/// What a release answered, and when: a counter's last minute reads otherwise once its sender is known to have stopped.
fn answers(release: &Path) -> (Value, Clock) {
    let recorded: Value =
        serde_json::from_slice(&std::fs::read(release.join("answers.json")).unwrap()).unwrap();
    let now = recorded["recorded_at"].as_str().unwrap().parse().unwrap();
    (
        recorded,
        Clock {
            data_time: now,
            wall_time: now,
        },
    )
}

async fn assert_whole(sitrep: Sitrep, release: &Path) {
    let sitrep = Arc::new(sitrep);
    let (recorded, then) = answers(release);
    let incident = recorded["incident"].as_str().unwrap();
    let postmortem = sitrep
        .reports
        .postmortem(then, &incident.into(), ORIGIN)
        .await
        .unwrap()
        .markdown();
    for words in recorded["postmortem"].as_array().unwrap() {
        assert!(
            postmortem.contains(words.as_str().unwrap()),
            "{words} is not in {postmortem}"
        );
    }
    for call in recorded["calls"].as_array().unwrap() {
        let (tool, caller) = (
            call["tool"].as_str().unwrap(),
            Caller::new(Actor::agent("Test"), Rights::READ_ONLY),
        );
        let actual = dispatch(&sitrep, then, caller, tool, call["arguments"].to_string()).await;
        assert_eq!(lacking(tool, &actual, &call["result"]), [""; 0]);
    }
    assert_eq!(
        sitrep.events.evidence(&"ev-1".into()).await.unwrap().tool,
        recorded["first_evidence"]
    );
}

#[tokio::test]
async fn the_stores_and_the_incident_file_of_each_format_open_whole() {
    let releases = Vec::from_iter(
        std::fs::read_dir(FORMATS)
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .filter(|path| path.is_dir()),
    );
    assert!(!releases.is_empty());
    for release in releases {
        let folder = restored_from(&release.join("backup.tar.zst"));
        let copy = folder_with(&[]);
        let restored = Sitrep::open(&folder.path().join("data"), with_sql_worker())
            .await
            .unwrap();
        let members = restored.access.members().await.unwrap();
        assert!(
            members
                .iter()
                .any(|member| member.person.name == "Operator")
        );
        let token = std::fs::read_to_string(release.join("token")).unwrap();
        assert!(
            restored
                .access
                .token_holder(answers(&release).1.wall_time, token.trim())
                .await
                .unwrap()
                .is_some()
        );
        assert_whole(restored, &release).await;
        assert_whole(
            open_bundle(&release.join("incident.sitrep"), copy.path())
                .await
                .unwrap(),
            &release,
        )
        .await;
        sitrep(
            folder.path(),
            &format!(
                "people list --data nowhere --config {}",
                release.join("sitrep.toml").display()
            ),
        )
        .map_or_else(
            |refusal| assert!(refusal.contains("no server has used"), "{refusal}"),
            drop,
        );
    }
}

/// In this store production and staging each sent five minutes of the same two services, with as many probes as requests.
#[tokio::test]
async fn the_staging_data_in_a_store_of_format_1_is_separated() {
    let folder = restored_from(&Path::new(FORMATS).join("1/environments.tar.zst"));
    let opened = Sitrep::open(&folder.path().join("data"), with_sql_worker()).await;
    let opened = Arc::new(opened.unwrap());
    let call = async |tool: &str, arguments: Value| {
        let caller = Caller::new(Actor::agent("Test"), Rights::READ_ONLY);
        dispatch(&opened, opened.clock(), caller, tool, arguments.to_string()).await
    };
    let (from, to) = ("2027-01-01T00:00:00Z", "2027-01-01T00:05:00Z");
    for (environment, version, trace, figures) in [
        ("production", "v1", 1, [30.0, 20.0, 100.0, 10.0, 7.0]),
        ("staging", "v2-rc", 100_000, [30.0, 0.0, 900.0, 0.0, 1.0]),
    ] {
        let metrics = [
            ("shop", "request_rate"),
            ("shop", "error_rate"),
            ("api", "request_rate"),
            ("api", "error_rate"),
            ("api", "queue.depth"),
        ];
        for ((service, metric), figure) in metrics.into_iter().zip(figures) {
            let query = json!({ "environment": environment, "service": service, "metric": metric, "from": from, "to": to });
            assert_eq!(
                call("query_metrics", query).await["stats"]["mean"],
                figure,
                "{environment} {service} {metric}"
            );
        }
        let search = json!({ "environment": environment, "from": from, "to": to });
        assert_eq!(call("search_traces", search.clone()).await["total"], 300);
        assert_eq!(call("search_logs", search).await["total"], 10);
        let trace = call("get_trace", json!({ "trace_id": format!("{trace:032x}") })).await;
        assert_eq!(trace["duration_ms"], 40.0);
        let history = call(
            "get_deployments",
            json!({ "environment": environment, "service": "shop" }),
        )
        .await;
        assert_eq!(
            (&history["total"], &history["deployments"][0]["version"]),
            (&json!(1), &json!(version))
        );
    }
}

/// This is the store of format 2's backup, after a person and an agent have set up alerting and a dashboard in it.
#[tokio::test]
async fn the_rules_slos_signatures_and_dashboards_of_format_2_open_whole() {
    let release = Path::new(FORMATS).join("2");
    let folder = restored_from(&release.join("definitions.tar.zst"));
    let opened = Sitrep::open(&folder.path().join("data"), with_sql_worker()).await;
    let opened = Arc::new(opened.unwrap());
    let recorded_at: Time = "2027-01-04T22:15:52Z".parse().unwrap();
    let then = Clock {
        data_time: recorded_at,
        wall_time: recorded_at,
    };
    let (incident, agent) = ("syntheticerrors-on-checkout", Actor::agent("Test"));

    let saved = opened.rules.get(&"rule-1".into()).await.unwrap();
    let definition = json!({
        "service": "checkout", "metric": "error_rate", "filter": "service.endpoint=\"POST /cart\"",
        "op": "above", "value": 12.5, "for_minutes": 3, "severity": "SEV-1",
        "title": "Synthetic errors", "runbook": "https://wiki.example.com/checkout",
    });
    let actual = json!(saved.rule.definition());
    assert_eq!(lacking("rule", &actual, &definition), [""; 0]);
    assert!(saved.is_adopted());
    let proposed = opened.rules.get(&"rule-2".into()).await.unwrap();
    assert!(!proposed.is_adopted());
    assert_eq!(proposed.proposal.unwrap().reason, "Synthetic reason");

    let silences = opened.alerts.silences(recorded_at).await.unwrap();
    assert_eq!(silences[0].service, "ledger");
    assert_eq!(silences[0].reason, "Synthetic maintenance");

    let caller = Caller::new(agent.clone(), Rights::READ_ONLY);
    let arguments = json!({ "incident_id": incident }).to_string();
    let result = dispatch(&opened, then, caller, "get_incident", arguments).await;
    assert_eq!(result["error_budgets"][0]["left_percent"], 92.56);

    let incident = incident.into();
    let verification = opened
        .signatures
        .verify(then, &agent, &incident, "v2", None)
        .await;
    assert_eq!(json!(verification.unwrap())["verdict"], "back");

    let board = "board-1".into();
    let exported = opened.dashboards.export(&board).await.unwrap();
    let exported: Value = serde_json::from_str(&exported).unwrap();
    let file = std::fs::read(release.join("dashboard.json")).unwrap();
    let file: Value = serde_json::from_slice(&file).unwrap();
    assert_eq!(lacking("dashboard", &exported, &file), [""; 0]);
    assert_eq!(opened.dashboards.history(&board).await.unwrap().len(), 2);
    let waiting = opened.dashboards.pending_proposals().await.unwrap();
    assert_eq!(waiting[0].reason, "Synthetic reason");
}

#[test]
fn a_command_does_not_convert_the_stores_under_a_running_server() {
    let folder = restored_from(&Path::new(FORMATS).join("1/backup.tar.zst"));
    let workspace = || std::fs::read(folder.path().join("data/workspace.db")).unwrap();
    let before = workspace();

    let server = std::fs::File::create(folder.path().join("data/server.lock")).unwrap();
    server.lock().unwrap();
    let refusal = sitrep(folder.path(), "token list --data data").unwrap_err();
    assert!(refusal.contains("Restart the server"), "{refusal}");
    assert!(workspace() == before);

    drop(server);
    sitrep(folder.path(), "token list --data data").unwrap();
    assert!(workspace() != before);
}
