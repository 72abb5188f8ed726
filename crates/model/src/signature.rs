//! An incident as a test: the checks that fire on it, and what they say of a later version.

use serde::{Deserialize, Serialize};

use crate::{Claim, Filter, IncidentId, Person, Share, Window};

/// What a check looks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckKind {
    Errors,
    Latency,
    Exception,
    Log,
}

impl CheckKind {
    pub const ALL: [CheckKind; 4] = [
        CheckKind::Errors,
        CheckKind::Latency,
        CheckKind::Exception,
        CheckKind::Log,
    ];

    pub fn label(self) -> &'static str {
        match self {
            CheckKind::Errors => "Errors",
            CheckKind::Latency => "Latency",
            CheckKind::Exception => "Exception",
            CheckKind::Log => "Log",
        }
    }

    pub fn name(self) -> String {
        self.label().to_ascii_lowercase()
    }

    /// Returns the unit of a check's figure and of its threshold.
    pub fn unit(self) -> &'static str {
        match self {
            CheckKind::Latency => "ms",
            _ => "%",
        }
    }
}

/// What a check measures.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckSubject {
    pub kind: CheckKind,
    /// The requests that exercise the check: an operation and a cohort.
    pub filter: Filter,
    /// The exception's type, or a part of the log line. It is empty for the other kinds.
    pub text: String,
}

/// What a check measured in one window.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CheckFigures {
    pub requests: usize,
    pub failed: usize,
    /// The p95 in milliseconds, or else the failures, exceptions or log lines as a percentage of the requests.
    pub value: f64,
    /// Only a check of latency has it.
    pub median_ms: Option<f64>,
    /// Whether any log line came with a version. Only a check of logs asks.
    pub has_logs: bool,
}

impl CheckFigures {
    /// Returns the counts behind a value that is a percentage.
    pub fn share(&self) -> Share {
        Share {
            bad: (self.requests as f64 * self.value / 100.0).round() as usize,
            of: self.requests,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SignatureCheck {
    pub subject: CheckSubject,
    /// The check fires above this figure.
    pub threshold: f64,
    /// Whether a person set the threshold.
    pub is_threshold_chosen: bool,
    /// The requests that a version has to serve before a quiet check means anything.
    pub requests_needed: usize,
    pub incident: CheckFigures,
    pub calm: CheckFigures,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IncidentSignature {
    /// The service in which the fault starts. Its versions are the ones that are judged.
    pub service: String,
    /// The version that the brief blames. The incident's figures are then its own, so that a canary's are not diluted.
    pub faulty_version: Option<String>,
    pub window: Window,
    pub calm: Window,
    pub checks: Vec<SignatureCheck>,
    /// Once a person has edited the signature, it no longer follows the incident.
    pub edited_by: Option<Person>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FixVerdict {
    Fixed,
    Back,
    NotExercised,
}

impl FixVerdict {
    pub fn label(self) -> &'static str {
        match self {
            FixVerdict::Fixed => "Fixed",
            FixVerdict::Back => "Back",
            FixVerdict::NotExercised => "Not exercised",
        }
    }
}

/// What one check says of a version.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CheckVerdict {
    pub verdict: FixVerdict,
    pub title: String,
    pub kind: CheckKind,
    pub filter: Filter,
    #[serde(flatten)]
    pub claim: Claim,
    pub window: Window,
    pub requests: usize,
    pub requests_needed: usize,
    /// `None` without requests, or if the source did not answer.
    pub value: Option<f64>,
    pub threshold: f64,
    pub incident_value: Option<f64>,
    pub calm_value: Option<f64>,
    pub unit: &'static str,
}

/// What an incident's signature says of a version.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Verification {
    pub verdict: FixVerdict,
    #[serde(flatten)]
    pub claim: Claim,
    /// The incident whose signature was used.
    pub incident_id: IncidentId,
    pub service: String,
    pub version: String,
    pub environment: String,
    pub source: String,
    pub checks: Vec<CheckVerdict>,
}

impl Verification {
    /// Makes the links whole addresses, for a reader outside Sitrep.
    pub fn with_origin(mut self, origin: &str) -> Verification {
        self.claim.link.insert_str(0, origin);
        for check in &mut self.checks {
            check.claim.link.insert_str(0, origin);
        }
        self
    }
}
