//! What Sitrep remembers of a resolved incident, and how it compares with a new one.

use serde::{Deserialize, Serialize};

use crate::{Cause, Incident, Person, RecoveryState, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CauseKind {
    Deploy,
    Flag,
    Config,
    Model,
    Traffic,
    Location,
    Unreachable,
    Kubernetes,
    Silence,
    Unknown,
}

impl CauseKind {
    pub const ALL: [CauseKind; 10] = {
        use CauseKind::*;
        [
            Deploy,
            Flag,
            Config,
            Model,
            Traffic,
            Location,
            Unreachable,
            Kubernetes,
            Silence,
            Unknown,
        ]
    };

    pub fn of(cause: &Cause) -> CauseKind {
        match cause {
            Cause::Deploy { .. } => CauseKind::Deploy,
            Cause::Flag { .. } => CauseKind::Flag,
            Cause::Config { .. } => CauseKind::Config,
            Cause::Traffic => CauseKind::Traffic,
            Cause::Location { .. } => CauseKind::Location,
            Cause::Unreachable => CauseKind::Unreachable,
            Cause::Kubernetes => CauseKind::Kubernetes,
            Cause::Service => CauseKind::Unknown,
        }
    }

    pub fn name(self) -> String {
        <&str>::from(self).to_owned()
    }

    pub fn phrase(self) -> &'static str {
        match self {
            CauseKind::Deploy => "a deployment",
            CauseKind::Flag => "a flag flip",
            CauseKind::Config => "a configuration change",
            CauseKind::Model => "a change of model",
            CauseKind::Traffic => "a traffic surge",
            CauseKind::Location => "one zone, host or pod",
            CauseKind::Unreachable => "an unreachable service",
            CauseKind::Kubernetes => "a fault in Kubernetes",
            CauseKind::Silence => "lost telemetry",
            CauseKind::Unknown => "no known cause",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signature {
    pub cause: CauseKind,
    /// The first suspect, or else the incident's service.
    pub culprit: String,
    pub services: Vec<String>,
    /// The symptoms, such as "error rate up".
    pub signals: Vec<String>,
    /// The templates of the error logs that were new or surging.
    pub patterns: Vec<String>,
}

/// A rollback, an action or a reported change, made while the incident was open.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    /// The id of the approval request or of the reported change.
    pub id: String,
    /// The key that groups attempts across incidents, such as "Rollback".
    pub kind: String,
    pub what: String,
    pub time: Time,
    /// Whether recovery followed the attempt. That does not prove that the attempt caused it.
    pub then: RecoveryState,
    pub link: String,
}

impl RecoveryState {
    pub fn afterwards(self) -> &'static str {
        match self {
            RecoveryState::Recovered => "Followed by recovery",
            RecoveryState::NotRecovered => "No recovery followed",
            RecoveryState::Verifying | RecoveryState::Unverified => "Not verified",
        }
    }
}

/// A person's correction of a memory. It stays when the rest is computed again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Correction {
    pub by: Person,
    pub cause: CauseKind,
    pub culprit: String,
    pub note: String,
    /// The ids of attempts that had nothing to do with the incident.
    pub left_out: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IncidentMemory {
    pub incident: Incident,
    pub signature: Signature,
    /// What was tried, oldest first.
    pub attempts: Vec<Attempt>,
    pub correction: Option<Correction>,
}

impl IncidentMemory {
    pub fn corrected(mut self) -> IncidentMemory {
        if let Some(Correction {
            cause,
            culprit,
            left_out,
            ..
        }) = self.correction.clone()
        {
            self.signature = Signature {
                cause,
                culprit,
                ..self.signature
            };
            self.attempts
                .retain(|attempt| !left_out.contains(&attempt.id));
        }
        self
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Similar {
    pub memory: IncidentMemory,
    pub alike: Vec<String>,
    pub unlike: Vec<String>,
}

/// One kind of attempt, over all similar incidents.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub kind: String,
    pub tried: usize,
    pub followed_by_recovery: usize,
    pub no_recovery: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Recall {
    pub total: usize,
    /// The most similar of the `total` incidents.
    pub similar: Vec<Similar>,
    pub tallies: Vec<Tally>,
}

impl Recall {
    pub const CAUTION: &str = "A recovery after a change is not proof that the change helped. Any change still needs approval.";
}
