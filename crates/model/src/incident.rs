use serde::{Deserialize, Serialize};

use crate::{IncidentId, MINUTE, Person, Time, TimeDelta, Window, in_environment};

/// How severe an incident or an alert is. The most severe sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[repr(i32)]
pub enum Severity {
    #[serde(rename = "SEV-1")]
    Sev1 = 1,
    #[serde(rename = "SEV-2")]
    Sev2 = 2,
    #[serde(rename = "SEV-3")]
    Sev3 = 3,
}

impl Severity {
    pub const ALL: [Severity; 3] = [Severity::Sev1, Severity::Sev2, Severity::Sev3];

    pub fn name(self) -> &'static str {
        match self {
            Severity::Sev1 => "SEV-1",
            Severity::Sev2 => "SEV-2",
            Severity::Sev3 => "SEV-3",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IncidentStatus {
    Open,
    /// The cause is known.
    Identified,
    /// A fix is out, and is being watched.
    Monitoring,
    Resolved,
}

impl IncidentStatus {
    pub const ALL: [IncidentStatus; 4] = [
        IncidentStatus::Open,
        IncidentStatus::Identified,
        IncidentStatus::Monitoring,
        IncidentStatus::Resolved,
    ];

    pub fn label(self) -> &'static str {
        match self {
            IncidentStatus::Open => "Open",
            IncidentStatus::Identified => "Identified",
            IncidentStatus::Monitoring => "Monitoring",
            IncidentStatus::Resolved => "Resolved",
        }
    }

    pub fn name(self) -> String {
        self.label().to_ascii_lowercase()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Incident {
    pub id: IncidentId,
    pub title: String,
    pub severity: Severity,
    pub service: String,
    /// The environment as it was named. Without one, the incident is the default environment's.
    pub environment: Option<String>,
    pub opened_at: Time,
    /// Set at resolution, or at once when a person declares an incident on a window in the past.
    pub ended_at: Option<Time>,
    pub status: IncidentStatus,
    pub commander: Option<Person>,
    /// The incident that this one is now a part of. It counts as resolved while it is.
    #[serde(default)]
    pub merged_into: Option<IncidentId>,
}

const MAX_ID: usize = 60;

impl Incident {
    pub const MAX_TITLE: usize = 200;

    pub fn id_from(title: &str) -> IncidentId {
        let lower = title.to_lowercase();
        let words: Vec<&str> = lower
            .split(|letter: char| !letter.is_alphanumeric())
            .filter(|word| !word.is_empty())
            .collect();
        let id: String = words.join("-").chars().take(MAX_ID).collect();
        if id.is_empty() {
            "incident".into()
        } else {
            id.trim_end_matches('-').into()
        }
    }

    /// Names the service and its environment, such as "cart in staging".
    pub fn affected(&self) -> String {
        self.service.clone() + &in_environment(self.environment.as_deref())
    }

    pub fn is_resolved(&self) -> bool {
        self.status == IncidentStatus::Resolved
    }

    pub fn status_label(&self) -> &'static str {
        match self.merged_into {
            Some(_) => "Merged",
            None => self.status.label(),
        }
    }

    pub fn commander_name(&self) -> &str {
        self.commander
            .as_ref()
            .map_or("nobody", |person| &person.name)
    }

    /// Returns the window from the incident's opening to its end, or to `now`. It is at least 15 minutes long.
    pub fn window(&self, now: Time) -> Window {
        let to = self.ended_at.unwrap_or(now);
        Window {
            from: self.opened_at.min(to - 15 * MINUTE),
            to,
        }
    }

    pub fn duration(&self, now: Time) -> TimeDelta {
        self.ended_at.unwrap_or(now) - self.opened_at
    }
}

/// What to do with the requests that still wait when their incident is resolved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WaitingRequests {
    #[default]
    Keep,
    Reject,
    /// The person has not chosen, so the incident is resolved only if none waits.
    Ask,
}
