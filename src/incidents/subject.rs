//! What a view is about.

use sitrep_model::{ALL_SERVICES, Environment, Incident, Place, Time, View, Window};

#[derive(Clone, Debug)]
pub struct Subject {
    /// A view of a workspace: the one given, or the one that a caller outside any workspace is taken to.
    pub view: View,
    /// The page's own incident, or else the one that calls and notes are filed under.
    pub incident: Option<Incident>,
    pub environment: Environment,
    /// The subject's own service.
    pub service: Option<String>,
    /// The window that the view selects or follows, if it does either.
    pub chosen_window: Option<Window>,
    /// The window when none is selected.
    pub own_window: Window,
}

impl Subject {
    /// Makes the subject of a view of that incident's page.
    pub fn of_incident(
        now: Time,
        view: View,
        environment: Environment,
        incident: Incident,
    ) -> Subject {
        Subject {
            chosen_window: view.chosen_window(now),
            view: View {
                environment: None,
                ..view
            },
            environment,
            service: Some(incident.service.clone()),
            own_window: incident.window(now),
            incident: Some(incident),
        }
    }

    pub fn window(&self) -> Window {
        self.chosen_window.unwrap_or(self.own_window)
    }

    /// Returns the service that the tabs are narrowed to.
    pub fn shown_service(&self) -> Option<&str> {
        self.view
            .service
            .as_deref()
            .or(self.service.as_deref())
            .filter(|service| *service != ALL_SERVICES)
    }

    /// Returns the page's own incident, as opposed to one that is merely open elsewhere.
    pub fn own_incident(&self) -> Option<&Incident> {
        match self.view.place {
            Place::Incident(_) => self.incident.as_ref(),
            _ => None,
        }
    }
}
