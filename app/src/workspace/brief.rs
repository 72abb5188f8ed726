//! The brief: what is broken, the likely cause and the next step, and then why. Each sentence links to its evidence.

use leptos::prelude::*;
use sitrep_model::page::Frame;
use sitrep_model::{Brief, Claim, Conclusion, Recall, Suspect, Symptom, Time, format};

use super::memory::seen_before;
use crate::state::zone;
use crate::ui::{Icon, time};

/// `end` is the end of the brief's window, on whose day a time without a date is.
fn link(claim: &Claim, end: Time) -> AnyView {
    view! { <a href=claim.link.clone()>{zone().localise(&claim.text, end)}</a> }.into_any()
}

fn claims(suspect: &Suspect, end: Time) -> AnyView {
    let item = |claim: &Claim, class: &'static str, icon: Icon, kind: &'static str| {
        view! {
            <li class=class>
                <span role="img" aria-label=kind>
                    {icon.view()}
                </span>
                {link(claim, end)}
            </li>
        }
    };
    let mut items = Vec::new();
    for claim in &suspect.evidence {
        items.push(item(claim, "for", Icon::Plus, "For"));
    }
    for claim in &suspect.against {
        items.push(item(claim, "against", Icon::Minus, "Against"));
    }
    view! { <ul class="claims">{items}</ul> }.into_any()
}

fn symptom(symptom: &Symptom, end: Time) -> AnyView {
    let zone = zone();
    let Symptom { unit, claim, .. } = symptom;
    let ended = symptom
        .until
        .map(|time| format!(", until {}", zone.near(time, end)));
    view! {
        <li>
            <a href=claim.link.clone() title=zone.localise(&claim.text, end)>
                {time(symptom.since, zone.near(symptom.since, end))}
                <span class="what">
                    {symptom.metric.label().to_owned()}
                    <span class="muted">{symptom.service.clone()}{ended}</span>
                </span>
                <span class="number">
                    <strong class:over=symptom
                        .until
                        .is_some()>{format::value(symptom.value, unit)}</strong>
                    <span class="muted">
                        {format!("was {}", format::value(symptom.normal, unit))}
                    </span>
                </span>
            </a>
        </li>
    }
    .into_any()
}

fn lead(brief: &Brief, notes: &[(String, Claim)]) -> AnyView {
    let mut lines = vec![
        ("Impact", &brief.lead.impact),
        ("Likely cause", &brief.lead.cause),
        ("Next step", &brief.lead.next_step),
    ];
    lines.extend(notes.iter().map(|(label, claim)| (label.as_str(), claim)));
    let line = |(label, claim): (&str, &Claim)| {
        view! {
            <dt>{label.to_owned()}</dt>
            <dd>{link(claim, brief.window.to)}</dd>
        }
    };
    view! { <dl class="lead">{lines.into_iter().map(line).collect_view()}</dl> }.into_any()
}

pub fn brief(brief: Brief, recall: Recall, notes: &[(String, Claim)], frame: &Frame) -> AnyView {
    let end = brief.window.to;
    let class = match brief.verdict {
        Conclusion::SuspectFound => "tag found",
        Conclusion::Inconclusive => "tag warning",
        Conclusion::NoChange | Conclusion::NoData => "tag",
    };
    let mut calm = frame.view.clone();
    calm.window = Some(brief.baseline);
    calm.evidence = None;
    let why = brief.suspects.first().map(|suspect| {
        view! {
            <div>
                <h3>"Evidence"</h3>
                {claims(suspect, end)}
            </div>
        }
    });
    let other = |(index, suspect): (usize, &Suspect)| {
        let summary = zone().localise(&suspect.summary, end);
        let remark = if suspect.unrelated {
            ", not connected by any trace"
        } else {
            ""
        };
        view! {
            <details>
                <summary>{format!("Suspect {}{remark}: {summary}", index + 1)}</summary>
                {claims(suspect, end)}
            </details>
        }
    };
    let others = brief.suspects.iter().enumerate().skip(1).map(other);
    let symptoms = (!brief.symptoms.is_empty()).then(|| {
        let rows = brief.symptoms.iter().map(|it| symptom(it, end));
        view! {
            <div>
                <h3>{format!("Symptoms, in order ({})", zone().label(end))}</h3>
                <ol class="symptoms">{rows.collect_view()}</ol>
            </div>
        }
    });
    let gaps = (!brief.unchecked.is_empty()).then(|| {
        view! {
            <p class="unchecked">
                <strong>"Not checked"</strong>
                {brief.unchecked.iter().map(|claim| link(claim, end)).collect_view()}
            </p>
        }
    });
    view! {
        <section class="card brief" aria-label="Brief">
            <header>
                <h2>"Brief"</h2>
                <span class=class>{brief.verdict.label()}</span>
                <div class="aside">
                    "Compared with"<a href=calm.href()>{zone().window(brief.baseline, end)}</a>
                </div>
            </header>
            {lead(&brief, notes)}
            <div class="halves">{why}{symptoms}</div>
            {others.collect_view()}
            {gaps}
            {seen_before(recall, frame)}
        </section>
    }
    .into_any()
}
