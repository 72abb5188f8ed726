//! What people and agents believe, and how the server judges it.

use leptos::prelude::*;
use sitrep_model::page::Frame;
use sitrep_model::{
    Challenge, CheckResult, Hypothesis, Incident, MINUTE, Metric, Permission, SECOND, Tab, Window,
};

use super::functions::AddHypothesis;
use crate::state::zone;
use crate::ui::{
    Empty, Form, FormAction, Hidden, Rows, Select, byline, hypothesis_badge, memo, options,
};

const SIDES: [(&str, &str); 2] = [("above", "is above"), ("below", "is below")];
const PERIODS: [(&str, &str); 3] = [
    ("60", "over 1 min"),
    ("300", "over 5 min"),
    ("900", "over 15 min"),
];

#[component]
pub fn Hypotheses(
    all: Memo<Vec<Hypothesis>>,
    incident: Memo<Incident>,
    frame: Memo<Frame>,
) -> impl IntoView {
    let nothing = || {
        view! {
            <Empty heading="None yet">
                "State one with a check, and the server keeps testing it as data arrives."
            </Empty>
        }
    };
    let about = move || {
        if incident.read().is_resolved() {
            "As they stood at the resolution"
        } else {
            "Tested by the server as data arrives"
        }
    };
    view! {
        <section class="card hypotheses" id="hypotheses" aria-label="Hypotheses">
            <header>
                <h2>"Hypotheses"</h2>
                <div class="aside">{about}</div>
            </header>
            {move || all.read().is_empty().then(nothing)}
            <ol>
                <Rows each=move || all.get() key=|it| it.id.to_string() let:hypothesis>
                    <Row hypothesis incident frame />
                </Rows>
            </ol>
            <div class="padded adding">
                <NoteForm incident frame challenges=None />
            </div>
        </section>
    }
}

fn details(hypothesis: &Hypothesis, frame: &Frame) -> AnyView {
    let result = |result: &CheckResult| {
        let check = &result.check;
        let period = Window::ending(frame.now, i64::from(check.last_seconds) * SECOND);
        let mut chart = frame.view.on_tab(Tab::Metrics);
        chart.service = Some(check.service.clone());
        chart.metric = Some(check.metric.clone());
        chart.filter = check.filter.clone();
        chart.window = Some(period.aligned(MINUTE));
        view! {
            <a class="figures-line" href=chart.href()>
                {result.sentence()}
            </a>
        }
    };
    let challenge = |Challenge { author, text }: &Challenge| {
        view! {
            <p class="note">
                {byline(author)}" challenges: "<span class="prose">{text.clone()}</span>
            </p>
        }
    };
    let standing = format!(
        "By {}. {} since {}.",
        hypothesis.author,
        hypothesis.status.label(),
        zone().at(hypothesis.since, frame.now),
    );
    view! {
        <strong class="prose">{hypothesis.text.clone()}</strong>
        {hypothesis.results.iter().map(result).collect_view()}
        <span class="muted">{standing}</span>
        {hypothesis.challenges.iter().map(challenge).collect_view()}
    }
    .into_any()
}

#[component]
fn Row(
    hypothesis: Memo<Hypothesis>,
    incident: Memo<Incident>,
    frame: Memo<Frame>,
) -> impl IntoView {
    let id = hypothesis.read_untracked().id.to_string();
    view! {
        <li id=id
            .clone()>
            {move || hypothesis_badge(hypothesis.read().status)}
            <div class="what">
                {move || details(&hypothesis.read(), &frame.read())}
                <NoteForm incident frame challenges=Some(id.clone()) />
            </div>
        </li>
    }
}

/// A note with one check. One that `challenges` a hypothesis need not have the check.
#[component]
fn NoteForm(
    incident: Memo<Incident>,
    frame: Memo<Frame>,
    challenges: Option<String>,
) -> impl IntoView {
    let action = FormAction::<AddHypothesis>::new();
    let is_challenge = challenges.is_some();
    let [summary, label, placeholder, lead, submit] = if is_challenge {
        [
            "Challenge",
            "Your challenge",
            "Why might it be wrong?",
            "Optionally, it would show in",
            "Add the challenge",
        ]
    } else {
        [
            "Add a hypothesis",
            "Your hypothesis",
            "What do you think is going on?",
            "It holds if",
            "Test it",
        ]
    };
    let services = memo(frame, |frame| {
        let names = frame.services.iter();
        names.map(|it| (it.clone(), it.clone())).collect::<Vec<_>>()
    });
    let metrics = Metric::derived()
        .map(|it| {
            (
                it.name().to_owned(),
                format!("{} ({})", it.label(), it.unit()),
            )
        })
        .collect::<Vec<_>>();
    let Incident { id, service, .. } = incident.get_untracked();
    let draft = format!("hypothesis {id} {challenges:?}");
    view! {
        <details class="proposing">
            <summary>{summary}</summary>
            <Form action class="stack" needs=Permission::Note draft>
                <Hidden name="id" value=id.to_string() />
                {challenges.map(|value| view! { <Hidden name="challenges" value /> })}
                <input
                    name="text"
                    required
                    maxlength="4000"
                    aria-label=label
                    placeholder=placeholder
                    autocomplete="off"
                />
                <p class="filters">
                    <span class="muted">{lead}</span>
                    <Select
                        name="check[service]"
                        label="Service to check"
                        options=services
                        chosen=Some(service)
                    />
                    <input
                        class="short"
                        name="check[version]"
                        aria-label="Version to check"
                        placeholder="Any version"
                        autocomplete="off"
                    />
                    <input
                        name="check[filter]"
                        aria-label="Requests to check"
                        placeholder=r#"Any, or http.route="/cart""#
                        autocomplete="off"
                        spellcheck="false"
                    />
                    <Select name="check[metric]" label="Metric to check" options=metrics />
                    <Select name="check[op]" label="Side of the bound" options=options(SIDES) />
                    <input
                        class="short"
                        type="number"
                        step="any"
                        name="check[value]"
                        required=!is_challenge
                        aria-label="Bound"
                        placeholder="Bound"
                    />
                    <Select
                        name="check[last_seconds]"
                        label="Period to check"
                        options=options(PERIODS)
                        chosen=Some("300".to_owned())
                    />
                    <button class="button">{submit}</button>
                </p>
            </Form>
        </details>
    }
}
