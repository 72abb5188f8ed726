//! What the evidence says about a window: what is broken, since when, and what is likeliest to be the cause.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{ChangeKind, Deployment, DeploymentId, Incident, Metric, ServiceMap, Time, Window};

/// A statement, with a link to the view that supports it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub text: String,
    pub link: String,
}

impl Claim {
    pub fn new(text: impl Into<String>, link: impl Into<String>) -> Claim {
        Claim {
            text: text.into(),
            link: link.into(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Conclusion {
    SuspectFound,
    /// Something is wrong or cannot be seen, and nothing points at a cause.
    Inconclusive,
    NoChange,
    NoData,
}

impl Conclusion {
    pub fn label(self) -> &'static str {
        match self {
            Conclusion::SuspectFound => "Suspect found",
            Conclusion::Inconclusive => "Inconclusive",
            Conclusion::NoChange => "No change",
            Conclusion::NoData => "No data",
        }
    }
}

/// The three lines that a brief opens with. Each is one short sentence, without a label.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lead {
    /// What is broken, how badly and since when.
    pub impact: Claim,
    /// The likely cause, or that none is known.
    pub cause: Claim,
    /// One step that follows from the cause.
    pub next_step: Claim,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Brief {
    pub verdict: Conclusion,
    pub lead: Lead,
    pub summary: Claim,
    pub window: Window,
    /// The part of `window` from the start of its latest trouble, whose traces and logs were analysed.
    pub episode: Window,
    /// The last calm period before the episode, with which they were compared.
    pub baseline: Window,
    /// The symptoms, in the order in which they began.
    pub symptoms: Vec<Symptom>,
    /// The suspects, likeliest first.
    pub suspects: Vec<Suspect>,
    /// Recent changes, likeliest cause first and then newest first.
    pub changes: Vec<WeighedChange>,
    pub unchecked: Vec<Claim>,
    /// Set if all that is wrong is that a service, which still answers its callers, has stopped reporting.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lost_telemetry: Option<Claim>,
    pub map: ServiceMap,
}

impl Brief {
    /// Returns the likeliest suspect that has to do with the incident's service.
    pub fn related_suspect(&self) -> Option<&Suspect> {
        if self.verdict != Conclusion::SuspectFound {
            return None;
        }
        self.suspects.iter().find(|suspect| !suspect.unrelated)
    }

    /// Names the incident's service, its suspect, and the services with symptoms that depend on either. Whatever else is
    /// wrong at the same time is another incident.
    pub fn involved_with(&self, own: &str) -> Vec<String> {
        let suspect = self.related_suspect().map(|it| it.service.as_str());
        let mut reached = BTreeSet::from_iter(suspect.into_iter().chain([own]));
        let edges = &self.map.edges;
        while let Some(edge) = edges.iter().find(|edge| {
            reached.contains(edge.to.as_str()) && !reached.contains(edge.from.as_str())
        }) {
            reached.insert(&edge.from);
        }
        reached.retain(|service| {
            *service == own || self.symptoms.iter().any(|it| it.service == *service)
        });
        reached.into_iter().map(str::to_owned).collect()
    }

    /// Lists the symptoms of those services that lasted into the incident.
    pub fn symptoms_of(&self, incident: &Incident) -> Vec<&Symptom> {
        let involved = self.involved_with(&incident.service);
        let belongs = |symptom: &&Symptom| {
            involved.contains(&symptom.service)
                && incident.ended_at.is_none_or(|end| symptom.since < end)
                && symptom.until.is_none_or(|until| until > incident.opened_at)
        };
        self.symptoms.iter().filter(belongs).collect()
    }
}

/// A signal that left its normal level.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Symptom {
    pub service: String,
    pub metric: Metric,
    pub unit: String,
    pub since: Time,
    /// When the signal returned to normal, if it has.
    pub until: Option<Time>,
    pub value: f64,
    pub normal: f64,
    #[serde(flatten)]
    pub claim: Claim,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Suspect {
    /// Its name, whatever its kind.
    pub service: String,
    #[serde(default)]
    pub kind: SuspectKind,
    /// No trace connects it with the incident's service, so its trouble is probably another incident.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unrelated: bool,
    pub cause: Cause,
    pub summary: String,
    pub evidence: Vec<Claim>,
    pub against: Vec<Claim>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SuspectKind {
    #[default]
    Service,
    Database,
    Queue,
    /// A host that sends no telemetry, such as a provider's API.
    External,
    Node,
    Namespace,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Cause {
    Deploy {
        id: DeploymentId,
    },
    Flag {
        id: DeploymentId,
    },
    Config {
        id: DeploymentId,
    },
    Traffic,
    /// One zone, host or pod.
    Location {
        key: String,
        value: String,
    },
    /// Calls to the service get no answer.
    Unreachable,
    /// The state of a Kubernetes object, such as a pod that cannot start.
    Kubernetes,
    /// The trouble starts in the suspect, for a reason that the evidence does not name.
    Service,
}

impl Cause {
    pub fn of(change: &Deployment) -> Cause {
        let id = change.id.clone();
        match change.kind {
            ChangeKind::Deploy => Cause::Deploy { id },
            ChangeKind::Flag => Cause::Flag { id },
            ChangeKind::Config => Cause::Config { id },
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Blame {
    Likely,
    Unclear,
    Unlikely,
}

impl Blame {
    pub fn label(self) -> &'static str {
        match self {
            Blame::Likely => "Likely",
            Blame::Unclear => "Unclear",
            Blame::Unlikely => "Unlikely",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WeighedChange {
    pub change: Deployment,
    pub blame: Blame,
    pub reason: Claim,
    /// Says which of its changed files a new exception's stack trace names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub named_files: Option<Claim>,
}
