//! Computes each ongoing incident's brief with nobody at a page, and records it whenever its conclusion changes.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::json;
use sitrep_model::{
    Actor, Brief, Clock, Conclusion, EventBody, Incident, IncidentId, Place, Result, Time,
    TimeDelta, View,
};

use crate::briefs::Briefs;
use crate::events::{EventLog, NewEvent};
use crate::incidents::Incidents;

const SHORTEST_INTERVAL: TimeDelta = TimeDelta::seconds(15);
const LONGEST_INTERVAL: TimeDelta = TimeDelta::minutes(5);
/// Between these, the interval is this fraction of the time for which an incident has been watched.
const INTERVAL_DIVISOR: i64 = 10;
const NO_CAUSE: &str = "unknown";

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

/// Names the suspect and its cause. The figures change all the time, and are no news.
fn conclusion_of(brief: &Brief) -> String {
    let related = brief.suspects.iter().find(|suspect| !suspect.unrelated);
    match related {
        Some(suspect) if brief.verdict == Conclusion::SuspectFound => {
            format!("{} {}", suspect.service, json!(suspect.cause))
        }
        _ => NO_CAUSE.to_owned(),
    }
}

fn text_of(brief: &Brief, is_update: bool) -> String {
    let mut sentences = Vec::new();
    if is_update {
        sentences.push("The brief has changed.");
    }
    if conclusion_of(brief) == NO_CAUSE {
        sentences.push("Sitrep cannot tell the cause.");
    }
    // Without a symptom, the impact only says again what the summary does.
    if !brief.symptoms.is_empty() || brief.verdict == Conclusion::SuspectFound {
        sentences.push(&brief.lead.impact.text);
    }
    sentences.push(&brief.summary.text);
    let named_files = brief.changes.iter().find_map(|it| it.named_files.as_ref());
    sentences.extend(named_files.map(|claim| claim.text.as_str()));
    sentences.join(" ")
}

impl Watch {
    /// Checks whether to record a conclusion. One that would replace a named cause has to be reached twice in a row, so
    /// that two close suspects do not take turns in a channel.
    fn accepts(&mut self, reached: &str, recorded: Option<&str>) -> bool {
        let before = self.unconfirmed.take();
        match recorded {
            Some(recorded) if recorded == reached => false,
            None | Some(NO_CAUSE) => true,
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
            Err(problem) => (NO_CAUSE.to_owned(), Err(problem)),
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
        // A brief that failed takes back no earlier one.
        if brief.is_err() && recorded.is_some() || !watch.accepts(&conclusion, recorded.as_deref())
        {
            if watch.unconfirmed.is_some() {
                watch.due = now + SHORTEST_INTERVAL;
            }
            return Ok(true);
        }
        let (text, suspects) = match &brief {
            Ok(shared) => (
                text_of(&shared.brief, recorded.is_some()),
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
            NO_CAUSE, NO_CAUSE, "a", "b", "a", "b", NO_CAUSE, "b", "b", "b", NO_CAUSE, NO_CAUSE,
        ] {
            if watch.accepts(reached, recorded) {
                recorded = Some(reached);
                sent.push(reached);
            }
        }
        assert_eq!(sent, [NO_CAUSE, "a", "b", NO_CAUSE]);
    }
}
