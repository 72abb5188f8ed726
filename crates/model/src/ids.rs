//! The ids of Sitrep's own records. Each has a type, so that one kind cannot be passed for another.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! text_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<String> for $name {
            fn from(text: String) -> $name {
                $name(text)
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> $name {
                $name(text.to_owned())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        /// Quotes and escapes the id, as messages show an id that a caller sent.
        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                fmt::Debug::fmt(&self.0, f)
            }
        }

        impl PartialEq<&str> for $name {
            fn eq(&self, text: &&str) -> bool {
                self.0 == *text
            }
        }

        #[cfg(feature = "schema")]
        impl schemars::JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                String::json_schema(generator)
            }
        }
    };
}

text_id! {
    /// Made from the incident's title, such as `checkout-api-error-rate`.
    IncidentId
}

text_id! {
    /// A request at the gate: `apr-N` for a rollback, and `act-N` for a call to an upstream tool.
    ApprovalId
}

text_id! {
    /// A stored query result: `ev-N`.
    EvidenceId
}

text_id! {
    /// A change to a service: `dep-N` for a deployment, and `chg-N` for a flag or configuration change.
    DeploymentId
}

text_id! {
    /// A note or a hypothesis: `note-N`, where N is the number of its event.
    NoteId
}

text_id! {
    /// Edits that are proposed for a report: `edit-N`.
    ChangeSetId
}

text_id! {
    /// An alert rule, or the proposal of one: `rule-N`, or `settings-` and a hash for one in the settings file.
    RuleId
}

text_id! {
    /// A service level objective: `slo-N`.
    SloId
}

text_id! {
    /// A dashboard: `board-N`.
    DashboardId
}

text_id! {
    /// Panels that are proposed for a dashboard: `proposal-N`.
    ProposalId
}

const EVIDENCE_PREFIX: &str = "ev-";

impl EvidenceId {
    pub fn numbered(number: i64) -> EvidenceId {
        EvidenceId(format!("{EVIDENCE_PREFIX}{number}"))
    }

    /// Returns the N of `ev-N`, or `None` for a malformed id.
    pub fn number(&self) -> Option<i64> {
        let number = self.0.strip_prefix(EVIDENCE_PREFIX)?.parse().ok()?;
        (number > 0 && *self == EvidenceId::numbered(number)).then_some(number)
    }
}

const NOTE_PREFIX: &str = "note-";

impl NoteId {
    pub fn of_event(seq: i64) -> NoteId {
        NoteId(format!("{NOTE_PREFIX}{seq}"))
    }

    /// Returns the number of the note's event, or `None` for a malformed id.
    pub fn seq(&self) -> Option<i64> {
        self.0.strip_prefix(NOTE_PREFIX)?.parse().ok()
    }
}

/// What a request cites in its support.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CitedId {
    Evidence(EvidenceId),
    Hypothesis(NoteId),
}

impl From<String> for CitedId {
    fn from(id: String) -> CitedId {
        if id.starts_with(NOTE_PREFIX) {
            CitedId::Hypothesis(id.into())
        } else {
            CitedId::Evidence(id.into())
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PersonId(pub i64);

impl fmt::Display for PersonId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}
