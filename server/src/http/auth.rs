//! Authentication and authorisation. A route gets a [`SignedIn`] person only from a cookie, never from a token.

use axum::extract::{FromRequestParts, Request};
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use sitrep_core::ActiveMode;
use sitrep_model::format::clip;
use sitrep_model::{
    Actor, ErrorCode, Member, Permission, Principal, Problem, Result, Rights, Role,
};

use super::oauth;
use super::reply::ApiError;
use super::request_meta::RequestMeta;
use super::state::Server;

/// The name of a caller without a token, where that is allowed.
pub const ANONYMOUS_AGENT: &str = "API agent";

/// Who may call a route.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Requirement {
    Public,
    /// Public, at a limited rate. A POST must come from our own page.
    SigningIn,
    /// The route itself checks the signature of its body.
    Signed,
    Anyone(Permission),
    /// To change anything, the request must also come from our own page.
    Person(Permission),
    Token(Permission),
}

fn unauthenticated(message: &str) -> Problem {
    let hint = "People sign in with a passkey, or with a sign-in link from an admin or `sitrep login`. Programs send Authorization: Bearer with a token from `sitrep token create`.";
    Problem::new(ErrorCode::Unauthenticated, message, hint)
}

impl Server {
    pub(super) fn guest_role(&self) -> Role {
        match self.sitrep().mode {
            ActiveMode::IncidentFile(_) => Role::Viewer,
            ActiveMode::Live | ActiveMode::Demo(_) | ActiveMode::Lab => Role::Admin,
        }
    }

    async fn identify(
        &self,
        meta: &RequestMeta,
        requirement: Requirement,
    ) -> Result<Option<Principal>> {
        let token = match requirement {
            Requirement::Token(_) => meta
                .bearer()
                .map(str::to_owned)
                .or_else(|| meta.basic_password()),
            _ => meta.bearer().map(str::to_owned),
        };
        let known = match token {
            Some(secret) => {
                self.sitrep()
                    .access
                    .token_holder(self.sitrep().clock().wall_time, &secret)
                    .await?
            }
            None if matches!(requirement, Requirement::Token(_)) => None,
            None => self.session_member(meta).await?.map(Principal::Member),
        };
        let anyone_may = self.auth.open_to_guests && matches!(requirement, Requirement::Anyone(_));
        let rights = Rights::AGENT.limited_to(self.guest_role().rights());
        Ok(known.or_else(|| {
            anyone_may.then(|| Principal::Program(Actor::agent(ANONYMOUS_AGENT), rights))
        }))
    }

    /// Returns why this mode takes no telemetry, alerts or changes, if it takes none.
    fn intake_refusal(&self) -> Option<Problem> {
        match self.sitrep().mode {
            ActiveMode::Live | ActiveMode::Lab => None,
            ActiveMode::Demo(_) => Some(Problem::forbidden(
                "The demo takes no data",
                "Run `sitrep serve` for your own.",
            )),
            ActiveMode::IncidentFile(_) => Some(Problem::forbidden(
                "An incident file is read-only",
                "Run `sitrep serve` for live data.",
            )),
        }
    }

    fn check(
        &self,
        meta: &RequestMeta,
        requirement: Requirement,
        principal: Option<&Principal>,
    ) -> Result<()> {
        let same_origin = if meta.method.is_safe() {
            Some(true)
        } else {
            self.is_same_origin(meta)
        };
        let cross_origin = || {
            let hint = "Behind a proxy, set public_url to the address that people use.";
            Err(Problem::forbidden(
                "This request does not come from Sitrep's own page",
                hint,
            ))
        };
        match (requirement, principal) {
            (Requirement::Public, _) => Ok(()),
            (Requirement::Token(_) | Requirement::Signed, _)
                if let Some(problem) = self.intake_refusal() =>
            {
                Err(problem)
            }
            (Requirement::Signed, _) => Ok(()),
            (Requirement::Person(_), _) if meta.bearer().is_some() => Err(Problem::forbidden(
                "Only a person can do this, never a token",
                "Ask the on-call engineer to do it on the page.",
            )),
            (Requirement::Anyone(_), _) if same_origin == Some(false) => cross_origin(),
            (Requirement::SigningIn, _) if same_origin != Some(true) => cross_origin(),
            (Requirement::SigningIn, _) => {
                self.rate_limits.count_sign_in(self.client_address(meta))
            }
            (_, None) if meta.headers.contains_key(AUTHORIZATION) => Err(unauthenticated(
                "This token is not known here, or was revoked, or has expired",
            )),
            (Requirement::Person(_), None) => {
                Err(unauthenticated("Only a signed-in person can do this"))
            }
            (_, None) => Err(unauthenticated("This needs a sign-in or a token")),
            (Requirement::Person(_), _) if same_origin != Some(true) => cross_origin(),
            (
                Requirement::Anyone(permission)
                | Requirement::Person(permission)
                | Requirement::Token(permission),
                Some(principal),
            ) => principal.rights().require(permission),
        }
    }

    /// Identifies the caller and checks the requirement. It records a refusal in the audit log, and returns no
    /// principal only for a route that takes no credential.
    pub(super) async fn authorise(
        &self,
        meta: &RequestMeta,
        requirement: Requirement,
    ) -> Result<Option<Principal>> {
        let principal = match requirement {
            Requirement::Public | Requirement::SigningIn | Requirement::Signed => None,
            _ => self.identify(meta, requirement).await?,
        };
        if let Some(principal) = &principal {
            meta.caller.0.get_or_init(|| principal.actor().to_string());
        }
        let Err(problem) = self.check(meta, requirement, principal.as_ref()) else {
            return Ok(principal);
        };
        // A read without credentials is no refusal: that person has yet to sign in.
        if !meta.method.is_safe() || principal.is_some() || meta.bearer().is_some() {
            self.record_refusal(meta, principal.as_ref(), &problem)
                .await;
        }
        Err(problem)
    }

    async fn record_refusal(
        &self,
        meta: &RequestMeta,
        principal: Option<&Principal>,
        problem: &Problem,
    ) {
        let actor = principal.map_or_else(
            || Actor::Stranger {
                address: self.client_address(meta),
            },
            Principal::actor,
        );
        let is_our_failure = matches!(
            problem.code,
            ErrorCode::Unavailable | ErrorCode::SourceUnavailable | ErrorCode::Internal
        );
        let sitrep = self.sitrep();
        let clock = sitrep.clock();
        if is_our_failure || !sitrep.access.count_refusal(clock.wall_time, &actor) {
            return;
        }
        // Without the query, which can hold a link's secret.
        let route = clip(&format!("{} {}", meta.method, meta.path), 200);
        // The store logs its own failures.
        let _ = sitrep
            .events
            .record_refusal(clock, &actor, route, problem.clone())
            .await;
    }
}

/// Marks a response whose refusal is in the audit log already.
#[derive(Clone)]
pub struct Recorded;

/// Authorises each request before its route runs. It also records what the route then refuses, such as a bad field.
pub async fn guard(
    server: Server,
    requirement: Requirement,
    mut request: Request,
    next: Next,
) -> Response {
    let meta = RequestMeta::of(&request);
    let principal = match server.authorise(&meta, requirement).await {
        Ok(principal) => principal,
        Err(problem) if meta.path == oauth::RESOURCE_PATH => return server.challenge(problem),
        Err(problem) => return ApiError(problem).into_response(),
    };
    if let Some(principal) = principal.clone() {
        request.extensions_mut().insert(principal);
    }
    let response = next.run(request).await;
    let from_status = || {
        let is_refusal = response.status().is_client_error() && !meta.method.is_safe();
        is_refusal.then(|| {
            Problem::invalid(
                response.status().to_string(),
                "Check the route and its fields.",
            )
        })
    };
    let problem = response
        .extensions()
        .get::<Problem>()
        .cloned()
        .or_else(from_status);
    if let Some(problem) = problem
        && response.extensions().get::<Recorded>().is_none()
    {
        server
            .record_refusal(&meta, principal.as_ref(), &problem)
            .await;
    }
    response
}

/// The person whom the guard let through.
pub struct SignedIn(pub Member);

impl FromRequestParts<Server> for SignedIn {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &Server) -> Result<SignedIn, ApiError> {
        let member = parts
            .extensions
            .get::<Principal>()
            .and_then(Principal::member)
            .cloned();
        Ok(SignedIn(member.ok_or_else(|| {
            unauthenticated("Only a signed-in person can do this")
        })?))
    }
}
