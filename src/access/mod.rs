//! People, roles, sessions, tokens and passkeys. Whatever could lead to an approval takes a passkey, or the server's
//! terminal.

mod ceremonies;
mod connections;
mod credentials;
mod grants;
mod passkey_store;
mod passkeys;
mod people;
mod refusals;
mod service;
mod sessions;

pub(crate) use ceremonies::return_if_prompt;
pub use ceremonies::{PasskeyInput, PasskeyStep};
pub use connections::{Consent, Tokens};
pub use credentials::{ClientGrant, Credential, CredentialKind};
pub use grants::{Authority, CredentialRequest};
pub(crate) use passkeys::Signature;
pub use people::Identity;
pub(crate) use people::find_member;
pub use service::Access;
pub use sessions::{LONGEST_SESSION, spent_link};
