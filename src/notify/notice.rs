//! A notice, and which targets it is for.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sitrep_model::{IncidentId, Severity, Time};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NoticeKind {
    /// An incident opened.
    Incident,
    Brief,
    /// An incident's severity, status or commander changed, or it was acknowledged, merged or reopened.
    Update,
    /// A request waits for a person.
    Approval,
    /// A request was approved or rejected, or could not be carried out.
    Decision,
    /// A verdict on recovery, the return of a version that was rolled back, or an incident's resolution.
    Recovery,
    Test,
}

/// Which of the targets whose routes cover a notice get it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Audience {
    All,
    /// Those that have not heard of the incident, which an alert has now brought into their route.
    Newcomers,
    /// Those that have heard of it.
    Informed,
    /// Those that keep a message about it current.
    Threads,
}

#[derive(Debug, Serialize)]
pub struct Notice {
    /// The same in every try, so that a receiver can drop a repeat.
    pub id: i64,
    pub event: NoticeKind,
    pub time: Time,
    pub text: String,
    pub link: String,
    pub incident_id: Option<IncidentId>,
    /// The incident's service, those of its alerts, and those that a request would change.
    pub services: Vec<String>,
    pub environment: Option<String>,
    /// The incident's severity now.
    pub severity: Option<Severity>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runbook: Option<String>,
    #[serde(skip)]
    pub audience: Audience,
    /// Whether it must be seen also by those who no longer follow the incident.
    #[serde(skip)]
    pub is_urgent: bool,
    /// A brief's suspects, likeliest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspects: Option<Value>,
}

impl Notice {
    pub(super) fn new(event: NoticeKind, time: Time) -> Notice {
        Notice {
            id: 0,
            event,
            time,
            text: String::new(),
            link: String::new(),
            incident_id: None,
            services: Vec::new(),
            environment: None,
            severity: None,
            owner: None,
            runbook: None,
            audience: Audience::All,
            is_urgent: false,
            suspects: None,
        }
    }

    pub fn test(now: Time, origin: &str) -> Notice {
        Notice {
            text: "This is a test from Sitrep. Nothing is wrong.".to_owned(),
            link: origin.to_owned(),
            ..Notice::new(NoticeKind::Test, now)
        }
    }

    pub(super) fn add_services(&mut self, names: impl IntoIterator<Item = String>) {
        for name in names {
            if !self.services.contains(&name) {
                self.services.push(name);
            }
        }
    }
}

/// The notices that a target wants. An absent list allows all.
#[derive(Clone, Default)]
pub struct Route {
    pub events: Option<Vec<NoticeKind>>,
    pub services: Option<Vec<String>>,
    pub environments: Option<Vec<String>>,
    pub severities: Option<Vec<Severity>>,
}

/// What a notice does not have, such as the severity of a request outside any incident, rules no target out.
fn allows<T: PartialEq>(wanted: &Option<Vec<T>>, actual: &[T]) -> bool {
    match wanted {
        Some(wanted) if !actual.is_empty() => actual.iter().any(|it| wanted.contains(it)),
        _ => true,
    }
}

impl Route {
    pub fn wants_kind(&self, kind: NoticeKind) -> bool {
        allows(&self.events, &[kind])
    }

    /// Checks the notice's services, environment and severity.
    pub fn covers(&self, notice: &Notice) -> bool {
        allows(&self.services, &notice.services)
            && allows(&self.environments, notice.environment.as_slice())
            && allows(&self.severities, notice.severity.as_slice())
    }
}
