//! The audit log.

use leptos::prelude::*;
use sitrep_model::page::AuditPage as AuditLog;
use sitrep_model::{Event, IncidentId, Place, Time, Topic, View};

use super::functions::load_audit;
use crate::state::zone;
use crate::ui::{
    Card, Empty, FilterForm, Page, PageHead, Select, TimeField, byline, keyed, memo, time, use_page,
};

#[component]
pub fn AuditPage() -> impl IntoView {
    view! {
        <Page read=use_page(load_audit) title=|_| "Audit".to_owned() let:log>
            <Audit log />
        </Page>
    }
}

/// Returns the address of the same search, from that event back.
fn starting_before(view: &View, seq: Option<i64>) -> String {
    let mut view = view.clone();
    view.audit.before = seq;
    view.href()
}

#[component]
fn Audit(log: Memo<AuditLog>) -> impl IntoView {
    let export = move |format: &'static str, label: &'static str| {
        let href = move || match starting_before(&log.read().view, None).split_once('?') {
            Some((_, filters)) => format!("/api/audit?format={format}&{filters}"),
            None => format!("/api/audit?format={format}"),
        };
        view! {
            <a class="button" href=href download rel="external">
                {label}
            </a>
        }
    };
    let newest = move || {
        let view = &log.read().view;
        view.audit.before?;
        Some(view! { <a href=starting_before(view, None)>"Back to the newest"</a> })
    };
    let older = move || {
        let log = log.read();
        let href = starting_before(&log.view, Some(log.before?));
        Some(view! {
            <a class="row more" href=href>
                "Older entries"
            </a>
        })
    };
    view! {
        <div class="page">
            <PageHead title="Audit">
                <div class="buttons">
                    {export("csv", "Export CSV")} {export("jsonl", "Export JSON Lines")}
                </div>
                <p class="facts">
                    "Every call, decision, sign-in and refusal, on real time. An export holds all that the filters match."
                </p>
            </PageHead>
            <Filters log />
            <Card heading="Audit log" aside=newest.into_any()>
                {move || table(&log.read())}
                {older}
            </Card>
        </div>
    }
}

fn table(log: &AuditLog) -> AnyView {
    if log.events.is_empty() {
        let advice = match log.before {
            Some(_) => "None among the newest matches.",
            None => "Try fewer filters.",
        };
        return view! { <Empty heading="No entries">{advice}</Empty> }.into_any();
    }
    let rows = log.events.iter().map(|event| row(event, log));
    view! {
        <table class="audit-log" aria-label="Audit log">
            <thead>
                <tr>
                    <th scope="col">{format!("When ({})", zone().label(log.wall))}</th>
                    <th scope="col">"Who"</th>
                    <th scope="col">"What"</th>
                </tr>
            </thead>
            <tbody>{keyed(rows)}</tbody>
        </table>
    }
    .into_any()
}

fn row(event: &Event, log: &AuditLog) -> (String, AnyView) {
    let zone = zone();
    let code = event.problem().map(|problem| {
        view! {
            <code class="refusal">{problem.code.name()}</code>
            " "
        }
    });
    let detail = event.detail().map(|text| {
        view! {
            <span class="detail" title=text.clone()>
                {text.clone()}
            </span>
        }
    });
    let sentence = zone.localise(&event.sentence(), event.time);
    let what = match event.link() {
        Some(href) => view! { <a href=href>{sentence}</a> }.into_any(),
        None => sentence.into_any(),
    };
    let mut when = zone.near_seconds(event.recorded_at, log.wall);
    // The heading names today's offset, which an entry from before the clocks changed does not have.
    if zone.offset(event.recorded_at) != zone.offset(log.wall) {
        when += &format!(" {}", zone.label(event.recorded_at));
    }
    let key = format!("{} {when}", event.seq);
    let row = view! {
        <tr>
            <td class="muted">{time(event.recorded_at, when)}</td>
            <td>{byline(&event.actor)}</td>
            <td>{code}{what}{detail}{references(event, &log.incidents)}</td>
        </tr>
    };
    (key, row.into_any())
}

/// The line that gives an event's request, its outcome and its incident.
fn references(event: &Event, incidents: &[(IncidentId, String)]) -> Option<AnyView> {
    let mut parts = Vec::new();
    parts.extend(event.request_id().map(|id| id.to_string()));
    let outcome = event.outcome();
    // An error's code is already at the start of the row.
    if outcome != Event::OK && event.problem().is_none() {
        parts.push(outcome.replace('_', " "));
    }
    if let Some(id) = &event.incident_id {
        let listed = incidents.iter().find(|(listed, _)| listed == id);
        parts.push(listed.map_or_else(|| id.to_string(), |(_, title)| title.clone()));
    }
    if parts.is_empty() {
        return None;
    }
    Some(view! { <div class="muted">{parts.join(" · ")}</div> }.into_any())
}

#[component]
fn Filters(log: Memo<AuditLog>) -> impl IntoView {
    let now = log.read_untracked().wall;
    let mut topics = vec![(String::new(), "Everything".to_owned())];
    topics.extend(Topic::ALL.map(|topic| (topic.name(), topic.label().to_owned())));
    let incidents = memo(log, |log| {
        let mut options = vec![(String::new(), "Any incident".to_owned())];
        for (id, title) in &log.incidents {
            options.push((id.to_string(), title.clone()));
        }
        options
    });
    let topic = memo(log, |log| log.view.audit.topic.map(Topic::name));
    let incident = memo(log, |log| {
        Some(log.view.audit.incident.as_ref()?.to_string())
    });
    // An open end is the end of all time, and its field stays empty.
    let from = memo(log, |log| {
        Some(log.view.window?.from).filter(|from| *from != Time::MIN)
    });
    let to = memo(log, |log| {
        Some(log.view.window?.to).filter(|to| *to != Time::MAX)
    });
    view! {
        <FilterForm keep=View::at(Place::Audit) class="filters audit-filters" times_near=now>
            <input
                class="grow"
                type="search"
                name="query"
                value=move || log.read().view.query.clone()
                aria-label="Search the audit log"
                placeholder="Search"
            />
            <input
                name="actor"
                value=move || log.read().view.audit.actor.clone()
                aria-label="Person or agent"
                placeholder="Person or agent"
            />
            <Select name="topic" label="Kind" options=topics chosen=topic />
            <Select name="incident" label="Incident" options=incidents chosen=incident />
            <TimeField name="from" label="From" value=from near=now />
            <TimeField name="to" label="To" value=to near=now />
            <button class="button">"Filter"</button>
        </FilterForm>
    }
}
