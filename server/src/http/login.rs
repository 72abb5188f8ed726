//! Signing in by a link or a passkey, and signing out.

use app::{LoginPage, Offered};
use axum::extract::{Query, State};
use axum::http::{StatusCode, Uri};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum_extra::extract::CookieJar;
use serde::Deserialize;
use serde_json::json;
use sitrep_core::access::{CredentialKind, PasskeyStep, spent_link};
use sitrep_model::{Actor, ApprovalStatus, Place, Problem, Result, View};

use super::auth::SignedIn;
use super::cookies::SESSION;
use super::oauth::AUTHORIZE_PATH;
use super::reply::{ApiError, NoFields, Submission, status_of};
use super::request_meta::RequestMeta;
use super::state::Server;

#[derive(Deserialize)]
pub struct LoginQuery {
    #[serde(default)]
    token: String,
    pub next: Option<String>,
}

/// Returns the address of the page that `url` names. It is always one of ours, so a redirect to it is safe.
pub fn own_page(url: Option<&str>) -> String {
    let is_consent = |url: &&str| {
        url.starts_with('/')
            && url
                .parse::<Uri>()
                .is_ok_and(|uri| uri.path() == AUTHORIZE_PATH)
    };
    if let Some(consent) = url.filter(is_consent) {
        return consent.to_owned();
    }
    url.and_then(|url| View::parse(url).ok())
        .unwrap_or_default()
        .href()
}

impl Server {
    /// Renders the sign-in page. `next` is the page to go to afterwards.
    pub(super) fn sign_in_page(&self, next: Option<&str>, problem: Option<Problem>) -> Response {
        let status = problem.as_ref().map_or(StatusCode::UNAUTHORIZED, status_of);
        let provider = self
            .auth
            .provider
            .as_ref()
            .map(|provider| provider.name().to_owned());
        let page = LoginPage::SignIn {
            next: own_page(next),
            provider,
            problem: problem.clone(),
        };
        let mut response = (status, Html(page.render())).into_response();
        if let Some(problem) = problem {
            response.extensions_mut().insert(problem);
        }
        response
    }

    /// Returns the page that a newcomer was most likely asked to look at.
    async fn landing_page(&self) -> Result<String> {
        let sitrep = self.sitrep();
        let place = match sitrep
            .approvals
            .with_status(ApprovalStatus::Pending)
            .await?
            .as_slice()
        {
            [only] => Place::Approval(only.id.clone()),
            [_, ..] => Place::Approvals,
            [] if let [set, ..] = &sitrep.reports.pending_change_sets(None).await?[..] => {
                Place::Report(set.incident_id.clone())
            }
            [] => {
                let subject = sitrep
                    .incidents
                    .subject(sitrep.clock().data_time, &View::default())
                    .await?;
                subject
                    .incident
                    .map_or(Place::Home, |incident| Place::Incident(incident.id))
            }
        };
        Ok(place.path())
    }

    fn reply_with_session<T>(
        &self,
        form: &Submission<T>,
        outcome: Result<PasskeyStep<String>>,
        next: String,
    ) -> Response {
        let mut cookie = None;
        let outcome = outcome.map(|step| {
            step.map(|secret| {
                cookie = Some(self.session_cookie(secret));
                json!({ "next": next, "reload": true })
            })
        });
        (cookie, form.reply_to_step(outcome)).into_response()
    }
}

/// Shows the button that spends a link. Opening a link spends nothing, as chat programs and mail scanners open it too.
pub async fn open_link(
    State(server): State<Server>,
    meta: RequestMeta,
    Query(link): Query<LoginQuery>,
) -> Result<Response, ApiError> {
    let access = &server.sitrep().access;
    let wall_time = server.sitrep().clock().wall_time;
    let signed_in_as = server
        .session_member(&meta)
        .await?
        .map(|member| member.person.name);
    let found = access.credential(wall_time, &link.token).await?;
    let offered = match found.map(|found| (found.kind, found.holder, found.made_by)) {
        Some((CredentialKind::SignInLink, Some(name), _)) => Offered::SignIn {
            name,
            next: own_page(link.next.as_deref()),
        },
        Some((CredentialKind::PasskeyLink, Some(name), _)) => Offered::Passkey { name },
        Some((CredentialKind::Invite { role }, _, by)) => Offered::Invite {
            role,
            by: by.person().map(|by| by.name.clone()),
        },
        _ if signed_in_as.is_some() || server.auth.open_to_guests => {
            return Ok(Redirect::to("/").into_response());
        }
        _ => {
            return Ok(server.sign_in_page(
                link.next.as_deref(),
                (!link.token.is_empty()).then(|| spent_link(&link.token)),
            ));
        }
    };
    Ok(Html(
        LoginPage::Link {
            token: link.token,
            offered,
            signed_in_as,
        }
        .render(),
    )
    .into_response())
}

#[derive(Deserialize)]
pub struct RedeemForm {
    token: Option<String>,
    #[serde(default)]
    name: String,
    enrol: Option<String>,
}

/// Spends a link. Its token is in the form or in the address.
pub async fn redeem(
    State(server): State<Server>,
    Query(link): Query<LoginQuery>,
    form: Submission<RedeemForm>,
) -> Response {
    let sitrep = server.sitrep();
    let RedeemForm { token, name, enrol } = &form.fields;
    let token = token.as_deref().unwrap_or(&link.token);
    let next = match link.next.as_deref() {
        Some(next) => own_page(Some(next)),
        // A request or an incident that cannot be read must not keep anyone from signing in.
        None => server
            .landing_page()
            .await
            .unwrap_or_else(|_| own_page(None)),
    };
    let outcome = sitrep
        .access
        .redeem(
            sitrep.clock(),
            token,
            name,
            enrol.as_ref().map(|_| &form.passkey),
        )
        .await;
    server.reply_with_session(&form, outcome, next)
}

pub async fn with_passkey(State(server): State<Server>, form: Submission<LoginQuery>) -> Response {
    let outcome = server
        .sitrep()
        .access
        .sign_in_with_passkey(server.sitrep().clock(), &form.passkey)
        .await;
    server.reply_with_session(&form, outcome, own_page(form.fields.next.as_deref()))
}

pub async fn sign_out(
    State(server): State<Server>,
    SignedIn(member): SignedIn,
    meta: RequestMeta,
    form: Submission<NoFields>,
) -> Response {
    let sitrep = server.sitrep();
    let secret = server.read_cookie(&meta, SESSION).unwrap_or_default();
    let ended = sitrep
        .access
        .end_session(sitrep.clock(), &Actor::Person(member.person), &secret)
        .await;
    let cookies = CookieJar::new().add(server.expired_cookie(SESSION));
    (
        cookies,
        form.reply(ended.map(|()| json!({ "next": "/", "reload": true }))),
    )
        .into_response()
}
