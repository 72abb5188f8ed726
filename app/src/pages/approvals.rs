//! The queue of requests, and one request by itself.

use std::time::Duration;

use leptos::prelude::*;
use sitrep_model::page::{Queue, Request};
use sitrep_model::{Approval, ApprovalStatus, Place, Time, format};

use super::functions::{load_queue, load_request};
use crate::browser::{bring_into_view, find};
use crate::plan::{Case, Countdown, Outcome, PlanForm, Shown, title, verdict};
use crate::state::zone;
use crate::ui::{
    Card, Empty, Page, PageHead, Rows, memo, severity_badge, status_badge, time, use_page,
};

#[component]
pub fn QueuePage() -> impl IntoView {
    view! {
        <Page read=use_page(load_queue) title=|_| "Approvals".to_owned() let:queue>
            <Requests queue />
        </Page>
    }
}

/// Brings the cards up to date. One that has been decided keeps its place, so that the next does not slide under the
/// pointer and its outcome stays in sight.
fn updated_cards(shown: &[Request], queue: &Queue) -> Vec<Request> {
    let mut cards = Vec::new();
    for card in shown {
        let id = &card.approval.id;
        if let Some(waiting) = queue.waiting.iter().find(|it| it.approval.id == *id) {
            cards.push(waiting.clone());
        } else if let Some(approval) = queue.decided.iter().find(|it| it.id == *id) {
            cards.push(Request {
                approval: approval.clone(),
                ..card.clone()
            });
        }
    }
    for request in &queue.waiting {
        if shown.iter().all(|it| it.approval.id != request.approval.id) {
            cards.push(request.clone());
        }
    }
    cards
}

#[component]
fn Requests(queue: Memo<Queue>) -> impl IntoView {
    let title = memo(queue, |queue| match queue.waiting.len() {
        0 => "Nothing waits for approval".to_owned(),
        count => format!("{} waiting", format::count(count, "request")),
    });
    let cards = Memo::new(move |shown: Option<&Vec<Request>>| {
        updated_cards(shown.map_or(&[], Vec::as_slice), &queue.read())
    });
    let running = move || {
        let cards = cards.read();
        let has_card = |approval: &Approval| cards.iter().any(|it| it.approval.id == approval.id);
        let mut running = queue.read().decided.clone();
        running.retain(|approval| {
            let needs_attention =
                approval.status().is_open() || !approval.paused_steps().is_empty();
            needs_attention && !has_card(approval)
        });
        running
    };
    let decided = Memo::new(move |_| {
        let is_decided = |card: &&Request| !card.approval.status().is_undecided();
        cards.read().iter().filter(is_decided).count()
    });
    let audit_log = view! { <a href="/audit?topic=approvals">"In the audit log"</a> };
    view! {
        <div class="page">
            <PageHead title />
            <Rows each=move || cards.get() key=|it| it.approval.id.to_string() let:request>
                <RequestCard request keeps_case=false decided_cards=decided />
            </Rows>
            <Rows each=running key=|approval| approval.id.to_string() let:approval>
                <Outcome approval />
            </Rows>
            <Card heading="Earlier" aside=audit_log.into_any()>
                {move || earlier(&queue.read())}
            </Card>
        </div>
    }
}

fn earlier(queue: &Queue) -> AnyView {
    let finished = queue.decided.iter().filter(|it| !it.status().is_open());
    let rows: Vec<_> = finished.map(|it| past_row(it, queue.wall)).collect();
    if rows.is_empty() {
        return view! {
            <Empty heading="No decisions yet">
                "When a person or an agent proposes a change, it waits here until someone decides."
            </Empty>
        }
        .into_any();
    }
    rows.into_any()
}

fn past_row(approval: &Approval, now: Time) -> AnyView {
    let decision = approval.state.decision();
    let mut people = format!("{} · proposed by {}", approval.id, approval.proposed_by);
    if let Some(decision) = decision {
        people += &format!(", decided by {}", decision.by.name);
    }
    let ended_at = match decision {
        Some(decision) => Some(decision.at),
        None if approval.status() == ApprovalStatus::Expired => Some(approval.expires_at),
        None => approval.state.sent_at(),
    };
    let result = if approval.status().is_approved() {
        let (word, class) = verdict(approval);
        view! { <span class=format!("tag verdict {class}")>{word}</span> }.into_any()
    } else {
        status_badge(approval.status())
    };
    view! {
        <a class="row past-request" href=Place::Approval(approval.id.clone()).path()>
            <span class="what">
                <strong>{format::capitalised(&approval.verb_phrase())}</strong>
                <span class="muted">{people}</span>
            </span>
            <span class="when">
                <span>{result}</span>
                <span class="muted">{ended_at.map(|at| time(at, zone().at(at, now)))}</span>
            </span>
        </a>
    }
    .into_any()
}

fn request_heading(request: &Request) -> String {
    let approval = &request.approval;
    let heading = match approval.action() {
        _ if approval.status().is_undecided() => "Review this request",
        Some(call) if !call.needs_approval => "This action needed no approval",
        _ => "This request is decided",
    };
    heading.to_owned()
}

#[component]
pub fn RequestPage() -> impl IntoView {
    view! {
        <Page read=use_page(load_request) title=|request| title(&request.approval) let:request>
            <div class="page">
                <PageHead title=memo(request, request_heading) />
                <RequestCard request keeps_case=true />
            </div>
        </Page>
    }
}

/// `keeps_case` says whether the plan is still shown once it has been decided.
#[component]
fn RequestCard(
    request: Memo<Request>,
    keeps_case: bool,
    #[prop(optional, into)] decided_cards: Signal<usize>,
) -> impl IntoView {
    let approval = memo(request, |request| request.approval.clone());
    let is_open = memo(approval, |approval| approval.status().is_undecided());
    let title = memo(approval, title);
    // A decided card shrinks, which would leave the next card's buttons in sight and not its own outcome.
    let stay_in_sight = || {
        find(".request:focus-within")
            .iter()
            .for_each(bring_into_view)
    };
    Effect::watch(
        move || is_open.get(),
        move |_, _, _| set_timeout(stay_in_sight, Duration::ZERO),
        false,
    );
    let id = approval.read_untracked().id.clone();
    let incident = request.read_untracked().incident.as_ref().map(|incident| {
        view! {
            <p class="about">
                {severity_badge(incident)}
                <a href=Place::Incident(incident.id.clone()).path()>{incident.title.clone()}</a>
            </p>
        }
    });
    let decided = move || {
        let approval = approval.read();
        let mut text = format!("Decided by {}", approval.decided_by()?.name);
        if let Some(note) = &approval.note {
            text += &format!(": {note}");
        }
        Some(view! { <p class="about prose">{text}</p> })
    };
    let closed_case = move || {
        keeps_case.then(|| {
            view! {
                <div class="plan">
                    <Case request is_editable=false />
                </div>
            }
        })
    };
    view! {
        <article class="card request" class:pending=is_open aria-label=title tabindex="-1">
            <header>
                <h2>{title}</h2>
                <div class="aside">
                    <a href=Place::Approval(id.clone()).path()>{id.to_string()}</a>
                    {move || format!("revision {}", approval.read().revision)}
                    <Show
                        when=move || is_open.get()
                        fallback=move || move || status_badge(approval.read().status())
                    >
                        <Countdown request />
                    </Show>
                </div>
            </header>
            {incident}
            {decided}
            <Show when=move || approval.read().status().is_approved()>
                <Outcome approval />
            </Show>
            <Show when=move || is_open.get() fallback=closed_case>
                <PlanForm request shown=Shown::Card(decided_cards) />
            </Show>
        </article>
    }
}
