//! The form of a waiting request. Each change of its target or scope becomes a revision at once.
//!
//! It is no `<ActionForm>`, as its fields are a WebMCP tool's parameters and its reply is that tool's result. Before
//! hydration it posts to the documented routes, and afterwards it calls the same server functions.

use std::time::Duration;

use js_sys::Date;
use leptos::ev::{Event, SubmitEvent};
use leptos::html;
use leptos::prelude::*;
use leptos::task::spawn_local;
use serde_json::json;
use sitrep_model::page::Request;
use sitrep_model::results::ProposalResult;
use sitrep_model::{ApprovalId, Plan, Problem};
use web_sys::{Element, HtmlFormElement};

use super::case::Case;
use super::decision::Decision;
use super::form_tool;
use super::functions::{approve_request, reject_request, revise_plan};
use super::refusal::Refusal;
use crate::browser::requests::fields_of;
use crate::browser::{draft, elements_in, focus, passkey, pointer, set_property, sleep};
use crate::reply::{Failure, Step};
use crate::state::{Live, Notice, Requests, session};
use crate::ui::{close_confirmations, memo};

/// An agent's fill changes the fields one by one, and only then says that it was an agent's.
const FILL_TAKES: Duration = Duration::from_millis(40);
const POLL_INTERVAL: Duration = Duration::from_millis(15);

#[derive(Clone, Copy)]
pub enum Shown {
    /// In the dialog, which this callback opens.
    Dialog(Callback<bool>),
    /// On a card, with the number of decided cards in its list. Each one more can move this card.
    Card(Signal<usize>),
}

/// What the form holds. A request for an action has only the note.
#[derive(Clone)]
struct Fields {
    to_version: Option<String>,
    scope: Option<Vec<String>>,
    note: Option<String>,
}

impl Fields {
    fn of(form: &HtmlFormElement) -> Option<Fields> {
        let fields = fields_of(form)?;
        let ticked = fields.get_all("scope");
        let ticked = ticked.iter().filter_map(|name| name.as_string());
        Some(Fields {
            to_version: fields.get("to_version"),
            scope: fields.has("has_scope").then(|| ticked.collect()),
            note: fields.get("note"),
        })
    }
}

/// The person's changes on their way to the server.
#[derive(Clone, Copy, Default)]
struct Edits {
    made: u32,
    saved: u32,
    /// The revision that this form last saved, which can be ahead of the one that it shows.
    revision: u32,
    /// When an agent last filled the form in, by the browser's clock.
    filled_at: f64,
}

impl Edits {
    fn is_saving(self) -> bool {
        self.made != self.saved
    }
}

/// Its tasks can outlive the form, so it holds nothing that ends with it but `problem`.
#[derive(Clone)]
struct Controller {
    id: ApprovalId,
    edits: ArcRwSignal<Edits>,
    problem: RwSignal<Option<Problem>>,
    live: Live,
    requests: Requests,
    notice: Notice,
}

impl Controller {
    fn edits(&self) -> Edits {
        self.edits.get_untracked()
    }

    fn show(&self, problem: Option<Problem>) {
        if let Some(unshown @ Some(_)) = self.problem.try_set(problem) {
            self.notice.0.set(unshown);
        }
    }

    /// Saves the form as a revision of the one that the person saw.
    async fn save(self, form: HtmlFormElement, seen: u32) {
        let changed_at = Date::now();
        let earlier = self.edits().made;
        self.edits.write().made += 1;
        sleep(FILL_TAKES).await;
        while self.edits().saved != earlier {
            sleep(POLL_INTERVAL).await;
        }
        let edits = self.edits();
        // A later change will save this one with its own.
        if edits.made == earlier + 1
            && let Some(fields) = Fields::of(&form)
        {
            let revision = Some(seen.max(edits.revision));
            let by_agent = edits.filled_at >= changed_at;
            let id = self.id.clone();
            let reply = revise_plan(
                id,
                revision,
                fields.to_version,
                fields.scope,
                None,
                by_agent,
            );
            match reply.await {
                Ok(ProposalResult::Rollback(saved)) => self.edits.write().revision = saved.revision,
                Ok(ProposalResult::Action(_)) => {}
                Err(failure) => self.show(Some(failure.into_problem())),
            }
            self.live.refresh();
        }
        self.edits.write().saved += 1;
    }

    /// Approves what was on screen at the click, or what the person's own last change made of it. Never a revision that
    /// came meanwhile.
    async fn approve(&self, fields: Fields, seen: u32) -> Result<ProposalResult, Problem> {
        while self.edits().is_saving() {
            sleep(POLL_INTERVAL).await;
        }
        let revision = Some(seen.max(self.edits().revision));
        let mut passkey = passkey::first_field().to_owned();
        loop {
            let Fields {
                to_version,
                scope,
                note,
            } = fields.clone();
            let id = self.id.clone();
            let step = approve_request(id, revision, to_version, scope, None, note, Some(passkey));
            match step.await.map_err(Failure::into_problem)? {
                Step::Prompt { passkey: prompt } => passkey = passkey::answer(&prompt).await?,
                Step::Done(result) => {
                    self.requests.approved.set(Some(self.id.clone()));
                    return Ok(result);
                }
            }
        }
    }

    fn submit(self, event: &SubmitEvent, seen: u32) {
        event.prevent_default();
        let form: HtmlFormElement = event_target(event);
        let Some(fields) = Fields::of(&form) else {
            return;
        };
        if form.has_attribute("aria-busy") {
            return;
        }
        let _ = form.set_attribute("aria-busy", "true");
        close_confirmations();
        self.show(None);
        // Now, as a draft that outlives its request counts as a reply that was never sent.
        draft::discard(&form);
        let route = event
            .submitter()
            .and_then(|button| button.get_attribute("formaction"));
        let rejects = route.is_some_and(|route| route.ends_with("/reject"));
        let answers_an_agent = form_tool::answers_an_agent(event);
        self.requests.is_answering.set(answers_an_agent);
        form_tool::respond(event, async move {
            let outcome = if rejects {
                let reply = reject_request(self.id.clone(), fields.note).await;
                reply.map_err(Failure::into_problem)
            } else {
                self.approve(fields, seen).await
            };
            let _ = form.remove_attribute("aria-busy");
            self.show(outcome.clone().err());
            // Later than the result, so that the form is still there when the browser takes it.
            let delay = if answers_an_agent {
                FILL_TAKES
            } else {
                Duration::ZERO
            };
            let release = move || {
                self.requests.is_answering.set(false);
                self.live.refresh();
            };
            set_timeout(release, delay);
            match outcome {
                Ok(result) => json!(result),
                Err(problem) => {
                    draft::save(&form);
                    problem.to_result()
                }
            }
        });
    }
}

/// Makes the fields show the plan. They are not bound to it, as they are ahead of it while a change is being saved.
fn show_plan(form: &Element, plan: &Plan) {
    for select in elements_in(form, "[name=to_version]") {
        set_property(&select, "value", &plan.to_version);
    }
    for checkbox in elements_in(form, "[name=scope]") {
        let service = checkbox.get_attribute("value").unwrap_or_default();
        set_property(&checkbox, "checked", plan.step(&service).is_some());
    }
}

/// Names the draft of the reply to a request.
pub fn reply_draft(id: &ApprovalId) -> String {
    format!("reply {id}")
}

fn was_changed_before_hydration(form: &Element) -> bool {
    elements_in(form, "select[name=to_version], [type=checkbox][name=scope]")
        .iter()
        .any(|field| draft::changed_value(field).is_some())
}

#[component]
pub fn PlanForm(request: Memo<Request>, shown: Shown) -> impl IntoView {
    let approval = memo(request, |request| request.approval.clone());
    let first = approval.get_untracked();
    let node_ref = NodeRef::<html::Form>::new();
    let problem = RwSignal::new(None);
    let controller = Controller {
        id: first.id.clone(),
        edits: ArcRwSignal::default(),
        problem,
        live: Live::get(),
        requests: Requests::get(),
        notice: Notice::get(),
    };
    let edits = RwSignal::from(controller.edits.clone());
    let revision = memo(approval, |approval| approval.revision);

    let saver = controller.clone();
    Effect::new(move |has_run: Option<bool>| {
        let approval = approval.get();
        let edits = edits.get();
        let (Some(form), Some(plan)) = (node_ref.get(), approval.plan().cloned()) else {
            return false;
        };
        if has_run != Some(true) && was_changed_before_hydration(&form) {
            spawn_local(saver.clone().save(form, approval.revision));
        } else if !edits.is_saving() && approval.revision >= edits.revision {
            // Later, so that a service or a version that has just been added has its field.
            queue_microtask(move || show_plan(&form, &plan));
        }
        true
    });
    // An error is about the plan as it was. A stale plan says why in its own notice.
    let state = memo(approval, |approval| (approval.revision, approval.status()));
    Effect::watch(
        move || state.get(),
        move |_, _, _| problem.update(|problem| drop(problem.take_if(|it| !is_conflict(it)))),
        false,
    );
    let others_revision = Memo::new(move |last: Option<&u32>| {
        let edits = edits.get();
        let current = revision.get();
        match last {
            Some(last) if edits.is_saving() || edits.revision >= current => *last,
            _ => current,
        }
    });
    let filled_at = Memo::new(move |_| edits.read().filled_at);
    let settling = pointer::settling(move || {
        let decided = match shown {
            Shown::Card(decided) => decided.get(),
            Shown::Dialog(_) => 0,
        };
        (others_revision.get(), filled_at.get(), decided)
    });

    let me = session().member.clone();
    let is_fillable =
        first.plan().is_some() && me.is_some_and(|me| first.ensure_may_approve(&me).is_ok());
    node_ref.on_load(move |form| {
        draft::restore(&form);
        if let Shown::Dialog(set_open) = shown
            && is_fillable
        {
            let filled = Element::from(form.clone());
            form_tool::offer(&form, move || {
                edits.write().filled_at = Date::now();
                set_open.run(true);
                // The browser has put the focus on a button, which a stray Enter would press.
                elements_in(&filled, ".case")
                    .iter()
                    .for_each(focus::move_to);
            });
        }
    });

    let saver = controller.clone();
    let changed = move |event: Event| {
        let name = event_target::<Element>(&event).get_attribute("name");
        // A field with typed text also reports a change as it is removed, when the form's signals have ended.
        if let Some(form) = node_ref.try_get_untracked().flatten()
            && matches!(name.as_deref(), Some("scope" | "to_version"))
        {
            problem.set(None);
            spawn_local(saver.clone().save(form, revision.get_untracked()));
        }
    };
    let typed = move |_| {
        if let Some(form) = node_ref.get_untracked() {
            draft::save(&form);
        }
    };
    let submit = move |event| controller.clone().submit(&event, revision.get_untracked());
    view! {
        <Refusal request />
        <form
            class="plan"
            method="post"
            autocomplete="off"
            action=format!("/api/approvals/{}/approve", first.id)
            data-draft=reply_draft(&first.id)
            node_ref=node_ref
            on:change=changed
            on:input=typed
            on:submit=submit
        >
            <input type="hidden" name="revision" value=move || revision.get() />
            <Case request is_editable=true />
            <Decision approval in_dialog=matches!(shown, Shown::Dialog(_)) problem settling />
        </form>
    }
}

/// A conflict says that the plan changed under the person, which the change itself must not take away.
fn is_conflict(problem: &Problem) -> bool {
    problem.code == sitrep_model::ErrorCode::Conflict
}
