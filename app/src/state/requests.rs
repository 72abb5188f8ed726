//! What this tab has to do with the requests at the gate.

use leptos::prelude::*;
use sitrep_model::ApprovalId;

use super::Navigator;

#[derive(Clone, Copy)]
pub struct Requests {
    pub waiting: RwSignal<usize>,
    /// The request that the person or their agent has just proposed here, which the dialog should show.
    pub proposed: RwSignal<Option<ApprovalId>>,
    /// The requests on which this tab's agent is waiting.
    pub awaited: RwSignal<Vec<ApprovalId>>,
    /// The request that the person has just approved on this page.
    pub approved: RwSignal<Option<ApprovalId>>,
    /// The dialog's form is answering an agent, and has to stay as it is.
    pub is_answering: RwSignal<bool>,
}

impl Requests {
    pub(super) fn provide() {
        let approved = RwSignal::new(None);
        let path = Navigator::get().path;
        Effect::new(move || {
            path.track();
            approved.maybe_update(|id| id.take().is_some());
        });
        provide_context(Requests {
            waiting: RwSignal::new(0),
            proposed: RwSignal::new(None),
            awaited: RwSignal::new(Vec::new()),
            approved,
            is_answering: RwSignal::new(false),
        });
    }

    pub fn get() -> Requests {
        expect_context()
    }
}
