//! The connections of MCP clients that sign in by OAuth. Each acts as an agent of the person who allowed it.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::json;
use sitrep_model::{
    Actor, Clock, HOUR, MINUTE, Member, Permission, Person, Result, Rights, TimeDelta,
};
use sitrep_sqlite::{Sql, Transaction, store_error};
use sqlx::types::Json;

use super::ceremonies::{PasskeyInput, PasskeyStep, return_if_prompt};
use super::credentials::{self, ClientGrant, Credential, CredentialKind, NewCredential, hash};
use super::people::{find_member, normalise_name};
use super::service::{Access, audit};

const CODE_LIFETIME: TimeDelta = TimeDelta::minutes(5);
const ACCESS_LIFETIME: TimeDelta = HOUR;
/// A connection ends once it has not been refreshed for this long.
const IDLE_LIFETIME: TimeDelta = TimeDelta::days(30);
/// For this long, a second use of a secret is noticed.
const SPENT_LIFETIME: TimeDelta = TimeDelta::days(7);
/// A client can refresh twice at once, which is no theft.
const RACE_TIME: TimeDelta = MINUTE;

/// What a client asks a person for.
#[derive(Clone)]
pub struct Consent {
    pub grant: ClientGrant,
    pub redirect_uri: String,
    pub challenge: String,
}

pub struct Tokens {
    pub access: String,
    pub refresh: String,
    pub lifetime: TimeDelta,
    pub scopes: Rights,
}

/// Turns a code or a connection into a connection with new secrets, and remembers the secret that was used.
async fn rotate(
    tx: &mut Transaction,
    clock: Clock,
    used: &Credential,
    secret: &str,
    grant: &ClientGrant,
    holder: Person,
) -> Result<Tokens> {
    let now = clock.wall_time;
    let connection = CredentialKind::Connection(grant.clone());
    let refresh = credentials::new_secret(&connection)?;
    sqlx::query("UPDATE credentials SET hash = ?, terms = ?, expires_at = ? WHERE id = ?")
        .bind(hash(&refresh))
        .bind(Json(&connection))
        .bind(Sql(now + IDLE_LIFETIME))
        .bind(used.id)
        .execute(&mut **tx)
        .await
        .map_err(store_error)?;
    let access = NewCredential {
        kind: CredentialKind::AccessToken(grant.clone()),
        holder: Some(holder),
        expires_at: now + ACCESS_LIFETIME,
    };
    let access = credentials::insert(tx, now, &used.made_by, &access).await?;
    sqlx::query(
        "UPDATE credentials SET link = ?1 WHERE hash = ?2;
         INSERT INTO credentials (hash, terms, link, made_by, made_at, expires_at) VALUES (?3, ?4, ?1, ?5, ?6, ?7)",
    )
    .bind(used.id)
    .bind(hash(&access))
    .bind(hash(secret))
    .bind(Json(CredentialKind::Spent))
    .bind(Json(&used.made_by))
    .bind(Sql(now))
    .bind(Sql(now + SPENT_LIFETIME))
    .execute(&mut **tx)
    .await
    .map_err(store_error)?;
    Ok(Tokens {
        access,
        refresh,
        lifetime: ACCESS_LIFETIME,
        scopes: grant.scopes,
    })
}

impl Access {
    /// Stores a person's consent, and returns the code for the client. More than reading takes a passkey, or else the agent
    /// in a tab could give itself a lasting token.
    pub async fn consent(
        &self,
        clock: Clock,
        member: &Member,
        passkey: &PasskeyInput,
        consent: Consent,
    ) -> Result<PasskeyStep<String>> {
        let Consent {
            mut grant,
            redirect_uri,
            challenge,
        } = consent;
        grant.name = normalise_name(&grant.name)?;
        grant.scopes = grant
            .scopes
            .and(&[Permission::Read])
            .limited_to(Rights::AGENT)
            .limited_to(member.role.rights());
        let is_read_only = grant.scopes.is_within(Rights::READ_ONLY);
        let kind = CredentialKind::AuthorizationCode {
            grant,
            redirect_uri,
            challenge,
        };
        if !is_read_only {
            let terms = json!(["consent", kind]).to_string();
            return_if_prompt!(
                self.sign(clock.wall_time, &member.person, &terms, passkey)
                    .await?
            );
        }
        let code = NewCredential {
            kind,
            holder: Some(member.person.clone()),
            expires_at: clock.wall_time + CODE_LIFETIME,
        };
        self.issue(clock, &Actor::Person(member.person.clone()), &code)
            .await
            .map(PasskeyStep::Done)
    }

    /// Gives new tokens for a secret, if `grant_of` finds it in order. A secret that comes a second time has been stolen,
    /// and ends its connection.
    async fn exchange(
        &self,
        clock: Clock,
        secret: &str,
        grant_of: impl Fn(&CredentialKind) -> Option<ClientGrant>,
    ) -> Result<Option<Tokens>> {
        // Anyone can call this, and must not get the write lock by guessing.
        if self.credential(clock.wall_time, secret).await?.is_none() {
            return Ok(None);
        }
        let mut tx = self.db.write().await?;
        let Some(found) = credentials::find(&mut *tx, clock.wall_time, secret).await? else {
            return Ok(None);
        };
        let mut tokens = None;
        if let (Some(grant), Some(person)) = (grant_of(&found.kind), found.person) {
            let holder = find_member(&mut *tx, person).await?.person;
            tokens = Some(rotate(&mut tx, clock, &found, secret, &grant, holder).await?);
        } else if let (CredentialKind::Spent, Some(connection)) = (&found.kind, found.parent)
            && clock.wall_time - found.made_at > RACE_TIME
        {
            credentials::delete(&mut tx, connection).await?;
            let text = format!(
                "Ended a connection that {} allowed, as one of its secrets was used twice",
                found.made_by
            );
            audit(&mut tx, clock, &Actor::Sitrep, text).await?;
        }
        self.db.commit(tx).await?;
        Ok(tokens)
    }

    /// Returns `None` unless the code is good, and was given to this client for the challenge of this verifier.
    pub async fn redeem_code(
        &self,
        clock: Clock,
        client_id: &str,
        code: &str,
        verifier: &str,
        redirected_to: Option<&str>,
    ) -> Result<Option<Tokens>> {
        let answer = BASE64_URL_SAFE_NO_PAD.encode(hash(verifier));
        let grant_of = |kind: &CredentialKind| {
            let CredentialKind::AuthorizationCode {
                grant,
                redirect_uri,
                challenge,
            } = kind
            else {
                return None;
            };
            let is_same_request =
                grant.client_id == client_id && redirected_to.is_none_or(|uri| uri == redirect_uri);
            (is_same_request && *challenge == answer).then(|| grant.clone())
        };
        self.exchange(clock, code, grant_of).await
    }

    /// Returns `None` unless the refresh token is this client's latest.
    pub async fn refresh(
        &self,
        clock: Clock,
        client_id: &str,
        token: &str,
    ) -> Result<Option<Tokens>> {
        let grant_of = |kind: &CredentialKind| match kind {
            CredentialKind::Connection(grant) if grant.client_id == client_id => {
                Some(grant.clone())
            }
            _ => None,
        };
        self.exchange(clock, token, grant_of).await
    }

    /// Ends the connection that a token belongs to, if there is one.
    pub async fn disconnect(&self, clock: Clock, token: &str) -> Result<()> {
        let (connection, grant) = match self.credential(clock.wall_time, token).await? {
            Some(Credential {
                id,
                kind: CredentialKind::Connection(grant),
                ..
            }) => (id, grant),
            Some(Credential {
                parent: Some(id),
                kind: CredentialKind::AccessToken(grant),
                ..
            }) => (id, grant),
            _ => return Ok(()),
        };
        self.delete_credential(clock, &Actor::agent(grant.name), connection)
            .await
    }
}
