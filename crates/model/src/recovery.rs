//! Recovery after a change, which only the server judges, and the follow-up, which only a person chooses.

use serde::{Deserialize, Serialize};

use crate::{Actor, CheckResult, Person, Time, TimeDelta, format};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RecoveryState {
    Verifying,
    Recovered,
    NotRecovered,
    Unverified,
}

impl RecoveryState {
    pub fn label(self) -> &'static str {
        match self {
            RecoveryState::Verifying => "Verifying",
            RecoveryState::Recovered => "RECOVERED",
            RecoveryState::NotRecovered => "Not recovered",
            RecoveryState::Unverified => "Unverified",
        }
    }
}

/// A probe's result: the HTTP status, or why there was no response.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProbeAnswer {
    pub ok: bool,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Probed {
    pub service: String,
    pub request: String,
    pub before: ProbeAnswer,
    pub after: Option<ProbeAnswer>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recovery {
    pub state: RecoveryState,
    pub why: String,
    /// When the first command was sent. `finished_at` is when the last rollout ended.
    pub began_at: Time,
    pub finished_at: Time,
    pub checked_at: Time,
    /// Whether the verdict is final, so that the checks no longer run.
    pub settled: bool,
    /// The results of the plan's criteria before the change, in their order. Like `after`, it is empty until measured.
    pub before: Vec<CheckResult>,
    pub after: Vec<CheckResult>,
    pub probes: Vec<Probed>,
    /// A change that came after the recovery. It is worked out for display, and never stored.
    #[serde(default)]
    pub since_then: Option<String>,
}

impl Recovery {
    /// Starts verifying a change. `probes` holds each probe's answer from just before the change.
    pub fn begun(now: Time, soak_time: TimeDelta, probes: Vec<Probed>) -> Recovery {
        Recovery {
            state: RecoveryState::Verifying,
            why: format!(
                "Its checks have to hold for {}, on data from after the change.",
                format::duration(soak_time)
            ),
            began_at: now,
            finished_at: now,
            checked_at: now,
            settled: false,
            before: Vec::new(),
            after: Vec::new(),
            probes,
            since_then: None,
        }
    }

    pub fn explanation(&self) -> String {
        match &self.since_then {
            Some(what) => format!(
                "It recovered at {} UTC, but since then {what}.",
                format::clock(self.checked_at)
            ),
            None => self.why.clone(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum Remedy {
    FixForward,
    KeepInvestigating,
    EmergencyHotfix,
}

impl Remedy {
    pub const ALL: [Remedy; 3] = [
        Remedy::FixForward,
        Remedy::KeepInvestigating,
        Remedy::EmergencyHotfix,
    ];

    pub fn name(self) -> String {
        <&str>::from(self).to_owned()
    }

    pub fn label(self) -> &'static str {
        match self {
            Remedy::FixForward => "Fix forward",
            Remedy::KeepInvestigating => "Keep investigating",
            Remedy::EmergencyHotfix => "Emergency hotfix",
        }
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Remedy::FixForward => "Through a reviewed pull request",
            Remedy::KeepInvestigating => "Stay on the rollback until the cause is certain",
            Remedy::EmergencyHotfix => "Ship the smallest fix now, and review it afterwards",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IssueDraft {
    pub remedy: Remedy,
    pub chosen_by: Person,
    pub title: String,
    pub markdown: String,
    /// A link to the repository's new-issue form, filled in with this draft. Sitrep itself files nothing.
    pub new_issue_url: Option<String>,
}

/// What to do after recovery. If a person chose before any agent proposed options, `proposed_by` and `diagnosis` are
/// the plan's proposer and reason, and there is no recommendation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Remediation {
    pub proposed_by: Actor,
    pub diagnosis: String,
    pub recommendation: Option<Remedy>,
    pub draft: Option<IssueDraft>,
}
