//! Administration: issuing and revoking credentials, and changing roles.

use serde_json::json;
use sitrep_model::{
    Actor, AuthMethod, Clock, DAY, HOUR, Member, Permission, Person, PersonId, Problem, Result,
    Rights, Role, Time, TimeDelta, TokenRole,
};

use super::ceremonies::{PasskeyInput, PasskeyStep, return_if_prompt};
use super::credentials::{CredentialKind, NewCredential};
use super::people::normalise_name;
use super::service::Access;
use super::sessions::spent_link;

const LINK_LIFETIME: TimeDelta = HOUR;
const INVITE_LIFETIME: TimeDelta = DAY;
const LONGEST_INVITE: TimeDelta = TimeDelta::days(30);

/// Who asks for an administrative change.
#[derive(Clone, Copy)]
pub enum Authority<'a> {
    Terminal,
    Tab(&'a Member, &'a PasskeyInput),
}

impl Authority<'_> {
    /// Returns the actor to record, and fails unless it may administer.
    pub(crate) fn admin(self) -> Result<Actor> {
        match self {
            Authority::Terminal => Ok(Actor::Terminal),
            Authority::Tab(member, _) => {
                member.role.rights().require(Permission::Administer)?;
                Ok(Actor::Person(member.person.clone()))
            }
        }
    }
}

pub enum CredentialRequest {
    SignInLink(Person),
    PasskeyLink(Person),
    Invite {
        role: Role,
        lifetime: Option<TimeDelta>,
    },
    /// A token with no scopes gets all of its role's.
    Token {
        name: String,
        role: TokenRole,
        scopes: Rights,
        owner: Option<Person>,
        lifetime: Option<TimeDelta>,
    },
}

impl CredentialRequest {
    /// Returns what goes before the secret to make a link to the server at `origin`. It is empty for a token.
    pub fn url_prefix(&self, origin: &str) -> String {
        match self {
            CredentialRequest::SignInLink(_) | CredentialRequest::PasskeyLink(_) => {
                format!("{origin}/login?token=")
            }
            CredentialRequest::Invite { .. } => format!("{origin}/invite?token="),
            CredentialRequest::Token { .. } => String::new(),
        }
    }

    /// Says what the secret is, for whoever passes it on.
    pub fn purpose(&self) -> String {
        match self {
            CredentialRequest::SignInLink(person) => {
                format!("A link that signs {} in", person.name)
            }
            CredentialRequest::PasskeyLink(person) => {
                format!("A link for {} to add a passkey", person.name)
            }
            CredentialRequest::Invite { role, .. } => {
                format!("An invite to join as {}", role.name())
            }
            CredentialRequest::Token { name, .. } => format!("The token {name}"),
        }
    }

    fn lifetime(&self) -> Option<TimeDelta> {
        match self {
            CredentialRequest::SignInLink(_) | CredentialRequest::PasskeyLink(_) => {
                Some(LINK_LIFETIME)
            }
            CredentialRequest::Invite { lifetime, .. } => lifetime.or(Some(INVITE_LIFETIME)),
            CredentialRequest::Token { lifetime, .. } => *lifetime,
        }
    }

    fn validate(self, wall_time: Time) -> Result<NewCredential> {
        let expires_at = self
            .lifetime()
            .map_or(Time::MAX, |lifetime| wall_time + lifetime);
        if expires_at <= wall_time {
            return Err(Problem::invalid(
                "It would expire at once",
                "Give a length such as 12h or 7d.",
            ));
        }
        let (kind, holder) = match self {
            CredentialRequest::SignInLink(person) => (CredentialKind::SignInLink, Some(person)),
            CredentialRequest::PasskeyLink(person) => (CredentialKind::PasskeyLink, Some(person)),
            CredentialRequest::Invite { .. } if expires_at - wall_time > LONGEST_INVITE => {
                return Err(Problem::invalid(
                    "An invite lasts at most 30 days",
                    "Give a shorter time.",
                ));
            }
            CredentialRequest::Invite { role, .. } => (CredentialKind::Invite { role }, None),
            CredentialRequest::Token {
                name,
                role,
                scopes,
                owner,
                ..
            } => {
                let scopes = token_scopes(role, scopes)?;
                // An ingest token has no owner, as telemetry must go on arriving when whoever set it up has left.
                let holder = if role == TokenRole::Agent {
                    owner
                } else {
                    None
                };
                (
                    CredentialKind::Token {
                        name: normalise_name(&name)?,
                        role,
                        scopes,
                    },
                    holder,
                )
            }
        };
        Ok(NewCredential {
            kind,
            holder,
            expires_at,
        })
    }
}

fn token_scopes(role: TokenRole, requested: Rights) -> Result<Rights> {
    if !requested.is_within(role.rights()) {
        let message = format!(
            "An {} token cannot have the scopes {}",
            role.name(),
            requested.names()
        );
        return Err(Problem::invalid(
            message,
            format!("It can have {}.", role.rights().names()),
        ));
    }
    let scopes = if requested == Rights::default() {
        role.rights()
    } else {
        requested
    };
    // A tool's result shows data, whatever else the tool does.
    let calls_writing_tools = role == TokenRole::Agent && !scopes.is_within(Rights::READ_ONLY);
    Ok(if calls_writing_tools {
        scopes.and(&[Permission::Read])
    } else {
        scopes
    })
}

impl Access {
    /// Has a person in a tab sign `terms`. The terminal needs no passkey.
    pub(crate) async fn require_passkey(
        &self,
        wall_time: Time,
        by: Authority<'_>,
        terms: &str,
    ) -> Result<PasskeyStep<()>> {
        match by {
            Authority::Terminal => Ok(PasskeyStep::Done(())),
            Authority::Tab(member, input) => Ok(self
                .sign(wall_time, &member.person, terms, input)
                .await?
                .map(drop)),
        }
    }

    /// Issues a credential, and returns its secret. Even a responder's invite or token takes a passkey: with one, the
    /// agent in an approver's tab could propose under another name, and then be the second person.
    pub async fn grant(
        &self,
        clock: Clock,
        by: Authority<'_>,
        request: CredentialRequest,
    ) -> Result<PasskeyStep<String>> {
        let actor = by.admin()?;
        let lifetime = request.lifetime();
        let credential = request.validate(clock.wall_time)?;
        let is_read_only = match &credential.kind {
            CredentialKind::Invite { role } => role.rights().is_within(Rights::READ_ONLY),
            CredentialKind::Token { scopes, .. } => scopes.is_within(Rights::READ_ONLY),
            _ => false,
        };
        if !is_read_only {
            let terms = json!(["grant", credential.kind, credential.holder, lifetime]).to_string();
            return_if_prompt!(self.require_passkey(clock.wall_time, by, &terms).await?);
        }
        self.issue(clock, &actor, &credential)
            .await
            .map(PasskeyStep::Done)
    }

    pub async fn grant_on_terminal(
        &self,
        clock: Clock,
        request: CredentialRequest,
    ) -> Result<String> {
        self.issue(clock, &Actor::Terminal, &request.validate(clock.wall_time)?)
            .await
    }

    /// Revokes a token or a link.
    pub async fn revoke(&self, clock: Clock, by: Authority<'_>, id: i64) -> Result<()> {
        self.delete_credential(clock, &by.admin()?, id).await
    }

    /// Changes a person's role. Raising it takes a passkey.
    pub async fn set_role(
        &self,
        clock: Clock,
        by: Authority<'_>,
        person: PersonId,
        role: Role,
    ) -> Result<PasskeyStep<Member>> {
        let actor = by.admin()?;
        let member = self.member(person).await?;
        if member.auth_method == AuthMethod::Provider {
            let message = format!(
                "The identity provider sets the role of {}",
                member.person.name
            );
            return Err(Problem::conflict(
                message,
                "Change their groups there, or [oidc] in the settings file.",
            ));
        }
        if role > member.role {
            let terms = json!(["role", person, role]).to_string();
            return_if_prompt!(self.require_passkey(clock.wall_time, by, &terms).await?);
        }
        self.store_role(clock, &actor, &member, role)
            .await
            .map(PasskeyStep::Done)
    }

    pub async fn remove_person(
        &self,
        clock: Clock,
        by: Authority<'_>,
        person: PersonId,
    ) -> Result<()> {
        self.delete_person(clock, &by.admin()?, person).await
    }

    /// Uses up a link or an invite, and returns a session's secret. A first passkey is added here or not at all:
    /// if a session could add one later, so could a script in its tab.
    pub async fn redeem(
        &self,
        clock: Clock,
        secret: &str,
        name: &str,
        passkey: Option<&PasskeyInput>,
    ) -> Result<PasskeyStep<String>> {
        let link = self
            .credential(clock.wall_time, secret)
            .await?
            .ok_or_else(|| spent_link(secret))?;
        let (name, passkey) = match (&link.kind, link.holder) {
            // A sign-in link may be opened in a browser that an agent controls, so it adds no passkey.
            (CredentialKind::SignInLink, Some(holder)) => (holder, None),
            (CredentialKind::PasskeyLink, Some(holder)) => {
                (holder, passkey.or(Some(&PasskeyInput::Nothing)))
            }
            (CredentialKind::Invite { .. }, _) => (self.available_name(name).await?, passkey),
            _ => return Err(spent_link(secret)),
        };
        let key = match passkey {
            Some(input) => Some(return_if_prompt!(self.register_by_link(
                clock.wall_time,
                link.id,
                &name,
                input
            )?)),
            None => None,
        };
        self.consume_link(clock, secret, &name, key)
            .await
            .map(PasskeyStep::Done)
    }
}
