//! Which waiting request the dialog shows. It never changes from one to another by itself.

use sitrep_model::page::{Investigation, Request};
use sitrep_model::{ApprovalId, ApprovalStatus, Event, EventBody, PersonId, Place};

/// A waiting request, as far as it matters to the choice.
pub struct Candidate {
    id: ApprovalId,
    is_of_page: bool,
    is_own: bool,
    /// It was already waiting when the request whose outcome the panel shows was approved.
    was_passed_over: bool,
}

/// Returns where in the activity a request last took this status.
fn position(activity: &[Event], id: &ApprovalId, wanted: ApprovalStatus) -> Option<usize> {
    activity.iter().rposition(|event| match &event.body {
        EventBody::ApprovalChanged {
            approval_id,
            status,
            ..
        } => approval_id == id && *status == wanted,
        EventBody::ActionChanged(action) => action.approval_id == *id && action.status == wanted,
        _ => false,
    })
}

fn is_of_page(request: &Request, investigation: &Investigation) -> bool {
    let approval = &request.approval;
    let changes = |service: &str| approval.plan().is_some_and(|it| it.step(service).is_some());
    match (&investigation.place, &approval.incident_id) {
        (Place::Incident(id) | Place::Report(id), Some(own)) => {
            id == own
                || request
                    .incident
                    .as_ref()
                    .is_some_and(|whole| whole.id == *id)
        }
        (Place::Incident(_), None) => {
            let incident = investigation.incident.as_ref();
            incident.is_some_and(|incident| changes(&incident.service))
        }
        (Place::Service(name), _) => changes(name),
        _ => false,
    }
}

/// Lists the waiting requests, oldest first. The approvals pages show them in full, and get no dialog.
pub fn candidates(investigation: &Investigation, me: Option<PersonId>) -> Vec<Candidate> {
    if matches!(investigation.place, Place::Approvals | Place::Approval(_)) {
        return Vec::new();
    }
    let activity = &investigation.activity;
    let latest = investigation.latest.as_ref();
    let approved = latest.and_then(|it| position(activity, &it.id, ApprovalStatus::Approved));
    let candidate = |request: &Request| {
        let proposed = position(activity, &request.approval.id, ApprovalStatus::Pending);
        let proposer = request.approval.proposed_by.person();
        Candidate {
            id: request.approval.id.clone(),
            is_of_page: is_of_page(request, investigation),
            is_own: proposer.is_some_and(|person| Some(person.id) == me),
            was_passed_over: proposed.is_some() && proposed < approved,
        }
    };
    investigation.pending.iter().map(candidate).collect()
}

/// Picks the page's request before any other, the person's own newest before the rest, and of those the oldest.
fn best<'a>(among: impl Iterator<Item = &'a Candidate>) -> Option<&'a Candidate> {
    let relevant: Vec<_> = among.filter(|it| it.is_of_page || it.is_own).collect();
    let own_here = relevant.iter().rfind(|it| it.is_of_page && it.is_own);
    let here = relevant.iter().find(|it| it.is_of_page);
    own_here.or(here).or(relevant.last()).copied()
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    pub shown: Option<ApprovalId>,
    pub is_open: bool,
    /// The person asked for the one shown, so it stays while they follow its evidence to other pages.
    is_picked: bool,
    page: Option<Place>,
    /// The requests that have had their chance to open the dialog on this page.
    seen: Vec<ApprovalId>,
}

impl Selection {
    pub fn pick(&mut self, id: ApprovalId) {
        self.shown = Some(id);
        self.is_open = true;
        self.is_picked = true;
    }

    pub fn update(&mut self, page: &Place, waiting: &[Candidate]) {
        let current = waiting
            .iter()
            .find(|it| Some(&it.id) == self.shown.as_ref());
        let next = if self.page.as_ref() != Some(page) {
            // Its Approve would take the place of the outcome that the person has come back for.
            let best = best(waiting.iter().filter(|it| !it.was_passed_over));
            let page_has_one = best.is_some_and(|it| it.is_of_page);
            let stays =
                |it: &&Candidate| it.is_of_page || !page_has_one && (it.is_own || self.is_picked);
            current.filter(stays).or(best)
        } else if current.is_some() && self.is_open {
            current
        } else if current.is_none() && self.is_open {
            // It has just been decided, and the pointer may still be where its buttons were.
            None
        } else {
            best(waiting.iter().filter(|it| !self.seen.contains(&it.id))).or(current)
        };
        let next = next.map(|it| it.id.clone());
        if next != self.shown {
            self.is_open = next.is_some();
            self.is_picked = false;
            self.shown = next;
        }
        self.page = Some(page.clone());
        self.seen = waiting.iter().map(|it| it.id.clone()).collect();
    }
}
