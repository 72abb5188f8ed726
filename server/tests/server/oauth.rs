//! The edges of OAuth for `/mcp`. The browser tests run its main path with the official SDK.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use sitrep_core::access::Authority;
use sitrep_model::{Clock, HOUR, MINUTE, Role};

use crate::support::*;

const VERIFIER: &str = "a-verifier-that-is-at-least-forty-three-characters-long";
const CALLBACK: &str = "https://client.test/back";

struct Flow {
    site: Site,
    cookie: String,
    client_id: String,
}

impl Flow {
    async fn start() -> Flow {
        let site = Site::new(false).await;
        let cookie = site.sign_in("Tester", Role::Approver).await;
        let client = json!({ "client_name": "<b>Chat</b>", "redirect_uris": [CALLBACK, "http://127.0.0.1/back", "javascript:alert(1)"] });
        let registered = site
            .send("POST /oauth/register", &[JSON], client.to_string())
            .await
            .json();
        assert_eq!(registered["redirect_uris"].as_array().unwrap().len(), 2);
        let client_id = registered["client_id"].as_str().unwrap().to_owned();
        Flow {
            site,
            cookie,
            client_id,
        }
    }

    fn query(&self, changed: Value) -> String {
        let mut query = json!({
            "response_type": "code", "client_id": self.client_id, "redirect_uri": CALLBACK, "state": "a&b", "resource": format!("{ORIGIN}/mcp"),
            "code_challenge": BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(VERIFIER)), "code_challenge_method": "S256", "scope": "read approve",
        });
        query
            .as_object_mut()
            .unwrap()
            .extend(changed.as_object().unwrap().clone());
        serde_urlencoded::to_string(query).unwrap()
    }

    async fn consent(&self, changed: Value) -> Reply {
        self.site
            .ask(
                &self.cookie,
                "POST /oauth/consent",
                json!({ "request": self.query(changed) }),
            )
            .await
    }

    async fn code(&self) -> String {
        let next = self.consent(json!({})).await.json()["next"]
            .as_str()
            .unwrap()
            .to_owned();
        let (before, code) = next.split_once("&code=").unwrap();
        assert_eq!(
            before,
            format!("{CALLBACK}?iss=http%3A%2F%2Flocalhost%3A3000&state=a%26b")
        );
        code.to_owned()
    }

    async fn token(&self, mut form: Value) -> Value {
        form.as_object_mut()
            .unwrap()
            .entry("client_id")
            .or_insert(json!(self.client_id));
        self.site
            .send(
                "POST /oauth/token",
                &[],
                serde_urlencoded::to_string(form).unwrap(),
            )
            .await
            .json()
    }

    async fn connect(&self) -> Value {
        self.token(json!({ "grant_type": "authorization_code", "code": self.code().await, "code_verifier": VERIFIER })).await
    }

    async fn works(&self, token: &Value) -> bool {
        let bearer = format!("Bearer {}", token.as_str().unwrap());
        self.site
            .send("GET /api/tools", &[("authorization", &bearer)], "")
            .await
            .status
            == 200
    }
}

#[tokio::test]
async fn a_request_that_is_not_in_order_gets_no_code_and_no_redirect() {
    let flow = Flow::start().await;
    let page = async |changed: Value| {
        let route = format!("GET /oauth/authorize?{}", flow.query(changed));
        flow.site
            .send(&route, &[("cookie", &flow.cookie)], "")
            .await
    };
    let shown = page(json!({})).await.text;
    assert!(
        shown.contains("Connect &lt;b&gt;Chat&lt;/b&gt; to Sitrep?")
            && shown.contains("client.test"),
        "{shown}"
    );
    assert_eq!(
        page(json!({ "redirect_uri": "http://127.0.0.1:5173/back" }))
            .await
            .status,
        200
    );
    for wrong in [
        json!({ "redirect_uri": "https://client.test/other" }),
        json!({ "redirect_uri": "https://client.test:444/back" }),
        json!({ "redirect_uri": "javascript:alert(1)" }),
        json!({ "code_challenge_method": "plain" }),
        json!({ "code_challenge": "" }),
        json!({ "response_type": "token" }),
        json!({ "resource": "https://other.test/mcp" }),
        json!({ "client_id": "unknown" }),
    ] {
        assert_eq!(
            (
                page(wrong.clone()).await.status,
                flow.consent(wrong.clone()).await.status
            ),
            (400, 400),
            "{wrong}"
        );
    }
    let writing = flow.consent(json!({ "scope": "read propose" })).await;
    assert_eq!(writing.json()["error"]["code"], "PASSKEY_REQUIRED");
}

#[tokio::test]
async fn a_code_works_once_and_only_for_its_own_request() {
    let flow = Flow::start().await;
    let code = flow.code().await;
    assert!(!flow.works(&json!(code)).await);
    let right = json!({ "grant_type": "authorization_code", "code": code, "code_verifier": VERIFIER, "redirect_uri": CALLBACK });
    for key in ["code_verifier", "client_id", "redirect_uri", "code"] {
        let mut wrong = right.clone();
        wrong[key] = json!("other");
        assert_eq!(flow.token(wrong).await["error"], "invalid_grant", "{key}");
    }
    let tokens = flow.token(right.clone()).await;
    assert_eq!(tokens["scope"], "read");
    assert!(
        flow.works(&tokens["access_token"]).await && !flow.works(&tokens["refresh_token"]).await
    );
    assert_eq!(flow.token(right).await["error"], "invalid_grant");
    let (access, later) = (&flow.site.sitrep.access, now() + HOUR);
    assert!(
        access
            .token_holder(later, tokens["access_token"].as_str().unwrap())
            .await
            .unwrap()
            .is_none()
    );
}

#[tokio::test]
async fn a_connection_ends_when_it_is_revoked_its_person_leaves_or_an_old_refresh_token_returns() {
    let flow = Flow::start().await;
    let sitrep = &flow.site.sitrep;
    let refresh = async |tokens: &Value| {
        flow.token(
            json!({ "grant_type": "refresh_token", "refresh_token": tokens["refresh_token"] }),
        )
        .await
    };
    let first = flow.connect().await;
    let second = refresh(&first).await;
    assert_eq!(refresh(&first).await["error"], "invalid_grant");
    assert!(flow.works(&second["access_token"]).await);
    let later = Clock {
        wall_time: now() + 2 * MINUTE,
        ..sitrep.clock()
    };
    assert!(
        sitrep
            .access
            .refresh(
                later,
                &flow.client_id,
                first["refresh_token"].as_str().unwrap()
            )
            .await
            .unwrap()
            .is_none()
    );
    assert!(!flow.works(&second["access_token"]).await);
    assert_eq!(refresh(&second).await["error"], "invalid_grant");

    for way in ["admin", "client", "removal"] {
        let tokens = refresh(&flow.connect().await).await;
        let [listed] = &sitrep.access.tokens(now()).await.unwrap()[..] else {
            panic!("not one connection")
        };
        assert!(sitrep.access.links(now()).await.unwrap().is_empty());
        match way {
            "admin" => sitrep
                .access
                .revoke(sitrep.clock(), Authority::Terminal, listed.id)
                .await
                .unwrap(),
            "client" => drop(
                flow.site
                    .send(
                        "POST /oauth/revoke",
                        &[],
                        format!("token={}", tokens["access_token"].as_str().unwrap()),
                    )
                    .await,
            ),
            _ => {
                let person = flow.site.member("Tester", Role::Approver).await.person.id;
                sitrep
                    .access
                    .remove_person(sitrep.clock(), Authority::Terminal, person)
                    .await
                    .unwrap();
            }
        }
        assert!(!flow.works(&tokens["access_token"]).await, "{way}");
        assert_eq!(refresh(&tokens).await["error"], "invalid_grant", "{way}");
    }
}
