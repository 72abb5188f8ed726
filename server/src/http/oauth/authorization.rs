//! Asking a person whether a client may act as their agent.

use app::{ConsentRequest, LoginPage};
use axum::extract::{RawQuery, State};
use axum::response::{Html, IntoResponse, Response};
use reqwest::Url;
use serde::Deserialize;
use serde_json::json;
use sitrep_core::access::{ClientGrant, Consent};
use sitrep_model::{Permission, Problem, Result, Rights};

use super::clients::{Client, is_loopback};
use super::{AUTHORIZE_PATH, SCOPES};
use crate::http::auth::SignedIn;
use crate::http::reply::{ApiError, Submission, status_of};
use crate::http::request_meta::RequestMeta;
use crate::http::state::Server;

/// The length of a SHA-256 hash in base64.
const CHALLENGE_LENGTH: usize = 43;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Parameters {
    response_type: String,
    client_id: String,
    redirect_uri: String,
    code_challenge: String,
    code_challenge_method: String,
    scope: String,
    state: Option<String>,
    resource: Option<String>,
}

struct Authorization {
    consent: Consent,
    /// The client's address, with all that it gets whatever the person says.
    back: Url,
}

impl Authorization {
    fn answer(&self, key: &str, value: &str) -> String {
        let mut url = self.back.clone();
        url.query_pairs_mut().append_pair(key, value);
        url.into()
    }
}

impl Server {
    /// Checks a client's request. A fault is shown to the person: as anyone can register, sending it back to the client
    /// would make Sitrep redirect to any site.
    async fn authorization(&self, query: &str) -> Result<Authorization> {
        let invalid = |why: &str| Problem::invalid("This client cannot connect", format!("{why}."));
        let asked: Parameters =
            serde_urlencoded::from_str(query).map_err(|cause| invalid(&cause.to_string()))?;
        if asked.response_type != "code"
            || asked.code_challenge_method != "S256"
            || asked.code_challenge.len() != CHALLENGE_LENGTH
        {
            return Err(invalid("It has to use the code flow, with PKCE by S256"));
        }
        if !self.is_own_resource(asked.resource.as_deref()) {
            return Err(invalid(&format!(
                "It asks for another server than {}",
                self.url()
            )));
        }
        let client = Client::identified_by(&asked.client_id, self.url())
            .await
            .map_err(|why| invalid(&why))?;
        let mut back = client
            .redirect_to(&asked.redirect_uri)
            .ok_or_else(|| invalid("Its redirect_uri is not one that it has named"))?;
        back.query_pairs_mut()
            .append_pair("iss", self.url())
            .extend_pairs(asked.state.map(|state| ("state", state)));
        // A client may ask for scopes that mean nothing here, such as `offline_access`.
        let named: Vec<Permission> = asked
            .scope
            .split(' ')
            .filter_map(|name| name.parse().ok())
            .collect();
        let scopes = if named.is_empty() {
            SCOPES
        } else {
            Rights::from(named)
                .and(&[Permission::Read])
                .limited_to(SCOPES)
        };
        let consent = Consent {
            grant: ClientGrant {
                name: client.name(),
                client_id: asked.client_id,
                scopes,
            },
            redirect_uri: asked.redirect_uri,
            challenge: asked.code_challenge,
        };
        Ok(Authorization { consent, back })
    }
}

pub async fn ask(
    State(server): State<Server>,
    meta: RequestMeta,
    RawQuery(query): RawQuery,
) -> Result<Response, ApiError> {
    let query = query.unwrap_or_default();
    let Some(member) = server.session_member(&meta).await? else {
        return Ok(server.sign_in_page(Some(&format!("{AUTHORIZE_PATH}?{query}")), None));
    };
    let authorization = match server.authorization(&query).await {
        Ok(authorization) => authorization,
        Err(problem) => {
            return Ok((
                status_of(&problem),
                Html(LoginPage::Refused(problem).render()),
            )
                .into_response());
        }
    };
    let grant = &authorization.consent.grant;
    let back = &authorization.back;
    let request = ConsentRequest {
        client: grant.name.clone(),
        host: back
            .host_str()
            .filter(|_| !is_loopback(back))
            .map(str::to_owned),
        scopes: grant.scopes.limited_to(member.role.rights()),
        has_passkey: member.passkeys > 0,
        person: member.person.name,
        refusal_url: authorization.answer("error", "access_denied"),
        query,
    };
    Ok(Html(LoginPage::Consent(request).render()).into_response())
}

#[derive(Deserialize)]
pub struct ConsentForm {
    /// The query of the client's request.
    request: String,
    read_only: Option<String>,
}

pub async fn consent(
    State(server): State<Server>,
    SignedIn(member): SignedIn,
    form: Submission<ConsentForm>,
) -> Response {
    let outcome = async {
        let mut authorization = server.authorization(&form.fields.request).await?;
        if form.fields.read_only.is_some() {
            authorization.consent.grant.scopes = Rights::of(&[Permission::Read]);
        }
        let sitrep = server.sitrep();
        let step = sitrep
            .access
            .consent(
                sitrep.clock(),
                &member,
                &form.passkey,
                authorization.consent.clone(),
            )
            .await?;
        Ok(step.map(|code| json!({ "next": authorization.answer("code", &code) })))
    };
    form.reply_to_step(outcome.await)
}
