use std::process::Command;

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::running::*;
use crate::support::*;

#[test]
fn a_token_stands_alone_on_stdout_and_is_not_stored() {
    let folder = folder_with(&[("sitrep.toml", "\u{feff}data = \"kept\"\r\n")]);
    let printed = sitrep(
        folder.path(),
        "token create --role agent --config sitrep.toml",
    )
    .unwrap();
    assert!(printed.starts_with("sitrep_agent_") && printed.split_whitespace().count() == 1);
    let stored = std::fs::read(folder.path().join("kept/workspace.db")).unwrap();
    assert!(!String::from_utf8_lossy(&stored).contains(printed.trim()));
}

#[test]
fn mistakes_are_named() {
    let folder = folder_with(&[("typo.toml", "lisen = \"127.0.0.1:1\"\n")]);
    assert!(
        sitrep(folder.path(), "serve --config typo.toml")
            .unwrap_err()
            .contains("unknown field `lisen`")
    );
    assert!(
        sitrep(folder.path(), "demo --listen 3000")
            .unwrap_err()
            .contains("host and port")
    );
    assert!(
        sitrep(folder.path(), "login")
            .unwrap_err()
            .contains("no server has used")
    );
}

fn check(settings: &str, variables: &[(&str, &str)], flags: &[&str]) -> Result<String, String> {
    let folder = folder_with(&[("sitrep.toml", settings)]);
    let mut command = Command::new(BINARY);
    command
        .arg("check")
        .args(flags)
        .env("SITREP_CONFIG", "sitrep.toml")
        .envs(variables.iter().copied());
    let outcome = outcome_of(command.current_dir(folder.path()));
    assert_eq!(
        std::fs::read_dir(folder.path()).unwrap().count(),
        1,
        "a check leaves nothing behind"
    );
    outcome
}

#[test]
fn the_environment_overrides_the_file_and_flags_override_both() {
    let settings =
        "data = 'file'\notlp_grpc = 'off'\n[retention]\nmax_age = '3d'\nmax_size = '2 GB'";
    let variables = [
        ("SITREP_DATA", "variable"),
        ("SITREP_LISTEN", "[::1]:4000"),
        ("SITREP_RETENTION_MAX_SIZE", "500MB"),
        ("SITREP_MASK", "['card-\\d+']"),
        ("SITREP_ALERTS_GRAFANA_SECRET", "1234"),
        ("SITREP_PUBLIC_URL", ""),
        ("SITREP_MODEL_URL", "http://127.0.0.1:1/v1"),
        ("SITREP_MODEL_NAME", "7"),
        ("SITREP_MODEL_MAX_STEPS", "7"),
        ("SITREP_PORT", "tcp://sitrep:80"),
    ];
    let said = check(settings, &variables, &[]).unwrap();
    for part in [
        "on [::1]:4000",
        "gRPC: off",
        "3days, and up to 500.0 MB",
        "variable holds",
        "SITREP_PORT is not a setting",
    ] {
        assert!(said.contains(part), "{part}: {said}");
    }
    assert!(
        check(settings, &variables, &["--data", "flag"])
            .unwrap()
            .contains("flag holds")
    );
}

#[test]
fn a_source_may_have_its_address_in_the_environment() {
    let variables = [
        ("SITREP_CLICKHOUSE_DATABASE", "otel"),
        ("SITREP_CLICKHOUSE_URL", "http://127.0.0.1:1"),
        ("SITREP_PROMETHEUS_URL", "http://127.0.0.1:1"),
    ];
    let complaint = check("[prometheus]\ntoken = 'any'", &variables, &[]).unwrap_err();
    assert!(
        complaint.contains("did not answer at http://127.0.0.1:1"),
        "{complaint}"
    );
}

#[test]
fn a_wrong_setting_is_named_wherever_it_stands() {
    let in_file = [
        ("[retention]\nmax_days = 3", "unknown field `max_days`"),
        ("[retention]\nmax_age = '1m'", "retention.max_age"),
        ("[retention]\nmax_size = 10", "retention.max_size"),
        ("[model]\nname = 'any'", "model.url"),
        ("[clickhouse]\nuser = 'any'", "clickhouse: a url"),
        ("[prometheus]\nuser = 'any'", "prometheus: a url"),
        (
            "[gate.executors]\nby-hand = 'passkey'",
            "gate.executors names by-hand",
        ),
        (
            "[gate.services]\npaymnts = 'passkey'",
            "no [services.paymnts]",
        ),
        ("[gate.upstreams]\nopps = 'passkey'", "no [upstreams.opps]"),
        (
            "[model]\nurl = 'http://127.0.0.1:1'\nkey = { env = 'UNSET' }",
            "model.key: UNSET is empty",
        ),
        (
            "[alerts]\ngrafana_secret = { env = 'UNSET' }",
            "alerts.grafana_secret: UNSET is empty",
        ),
        (
            "[[notify]]\nurl = { env = 'UNSET' }",
            "notify.url: UNSET is empty",
        ),
        (
            "[oidc]\nissuer = 'http://127.0.0.1:1'\nclient_id = 'a'\nclient_secret = { env = 'UNSET' }\ngroups.a = 'viewer'",
            "oidc.client_secret: UNSET is empty",
        ),
        ("\nmask = ['(']", "line 2"),
        ("data = 'sitrep.toml/inside'", "cannot write to"),
    ];
    for (settings, named) in in_file {
        let complaint = check(settings, &[], &[]).unwrap_err();
        assert!(complaint.contains(named), "{complaint}");
    }
    for (variable, value) in [
        ("SITREP_RETENTION_MAX_DAYS", "3"),
        ("SITREP_LISTEN", "3000"),
        ("SITREP_RULES", "[{ service = 'a' }]"),
    ] {
        assert!(
            check("", &[(variable, value)], &[])
                .unwrap_err()
                .contains(variable)
        );
    }
}

#[test]
fn commands_work_beside_a_server_which_masks_and_counts_what_it_takes() {
    let settings = "mask = ['card-\\d+']\n[[rules]]\nservice = 'apl'\nmetric = 'error_rate'\nabove = 5\nfor = '5m'";
    let folder = folder_with(&[
        ("sitrep.toml", settings),
        ("logs.json", &log_line("Imported card-1")),
    ]);
    let mut command = Command::new(BINARY);
    command.env("SITREP_CONFIG", "sitrep.toml");
    let server = Running::start_with(command, folder.path());
    assert_eq!(
        [1, 2].map(|_| server.send_log("Sent card-2").status),
        [200, 200]
    );
    sitrep(folder.path(), "import logs.json --config sitrep.toml").unwrap();
    assert_eq!(
        server.query("search_logs", json!({ "query": "[masked]" }))["total"],
        2
    );
    assert!(
        sitrep(folder.path(), "check --config sitrep.toml")
            .unwrap()
            .contains("no data. There is no service \"apl\"")
    );
    assert!(
        sitrep(folder.path(), "backup sitrep-data/telemetry.db")
            .unwrap_err()
            .contains("one of the stores")
    );
    assert!(
        sitrep(folder.path(), "restore logs.json")
            .unwrap_err()
            .contains("another Sitrep server")
    );

    let metrics = server.ask("GET /metrics", json!(null)).text;
    for line in [
        "sitrep_intake_requests_total{outcome=\"stored\",signal=\"logs\"} 2",
        "sitrep_intake_stored_total{signal=\"logs\"} 1",
        "sitrep_intake_left_out_total{reason=\"records that had been stored before\"} 1",
        "sitrep_disk_full 0",
    ] {
        assert!(
            metrics.lines().any(|given| given == line),
            "{line}: {metrics}"
        );
    }
}

#[test]
fn a_link_can_be_made_without_the_servers_secrets() {
    let settings = "[clickhouse]\nurl = 'http://127.0.0.1:1'\npassword = { env = 'UNSET' }\n\
        [alerts]\ngrafana_secret = { env = 'UNSET' }";
    let folder = folder_with(&[("sitrep.toml", settings)]);
    let _server = Running::start_with(Command::new(BINARY), folder.path());
    let link = sitrep(folder.path(), "login --config sitrep.toml").unwrap();
    assert!(link.contains("/login"), "{link}");
}

#[test]
fn explain_asks_another_source_where_nothing_is_stored() {
    let folder = folder_with(&[("sitrep.toml", "[prometheus]\nurl = 'http://127.0.0.1:1'")]);
    let asked =
        "explain --from 2025-01-01T12:00:00Z --to 2025-01-01T13:00:00Z --config sitrep.toml";
    let words = sitrep(folder.path(), asked).unwrap();
    assert!(words.contains("Prometheus did not answer"), "{words}");
    assert!(!folder.path().join("sitrep-data").exists());
}

#[test]
fn a_server_keeps_its_telemetry_within_the_configured_size() {
    let noise: String = (0..60_000u32)
        .map(|n| hex::encode(Sha256::digest(n.to_le_bytes())))
        .collect();
    let lines: Vec<String> = noise
        .as_bytes()
        .chunks(200_000)
        .map(|part| log_line(str::from_utf8(part).unwrap()))
        .collect();
    let folder = folder_with(&[("logs.jsonl", &lines.join("\n"))]);
    assert!(
        sitrep(folder.path(), "import logs.jsonl")
            .unwrap()
            .contains("20 logs")
    );
    let mut command = Command::new(BINARY);
    command.env("SITREP_RETENTION_MAX_SIZE", "1MB");
    let server = Running::start_with(command, folder.path());
    eventually("some logs are deleted", || {
        server.query("search_logs", json!({}))["total"]
            .as_u64()
            .unwrap()
            < 10
    });
}

#[test]
fn a_damaged_store_fails_the_check() {
    let folder = folder_with(&[("logs.json", &log_line("Hello"))]);
    assert!(
        sitrep(folder.path(), "backup copy.tar")
            .unwrap_err()
            .contains("holds no data")
    );
    sitrep(folder.path(), "import logs.json").unwrap();
    let path = folder.path().join("sitrep-data/telemetry.db");
    let mut bytes = std::fs::read(&path).unwrap();
    let half = bytes.len() / 2;
    bytes[half..].fill(7);
    std::fs::write(path, bytes).unwrap();
    assert!(
        sitrep(folder.path(), "check")
            .unwrap_err()
            .contains("telemetry.db is not sound")
    );
}

#[test]
fn explain_prints_its_verdict_in_words_or_as_json() {
    let folder = folder_with(&[("logs.json", &log_line("Hello"))]);
    let explain = |day: &str, rest: &str| {
        sitrep(
            folder.path(),
            &format!("explain --from {day}T12:00:00Z --to {day}T13:00:00Z{rest}"),
        )
    };
    assert!(
        explain("2025-01-01", "")
            .unwrap_err()
            .contains("holds no data")
    );
    sitrep(folder.path(), "import logs.json").unwrap();
    let brief: serde_json::Value =
        serde_json::from_str(&explain("2025-01-01", " --json").unwrap()).unwrap();
    assert_eq!(
        (&brief["verdict"], &brief["suspects"]),
        (&json!("inconclusive"), &json!([]))
    );
    let words = explain("2025-06-01", "").unwrap();
    assert!(
        words.starts_with("Impact:        Unknown: there is no telemetry")
            && words.contains("\nNo data.")
            && words.contains("runs from 2025-01-01T12:00:00Z"),
        "{words}"
    );
}

#[tokio::test]
async fn verify_exits_with_its_verdict_and_any_other_failure_with_1() {
    let folder = folder_with(&[]);
    let demo = sitrep_core::Settings::for_mode(sitrep_core::Mode::Demo(None));
    let written = sitrep_core::Sitrep::open(folder.path(), demo).await;
    written.unwrap().close().await;
    for (arguments, status, says) in [
        (
            "verify checkout-api-error-rate --version v2.30",
            0,
            "is fixed in checkout-api v2.30",
        ),
        (
            "verify checkout-api-error-rate --version v2.31 --json",
            2,
            r#""verdict":"back""#,
        ),
        (
            "verify checkout-api-error-rate --version v2.32",
            3,
            "no telemetry from checkout-api v2.32",
        ),
        (
            "verify checkout-api-error-rate --version v2.30 --environment moon",
            1,
            "no environment",
        ),
        ("verify nothing --version v2.30", 1, "nothing"),
        ("verify checkout-api-error-rate", 1, "--version"),
        (
            "verfy checkout-api-error-rate",
            1,
            "unrecognized subcommand",
        ),
    ] {
        let mut command = Command::new(BINARY);
        command.arg("--data").arg(folder.path());
        let output = command.args(arguments.split(' ')).output().unwrap();
        let printed = if status == 1 {
            &output.stderr
        } else {
            &output.stdout
        };
        assert_eq!(output.status.code(), Some(status), "{output:?}");
        assert!(
            String::from_utf8_lossy(printed).contains(says),
            "{output:?}"
        );
    }
}

#[tokio::test]
async fn an_agent_verifies_by_the_route_and_cannot_edit_the_checks() {
    let site = Site::with(true, ORIGIN, Default::default(), Default::default()).await;
    let bearer = site.bearer(sitrep_model::TokenRole::Agent).await;
    let ask = async |method: &str, path: &str| {
        let route = format!("{method} /api/incidents/checkout-api-error-rate/{path}");
        site.send(&route, &[("authorization", &bearer)], "").await
    };
    let judged = ask("GET", "verify?version=v2.31&environment=").await.json();
    assert_eq!(judged["verdict"], "back");
    let check = &judged["checks"][0];
    assert!(
        check["value"].as_f64() > check["threshold"].as_f64(),
        "{check}"
    );
    let link = judged["link"].as_str().unwrap();
    assert!(
        link.starts_with("http://localhost:3000/services/checkout-api?"),
        "{link}"
    );
    for mistaken in [
        "verify",
        "verify?version=",
        "verify?version=v2.31&env=staging",
    ] {
        assert_eq!(ask("GET", mistaken).await.status, 400, "{mistaken}");
    }
    assert_eq!(ask("POST", "signature/derive").await.status, 403);
}
