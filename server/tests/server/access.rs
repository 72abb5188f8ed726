//! Who may do what: every route, server function and tool against the tables in the manual.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use sitrep::http::{AuthConfig, Requirement, routes};
use sitrep_core::access::CredentialRequest;
use sitrep_model::{ApprovalStatus, Permission, Policies, Rights, Role, TokenRole};

use crate::support::*;

const MANUAL: &str = include_str!("../../../docs/access.md");

/// The cells of the table whose first column has that heading.
fn table(heading: &str) -> Vec<Vec<&'static str>> {
    let lines = MANUAL
        .lines()
        .skip_while(|line| !line.starts_with(&format!("| {heading} |")));
    let rows = lines.take_while(|line| line.starts_with('|')).skip(2);
    rows.map(|row| row.trim_matches('|').split('|').map(str::trim).collect())
        .collect()
}

fn quoted(cell: &str) -> impl Iterator<Item = &str> {
    cell.split('`').skip(1).step_by(2)
}

struct Holder {
    name: String,
    header: (&'static str, String),
    actions: BTreeSet<&'static str>,
}

/// One for each column of the manual's table, and a token for each single scope.
async fn holders(site: &Site) -> Vec<Holder> {
    let rows = table("Action");
    assert_eq!(
        Vec::from_iter(rows.iter().flat_map(|row| quoted(row[0]))),
        Permission::ALL.map(Permission::name)
    );
    let column = |index: usize| {
        rows.iter()
            .filter(move |row| row[index + 2] == "yes")
            .flat_map(|row| quoted(row[0]))
    };
    let mut all = Vec::new();
    for (index, role) in Role::ALL.into_iter().enumerate() {
        let header = ("cookie", site.sign_in(role.name(), role).await);
        all.push(Holder {
            name: role.name().into(),
            header,
            actions: column(index).collect(),
        });
    }
    for (index, role) in [(4, TokenRole::Agent), (5, TokenRole::Ingest)] {
        let header = ("authorization", site.bearer(role).await);
        all.push(Holder {
            name: role.name().into(),
            header,
            actions: column(index).collect(),
        });
        for scope in column(index) {
            let scopes = Rights::of(&[scope.parse().unwrap()]);
            let secret = site
                .secret(CredentialRequest::Token {
                    name: scope.into(),
                    role,
                    scopes,
                    owner: None,
                    lifetime: None,
                })
                .await;
            let actions = [scope]
                .into_iter()
                .chain(matches!(scope, "note" | "propose").then_some("read"))
                .collect();
            all.push(Holder {
                name: format!("scope {scope}"),
                header: ("authorization", format!("Bearer {secret}")),
                actions,
            });
        }
    }
    let token_as_cookie = format!("sitrep_session={}", site.token(TokenRole::Agent).await);
    let cookie_as_token = site
        .sign_in("Other", Role::Admin)
        .await
        .replace("sitrep_session=", "Bearer ");
    for header in [
        ("accept", "*/*".into()),
        ("cookie", token_as_cookie),
        ("authorization", cookie_as_token),
    ] {
        all.push(Holder {
            name: format!("nobody, by {}", header.0),
            header,
            actions: BTreeSet::new(),
        });
    }
    all
}

/// Method and path, with the action and the caller that each takes.
fn documented_routes() -> BTreeMap<(&'static str, &'static str), (&'static str, &'static str)> {
    let routes_in = |row: Vec<&'static str>| {
        quoted(row[0]).map(move |route| {
            (
                route.split_once(' ').unwrap(),
                (row[1].trim_matches('`'), row[2]),
            )
        })
    };
    table("Route").into_iter().flat_map(routes_in).collect()
}

#[tokio::test]
async fn every_route_and_server_function_is_in_the_manual() {
    let documented: BTreeSet<&str> = documented_routes()
        .into_keys()
        .map(|(_, path)| path)
        .collect();
    let guarded = routes().into_iter().filter(|route| {
        !matches!(
            route.requirement,
            Requirement::Public | Requirement::SigningIn | Requirement::Signed
        )
    });
    let functions: Vec<&str> = leptos::server_fn::axum::server_fn_paths()
        .map(|(path, _)| path)
        .collect();
    assert!(functions.contains(&"/ui/read/workspace"));
    for path in functions {
        let is_routed = routes().iter().any(|route| route.path == path);
        assert!(is_routed, "{path} is not in the table of routes");
    }
    for path in guarded.map(|route| route.same_as.unwrap_or(route.path)) {
        assert!(documented.contains(path), "{path} is not in docs/access.md");
    }
    let open = routes().into_iter().filter(|route| {
        matches!(
            route.requirement,
            Requirement::Public | Requirement::SigningIn | Requirement::Signed
        )
    });
    let sentence = MANUAL
        .split("\n\n")
        .find(|text| text.contains("need no credential"))
        .unwrap();
    assert_eq!(
        BTreeSet::from_iter(open.map(|route| route.path)),
        quoted(sentence).collect()
    );
}

#[tokio::test]
async fn every_route_lets_in_exactly_those_whom_the_manual_names() {
    let site = Site::new(false).await;
    let holders = holders(&site).await;
    let mut routes = Vec::from_iter(documented_routes());
    // A server function that shares a documented route takes what the manual says of that route.
    for route in sitrep::http::routes() {
        if let Some(documented) = route.same_as {
            let needs = documented_routes()[&("POST", documented)];
            routes.push((("POST", route.path), needs));
        }
    }
    routes.sort_by_key(|((_, path), _)| *path == "/logout");
    for ((method, path), (action, caller)) in routes {
        let url = path
            .replace("{id}", "999")
            .replace("{name}", "get_service")
            .replace("{action}", "start");
        for Holder {
            name,
            header,
            actions,
        } in &holders
        {
            let is_right_kind = match caller {
                "Person" => header.0 == "cookie",
                "Token" => header.0 == "authorization",
                _ => true,
            };
            let headers = [(header.0, header.1.as_str()), JSON, ("origin", ORIGIN)];
            let reply = site.send(&format!("{method} {url}"), &headers, "{}").await;
            // Past the guard a route may still want a passkey, the demo, or an action that the settings allow.
            let wants_more = [
                "PASSKEY_REQUIRED",
                "Only the demo",
                "Only the settings file",
            ]
            .iter()
            .any(|more| reply.text.contains(more));
            let let_in = !matches!(reply.status, 401 | 403) || wants_more;
            assert!(
                reply.status != 405 && !reply.text.contains("There is no route"),
                "{method} {path}"
            );
            assert_eq!(
                let_in,
                is_right_kind && actions.contains(action),
                "{name} on {method} {path}: {}",
                reply.status
            );
        }
    }
}

#[tokio::test]
async fn each_credential_is_offered_its_own_tools_and_refused_the_others() {
    let site = Site::new(false).await;
    let named: BTreeMap<&str, &str> = table("Action")
        .iter()
        .flat_map(|row| quoted(row[1]).map(|tool| (tool, row[0].trim_matches('`'))))
        .collect();
    let all = sitrep_core::tools::every_descriptor();
    for Holder {
        name,
        header,
        actions,
    } in holders(&site)
        .await
        .iter()
        .filter(|it| it.actions.contains("read"))
    {
        let headers = [
            (header.0, header.1.as_str()),
            ("origin", ORIGIN),
            ("x-sitrep-webmcp", "1"),
        ];
        let mut allowed = Vec::new();
        for tool in &all {
            let stated = named.get(tool.name.as_str()).copied();
            let action = stated
                .or(tool.annotations.read_only_hint.then_some("read"))
                .unwrap();
            let result = site
                .send(&format!("POST /api/tools/{}", tool.name), &headers, "{}")
                .await
                .json();
            assert_eq!(
                result["error"]["code"] != "FORBIDDEN",
                actions.contains(action),
                "{name} calls {}",
                tool.name
            );
            allowed.extend(actions.contains(action).then(|| json!(tool.name)));
        }
        let listed = site.send("GET /api/tools", &headers, "").await.json();
        assert_eq!(
            Vec::from_iter(
                listed["tools"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|tool| tool["name"].clone())
            ),
            allowed
        );
        let context = site
            .send("POST /api/tools/get_investigation_context", &headers, "")
            .await
            .json();
        assert_eq!(context["tools"], Value::from(allowed), "{name}");
    }
}

#[tokio::test]
async fn another_sites_name_is_refused_and_no_reply_can_be_framed() {
    let auth = AuthConfig {
        open_to_guests: true,
        allowed_hosts: vec!["sitrep.internal".into()],
        ..AuthConfig::default()
    };
    let site = Site::with(true, ORIGIN, Policies::default(), auth).await;
    let hosts = [
        ("rebound.test:3000", 403),
        ("localhost.rebound.test", 403),
        ("[::1]:9", 200),
        ("SITREP.internal:80", 200),
    ];
    for (host, status) in hosts {
        let headers = [("host", host), ("authorization", "Bearer made-up")];
        assert_eq!(
            site.send("GET /api/incidents", &headers, "").await.status,
            status,
            "{host}"
        );
    }
    assert_eq!(
        site.send("GET /healthz", &[("host", "probe.test")], "")
            .await
            .status,
        200
    );
    for route in [
        "GET /",
        "GET /api/tools",
        "GET /assets/icon.svg",
        "GET /api/nothing",
    ] {
        let reply = site.send(route, &[], "").await;
        let policy = reply.header("content-security-policy");
        assert!(
            policy.contains("frame-ancestors 'none'") && !policy.contains("unsafe-inline"),
            "{route}: {policy}"
        );
        assert_eq!(reply.header("x-frame-options"), "DENY");
    }
}

#[tokio::test]
async fn deciding_takes_a_cookie_and_our_own_origin_even_in_the_demo() {
    let site = Site::new(true).await;
    let proposal = r#"{"service": "checkout-api", "to_version": "v2.30", "reason": "Why"}"#;
    assert_eq!(
        site.send(
            "POST /api/tools/propose_rollback",
            &[("origin", "https://elsewhere.test")],
            proposal
        )
        .await
        .status,
        403
    );
    let proposed = site
        .send("POST /api/tools/propose_rollback", &[], proposal)
        .await
        .json();
    assert_eq!(proposed["status"], "pending");

    let id = proposed["approval_id"].as_str().unwrap();
    let approve = format!("POST /api/approvals/{id}/approve");
    let guest = site.send("GET /", &[], "").await.cookie();
    let (cookie, ours) = (("cookie", guest.as_str()), ("origin", ORIGIN));
    let refused: [(&[(&str, &str)], u16); 6] = [
        (&[ours], 401),
        (&[cookie], 403),
        (&[cookie, ("origin", "http://localhost:4000")], 403),
        (&[cookie, ("origin", "null")], 403),
        (&[cookie, ours, ("sec-fetch-site", "same-site")], 403),
        (&[cookie, ours, ("authorization", "Bearer anything")], 403),
    ];
    for (headers, status) in refused {
        assert_eq!(
            site.send(&approve, headers, "").await.status,
            status,
            "{headers:?}"
        );
    }
    assert_eq!(
        site.sitrep
            .approvals
            .get(&id.into())
            .await
            .unwrap()
            .status(),
        ApprovalStatus::Pending
    );
    assert_eq!(
        site.send(&approve, &[cookie, ours], "").await.json()["status"],
        "approved"
    );
    assert_eq!(site.send(&approve, &[cookie, ours], "").await.status, 409);
    assert_eq!(
        site.send("POST /v1/logs", &[JSON], log_line("Real"))
            .await
            .status,
        403
    );
}

#[tokio::test]
async fn each_callers_refusals_are_recorded_up_to_the_limit() {
    let site = Site::new(false).await;
    let agent = site.bearer(TokenRole::Agent).await;
    let viewer = site.sign_in("Viewer", Role::Viewer).await;
    let other_viewer = site.sign_in("Other", Role::Viewer).await;
    let cases = [
        ("GET /api/audit", ("authorization", agent.as_str())),
        ("POST /api/invites", ("cookie", viewer.as_str())),
        (
            "POST /api/tools/add_incident_note",
            ("cookie", other_viewer.as_str()),
        ),
    ];
    for (route, credential) in cases {
        let before = site.sitrep.events.last_seq().await.unwrap();
        for _ in 0..130 {
            let reply = site
                .send(route, &[credential, ("origin", ORIGIN)], "")
                .await;
            assert_eq!(reply.json()["error"]["code"], "FORBIDDEN", "{route}");
        }
        let recorded = site.sitrep.events.last_seq().await.unwrap() - before;
        assert_eq!(recorded, 120, "{route}");
    }
}
