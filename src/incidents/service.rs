//! The rules for declaring and editing incidents, and for which incident a view is about.

use std::sync::Arc;

use sitrep_model::{
    Actor, Clock, EventBody, Found, HOUR, Incident, IncidentId, IncidentStatus, Person, Place,
    Problem, Result, Severity, Time, View, Window,
};

use super::subject::Subject;
use super::{merging, search, store};
use crate::events::{NewEvent, append};
use crate::telemetry::Telemetry;
use crate::workspace_db::WorkspaceDb;

pub struct Declaration {
    pub title: String,
    pub service: String,
    /// Without one it is the default.
    pub environment: Option<String>,
    pub severity: Severity,
    /// The default is now.
    pub from: Option<Time>,
    /// Absent while the incident goes on.
    pub to: Option<Time>,
}

pub enum IncidentEdit {
    Severity(Severity),
    Status(IncidentStatus),
    Commander(Option<Person>),
}

impl IncidentEdit {
    fn field(&self) -> &'static str {
        match self {
            IncidentEdit::Severity(_) => "severity",
            IncidentEdit::Status(_) => "status",
            IncidentEdit::Commander(_) => "commander",
        }
    }

    /// Returns the edited field of `incident`, as people read it.
    fn value_in(&self, incident: &Incident) -> String {
        match self {
            IncidentEdit::Severity(_) => incident.severity.name().to_owned(),
            IncidentEdit::Status(_) => incident.status.name(),
            IncidentEdit::Commander(_) => incident.commander_name().to_owned(),
        }
    }

    fn apply(&self, incident: Incident) -> Incident {
        match self {
            IncidentEdit::Severity(severity) => Incident {
                severity: *severity,
                ..incident
            },
            IncidentEdit::Status(status) => Incident {
                status: *status,
                ..incident
            },
            IncidentEdit::Commander(commander) => Incident {
                commander: commander.clone(),
                ..incident
            },
        }
    }
}

pub struct Incidents {
    pub(super) db: WorkspaceDb,
    pub(super) telemetry: Arc<Telemetry>,
    /// The one incident that can be opened in an incident file. The file knows of others only by name.
    only: Option<IncidentId>,
}

impl Incidents {
    pub(crate) fn new(
        db: WorkspaceDb,
        telemetry: Arc<Telemetry>,
        only: Option<IncidentId>,
    ) -> Incidents {
        Incidents {
            db,
            telemetry,
            only,
        }
    }

    /// Lists the incidents that can be opened, in the order of [`Incidents::list_referenced`].
    pub async fn list(&self) -> Result<Vec<Incident>> {
        let mut incidents = self.list_referenced().await?;
        incidents.retain(|incident| self.only.as_ref().is_none_or(|only| *only == incident.id));
        Ok(incidents)
    }

    /// Lists all incidents, also those that an incident file only names. Open ones come first, by severity and then
    /// newest first.
    pub(crate) async fn list_referenced(&self) -> Result<Vec<Incident>> {
        store::list(self.db.reader(), None).await
    }

    /// Lists the first of those.
    pub(crate) async fn first_referenced(&self, count: u32) -> Result<Vec<Incident>> {
        store::list(self.db.reader(), Some(count)).await
    }

    /// Lists those of [`Incidents::list`] that are not resolved.
    pub async fn list_open(&self) -> Result<Vec<Incident>> {
        let mut incidents = store::list_open(self.db.reader()).await?;
        incidents.retain(|incident| self.only.as_ref().is_none_or(|only| *only == incident.id));
        Ok(incidents)
    }

    /// Finds the incidents that a view asks for, and returns up to `limit` after those that it skips.
    pub async fn search(&self, view: &View, limit: usize) -> Result<Found<Incident>> {
        search::search(self.db.reader(), view, self.only.as_ref(), limit).await
    }

    /// Returns an incident that can be opened.
    pub async fn get(&self, id: &IncidentId) -> Result<Incident> {
        if let Some(only) = &self.only
            && only != id
        {
            return Err(Problem::not_found(
                format!("{id:?} is not in this incident file"),
                format!("It holds only {only}."),
            ));
        }
        self.get_referenced(id).await
    }

    /// Returns the incident that another record refers to, also if an incident file only names it.
    pub(crate) async fn get_referenced(&self, id: &IncidentId) -> Result<Incident> {
        if let Some(incident) = store::find(self.db.reader(), id).await? {
            return Ok(incident);
        }
        let incidents = self.first_referenced(10).await?;
        let known: Vec<&str> = incidents
            .iter()
            .map(|incident| incident.id.as_str())
            .collect();
        let hint = if known.is_empty() {
            "None has been declared yet.".to_owned()
        } else {
            format!("Incidents: {}.", known.join(", "))
        };
        Err(Problem::not_found(
            format!("There is no incident {id:?}"),
            hint,
        ))
    }

    /// Opens an incident as it is given, for the demo and the lab.
    pub(crate) async fn open(
        &self,
        clock: Clock,
        actor: &Actor,
        incident: Incident,
    ) -> Result<Incident> {
        let mut tx = self.db.write().await?;
        let incident = store::insert_incident(&mut tx, clock, actor, incident).await?;
        self.db.commit(tx).await?;
        Ok(incident)
    }

    pub async fn declare(
        &self,
        clock: Clock,
        person: &Person,
        declaration: Declaration,
    ) -> Result<Incident> {
        let now = clock.data_time;
        let environments = self.telemetry.environments().await?;
        let environment = environments.find(declaration.environment.as_deref())?;
        let service = self
            .telemetry
            .service(&environment, &declaration.service)
            .await?;
        let title = declaration.title.trim();
        if !(1..=Incident::MAX_TITLE).contains(&title.chars().count()) {
            return Err(Problem::invalid(
                format!("A title has 1 to {} characters", Incident::MAX_TITLE),
                "Say what is broken.",
            ));
        }
        let opened_at = declaration.from.unwrap_or(now);
        if opened_at > now {
            return Err(Problem::invalid(
                "An incident cannot start in the future",
                format!("Times are in UTC, and it is now {now}."),
            ));
        }
        if declaration.to.is_some_and(|to| to <= opened_at) {
            return Err(Problem::invalid(
                "An incident has to end after it starts",
                "Leave the end empty while it goes on.",
            ));
        }
        let incident = Incident {
            id: Incident::id_from(title),
            title: title.to_owned(),
            severity: declaration.severity,
            service: service.name,
            environment: environment.name,
            opened_at,
            ended_at: declaration.to.filter(|to| *to < now),
            status: IncidentStatus::Open,
            commander: None,
            merged_into: None,
        };
        self.open(clock, &Actor::Person(person.clone()), incident)
            .await
    }

    /// Changes one field. `seen` is the value that the editor saw: a late request must not undo a change made since.
    pub async fn edit(
        &self,
        clock: Clock,
        actor: &Actor,
        id: &IncidentId,
        edit: IncidentEdit,
        seen: Option<&str>,
    ) -> Result<Incident> {
        let known = self.get_referenced(id).await?;
        let mut tx = self.db.write().await?;
        let before = store::find(&mut *tx, id).await?.unwrap_or(known);
        let edited = edit.apply(before.clone());
        let field = edit.field();
        let from = edit.value_in(&before);
        let to = edit.value_in(&edited);
        if from == to {
            return Err(Problem::conflict(
                format!("This incident's {field} is already {to}"),
                "See its timeline.",
            ));
        }
        if seen.is_some_and(|seen| seen != from) {
            let message = format!("Someone has just changed the {field} to {from}");
            return Err(Problem::conflict(
                message,
                "Yours was not applied. Change it again if you still want to.",
            ));
        }
        if !edited.is_resolved() {
            merging::undo(&mut tx, clock, actor, &before).await?;
        }
        let edited = store::update(&mut tx, clock.data_time, &edited).await?;
        let body = match (before.is_resolved(), edited.is_resolved()) {
            (false, true) => EventBody::IncidentResolved,
            (true, false) => EventBody::IncidentReopened,
            _ => EventBody::IncidentEdited {
                field: field.to_owned(),
                from,
                to,
            },
        };
        append(
            &mut tx,
            clock,
            NewEvent {
                incident_id: Some(id),
                actor,
                body,
            },
        )
        .await?;
        self.db.commit(tx).await?;
        Ok(edited)
    }

    /// Works out a view's environment, incident, service and window. Pages and tools both ask here, so that they agree.
    pub async fn subject(&self, now: Time, view: &View) -> Result<Subject> {
        let environments = self.telemetry.environments().await?;
        let explored;
        let mut view = view;
        // A call from a dependency's page is about the same environment and window.
        if view.place.is_of_dependencies() {
            explored = View {
                place: Place::Explore,
                ..view.linked_to(view.tab)
            };
            view = &explored;
        }
        let on_its_page = |view: View, incident: Incident| {
            let environment = environments.of(incident.environment.as_deref());
            Subject::of_incident(now, view, environment, incident)
        };
        let overview_of = |incident: Incident| {
            on_its_page(View::at(Place::Incident(incident.id.clone())), incident)
        };
        match &view.place {
            Place::Incident(id) => return Ok(on_its_page(view.clone(), self.get(id).await?)),
            Place::Report(id) => return Ok(overview_of(self.get(id).await?)),
            _ => {}
        }
        let environment = environments.find(view.environment.as_deref())?;
        let service = match &view.place {
            Place::Service(name) => Some(self.telemetry.service(&environment, name).await?.name),
            _ => None,
        };
        let open = match self.only {
            Some(_) => self.list().await?,
            None => self.list_open().await?,
        };
        let (own, elsewhere): (Vec<_>, Vec<_>) = open
            .into_iter()
            .partition(|incident| environment.holds(incident));
        // Another environment's incident is the default only if the view asks for no environment and shows none.
        let is_undecided = view.environment.is_none() && !view.place.has_tabs();
        let incident = own
            .iter()
            .find(|incident| Some(&incident.service) == service.as_ref())
            .or(own.first())
            .or(elsewhere.first().filter(|_| is_undecided))
            .cloned();
        let view = match (&view.place, &incident) {
            (Place::Service(_) | Place::Explore, _) => view.clone(),
            (_, Some(incident)) => return Ok(overview_of(incident.clone())),
            (_, None) => View::at(Place::Explore),
        };
        Ok(Subject {
            chosen_window: view.chosen_window(now),
            view: View {
                environment: environment.name_in_url(),
                ..view
            },
            environment,
            incident,
            service,
            own_window: Window::ending(now, HOUR),
        })
    }
}
