//! Hypotheses: notes with checks. The server decides whether the checks hold, never the author.

use serde::{Deserialize, Deserializer, Serialize};

use crate::{Actor, Filter, IncidentId, Metric, NoteId, SECOND, Share, Tab, Time, format};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum Comparator {
    Above,
    Below,
}

impl Comparator {
    /// Checks whether `figure` is on this side of `bound`.
    pub fn holds(self, figure: f64, bound: f64) -> bool {
        match self {
            Comparator::Above => figure > bound,
            Comparator::Below => figure < bound,
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Comparator::Above => "above",
            Comparator::Below => "below",
        }
    }
}

/// A comparison of a metric with a threshold, over the last `last_seconds`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Check {
    pub service: String,
    pub metric: Metric,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    #[serde(default, skip_serializing_if = "Filter::is_empty")]
    pub filter: Filter,
    pub op: Comparator,
    pub value: f64,
    pub last_seconds: u32,
}

impl Check {
    /// Checks whether it is of all the service's traffic.
    pub fn is_of_traffic(&self) -> bool {
        self.metric == Metric::RequestRate && self.filter.is_empty()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HypothesisStatus {
    Supported,
    Refuted,
    Untestable,
}

impl HypothesisStatus {
    pub fn label(self) -> &'static str {
        match self {
            HypothesisStatus::Supported => "Supported",
            HypothesisStatus::Refuted => "Refuted",
            HypothesisStatus::Untestable => "Untestable",
        }
    }

    /// Combines the results of a hypothesis's checks. One failed check refutes it, whatever the others say.
    pub fn of(results: &[CheckResult]) -> HypothesisStatus {
        let any = |status| results.iter().any(|result| result.status() == status);
        if any(HypothesisStatus::Refuted) {
            HypothesisStatus::Refuted
        } else if any(HypothesisStatus::Untestable) {
            HypothesisStatus::Untestable
        } else {
            HypothesisStatus::Supported
        }
    }
}

/// Why a check has no figure. It is stored as text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum NoFigure {
    /// The source answered, and had too little data in the window.
    TooLittleData,
    /// Any other reason, such as a source that did not answer.
    Other(String),
}

/// How format 1 stores [`NoFigure::TooLittleData`]. Unlike the wording on the page, it must never change.
const STORED_TOO_LITTLE_DATA: &str = "there is too little data";

impl From<String> for NoFigure {
    fn from(stored: String) -> NoFigure {
        if stored == STORED_TOO_LITTLE_DATA {
            NoFigure::TooLittleData
        } else {
            NoFigure::Other(stored)
        }
    }
}

impl From<NoFigure> for String {
    fn from(reason: NoFigure) -> String {
        match reason {
            NoFigure::TooLittleData => STORED_TOO_LITTLE_DATA.to_owned(),
            NoFigure::Other(text) => text,
        }
    }
}

impl std::fmt::Display for NoFigure {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(match self {
            NoFigure::TooLittleData => "there is too little data",
            NoFigure::Other(text) => text,
        })
    }
}

impl NoFigure {
    /// Returns the reason for a figure that is infinite or not a number.
    pub fn out_of_range() -> NoFigure {
        NoFigure::Other("its figure is too large to compute".to_owned())
    }
}

/// Reads a stored figure. JSON has no infinity, so a store can hold `null` in place of one.
fn stored_figure<'de, D: Deserializer<'de>>(stored: D) -> Result<Result<f64, NoFigure>, D::Error> {
    let measured = Result::<Option<f64>, NoFigure>::deserialize(stored)?;
    Ok(measured.and_then(|figure| figure.ok_or_else(NoFigure::out_of_range)))
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckResult {
    pub check: Check,
    /// The figure, or why there is none.
    #[serde(deserialize_with = "stored_figure")]
    pub measured: Result<f64, NoFigure>,
    pub unit: String,
    /// The failed requests behind an error rate that is a criterion for recovery.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failures: Option<Failures>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failures {
    pub share: Share,
    /// Whether they take the rate past its bound, but are so few that they may be chance.
    pub may_be_chance: bool,
}

impl CheckResult {
    pub fn status(&self) -> HypothesisStatus {
        match self.measured {
            Ok(figure) if self.check.op.holds(figure, self.check.value) => {
                HypothesisStatus::Supported
            }
            Ok(_) if self.chance_failures().is_none() => HypothesisStatus::Refuted,
            _ => HypothesisStatus::Untestable,
        }
    }

    /// Returns the failures that take an error rate past its bound, if they may be chance.
    pub fn chance_failures(&self) -> Option<Share> {
        let failures = self.failures?;
        failures.may_be_chance.then_some(failures.share)
    }

    pub fn subject(&self) -> String {
        let version = self
            .check
            .version
            .as_ref()
            .map(|version| format!(" {version}"))
            .unwrap_or_default();
        format!(
            "{} of {}{version}{}",
            self.check.metric.label(),
            self.check.service,
            self.check.filter.clause()
        )
    }

    pub fn bound(&self) -> String {
        let value = format::value(self.check.value, &self.unit);
        format!("{} {value}", self.check.op.word())
    }

    pub fn sentence(&self) -> String {
        let subject = self.subject();
        let period = format::duration(i64::from(self.check.last_seconds) * SECOND);
        if let Some(Share { bad, of }) = self.chance_failures() {
            let service = &self.check.service;
            return format!(
                "{bad} of {of} requests to {service} failed in the last {period}, which may be chance."
            );
        }
        match &self.measured {
            Ok(figure) => {
                let not = if self.status() == HypothesisStatus::Supported {
                    ""
                } else {
                    "not "
                };
                format!(
                    "{subject} is {} over the last {period}, {not}{}.",
                    format::value(*figure, &self.unit),
                    self.bound()
                )
            }
            Err(why) => {
                format!(
                    "{subject} cannot be compared with {}: {why}.",
                    format::value(self.check.value, &self.unit)
                )
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hypothesis {
    /// The id of the note that states the hypothesis.
    pub id: NoteId,
    pub incident_id: IncidentId,
    pub text: String,
    pub author: Actor,
    pub status: HypothesisStatus,
    /// When the status last changed.
    pub since: Time,
    pub results: Vec<CheckResult>,
    /// The notes that dispute the hypothesis, oldest first.
    pub challenges: Vec<Challenge>,
}

/// A note that disputes a hypothesis. It changes no status: with checks, it is a rival hypothesis of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Challenge {
    pub author: Actor,
    pub text: String,
}

/// Who has called a tool on which signal of a service.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    pub service: String,
    /// The actors who examined each of [`Coverage::SIGNALS`], in that order.
    pub examined_by: [Vec<Actor>; 4],
}

impl Coverage {
    pub const SIGNALS: [Tab; 4] = [Tab::Metrics, Tab::Traces, Tab::Logs, Tab::Deployments];
}
