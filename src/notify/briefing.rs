//! Computes each ongoing incident's brief with nobody at a page, and records it whenever its conclusion changes.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::json;
use sitrep_model::{
    Actor, Brief, Clock, Conclusion, EventBody, Incident, IncidentId, Place, Result, Suspect, Time,
    TimeDelta, View,
};

use crate::briefs::Briefs;
use crate::events::{EventLog, NewEvent};
use crate::incidents::Incidents;

const SHORTEST_INTERVAL: TimeDelta = TimeDelta::seconds(15);
const LONGEST_INTERVAL: TimeDelta = TimeDelta::minutes(5);
/// Between these, the interval is this fraction of the time for which an incident has been watched.
const INTERVAL_DIVISOR: i64 = 10;
const LIKELY_CAUSE: &str = "Likely cause:";
const FAILED: &str = "failed";
const NO_SYMPTOM: &str = "no symptom";
const NO_CAUSE: &str = "unknown";
/// The conclusions that name no cause, from the one that says least.
const WITHOUT_CAUSE: [&str; 3] = [FAILED, NO_SYMPTOM, NO_CAUSE];

#[derive(Clone)]
struct Watch {
    since: Time,
    due: Time,
    /// A conclusion that differs from the recorded one, and has been reached once.
    unconfirmed: Option<String>,
}

#[derive(Clone)]
pub struct Briefer {
    briefs: Arc<Briefs>,
    events: Arc<EventLog>,
    incidents: Arc<Incidents>,
    watches: HashMap<IncidentId, Watch>,
}

fn related_suspect(brief: &Brief) -> Option<&Suspect> {
    let related = brief.suspects.iter().find(|suspect| !suspect.unrelated);
    related.filter(|_| brief.verdict == Conclusion::SuspectFound)
}

/// Names the suspect and its cause. The figures change all the time, and are no news.
fn conclusion_of(brief: &Brief) -> String {
    match related_suspect(brief) {
        Some(suspect) => format!("{} {}", suspect.service, json!(suspect.cause)),
        None if brief.symptoms.is_empty() => NO_SYMPTOM.to_owned(),
        None => NO_CAUSE.to_owned(),
    }
}

/// Writes the lines of a brief that names no cause for an incident on `service`.
fn without_cause(brief: &Brief, service: &str) -> Vec<String> {
    let mut lines = vec!["Sitrep cannot tell the cause.".to_owned()];
    let is_elsewhere = brief.verdict == Conclusion::SuspectFound;
    // Without a symptom, the impact only says again what the summary does.
    if is_elsewhere || !brief.symptoms.is_empty() {
        lines.push(brief.lead.impact.text.clone());
    }
    let summary = &brief.summary.text;
    lines.push(match is_elsewhere {
        true => format!("Elsewhere, with no trace that links it to {service}: {summary}"),
        false => summary.clone(),
    });
    lines
}

fn with_cause(brief: &Brief, service: &str, suspect: &Suspect) -> Vec<String> {
    let mut lines = Vec::new();
    let is_on_map = |name: &str| brief.map.nodes.iter().any(|node| node.name == name);
    let has_symptom = brief.symptoms.iter().any(|it| it.service == service);
    if suspect.service != service && !is_on_map(service) && !has_symptom {
        lines.push(format!(
            "Sitrep has no traces of {service}, so what follows may be another outage."
        ));
    }
    lines.push(brief.lead.impact.text.clone());
    let summary = &suspect.summary;
    lines.push(match summary.contains(LIKELY_CAUSE) {
        true => summary.clone(),
        false => format!("{LIKELY_CAUSE} {summary}"),
    });
    lines.extend(
        suspect
            .evidence
            .first()
            .map(|claim| format!("Evidence: {}", claim.text)),
    );
    if brief.suspects.first() == Some(suspect) {
        lines.push(format!("Next step: {}", brief.lead.next_step.text));
    }
    lines
}

/// Writes the brief of an incident on `service`.
fn text_of(brief: &Brief, service: &str, is_update: bool) -> String {
    let mut lines = match related_suspect(brief) {
        Some(suspect) => with_cause(brief, service, suspect),
        None => without_cause(brief, service),
    };
    if is_update {
        lines.insert(0, "The brief has changed.".to_owned());
    }
    lines.join("\n")
}

impl Watch {
    /// Checks whether to record a conclusion. One that would replace a named cause has to be reached twice in a row, so
    /// that two close suspects do not take turns in a channel.
    fn accepts(&mut self, reached: &str, recorded: Option<&str>) -> bool {
        let before = self.unconfirmed.take();
        let rank = |conclusion: &str| {
            WITHOUT_CAUSE
                .iter()
                .position(|it| *it == conclusion)
                .unwrap_or(usize::MAX)
        };
        match recorded {
            None => true,
            Some(recorded) if recorded == reached || reached == FAILED => false,
            Some(recorded) if WITHOUT_CAUSE.contains(&recorded) => rank(reached) > rank(recorded),
            Some(_) if before.as_deref() == Some(reached) => true,
            Some(_) => {
                self.unconfirmed = Some(reached.to_owned());
                false
            }
        }
    }
}

impl Briefer {
    pub fn new(briefs: Arc<Briefs>, events: Arc<EventLog>, incidents: Arc<Incidents>) -> Briefer {
        Briefer {
            briefs,
            events,
            incidents,
            watches: HashMap::new(),
        }
    }

    /// Picks the incident that has waited longest. One that was never looked at comes first, and then the most severe.
    async fn next_due(&mut self, now: Time) -> Result<Option<Incident>> {
        let mut ongoing = self.incidents.list_open().await?;
        ongoing.retain(|incident| incident.ended_at.is_none());
        self.watches
            .retain(|id, _| ongoing.iter().any(|incident| incident.id == *id));
        let due_at = |incident: &Incident| {
            self.watches
                .get(&incident.id)
                .map_or(Time::MIN, |it| it.due)
        };
        let due = ongoing
            .into_iter()
            .filter(|incident| due_at(incident) <= now);
        Ok(due.min_by_key(|incident| (due_at(incident), incident.severity)))
    }

    /// Computes one brief, if any is due, and returns whether one was.
    pub async fn step(&mut self, clock: Clock) -> Result<bool> {
        let now = clock.wall_time;
        let Some(incident) = self.next_due(now).await? else {
            return Ok(false);
        };
        let watch = self.watches.entry(incident.id.clone()).or_insert(Watch {
            since: now,
            due: now,
            unconfirmed: None,
        });
        // Set first, so that a brief which fails does not keep the others waiting.
        let interval = (now - watch.since) / INTERVAL_DIVISOR;
        watch.due = now + interval.clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);

        let page = View::at(Place::Incident(incident.id.clone()));
        let subject = self.incidents.subject(clock.data_time, &page).await?;
        let (conclusion, brief) = match self.briefs.cached(clock.data_time, &subject).await {
            Ok(shared) => (conclusion_of(&shared.brief), Ok(shared)),
            Err(problem) => (FAILED.to_owned(), Err(problem)),
        };
        let recorded = match self
            .events
            .latest_brief(&incident.id)
            .await?
            .map(|event| event.body)
        {
            Some(EventBody::BriefConcluded { conclusion, .. }) => Some(conclusion),
            _ => None,
        };
        if !watch.accepts(&conclusion, recorded.as_deref()) {
            if watch.unconfirmed.is_some() {
                watch.due = now + SHORTEST_INTERVAL;
            }
            return Ok(true);
        }
        let (text, suspects) = match &brief {
            Ok(shared) => (
                text_of(&shared.brief, &incident.service, recorded.is_some()),
                json!(shared.brief.suspects),
            ),
            Err(problem) => (
                format!("Sitrep cannot tell the cause. {}.", problem.message),
                json!([]),
            ),
        };
        let event = NewEvent {
            incident_id: Some(&incident.id),
            actor: &Actor::Sitrep,
            body: EventBody::BriefConcluded {
                conclusion,
                text,
                suspects,
            },
        };
        self.events.record(clock, event).await?;
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_named_cause_gives_way_only_to_a_conclusion_that_is_reached_twice_in_a_row() {
        let mut watch = Watch {
            since: Time::MIN,
            due: Time::MIN,
            unconfirmed: None,
        };
        let mut recorded = None;
        let mut sent = Vec::new();
        for reached in [
            FAILED, NO_SYMPTOM, NO_CAUSE, NO_SYMPTOM, NO_CAUSE, "a", FAILED, FAILED, "b", "a", "b",
            NO_CAUSE, "b", "b", "b", NO_CAUSE, NO_CAUSE,
        ] {
            if watch.accepts(reached, recorded) {
                recorded = Some(reached);
                sent.push(reached);
            }
        }
        assert_eq!(sent, [FAILED, NO_SYMPTOM, NO_CAUSE, "a", "b", NO_CAUSE]);
    }
}
