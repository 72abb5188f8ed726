use crate::{Actor, Time, in_environment};

/// For a while, a service's new alerts open and join no incident.
#[derive(Clone, Debug, PartialEq)]
pub struct Silence {
    pub id: String,
    pub service: String,
    pub environment: Option<String>,
    /// The name of one alert, or the id of a rule or an objective. Without it, all of the service's alerts are silenced.
    pub alert: Option<String>,
    pub reason: String,
    pub by: Actor,
    pub until: Time,
}

impl Silence {
    /// Names what is silenced, for the middle of a sentence.
    pub fn scope(&self) -> String {
        let service = self.service.clone() + &in_environment(self.environment.as_deref());
        match &self.alert {
            Some(alert) => format!("{alert} on {service}"),
            None => format!("all alerts of {service}"),
        }
    }
}
