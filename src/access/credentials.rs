//! Secrets that prove who is calling. Each is shown once, and only its hash is stored.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use sitrep_model::{
    Actor, Clock, IssuedCredential, Person, PersonId, Problem, Result, Rights, Role, Time,
    TokenRole,
};
use sitrep_sqlite::{RowExt, Sql, Transaction, store_error};
use sqlx::sqlite::SqliteRow;
use sqlx::types::Json;
use sqlx::{Row, SqliteExecutor};

use super::ceremonies::random_hex;
use super::service::{Access, audit};

/// What a secret is good for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum CredentialKind {
    Session,
    SignInLink,
    /// Adds a passkey, and signs in.
    PasskeyLink,
    Invite {
        role: Role,
    },
    Token {
        name: String,
        role: TokenRole,
        scopes: Rights,
    },
    /// A person's consent, until the client that asked for it takes it up.
    AuthorizationCode {
        grant: ClientGrant,
        redirect_uri: String,
        /// The client's PKCE challenge.
        challenge: String,
    },
    /// An MCP client's connection. Its secret is the refresh token.
    Connection(ClientGrant),
    AccessToken(ClientGrant),
    /// A code or a refresh token that has been used.
    Spent,
}

/// What a person has allowed an OAuth client.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClientGrant {
    pub client_id: String,
    pub name: String,
    pub scopes: Rights,
}

impl CredentialKind {
    /// Returns the part of the secret by which people and secret scanners can tell what a leaked one is.
    fn prefix(&self) -> &'static str {
        match self {
            CredentialKind::Session => "session",
            CredentialKind::SignInLink | CredentialKind::PasskeyLink => "link",
            CredentialKind::Invite { .. } => "invite",
            CredentialKind::Token { role, .. } => role.name(),
            CredentialKind::AuthorizationCode { .. } => "code",
            CredentialKind::Connection(_) | CredentialKind::Spent => "refresh",
            CredentialKind::AccessToken(_) => TokenRole::Agent.name(),
        }
    }

    fn describe(&self, holder: Option<&str>) -> String {
        let holder = holder
            .map(|name| format!(" for {name}"))
            .unwrap_or_default();
        match self {
            CredentialKind::Session => format!("a session{holder}"),
            CredentialKind::SignInLink => format!("a sign-in link{holder}"),
            CredentialKind::PasskeyLink => format!("a passkey link{holder}"),
            CredentialKind::Invite { role } => format!("an invite for one {}", role.name()),
            CredentialKind::Token { name, role, scopes } => format!(
                "the {} token {name}{holder} ({})",
                role.name(),
                scopes.names()
            ),
            CredentialKind::AuthorizationCode { grant, .. }
            | CredentialKind::Connection(grant)
            | CredentialKind::AccessToken(grant) => {
                format!(
                    "the connection of {}{holder} ({})",
                    grant.name,
                    grant.scopes.names()
                )
            }
            CredentialKind::Spent => format!("a used secret{holder}"),
        }
    }
}

/// A credential before it has a secret.
#[derive(Clone, Debug)]
pub(super) struct NewCredential {
    pub kind: CredentialKind,
    pub holder: Option<Person>,
    pub expires_at: Time,
}

#[derive(Clone, Debug)]
pub struct Credential {
    pub id: i64,
    pub kind: CredentialKind,
    pub person: Option<PersonId>,
    /// The name of `person`.
    pub holder: Option<String>,
    pub made_by: Actor,
    pub(super) made_at: Time,
    pub expires_at: Time,
    /// The connection that it ends with.
    pub(super) parent: Option<i64>,
}

fn credential_from(row: SqliteRow) -> sqlx::Result<Credential> {
    Ok(Credential {
        id: row.try_get("id")?,
        kind: row.json("terms")?,
        person: row.optional("person")?,
        holder: row.try_get("holder")?,
        made_by: row.json("made_by")?,
        made_at: row.value("made_at")?,
        expires_at: row.value("expires_at")?,
        parent: row.try_get("link")?,
    })
}

impl Credential {
    fn into_listing(self) -> IssuedCredential {
        let (name, terms) = match self.kind {
            CredentialKind::Token { name, role, scopes } => {
                let holder = self
                    .holder
                    .map(|holder| format!(" of {holder}"))
                    .unwrap_or_default();
                (name, format!("{}{holder}: {}", role.name(), scopes.names()))
            }
            CredentialKind::Invite { role } => ("Invite".to_owned(), role.name().to_owned()),
            CredentialKind::PasskeyLink => {
                ("Passkey link".to_owned(), self.holder.unwrap_or_default())
            }
            CredentialKind::Connection(grant) => {
                let holder = self.holder.unwrap_or_default();
                (
                    grant.name,
                    format!("agent of {holder}, by OAuth: {}", grant.scopes.names()),
                )
            }
            // No other kind is listed.
            _ => ("Sign-in link".to_owned(), self.holder.unwrap_or_default()),
        };
        let expires_at = Some(self.expires_at).filter(|time| *time != Time::MAX);
        IssuedCredential {
            id: self.id,
            name,
            terms,
            made_by: self.made_by,
            made_at: self.made_at,
            expires_at,
        }
    }
}

pub(super) fn hash(secret: &str) -> Vec<u8> {
    Sha256::digest(secret).to_vec()
}

pub(super) fn new_secret(kind: &CredentialKind) -> Result<String> {
    Ok(format!("sitrep_{}_{}", kind.prefix(), random_hex()?))
}

/// Stores a credential, and returns its secret.
pub(super) async fn insert(
    tx: &mut Transaction,
    wall_time: Time,
    by: &Actor,
    credential: &NewCredential,
) -> Result<String> {
    let secret = new_secret(&credential.kind)?;
    sqlx::query("DELETE FROM credentials WHERE expires_at <= ?")
        .bind(Sql(wall_time))
        .execute(&mut **tx)
        .await
        .map_err(store_error)?;
    sqlx::query(
        "INSERT INTO credentials (hash, terms, person, made_by, made_at, expires_at)
         VALUES (?, ?, ?, ?, ?, ?)",
    )
    .bind(hash(&secret))
    .bind(Json(&credential.kind))
    .bind(Sql(credential.holder.as_ref().map(|person| person.id)))
    .bind(Json(by))
    .bind(Sql(wall_time))
    .bind(Sql(credential.expires_at))
    .execute(&mut **tx)
    .await
    .map_err(store_error)?;
    Ok(secret)
}

pub(super) async fn find(
    db: impl SqliteExecutor<'_>,
    wall_time: Time,
    secret: &str,
) -> Result<Option<Credential>> {
    sqlx::query("SELECT * FROM held WHERE hash = ? AND expires_at > ?")
        .bind(hash(secret))
        .bind(Sql(wall_time))
        .try_map(credential_from)
        .fetch_optional(db)
        .await
        .map_err(store_error)
}

pub(super) async fn delete(tx: &mut Transaction, id: i64) -> Result<()> {
    sqlx::query("DELETE FROM credentials WHERE id = ?")
        .bind(id)
        .execute(&mut **tx)
        .await
        .map_err(store_error)?;
    Ok(())
}

impl Access {
    /// Stores a credential with its event, and returns the secret. The caller has checked that `by` may issue it.
    pub(super) async fn issue(
        &self,
        clock: Clock,
        by: &Actor,
        credential: &NewCredential,
    ) -> Result<String> {
        let mut tx = self.db.write().await?;
        let secret = insert(&mut tx, clock.wall_time, by, credential).await?;
        let holder = credential
            .holder
            .as_ref()
            .map(|person| person.name.as_str());
        audit(
            &mut tx,
            clock,
            by,
            format!("Made {}", credential.kind.describe(holder)),
        )
        .await?;
        self.db.commit(tx).await?;
        Ok(secret)
    }

    /// Looks up a secret without using it up.
    pub async fn credential(&self, wall_time: Time, secret: &str) -> Result<Option<Credential>> {
        find(self.db.reader(), wall_time, secret).await
    }

    /// Lists the tokens and the connections that have not expired, newest first.
    pub async fn tokens(&self, wall_time: Time) -> Result<Vec<IssuedCredential>> {
        self.issued(wall_time, &["token", "connection"]).await
    }

    /// Lists the links that can still be used, newest first.
    pub async fn links(&self, wall_time: Time) -> Result<Vec<IssuedCredential>> {
        self.issued(wall_time, &["sign_in_link", "passkey_link", "invite"])
            .await
    }

    async fn issued(&self, wall_time: Time, kinds: &[&str]) -> Result<Vec<IssuedCredential>> {
        let found = sqlx::query(
            "SELECT * FROM held
             WHERE expires_at > ? AND terms ->> 'kind' IN (SELECT value FROM json_each(?))
             ORDER BY id DESC",
        )
        .bind(Sql(wall_time))
        .bind(Json(kinds))
        .try_map(credential_from)
        .fetch_all(self.db.reader())
        .await
        .map_err(store_error)?;
        Ok(found.into_iter().map(Credential::into_listing).collect())
    }

    /// Deletes a token or a link, with its event. The caller has checked that `by` may.
    pub(super) async fn delete_credential(&self, clock: Clock, by: &Actor, id: i64) -> Result<()> {
        let mut tx = self.db.write().await?;
        let revoked =
            sqlx::query("SELECT * FROM held WHERE id = ? AND terms ->> 'kind' != 'session'")
                .bind(id)
                .try_map(credential_from)
                .fetch_optional(&mut *tx)
                .await
                .map_err(store_error)?
                .ok_or_else(|| {
                    Problem::not_found(
                        format!("There is no token or link {id}"),
                        "`sitrep token list` shows the tokens.",
                    )
                })?;
        delete(&mut tx, id).await?;
        audit(
            &mut tx,
            clock,
            by,
            format!(
                "Revoked {}",
                revoked.kind.describe(revoked.holder.as_deref())
            ),
        )
        .await?;
        self.db.commit(tx).await
    }
}
