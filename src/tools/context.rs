//! What a call takes from where it was made: its incident, its window and the page to move.

use std::sync::{Arc, OnceLock};

use sitrep_model::{
    ALL_SERVICES, ApprovalId, Clock, Descriptor, Environment, ErrorCode, GivenTime, HOUR, Incident,
    IncidentId, Place, Problem, Result, Service, Signal, Tab, TimeDelta, View, Window,
};

use super::caller::Caller;
use super::figures::whole_seconds;
use super::listing::{Availability, Listings};
use crate::incidents::Subject;
use crate::sitrep::Sitrep;

/// A window that a call names.
#[derive(Clone, Copy)]
pub struct Chosen {
    pub window: Window,
    /// Its length, if it was given as one that ends now. The page then goes on following the clock.
    last: Option<TimeDelta>,
}

impl Chosen {
    pub fn shown_in(self, view: View) -> View {
        View {
            window: self.last.is_none().then_some(self.window),
            last: self.last,
            ..view
        }
    }
}

#[derive(Clone)]
pub struct Context {
    pub sitrep: Arc<Sitrep>,
    pub clock: Clock,
    pub caller: Caller,
    pub subject: Subject,
    listings: &'static Listings,
    request_id: OnceLock<ApprovalId>,
}

impl Context {
    pub async fn new(
        sitrep: Arc<Sitrep>,
        clock: Clock,
        caller: Caller,
        listings: &'static Listings,
    ) -> Result<Context> {
        let mut page = caller.page.clone().unwrap_or_default();
        // A call from a dashboard is about the board's range and environment.
        if matches!(
            page.place,
            Place::Dashboard(_) | Place::DashboardProposal(_)
        ) {
            page = View {
                environment: page.environment,
                window: page.window,
                last: page.last,
                ..View::at(Place::Explore)
            };
        }
        let subject = match sitrep.incidents.subject(clock.data_time, &page).await {
            // A caller whose page shows "not found" is treated as one without a page.
            Err(problem) if problem.code == ErrorCode::NotFound => {
                sitrep
                    .incidents
                    .subject(clock.data_time, &View::default())
                    .await?
            }
            other => other?,
        };
        Ok(Context {
            sitrep,
            clock,
            caller,
            subject,
            listings,
            request_id: OnceLock::new(),
        })
    }

    pub fn environment(&self) -> &Environment {
        &self.subject.environment
    }

    /// Moves the call to the environment that its arguments name, by itself or through an incident.
    pub async fn enter(
        &mut self,
        name: Option<&str>,
        incident_id: Option<&IncidentId>,
    ) -> Result<()> {
        if name.is_none() && incident_id.is_none() {
            return Ok(());
        }
        let environments = self.sitrep.telemetry.environments().await?;
        let mut wanted = name.map(|name| environments.find(Some(name))).transpose()?;
        // The tool itself reports an incident that does not exist.
        if let Some(id) = incident_id
            && let Ok(incident) = self.sitrep.incidents.get_referenced(id).await
        {
            let own = environments.of(incident.environment.as_deref());
            if wanted.is_some_and(|wanted| wanted.name != own.name) {
                return Err(Problem::invalid(
                    format!("The incident {id} is in the environment {}", own.label()),
                    "Leave environment out.",
                ));
            }
            wanted = Some(own);
        }
        match wanted {
            Some(environment) => self.move_to(&environment).await,
            None => Ok(()),
        }
    }

    /// Takes another environment's default incident and window. A window that was selected in the page stays.
    pub async fn move_to(&mut self, environment: &Environment) -> Result<()> {
        if environment.name == self.environment().name {
            return Ok(());
        }
        let view = View {
            environment: Some(environment.label().to_owned()),
            ..View::default()
        };
        let View { window, last, .. } = self.subject.view;
        let chosen_window = self.subject.chosen_window;
        self.subject = self
            .sitrep
            .incidents
            .subject(self.clock.data_time, &view)
            .await?;
        self.subject.view.window = window;
        self.subject.view.last = last;
        self.subject.chosen_window = chosen_window;
        self.caller.page = None;
        Ok(())
    }

    pub async fn service(&self, name: &str) -> Result<Service> {
        self.sitrep
            .telemetry
            .service(self.environment(), name)
            .await
    }

    /// Ties the call to a request at the gate, so that the audit finds the call by that request however the call ends.
    pub fn link_request(&self, id: &ApprovalId) {
        self.request_id.get_or_init(|| id.clone());
    }

    pub fn request_id(&self) -> Option<&ApprovalId> {
        self.request_id.get()
    }

    /// Returns the tools that are offered to the caller now.
    pub async fn offered_tools(&self) -> Result<Vec<Descriptor>> {
        let page = self.caller.page.as_ref().map(|page| &page.place);
        self.listings
            .offered_at(&self.sitrep, self.caller.rights, page)
            .await
    }

    /// Tells a caller whose page does not offer the tools for dashboards and alerts how to get them.
    pub fn way_to_monitoring(&self) -> Option<String> {
        let page = self.caller.page.as_ref()?;
        let tools = (self.listings).allowed(Availability::WithMonitoring, self.caller.rights);
        let names = Vec::from_iter(tools.into_iter().map(|tool| tool.name)).join(", ");
        (!page.place.is_of_monitoring() && !names.is_empty())
            .then(|| format!("Opening /dashboards or /alerts in this tab adds {names}."))
    }

    /// Returns the window that the arguments name, if they name one. An end that is left out comes from the page's window.
    pub fn chosen_window(
        &self,
        from: Option<GivenTime>,
        to: Option<GivenTime>,
    ) -> Result<Option<Chosen>> {
        self.chosen_beside(self.subject.window(), from, to)
    }

    /// Does the same with another window than the page's.
    pub fn chosen_beside(
        &self,
        selected: Window,
        from: Option<GivenTime>,
        to: Option<GivenTime>,
    ) -> Result<Option<Chosen>> {
        let now = self.clock.data_time;
        let last = match (from, to) {
            (Some(GivenTime::Ago(length)), None | Some(GivenTime::NOW)) => Some(length),
            _ => None,
        };
        let to = last.map_or(to, |_| Some(GivenTime::NOW));
        let window = match (from.map(|it| it.resolve(now)), to.map(|it| it.resolve(now))) {
            (None, None) => return Ok(None),
            (Some(from), Some(to)) => Window { from, to },
            (Some(from), None) => Window {
                from,
                to: if from < selected.to { selected.to } else { now },
            },
            (None, Some(to)) => Window {
                from: if selected.from < to {
                    selected.from
                } else {
                    to - HOUR
                },
                to,
            },
        };
        if window.from >= window.to {
            let message = format!(
                "The window is empty: {} is not before {}",
                window.from, window.to
            );
            return Err(Problem::invalid(message, format!("It is now {now}.")));
        }
        Ok(Some(Chosen { window, last }))
    }

    /// Returns the window that a query covers: the chosen one, or else the page's.
    pub fn query_window(&self, chosen: Option<Chosen>) -> Window {
        chosen.map_or(self.subject.window(), |chosen| chosen.window)
    }

    /// Returns the view that shows a query on `tab`. A window that nobody chose stays out of it, and so follows the clock.
    pub fn focus(&self, tab: Tab, service: Option<&str>, chosen: Option<Chosen>) -> View {
        let is_own_service = service == self.subject.service.as_deref();
        let view = View {
            service: (!is_own_service).then(|| service.unwrap_or(ALL_SERVICES).to_owned()),
            ..self.subject.view.on_tab(tab)
        };
        match chosen {
            Some(chosen) => chosen.shown_in(view),
            None => view,
        }
    }

    /// Returns the absolute URL of a page.
    pub fn url_of(&self, place: &Place) -> String {
        format!("{}{}", self.sitrep.origin, place.path())
    }

    /// Returns the name of the source that answers for a signal.
    pub fn source_of(&self, signal: Signal) -> &'static str {
        self.sitrep.telemetry.sources().name_for(signal)
    }

    /// Returns the id of the default incident: the page's, or else the most severe open one.
    pub fn incident_id(&self) -> Option<&IncidentId> {
        self.subject.incident.as_ref().map(|incident| &incident.id)
    }

    /// Returns the incident that the caller's page shows, if the caller has a page.
    pub fn page_incident(&self) -> Option<&Incident> {
        self.caller.page.as_ref().and(self.subject.own_incident())
    }

    /// Returns the incident with that id, or else the default incident.
    pub async fn incident(&self, id: Option<&IncidentId>) -> Result<Incident> {
        match id {
            Some(id) => self.sitrep.incidents.get(id).await,
            None => self.subject.incident.clone().ok_or_else(|| {
                Problem::not_found(
                    "No incident is open",
                    "A person can declare one on the Incidents page. For a past one, give its incident_id.",
                )
            }),
        }
    }

    /// Finds the service that a search is for, if it names one. It fails on an unknown or ambiguous one.
    pub async fn searched_service(&self, given: Option<&str>) -> Result<Option<Service>> {
        match given {
            Some(name) => self.service(name).await.map(Some),
            None => Ok(None),
        }
    }

    /// Explains why a query found nothing in `window`. `otherwise` is the reason if telemetry is stored for that window.
    pub async fn empty_hint(
        &self,
        service: Option<&str>,
        window: Window,
        otherwise: &str,
    ) -> Result<String> {
        let all_dates = self
            .sitrep
            .telemetry
            .stored_dates(self.environment())
            .await?;
        let dates = match service {
            Some(name) => self.service(name).await?.dates(),
            None => all_dates,
        };
        let Some(dates) = dates else {
            let sender = service
                .map(|name| format!(" from {name}"))
                .unwrap_or_default();
            return Ok(format!("No telemetry has arrived{sender} yet."));
        };
        let Window { from, to } = whole_seconds(dates);
        if dates.overlaps(window) {
            return Ok(format!(
                "{otherwise} Telemetry is stored from {from} to {to}."
            ));
        }
        let others_reported = all_dates.is_some_and(|all| all.overlaps(window));
        Ok(match service {
            Some(name) if others_reported => {
                format!(
                    "{name} reported nothing in that window, though others did. Its telemetry runs from {from} to {to}."
                )
            }
            _ => format!(
                "That window is outside the stored telemetry, which runs from {from} to {to}."
            ),
        })
    }
}
