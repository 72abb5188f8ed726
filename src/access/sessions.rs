//! From a link to a session, and from a secret to its holder.

use sitrep_model::{
    Actor, AuthMethod, Clock, ErrorCode, Member, Principal, Problem, Result, Time, TimeDelta,
};
use sitrep_sqlite::Transaction;
use webauthn_rs::prelude::Passkey;

use super::credentials::{self, ClientGrant, Credential, CredentialKind, NewCredential};
use super::service::{Access, audit};
use super::{passkey_store, people};

pub const LONGEST_SESSION: TimeDelta = TimeDelta::days(30);
/// Short, so that a change of group at the provider soon takes effect.
const PROVIDER_SESSION: TimeDelta = TimeDelta::hours(12);

fn session_for(member: &Member, wall_time: Time) -> NewCredential {
    let lifetime = if member.auth_method == AuthMethod::Provider {
        PROVIDER_SESSION
    } else {
        LONGEST_SESSION
    };
    NewCredential {
        kind: CredentialKind::Session,
        holder: Some(member.person.clone()),
        expires_at: wall_time + lifetime,
    }
}

async fn start(
    tx: &mut Transaction,
    clock: Clock,
    member: &Member,
    audit_text: Option<String>,
) -> Result<String> {
    let actor = Actor::Person(member.person.clone());
    if let Some(text) = audit_text {
        audit(tx, clock, &actor, text).await?;
    }
    credentials::insert(
        tx,
        clock.wall_time,
        &actor,
        &session_for(member, clock.wall_time),
    )
    .await
}

/// Returns the error for a link that does not work. The prefix of its secret decides what to ask for instead.
pub fn spent_link(secret: &str) -> Problem {
    let hint = if secret.starts_with("sitrep_invite_") {
        "Ask an admin for a new invite, or for a sign-in link if you have joined already."
    } else {
        "Sign in with your passkey, or ask an admin for a new link."
    };
    Problem::new(
        ErrorCode::Unauthenticated,
        "This link was used already, or is too old",
        hint,
    )
}

impl Access {
    /// Starts a session for someone who has proved who they are, and returns its secret.
    pub async fn start_session(
        &self,
        clock: Clock,
        member: &Member,
        audit_text: Option<&str>,
    ) -> Result<String> {
        let mut tx = self.db.write().await?;
        let secret = start(&mut tx, clock, member, audit_text.map(str::to_owned)).await?;
        self.db.commit(tx).await?;
        Ok(secret)
    }

    pub async fn end_session(&self, clock: Clock, actor: &Actor, secret: &str) -> Result<()> {
        let mut tx = self.db.write().await?;
        let found = credentials::find(&mut *tx, clock.wall_time, secret).await?;
        if let Some(Credential {
            id,
            kind: CredentialKind::Session,
            ..
        }) = found
        {
            credentials::delete(&mut tx, id).await?;
            audit(&mut tx, clock, actor, "Signed out".to_owned()).await?;
        }
        self.db.commit(tx).await
    }

    pub async fn session_holder(&self, clock: Clock, secret: &str) -> Result<Option<Member>> {
        let found = self.credential(clock.wall_time, secret).await?;
        let Some(Credential {
            kind: CredentialKind::Session,
            person: Some(person),
            ..
        }) = found
        else {
            return Ok(None);
        };
        self.member(person).await.map(Some)
    }

    /// Identifies the holder of a token. A person's agent never has a right that the person has lost.
    pub async fn token_holder(&self, wall_time: Time, secret: &str) -> Result<Option<Principal>> {
        let found = self.credential(wall_time, secret).await?;
        let Some(Credential {
            kind:
                CredentialKind::Token { name, scopes, .. }
                | CredentialKind::AccessToken(ClientGrant { name, scopes, .. }),
            person,
            ..
        }) = found
        else {
            return Ok(None);
        };
        let owner = match person {
            Some(id) => Some(self.member(id).await?),
            None => None,
        };
        let rights = owner
            .as_ref()
            .map_or(scopes, |owner| scopes.limited_to(owner.role.rights()));
        let actor = Actor::Agent {
            name,
            tab_of: None,
            token_of: owner.map(|owner| owner.person),
        };
        Ok(Some(Principal::Program(actor, rights)))
    }

    /// Uses up a link or an invite, and returns a session's secret. If anything fails, the link stays good.
    pub(super) async fn consume_link(
        &self,
        clock: Clock,
        secret: &str,
        name: &str,
        key: Option<Passkey>,
    ) -> Result<String> {
        let mut tx = self.db.write().await?;
        let link = credentials::find(&mut *tx, clock.wall_time, secret)
            .await?
            .ok_or_else(|| spent_link(secret))?;
        let (member, audit_text) = match (link.kind, link.person) {
            (CredentialKind::Invite { role }, _) => {
                let name = people::normalise_name(name)?;
                let terms = format!("as {}, invited by {}", role.name(), link.made_by);
                if let Some(member) = people::readmit(&mut tx, &name, role).await? {
                    (member, format!("Joined again {terms}"))
                } else {
                    let member = people::insert(&mut tx, &name, role, AuthMethod::Link)
                        .await?
                        .ok_or_else(|| people::name_taken(&name))?;
                    (member, format!("Joined {terms}"))
                }
            }
            (CredentialKind::SignInLink | CredentialKind::PasskeyLink, Some(person)) => {
                let member = people::find_member(&mut *tx, person).await?;
                (
                    member,
                    format!("Signed in with a link from {}", link.made_by),
                )
            }
            _ => return Err(spent_link(secret)),
        };
        credentials::delete(&mut tx, link.id).await?;
        let session = start(&mut tx, clock, &member, Some(audit_text)).await?;
        if let Some(key) = key {
            passkey_store::insert(&mut tx, clock, &member.person, &key).await?;
        }
        self.db.commit(tx).await?;
        Ok(session)
    }
}
