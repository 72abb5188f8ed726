//! Roles, tokens and the commands that manage them.

use serde_json::json;
use sitrep_core::access::{Authority, CredentialRequest, Identity};
use sitrep_model::{DAY, Rights, Role, TokenRole};

use crate::running::*;
use crate::support::*;

#[tokio::test]
async fn without_a_passkey_an_admins_tab_can_give_only_what_looks() {
    let site = Site::new(false).await;
    let admin = site.sign_in("Admin", Role::Admin).await;
    let other = site.member("Other", Role::Responder).await.person.id;
    let role = format!("POST /api/people/{other}/role");
    let cases = [
        ("POST /api/invites", json!({ "role": "viewer" }), true),
        ("POST /api/invites", json!({ "role": "responder" }), false),
        (
            "POST /api/tokens",
            json!({ "name": "Reader", "scopes": "read" }),
            true,
        ),
        (
            "POST /api/tokens",
            json!({ "name": "Proposer", "scopes": "propose" }),
            false,
        ),
        (
            "POST /api/tokens",
            json!({ "name": "Deployer", "scopes": "changes" }),
            false,
        ),
        (&role, json!({ "role": "approver" }), false),
        (&role, json!({ "role": "viewer" }), true),
        (
            &format!("POST /api/people/{other}/passkey-link"),
            json!({}),
            false,
        ),
        (
            &format!("POST /api/people/{other}/sign-in-link"),
            json!({}),
            false,
        ),
        ("POST /api/passkeys", json!({ "passkey": "ask" }), false),
    ];
    for (route, body, allowed) in cases {
        let reply = site.ask(&admin, route, body.clone()).await.json();
        assert_eq!(
            reply["error"]["code"],
            if allowed {
                json!(null)
            } else {
                json!("PASSKEY_REQUIRED")
            },
            "{route} {body}"
        );
    }
    for scopes in [
        "read,approve",
        "administer",
        "read,telemetry",
        "",
        "everything",
    ] {
        assert_eq!(
            site.ask(
                &admin,
                "POST /api/tokens",
                json!({ "name": "Wide", "scopes": scopes })
            )
            .await
            .status,
            400
        );
    }
    assert_eq!(
        site.ask(
            &admin,
            "POST /api/people/1/role",
            json!({ "role": "viewer" })
        )
        .await
        .status,
        409,
        "the last admin"
    );
}

#[tokio::test]
async fn what_someone_holds_or_has_handed_out_goes_with_their_role() {
    let site = Site::new(false).await;
    let (cookie, sitrep) = (site.sign_in("Leaver", Role::Admin).await, &site.sitrep);
    let person = site.member("Leaver", Role::Admin).await.person;
    let token = |role| CredentialRequest::Token {
        name: "Theirs".into(),
        role,
        scopes: Rights::default(),
        owner: Some(person.clone()),
        lifetime: Some(DAY),
    };
    let (agent, sender) = (
        site.secret(token(TokenRole::Agent)).await,
        site.secret(token(TokenRole::Ingest)).await,
    );
    let invite = site
        .ask(&cookie, "POST /api/invites", json!({ "role": "viewer" }))
        .await
        .json()["secret"]
        .take();
    let open_invite = async || {
        site.send(
            &format!("GET {}", &invite.as_str().unwrap()[ORIGIN.len()..]),
            &[],
            "",
        )
        .await
        .status
    };
    let rights = async |secret, days| {
        let holder = sitrep
            .access
            .token_holder(sitrep.clock().wall_time + days * DAY, secret)
            .await
            .unwrap();
        holder.map(|holder| holder.rights().names())
    };
    assert_eq!(
        (rights(&agent, 0).await.unwrap(), rights(&agent, 1).await),
        (Rights::AGENT.names(), None)
    );
    assert_eq!(open_invite().await, 200);

    sitrep
        .access
        .set_role(sitrep.clock(), Authority::Terminal, person.id, Role::Viewer)
        .await
        .unwrap();
    assert_eq!(
        (rights(&agent, 0).await.unwrap(), open_invite().await),
        ("read, metrics".to_owned(), 401)
    );
    assert_eq!(
        site.ask(&cookie, "POST /api/invites", json!({ "role": "viewer" }))
            .await
            .status,
        403
    );

    sitrep
        .access
        .remove_person(sitrep.clock(), Authority::Terminal, person.id)
        .await
        .unwrap();
    assert_eq!(
        (rights(&agent, 0).await, rights(&sender, 0).await),
        (None, Some(Rights::INGEST.names()))
    );
    assert_eq!(
        site.send("GET /", &[("cookie", &cookie)], "").await.status,
        401
    );
    assert!(
        sitrep
            .access
            .ensure_member(sitrep.clock(), "leaver", None)
            .await
            .is_err()
    );
}

async fn join_as_viewer(site: &Site, name: &str) -> Reply {
    let invite = CredentialRequest::Invite {
        role: Role::Viewer,
        lifetime: None,
    };
    let token = site.secret(invite).await;
    site.ask("", "POST /login", json!({ "token": token, "name": name }))
        .await
}

#[tokio::test]
async fn a_removed_person_joins_again_with_the_role_of_the_invite() {
    let site = Site::new(false).await;
    let access = &site.sitrep.access;
    let old_cookie = site.sign_in("Leaver", Role::Admin).await;
    let person = access.member_named("Leaver").await.unwrap().person;
    let refused = join_as_viewer(&site, "Leaver").await;
    assert_eq!(refused.status, 409);
    assert!(refused.text.contains("ask an admin for a sign-in link"));

    access
        .remove_person(site.sitrep.clock(), Authority::Terminal, person.id)
        .await
        .unwrap();
    let cookie = join_as_viewer(&site, "leaver").await.cookie();
    let member = access.member_named("Leaver").await.unwrap();
    assert_eq!((member.person, member.role), (person, Role::Viewer));
    let ledger = site
        .send("GET /api/audit", &[("cookie", &cookie)], "")
        .await;
    assert!(ledger.text.contains("Joined again as viewer"));
    let with_old_session = site.send("GET /", &[("cookie", &old_cookie)], "").await;
    assert_eq!(with_old_session.status, 401);
}

#[tokio::test]
async fn an_invite_does_not_let_a_removed_person_back_in_through_the_identity_provider() {
    let site = Site::new(false).await;
    let access = &site.sitrep.access;
    let clock = site.sitrep.clock();
    let identity = || Identity {
        subject: "https://id.example.test 1".into(),
        name: "Leaver".into(),
        role: Some(Role::Admin),
    };
    let member = access.member_for_identity(clock, identity()).await.unwrap();
    access
        .remove_person(clock, Authority::Terminal, member.person.id)
        .await
        .unwrap();
    assert_eq!(join_as_viewer(&site, "Leaver").await.status, 409);
    assert!(access.member_for_identity(clock, identity()).await.is_err());
}

#[test]
fn the_terminal_manages_tokens_and_people_beside_a_server_and_no_secret_is_stored() {
    let folder = folder_with(&[]);
    let (server, run) = (Running::start(folder.path()), |command: &str| {
        sitrep(folder.path(), command)
    });
    run("login --name Reviewer --role approver").unwrap();
    let token =
        run("token create --role agent --scopes note --expires 2h --for reviewer --name Helper")
            .unwrap();
    let token = token.trim();
    let tools = || {
        request(
            "GET",
            &format!("{}/api/tools", server.url),
            &[("authorization", &format!("Bearer {token}"))],
            b"",
        )
        .unwrap()
    };
    assert!(token.starts_with("sitrep_agent_"));
    assert_eq!(tools().json()["tools"].as_array().unwrap().len(), 14);

    let listed = run("token list").unwrap();
    assert!(
        listed.contains("Helper\tagent of Reviewer: read, note\texpires"),
        "{listed}"
    );
    run(&format!(
        "token revoke {}",
        listed.split('\t').next().unwrap()
    ))
    .unwrap();
    assert_eq!(tools().status, 401);

    run("people role Reviewer viewer").unwrap();
    assert_eq!(
        run("people list").unwrap(),
        "Operator\tadmin\t0 passkeys\nReviewer\tviewer\t0 passkeys\n"
    );
    let complaints = [
        ("invite --role owner", "viewer, responder, approver, admin"),
        ("invite --role viewer --expires 31d", "at most 30 days"),
        ("invite --role viewer --expires 5", "not a length of time"),
        (
            "token create --role ingest --scopes read",
            "cannot have the scopes",
        ),
        ("people remove Nobody", "Nobody here is called"),
        ("approve apr-9", "There is no request"),
    ];
    for (command, cause) in complaints {
        assert!(run(command).unwrap_err().contains(cause), "{command}");
    }
    let invite = run("invite --role viewer").unwrap();
    let secrets = [token, invite.trim(), &server.session]
        .map(|text| text.rsplit('_').next().unwrap().to_owned());
    for file in std::fs::read_dir(folder.path().join("sitrep-data")).unwrap() {
        let stored = String::from_utf8_lossy_owned(std::fs::read(file.unwrap().path()).unwrap());
        assert!(secrets.iter().all(|secret| !stored.contains(secret)));
    }
}
