//! Who may do what. `docs/access.md` has the same table, and a test holds every route and tool to it.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Actor, ErrorCode, Person, Problem, Result, Time};

/// Something that a caller may do. A token's scopes are permissions too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Permission {
    Read,
    Audit,
    Note,
    Propose,
    Manage,
    Approve,
    Administer,
    Telemetry,
    Alerts,
    Changes,
    Metrics,
}

impl Permission {
    pub const ALL: [Permission; 11] = {
        use Permission::*;
        [
            Read, Audit, Note, Propose, Manage, Approve, Administer, Telemetry, Alerts, Changes,
            Metrics,
        ]
    };

    /// Returns the permission's name, and a phrase for what it allows.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Permission::Read => ("read", "read incidents and telemetry"),
            Permission::Audit => ("audit", "read the audit log"),
            Permission::Note => ("note", "add notes"),
            Permission::Propose => ("propose", "propose changes"),
            Permission::Manage => ("manage", "manage incidents"),
            Permission::Approve => ("approve", "decide on requests"),
            Permission::Administer => ("administer", "manage people and tokens"),
            Permission::Telemetry => ("telemetry", "send telemetry"),
            Permission::Alerts => ("alerts", "send alerts"),
            Permission::Changes => ("changes", "report changes"),
            Permission::Metrics => ("metrics", "scrape Sitrep's own metrics"),
        }
    }

    pub fn name(self) -> &'static str {
        self.words().0
    }

    pub fn phrase(self) -> &'static str {
        self.words().1
    }
}

impl FromStr for Permission {
    type Err = String;
    fn from_str(text: &str) -> Result<Permission, String> {
        Permission::ALL
            .into_iter()
            .find(|permission| permission.name() == text)
            .ok_or(format!("{text:?} is not a scope"))
    }
}

/// A set of permissions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<Permission>", into = "Vec<Permission>")]
pub struct Rights(u16);

impl Rights {
    /// The most permissions that an agent can have, whether it runs in a tab or holds a token.
    pub const AGENT: Rights = Rights::of(&[
        Permission::Read,
        Permission::Note,
        Permission::Propose,
        Permission::Metrics,
    ]);
    pub const INGEST: Rights = Rights::of(&[
        Permission::Telemetry,
        Permission::Alerts,
        Permission::Changes,
        Permission::Metrics,
    ]);
    /// The permissions that change nothing, and so cannot lead to an approval.
    pub const READ_ONLY: Rights =
        Rights::of(&[Permission::Read, Permission::Audit, Permission::Metrics]);

    pub const fn of(permissions: &[Permission]) -> Rights {
        match permissions {
            [] => Rights(0),
            [first, rest @ ..] => Rights(1 << *first as u16 | Rights::of(rest).0),
        }
    }

    pub fn and(self, more: &[Permission]) -> Rights {
        Rights(self.0 | Rights::of(more).0)
    }

    pub fn limited_to(self, most: Rights) -> Rights {
        Rights(self.0 & most.0)
    }

    pub fn is_within(self, most: Rights) -> bool {
        self.limited_to(most) == self
    }

    pub fn allow(self, permission: Permission) -> bool {
        Rights::of(&[permission]).is_within(self)
    }

    pub fn permissions(self) -> impl Iterator<Item = Permission> {
        Permission::ALL
            .into_iter()
            .filter(move |permission| self.allow(*permission))
    }

    pub fn names(self) -> String {
        self.permissions()
            .map(Permission::name)
            .collect::<Vec<_>>()
            .join(", ")
    }

    pub fn require(self, permission: Permission) -> Result<()> {
        if self.allow(permission) {
            return Ok(());
        }
        let mut ways = Vec::new();
        if let Some(role) = Role::least_for(permission) {
            ways.push(format!("the role {}", role.name()));
        }
        if Rights::AGENT.allow(permission) || Rights::INGEST.allow(permission) {
            ways.push(format!("a token with the scope {}", permission.name()));
        }
        let hint = format!("That takes {}. Ask an admin.", ways.join(", or "));
        Err(Problem::new(
            ErrorCode::Forbidden,
            format!("You may not {}", permission.phrase()),
            hint,
        ))
    }
}

impl From<Vec<Permission>> for Rights {
    fn from(permissions: Vec<Permission>) -> Rights {
        permissions
            .into_iter()
            .fold(Rights::default(), |rights, permission| {
                rights.and(&[permission])
            })
    }
}

impl From<Rights> for Vec<Permission> {
    fn from(rights: Rights) -> Vec<Permission> {
        rights.permissions().collect()
    }
}

/// A person's role. Each role includes the permissions of the roles before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Viewer,
    Responder,
    Approver,
    Admin,
}

impl Role {
    pub const ALL: [Role; 4] = [Role::Viewer, Role::Responder, Role::Approver, Role::Admin];

    pub fn rights(self) -> Rights {
        match self {
            Role::Viewer => Rights::READ_ONLY,
            Role::Responder => Role::Viewer.rights().and(&[
                Permission::Note,
                Permission::Propose,
                Permission::Manage,
            ]),
            Role::Approver => Role::Responder.rights().and(&[Permission::Approve]),
            Role::Admin => Role::Approver.rights().and(&[Permission::Administer]),
        }
    }

    pub fn may(self, permission: Permission) -> bool {
        self.rights().allow(permission)
    }

    pub fn least_for(permission: Permission) -> Option<Role> {
        Role::ALL.into_iter().find(|role| role.may(permission))
    }

    pub fn name(self) -> &'static str {
        match self {
            Role::Viewer => "viewer",
            Role::Responder => "responder",
            Role::Approver => "approver",
            Role::Admin => "admin",
        }
    }

    pub fn purpose(self) -> &'static str {
        match self {
            Role::Viewer => "Reads everything, and changes nothing",
            Role::Responder => "Adds notes, runs incidents and proposes changes",
            Role::Approver => "Also approves and rejects requests",
            Role::Admin => "Also manages people and tokens",
        }
    }
}

impl FromStr for Role {
    type Err = String;
    fn from_str(text: &str) -> Result<Role, String> {
        let unknown = || {
            format!(
                "{text:?} is not one of {}",
                Role::ALL.map(Role::name).join(", ")
            )
        };
        Role::ALL
            .into_iter()
            .find(|role| role.name() == text)
            .ok_or_else(unknown)
    }
}

/// How a person signed in for the first time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AuthMethod {
    Link,
    /// The identity provider sets the role at each sign-in.
    Provider,
    Guest,
}

/// A person with their current role and number of passkeys.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub person: Person,
    pub role: Role,
    pub auth_method: AuthMethod,
    pub passkeys: u32,
}

/// A caller whose credential has been checked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Principal {
    Member(Member),
    Program(Actor, Rights),
}

impl Principal {
    pub fn actor(&self) -> Actor {
        match self {
            Principal::Member(member) => Actor::Person(member.person.clone()),
            Principal::Program(actor, _) => actor.clone(),
        }
    }

    pub fn rights(&self) -> Rights {
        match self {
            Principal::Member(member) => member.role.rights(),
            Principal::Program(_, rights) => *rights,
        }
    }

    pub fn member(&self) -> Option<&Member> {
        match self {
            Principal::Member(member) => Some(member),
            Principal::Program(..) => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TokenRole {
    Agent,
    Ingest,
}

impl TokenRole {
    pub fn rights(self) -> Rights {
        match self {
            TokenRole::Agent => Rights::AGENT,
            TokenRole::Ingest => Rights::INGEST,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            TokenRole::Agent => "agent",
            TokenRole::Ingest => "ingest",
        }
    }
}

impl FromStr for TokenRole {
    type Err = String;
    fn from_str(text: &str) -> Result<TokenRole, String> {
        let roles = [TokenRole::Agent, TokenRole::Ingest];
        roles
            .into_iter()
            .find(|role| role.name() == text)
            .ok_or(format!("{text:?} is not agent or ingest"))
    }
}

/// A token or an unused sign-in link, without its secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IssuedCredential {
    pub id: i64,
    pub name: String,
    /// A description of the credential and of what it allows.
    pub terms: String,
    pub made_by: Actor,
    pub made_at: Time,
    pub expires_at: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PasskeyEntry {
    pub id: i64,
    pub added_at: Time,
    pub used_at: Option<Time>,
}
