//! What the rules know of an incident, and how they compare its figures with a baseline.

use sitrep_model::results::{IncidentResult, PeriodComparison, SymptomRow};
use sitrep_model::{
    EvidenceId, GivenTime, Metric, Place, Problem, Result, Suspect, View, Window, format,
};

use super::session::{QueryResult, Session};
use crate::tools::compare_periods::ComparePeriods;
use crate::tools::get_incident::GetIncident;

/// The multiple of its baseline at which a figure counts as changed.
pub const SIGNIFICANT_GROWTH: f64 = 2.0;

/// What `get_incident` returned.
pub struct Briefing {
    pub incident: IncidentResult,
    pub evidence_id: EvidenceId,
    window: Window,
}

impl Briefing {
    pub async fn read(session: &mut Session) -> Result<Briefing> {
        let QueryResult {
            output,
            window,
            evidence_id,
        } = session.query(GetIncident::default()).await?;
        // The rules would take its empty lists for findings.
        if output.brief.unavailable {
            return Err(Problem::unavailable(output.brief.summary));
        }
        Ok(Briefing {
            incident: output,
            evidence_id,
            window,
        })
    }

    pub fn suspect(&self, service: &str) -> Option<&Suspect> {
        let mut suspects = self.incident.brief.suspects.iter();
        suspects.find(|suspect| suspect.service == service)
    }

    pub fn is_in_trouble(&self, service: &str) -> bool {
        self.suspect(service).is_some() || self.worst_symptom_of(service).is_some()
    }

    pub fn first_suspect(&self) -> Option<&Suspect> {
        self.incident.brief.suspects.first()
    }

    /// Returns the symptom of a service that its users feel most: its errors, or else its latency.
    pub fn worst_symptom_of(&self, service: &str) -> Option<&SymptomRow> {
        let symptoms = &self.incident.brief.symptoms;
        let own = symptoms.iter().filter(|symptom| symptom.service == service);
        // One that goes on matters more than any that has ended.
        let goes_on = own
            .clone()
            .any(|symptom| symptom.until.is_none() && symptom.metric != Metric::RequestRate);
        let find = |metric: Metric| {
            let current = own
                .clone()
                .filter(|it| it.metric == metric && (it.until.is_none() || !goes_on));
            current.max_by_key(|it| it.since)
        };
        [
            Metric::ErrorRate,
            Metric::P95Latency,
            Metric::P50Latency,
            Metric::DbLatency,
        ]
        .into_iter()
        .find_map(find)
    }

    /// Returns the worst symptom of the incident's service, or else that of the first suspect.
    pub fn main_symptom(&self) -> Option<&SymptomRow> {
        self.worst_symptom_of(&self.incident.service)
            .or_else(|| self.worst_symptom_of(&self.first_suspect()?.service))
    }

    /// Returns the first suspect if it has a symptom of its own, or else the incident's service.
    pub fn most_affected_service(&self) -> &str {
        match self.first_suspect() {
            Some(suspect) if self.worst_symptom_of(&suspect.service).is_some() => &suspect.service,
            _ => &self.incident.service,
        }
    }

    /// Compares a metric with a day earlier or, where nothing is stored for then, with the time before the incident.
    pub async fn compare(
        &self,
        session: &mut Session,
        service: &str,
        metric: &Metric,
    ) -> Result<Comparison> {
        let day_earlier = self
            .incident
            .health
            .reading(metric)
            .and_then(|reading| reading.day_earlier);
        let (baseline, baseline_name) = match day_earlier {
            Some(_) => (None, "a day earlier"),
            None => (Some(self.incident.brief.baseline), "before the incident"),
        };
        // The incident's window can begin with healthy minutes, which would dilute the figure.
        let onset = self
            .main_symptom()
            .map(|symptom| symptom.since)
            .filter(|since| *since > self.window.from);
        let arguments = ComparePeriods {
            service: service.to_owned(),
            metric: metric.clone(),
            filter: None,
            from: onset.map(GivenTime::from),
            to: None,
            baseline_from: baseline.map(|window| window.from.into()),
            baseline_to: baseline.map(|window| window.to.into()),
        };
        let QueryResult {
            output,
            evidence_id,
            ..
        } = session.query(arguments).await?;
        Ok(Comparison {
            periods: output,
            baseline_name,
            evidence_id,
        })
    }
}

/// Returns the text of a suspect's strongest piece of evidence.
pub fn main_claim(suspect: &Suspect) -> &str {
    suspect
        .evidence
        .first()
        .map_or(&suspect.summary, |claim| &claim.text)
}

/// What `compare_periods` returned.
pub struct Comparison {
    pub periods: PeriodComparison,
    /// The baseline in words, such as "a day earlier".
    pub baseline_name: &'static str,
    pub evidence_id: EvidenceId,
}

impl Comparison {
    /// Returns the figure as a multiple of its baseline: infinite for a rise from zero, and `None` if either has no data.
    pub fn growth(&self) -> Option<f64> {
        let current = self.periods.current?;
        let baseline = self.periods.baseline?;
        Some(if current == baseline {
            1.0
        } else {
            current / baseline
        })
    }

    /// Formats both figures, such as `18.4% (0.8% a day earlier)`.
    pub fn figures(&self) -> String {
        let PeriodComparison {
            current,
            baseline,
            unit,
            ..
        } = &self.periods;
        format!(
            "{} ({} {})",
            format::value_or_none(*current, unit),
            format::value_or_none(*baseline, unit),
            self.baseline_name
        )
    }
}

/// Checks whether some of the evidence against a suspect comes from a cluster's state.
pub fn is_of_cluster(suspect: &Suspect) -> bool {
    let mut views = suspect
        .evidence
        .iter()
        .map(|claim| View::parse(&claim.link));
    views.any(|view| view.is_ok_and(|view| view.place == Place::Infrastructure))
}
