//! One form on its way to the server, and what the page does with the answer.

use std::time::Duration;

use js_sys::Date;
use leptos::ev::SubmitEvent;
use leptos::prelude::*;
use leptos::task::spawn_local;
use send_wrapper::SendWrapper;
use serde_json::Value;
use sitrep_model::{ErrorCode, Problem};
use web_sys::{HtmlElement, HtmlFormElement};

use super::close_confirmations;
use crate::browser::requests::fields_of;
use crate::browser::{draft, elements_in, passkey, set_property, sleep};
use crate::reply::Next;
use crate::state::{Connection, Live, Navigator, Notice};

const READ_AFTER_MS: f64 = 1500.0;
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Takes the outcome of a form, once it has come.
type TakeOutcome = Box<dyn Fn() -> Option<Result<Next, Problem>>>;

#[derive(Clone)]
struct Sent {
    form: HtmlFormElement,
    button: Option<HtmlElement>,
    contents: String,
    /// The address that the tab showed.
    url: String,
    /// Where an error is shown.
    problem: RwSignal<Option<Problem>>,
}

#[derive(Clone, Copy)]
pub struct Submission {
    sent: StoredValue<Option<SendWrapper<Sent>>>,
    /// The form is being submitted again, with the answer to a passkey prompt.
    is_resending: StoredValue<bool>,
    navigator: Navigator,
    live: Live,
    notice: Notice,
}

/// Returns what the person has typed or chosen, without the hidden fields that a live update may change.
fn typed(form: &HtmlFormElement) -> String {
    let Some(fields) = fields_of(form) else {
        return String::new();
    };
    for hidden in elements_in(form, "[type=hidden]") {
        fields.delete(&hidden.get_attribute("name").unwrap_or_default());
    }
    fields.to_string().into()
}

fn set_passkey(form: &HtmlFormElement, value: &str) {
    for field in elements_in(form, "[name=passkey]") {
        set_property(&field, "value", value);
    }
}

fn page_changed() -> Problem {
    Problem::conflict(
        "The page changed while your passkey was asked for",
        "Nothing was done. Try again.",
    )
}

impl Submission {
    pub fn new() -> Submission {
        Submission {
            sent: StoredValue::new(None),
            is_resending: StoredValue::new(false),
            navigator: Navigator::get(),
            live: Live::get(),
            notice: Notice::get(),
        }
    }

    /// Notes that a form is being sent. It stops the event if one is on its way already.
    pub fn begin(self, event: &SubmitEvent, problem: RwSignal<Option<Problem>>) {
        if self.is_resending.get_value() {
            return;
        }
        if self.sent.read_value().is_some() {
            return event.prevent_default();
        }
        let form: HtmlFormElement = event_target(event);
        close_confirmations();
        problem.set(None);
        self.notice.0.set(None);
        set_passkey(&form, passkey::first_field());
        let _ = form.set_attribute("aria-busy", "true");
        self.sent.set_value(Some(SendWrapper::new(Sent {
            button: event.submitter(),
            contents: typed(&form),
            url: self.navigator.url.get_untracked(),
            problem,
            form,
        })));
    }

    /// Finishes with each outcome that comes while the form's component is mounted.
    pub fn follow(self, take: TakeOutcome) {
        Effect::new(move || {
            if let Some(outcome) = take() {
                untrack(|| self.finish(outcome));
            }
        });
    }

    /// Waits for the outcome if the person leaves before it comes, so that an error is seen and a sent draft ends.
    pub fn follow_after_unmount(self, listen: Box<dyn Fn() -> TakeOutcome + Send + Sync>) {
        on_cleanup(move || {
            let Some(sent) = self.sent.try_get_value().flatten() else {
                return;
            };
            let owner = Owner::default();
            let take = owner.with(listen);
            spawn_local(async move {
                let outcome = loop {
                    match take() {
                        Some(Ok(Next::Passkey(_))) => break Err(page_changed()),
                        Some(outcome) => break outcome,
                        None => sleep(POLL_INTERVAL).await,
                    }
                };
                self.conclude(sent.take(), outcome);
                owner.cleanup();
            });
        });
    }

    pub fn finish(self, outcome: Result<Next, Problem>) {
        let Some(sent) = self.sent.try_get_value().flatten() else {
            return;
        };
        let sent = sent.take();
        if let Ok(Next::Passkey(prompt)) = outcome {
            return spawn_local(self.resend_with_passkey(sent, prompt));
        }
        self.sent.set_value(None);
        self.conclude(sent, outcome);
    }

    fn conclude(self, sent: Sent, outcome: Result<Next, Problem>) {
        let _ = sent.form.remove_attribute("aria-busy");
        match outcome {
            Ok(next) => self.succeed(&sent, next),
            // The form can have gone meanwhile, and its error must still be seen.
            Err(problem) => {
                if let Some(unshown) = sent.problem.try_set(Some(problem)) {
                    self.notice.0.set(unshown);
                }
            }
        }
        self.live.refresh();
    }

    /// A reply that comes late must not undo what the person has typed since, or where they have gone.
    fn succeed(self, sent: &Sent, next: Next) {
        if typed(&sent.form) == sent.contents {
            sent.form.reset();
            draft::discard(&sent.form);
        }
        match next {
            Next::Reload(url) => drop(location().assign(&url)),
            Next::Open(url) if self.navigator.shows(&sent.url) => self.navigator.go(url),
            _ => {}
        }
    }

    async fn resend_with_passkey(self, sent: Sent, prompt: Value) {
        match passkey::answer(&prompt).await {
            Ok(answer) if sent.form.is_connected() => {
                set_passkey(&sent.form, &answer);
                self.is_resending.set_value(true);
                let button = sent.button.filter(|button| button.is_connected());
                let _ = sent.form.request_submit_with_submitter(button.as_ref());
                self.is_resending.set_value(false);
            }
            Ok(_) => self.finish(Err(page_changed())),
            Err(problem) => self.finish(Err(problem)),
        }
    }
}

/// Takes away an error about the connection once that is back.
pub fn clear_when_online(problem: RwSignal<Option<Problem>>) {
    let connection = Live::get().connection;
    Effect::new(move || {
        // The connection is followed only while there is such an error, as most forms never have one.
        let code = problem.read().as_ref().map(|problem| problem.code);
        if !matches!(
            code,
            Some(ErrorCode::Unavailable | ErrorCode::Unauthenticated)
        ) {
            return;
        }
        let clear = move |now: &Connection, _: Option<&Connection>, _| {
            if *now == Connection::Online {
                problem.set(None);
            }
        };
        Effect::watch(move || connection.get(), clear, false);
    });
}

/// Moves an error to the notice bar if its form goes before anyone can have read it, as when someone else decided first.
pub fn hand_over_if_unread(problem: RwSignal<Option<Problem>>) {
    let Notice(notice) = Notice::get();
    let shown_at = StoredValue::new(0.0);
    Effect::new(move || {
        problem.track();
        shown_at.set_value(Date::now());
    });
    on_cleanup(move || {
        if let Some(problem) = problem.try_get_untracked().flatten()
            && let Some(shown_at) = shown_at.try_get_value()
            && Date::now() - shown_at < READ_AFTER_MS
        {
            notice.try_set(Some(problem));
        }
    });
}
