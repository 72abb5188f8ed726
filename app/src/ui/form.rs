//! Forms that write. They work before hydration, and without leaving the page after it.

use leptos::ev::SubmitEvent;
use leptos::html;
use leptos::prelude::*;
use leptos::server_fn::client::Client;
use leptos::server_fn::codec::PostUrl;
use leptos::server_fn::request::ClientReq;
use leptos::server_fn::{Http, ServerFn};
use leptos::task::spawn_local;
use serde::de::DeserializeOwned;
use sitrep_model::{Permission, Problem, next_page};
use wasm_bindgen::JsValue;
use web_sys::{FormData, HtmlFormElement};

use super::submission::{Submission, clear_when_online, hand_over_if_unread};
use crate::browser::{draft, requests};
use crate::codec::JsonReply;
use crate::reply::{Failure, Next, Reply};
use crate::state::{Notice, barred_from};

/// A server action, with the handling of its replies.
pub struct FormAction<S: ServerFn + 'static> {
    action: ServerAction<S>,
    submission: Submission,
}

impl<S: ServerFn> Clone for FormAction<S> {
    fn clone(&self) -> FormAction<S> {
        *self
    }
}

impl<S: ServerFn> Copy for FormAction<S> {}

impl<S> FormAction<S>
where
    S: ServerFn<Error = Failure> + Clone + Sync + 'static,
    S::Output: Reply + Sync,
{
    pub fn new() -> FormAction<S> {
        FormAction::on_success(|_| {})
    }

    /// Makes an action that also hands each successful reply to `handle`.
    pub fn on_success(handle: impl Fn(&S::Output) + 'static) -> FormAction<S> {
        let action = ServerAction::<S>::new();
        let submission = Submission::new();
        let reply = action.value();
        submission.follow(Box::new(move || {
            reply.track();
            let reply = reply.write_untracked().take()?;
            if let Ok(reply) = &reply {
                untrack(|| handle(reply));
            }
            Some(outcome_of(reply))
        }));
        submission.follow_after_unmount(Box::new(move || {
            let reply = action.value();
            Box::new(move || reply.write_untracked().take().map(outcome_of))
        }));
        FormAction { action, submission }
    }
}

fn outcome_of(reply: Result<impl Reply, Failure>) -> Result<Next, Problem> {
    reply
        .map(|reply| reply.next())
        .map_err(Failure::into_problem)
}

/// An `<ActionForm>` that sends once at a time, shows its error, and keeps what was typed until the server has taken it.
#[component]
pub fn Form<S>(
    action: FormAction<S>,
    #[prop(optional)] class: &'static str,
    /// For someone without this permission the form is disabled, and says why.
    #[prop(default = Permission::Read)]
    needs: Permission,
    /// For a form with fields, the name under which the tab keeps their contents. It shows its errors beside them.
    #[prop(optional, into)]
    draft: Option<String>,
    children: Children,
) -> impl IntoView
where
    S: ServerFn<Protocol = Http<PostUrl, JsonReply>, Error = Failure>,
    S: DeserializeOwned + Clone + Sync + 'static,
    S::Output: Sync,
    S::Client: Client<Failure>,
    <<S::Client as Client<Failure>>::Request as ClientReq<Failure>>::FormData: From<FormData>,
{
    let FormAction { action, submission } = action;
    let (parts, inside) = Parts::new(needs, draft, children);
    let node_ref = parts.node_ref;
    let form = view! {
        <ActionForm action node_ref>
            {inside}
        </ActionForm>
    };
    parts.attach(form.into_any(), class, submission)
}

/// A form for a route that is no server function, such as an upload.
#[component]
pub fn RouteForm(
    #[prop(into)] action: String,
    #[prop(optional)] class: &'static str,
    #[prop(default = Permission::Read)] needs: Permission,
    #[prop(optional, into)] draft: Option<String>,
    #[prop(optional)] has_file: bool,
    children: Children,
) -> impl IntoView {
    let submission = Submission::new();
    let (parts, inside) = Parts::new(needs, draft, children);
    let send = move |event: SubmitEvent| {
        if event.default_prevented() {
            return;
        }
        event.prevent_default();
        let form: HtmlFormElement = event_target(&event);
        let body = if has_file {
            FormData::new_with_form(&form).ok().map(JsValue::from)
        } else {
            requests::fields_of(&form).map(JsValue::from)
        };
        spawn_local(async move {
            let reply = requests::post(&requests::action_of(&form), body.unwrap_or_default()).await;
            submission.finish(match (Problem::in_result(&reply), next_page(&reply)) {
                (Some(problem), _) => Err(problem),
                (None, Some(url)) => Ok(Next::Reload(url.to_owned())),
                (None, None) => Ok(Next::Stay),
            });
        });
    };
    let enctype = has_file.then_some("multipart/form-data");
    let form = view! {
        <form method="post" action=action enctype=enctype node_ref=parts.node_ref on:submit=send>
            {inside}
        </form>
    };
    parts.attach(form.into_any(), class, submission)
}

/// What both kinds of form have.
struct Parts {
    node_ref: NodeRef<html::Form>,
    barred: Option<String>,
    draft: Option<String>,
    problem: RwSignal<Option<Problem>>,
}

impl Parts {
    /// Also returns what goes inside the form.
    fn new(needs: Permission, draft: Option<String>, children: Children) -> (Parts, AnyView) {
        let node_ref = NodeRef::<html::Form>::new();
        let barred = barred_from(needs);
        let mut inside = children();
        if barred.is_some() {
            inside = view! {
                <fieldset class="barred" disabled>
                    {inside}
                </fieldset>
            }
            .into_any();
        }
        let mut problem = Notice::get().0;
        if draft.is_some() {
            problem = RwSignal::new(None);
            node_ref.on_load(|form| draft::restore(&form));
            inside = (inside, view! { <ProblemText problem /> }).into_any();
        }
        let parts = Parts {
            node_ref,
            barred,
            draft,
            problem,
        };
        (parts, inside)
    }

    fn attach(self, form: AnyView, class: &'static str, submission: Submission) -> AnyView {
        let Parts {
            node_ref, problem, ..
        } = self;
        let edited = move |_| {
            if let Some(form) = node_ref.try_get_untracked().flatten() {
                draft::save(&form);
                problem.maybe_update(|problem| problem.take().is_some());
            }
        };
        let begin = move |event| submission.begin(&event, problem);
        let attributes = view! {
            <{..}
                class=class
                title=self.barred
                data-draft=self.draft
                on:input=edited
                on:submit:capture=begin
            />
        };
        form.add_any_attr(attributes).into_any()
    }
}

/// Shows an error where it happened, without covering anything.
#[component]
pub fn ProblemText(problem: RwSignal<Option<Problem>>) -> impl IntoView {
    clear_when_online(problem);
    hand_over_if_unread(problem);
    move || {
        let problem = problem.get()?;
        Some(view! {
            <p class="problem" role="alert">
                <strong>{format!("{}. ", problem.message.trim_end_matches('.'))}</strong>
                {problem.hint}
            </p>
        })
    }
}
