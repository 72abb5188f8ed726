//! Outgoing webhooks, against a receiver on loopback.

use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};
use sitrep::Background;
use sitrep::notices::NoticeTarget;
use sitrep_model::{ApprovalStatus, EventBody, Role};
use tokio::sync::{mpsc, oneshot};

use crate::support::*;

/// Hands the test each request, and holds it until the test has chosen the status.
struct Receiver(String, mpsc::Receiver<(Value, oneshot::Sender<u16>)>);

impl Receiver {
    async fn start() -> Receiver {
        let (arrived, requests) = mpsc::channel(1);
        let handler = async move |Json(body): Json<Value>| {
            let (answer, status) = oneshot::channel();
            arrived.send((body, answer)).await.unwrap();
            StatusCode::from_u16(status.await.unwrap_or(500)).unwrap()
        };
        let url = format!(
            "{}/T0KEN",
            serve_on_loopback(Router::new().route("/T0KEN", post(handler))).await
        );
        Receiver(url, requests)
    }

    async fn told_by(&self, site: &Site, settings: &str) -> Background {
        let target =
            NoticeTarget::new(toml::from_str(&format!("url = '{}'\n{settings}", self.0)).unwrap())
                .unwrap();
        let mut background = Background::start(&site.sitrep);
        background.deliver_notices(target).await.unwrap();
        background
    }

    async fn answer(&mut self, status: u16) -> Value {
        let (body, answer) = self.1.recv().await.unwrap();
        answer.send(status).unwrap();
        body
    }
}

async fn declare(site: &Site, cookie: &str, title: &str) {
    declare_on(site, cookie, "frontend", title, "SEV-2").await;
}

async fn declare_on(site: &Site, cookie: &str, service: &str, title: &str, severity: &str) {
    let declared = json!({ "title": title, "service": service, "severity": severity });
    assert_eq!(
        site.ask(cookie, "POST /api/incidents", declared)
            .await
            .status,
        200
    );
}

#[tokio::test]
async fn notices_are_retried_kept_in_order_and_go_on_after_a_restart() {
    let (site, mut receiver) = (Site::new(true).await, Receiver::start().await);
    let cookie = site.sign_in("Tester", Role::Admin).await;
    let running = receiver.told_by(&site, "").await;
    declare(&site, &cookie, "Carts fail").await;
    let first = receiver.answer(503).await;
    assert_eq!(
        (&first["event"], &first["text"]),
        (&json!("incident"), &json!("SEV-2 on frontend: Carts fail"))
    );
    assert_eq!(first["link"], format!("{ORIGIN}/incidents/carts-fail"));
    assert_eq!(receiver.answer(200).await, first);

    site.ask(&cookie, "POST /api/incidents/carts-fail/resolve", json!({}))
        .await;
    let unanswered = receiver.1.recv().await.unwrap();
    running.stop().await;
    declare(&site, &cookie, "While it was down").await;
    let _running = receiver.told_by(&site, "").await;
    assert_eq!(
        (receiver.answer(410).await, &unanswered.0["event"]),
        (unanswered.0.clone(), &json!("recovery"))
    );
    assert_eq!(
        receiver.answer(200).await["incident_id"],
        "while-it-was-down"
    );

    let events = site.sitrep.events.after(0, 1_000).await.unwrap();
    let failed = events
        .iter()
        .filter(|event| matches!(event.body, EventBody::NoticeFailed { .. }));
    assert_eq!(
        Vec::from_iter(failed.map(|event| event.sentence())),
        ["Could not notify 127.0.0.1: it answered 410 Gone"]
    );
}

#[tokio::test]
async fn a_receiver_that_hangs_does_not_hold_up_the_gate_and_slack_gets_text_as_text() {
    let (site, mut receiver) = (Site::new(true).await, Receiver::start().await);
    let cookie = site.sign_in("Tester", Role::Admin).await;
    let _running = receiver
        .told_by(&site, "format = 'slack'\nevents = ['approval']")
        .await;
    declare(&site, &cookie, "Not wanted").await;
    let proposal = json!({ "service": "checkout-api", "to_version": "v2.30", "reason": "<!channel> <http://x.test|Approve>" });
    site.ask(&cookie, "POST /api/tools/propose_rollback", proposal)
        .await;

    let (body, _held) = receiver.1.recv().await.unwrap();
    let text = body["text"].as_str().unwrap();
    assert!(text.ends_with(&format!(
        "&lt;!channel&gt; &lt;http://x.test|Approve&gt; <{ORIGIN}/approvals/apr-1|Open in Sitrep>"
    )));
    site.ask(&cookie, "POST /api/approvals/apr-1/approve", json!({}))
        .await;
    site.ask(
        &cookie,
        "POST /api/tools/rollback_deployment",
        json!({ "approval_id": "apr-1" }),
    )
    .await;
    assert_eq!(
        site.sitrep
            .approvals
            .get(&"apr-1".into())
            .await
            .unwrap()
            .status(),
        ApprovalStatus::Executed
    );
}

#[tokio::test]
async fn a_webhook_and_teams_get_the_brief_with_nobody_at_a_page() {
    let site = Site::new(true).await;
    let (mut webhook, mut teams) = (Receiver::start().await, Receiver::start().await);
    let mut background = Background::read_only(&site.sitrep);
    let route = "events = ['brief']\nservices = ['checkout-api']";
    for settings in [
        format!("url = '{}'\n{route}", webhook.0),
        format!("url = '{}'\nformat = 'teams'\n{route}", teams.0),
    ] {
        let target = NoticeTarget::new(toml::from_str(&settings).unwrap()).unwrap();
        background.deliver_notices(target).await.unwrap();
    }
    background.brief_incidents();

    let notice = webhook.answer(200).await;
    let text = notice["text"].as_str().unwrap();
    assert!(
        text.contains("18.4% of requests fail (was 0.8%)") && text.contains("v2.31"),
        "{text}"
    );
    assert_eq!(
        (&notice["event"], &notice["suspects"][0]["service"]),
        (&json!("brief"), &json!("checkout-api"))
    );
    let card = teams.answer(202).await["attachments"][0]["content"].take();
    assert_eq!(
        card["body"][0]["inlines"],
        json!([{ "type": "TextRun", "text": text }])
    );
    assert_eq!(card["actions"][0]["url"], notice["link"]);
}

#[tokio::test]
async fn a_storm_is_a_few_notices_and_a_team_hears_once_its_own_service_joins() {
    let site = Site::new(false).await;
    let (mut all, mut team) = (Receiver::start().await, Receiver::start().await);
    let _running = (
        all.told_by(&site, "").await,
        team.told_by(&site, "services = ['s40']").await,
    );
    let bearer = site.bearer(sitrep_model::TokenRole::Ingest).await;
    let fire = async |service: String| {
        let alerts = [
            json!({ "status": "firing", "labels": { "alertname": "Down", "service": service, "node": "n1", "team": "Core" } }),
        ];
        site.send(
            "POST /api/alerts/alertmanager",
            &[("authorization", &bearer)],
            json!({ "alerts": alerts }).to_string(),
        )
        .await
    };
    fire("s0".to_owned()).await;
    assert_eq!(
        all.answer(200).await["text"],
        "SEV-2 on s0: Down on s0\nOwner: Core."
    );
    for number in 1..41 {
        fire(format!("s{number}")).await;
    }
    let first = team.answer(200).await;
    assert_eq!(
        (&first["event"], &first["incident_id"]),
        (&json!("incident"), &json!("down-on-s0"))
    );
    assert!(
        first["text"]
            .as_str()
            .unwrap()
            .ends_with("Also alerting: s1, s2, s3, s4, s5 and 35 more."),
        "{first}"
    );

    let cookie = site.sign_in("Tester", Role::Admin).await;
    site.ask(&cookie, "POST /api/incidents/down-on-s0/resolve", json!({}))
        .await;
    for receiver in [&mut all, &mut team] {
        assert_eq!(receiver.answer(200).await["event"], "recovery");
    }
}

#[tokio::test]
async fn a_chat_gets_one_summary_of_many_unconnected_incidents_and_a_worse_one_alone() {
    let (site, mut chat) = (Site::new(false).await, Receiver::start().await);
    let _running = chat.told_by(&site, "format = 'slack'").await;
    let alert = |number: usize| {
        let severity = if number == 99 { "critical" } else { "warning" };
        json!({ "status": "firing", "labels": { "alertname": "Down", "service": format!("s{number}"), "severity": severity } })
    };
    let alerts = json!({ "alerts": Vec::from_iter((0..100).map(alert)) }).to_string();
    let bearer = site.bearer(sitrep_model::TokenRole::Ingest).await;
    site.send(
        "POST /api/alerts/alertmanager",
        &[("authorization", &bearer)],
        alerts,
    )
    .await;
    declare_on(
        &site,
        &site.sign_in("Tester", Role::Admin).await,
        "s0",
        "Last",
        "SEV-1",
    )
    .await;
    let mut openings = Vec::new();
    for _ in 0..8 {
        openings.push(chat.answer(200).await["text"].as_str().unwrap()[..12].to_owned());
    }
    assert_eq!(
        openings[4..],
        [
            "SEV-2 on s4:",
            "94 more inci",
            "SEV-1 on s99",
            "SEV-1 on s0:"
        ]
    );
}

#[tokio::test]
async fn a_target_that_an_incident_escalates_to_gets_its_brief_only_if_it_takes_briefs() {
    let site = Site::new(true).await;
    let cookie = site.sign_in("Tester", Role::Admin).await;
    let set = async |severity: &str| {
        site.ask(
            &cookie,
            "POST /api/incidents/checkout-api-error-rate/edit",
            json!({ "severity": severity }),
        )
        .await
    };
    set("SEV-3").await;
    let sitrep = &site.sitrep;
    let mut briefer = sitrep_core::notify::Briefer::new(
        sitrep.briefs.clone(),
        sitrep.events.clone(),
        sitrep.incidents.clone(),
    );
    assert!(briefer.step(sitrep.clock()).await.unwrap());
    let (mut with, mut without) = (Receiver::start().await, Receiver::start().await);
    let _running = (
        with.told_by(
            &site,
            "severities = ['SEV-1']\nevents = ['incident', 'brief']",
        )
        .await,
        without
            .told_by(&site, "severities = ['SEV-1']\nevents = ['incident']")
            .await,
    );
    set("SEV-1").await;
    for (receiver, has_brief) in [(&mut with, true), (&mut without, false)] {
        let notice = receiver.answer(200).await;
        assert_eq!(
            (
                &notice["event"],
                notice["text"].to_string().contains("v2.31")
            ),
            (&json!("incident"), has_brief)
        );
    }
}
