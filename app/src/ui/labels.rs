//! Badges, names and small pieces of text that hold no state.

use leptos::prelude::*;
use sitrep_model::{
    ActionEvent, Actor, ApprovalStatus, Attributes, ChangeKind, Citation, Deployment, HealthStatus,
    HypothesisStatus, Incident, Place, Tab, Time, View, format,
};

use super::Icon;
use crate::state::zone;

pub fn health_class(status: HealthStatus) -> &'static str {
    match status {
        HealthStatus::Critical => "critical",
        HealthStatus::Degraded => "degraded",
        HealthStatus::Healthy => "healthy",
        HealthStatus::Unanswered
        | HealthStatus::TooLarge
        | HealthStatus::LowTraffic
        | HealthStatus::NoBaseline
        | HealthStatus::NoData => "unjudged",
    }
}

pub fn health_badge(status: HealthStatus) -> AnyView {
    let why = match status {
        HealthStatus::NoBaseline => Some("Latency is judged once there are earlier calm minutes"),
        HealthStatus::LowTraffic => Some("Too few requests failed to tell a fault from chance"),
        HealthStatus::TooLarge => {
            Some("There is too much data in this window to compute every figure")
        }
        HealthStatus::Unanswered => Some("The source of its figures does not answer"),
        _ => None,
    };
    view! {
        <span class=format!("health {}", health_class(status)) title=why>
            {status.label()}
        </span>
    }
    .into_any()
}

/// Red is for trouble, so a resolved incident's severity is grey.
pub fn severity_badge(incident: &Incident) -> AnyView {
    let class = if incident.is_resolved() {
        "severity".to_owned()
    } else {
        format!("severity sev-{}", incident.severity as i32)
    };
    view! { <span class=class>{incident.severity.name()}</span> }.into_any()
}

/// Links to the same view in each environment. The one that is shown has no address.
pub fn environment_links(links: &[(String, String)]) -> AnyView {
    if links.is_empty() {
        return ().into_any();
    }
    let link = |(name, href): &(String, String)| {
        let current = href.is_empty().then_some("true");
        let href = (!href.is_empty()).then(|| href.clone());
        view! {
            <a class="chip" href=href aria-current=current>
                {name.clone()}
            </a>
        }
    };
    view! {
        <nav class="environments" aria-label="Environment">
            {links.iter().map(link).collect_view()}
        </nav>
    }
    .into_any()
}

pub fn hypothesis_badge(status: HypothesisStatus) -> AnyView {
    let class = format!("tag {}", status.label().to_lowercase());
    view! { <span class=class>{status.label()}</span> }.into_any()
}

pub fn actor_icon(actor: &Actor) -> Icon {
    match actor {
        Actor::Person(_) => Icon::Person,
        Actor::Agent { .. } => Icon::Agent,
        Actor::Terminal => Icon::Terminal,
        Actor::Stranger { .. } => Icon::Alert,
        Actor::Sitrep => Icon::Shield,
    }
}

/// Its name, with what it is if that is not a person.
pub fn byline(actor: &Actor) -> AnyView {
    let icon = matches!(actor, Actor::Agent { .. }).then(|| Icon::Agent.view());
    let qualifier = actor.qualifier().map(|text| {
        view! {
            " "
            <span class="muted">{text}</span>
        }
    });
    view! { <span class="byline">{icon}<strong>{actor.name().to_owned()}</strong>{qualifier}</span> }.into_any()
}

/// Round with initials for a person, square with the agents' mark for an agent.
pub fn avatar(actor: &Actor) -> AnyView {
    let initials = |name: &str| {
        name.split(' ')
            .filter_map(|word| word.chars().next())
            .take(2)
            .collect::<String>()
    };
    match actor {
        Actor::Person(person) => view! {
            <span class="avatar" aria-hidden="true">
                {initials(&person.name).to_uppercase()}
            </span>
        }
        .into_any(),
        _ => view! { <span class="avatar agent">{actor_icon(actor).view()}</span> }.into_any(),
    }
}

pub fn change_icon(kind: ChangeKind) -> Icon {
    match kind {
        ChangeKind::Deploy => Icon::Deploy,
        ChangeKind::Flag => Icon::Flag,
        ChangeKind::Config => Icon::Sliders,
    }
}

pub fn time(time: Time, text: String) -> AnyView {
    view! {
        <time datetime=time.to_string() title=time.to_string()>
            {text}
        </time>
    }
    .into_any()
}

pub fn citations(evidence: Vec<Citation>) -> AnyView {
    let chip = |cited: Citation| {
        view! {
            <a class="citation" href=cited.link title=cited.summary>
                {cited.id.to_string()}
            </a>
        }
    };
    evidence.into_iter().map(chip).collect_view().into_any()
}

pub fn attribute_list(attributes: Attributes) -> AnyView {
    let row = |(key, value): (String, String)| {
        view! {
            <dt>{key}</dt>
            <dd>{value}</dd>
        }
    };
    view! { <dl class="attributes">{attributes.into_iter().map(row).collect_view()}</dl> }
        .into_any()
}

/// A row of a list of deployments, which opens it from `base`.
pub fn deployment_row(
    deployment: Deployment,
    base: View,
    now: Time,
    remark: Option<String>,
    open: bool,
) -> AnyView {
    let Deployment {
        id,
        kind,
        release,
        live,
        ..
    } = deployment;
    let href = View {
        tab: Tab::Deployments,
        deployment: Some(id),
        ..base
    }
    .href();
    view! {
        <a class="row deployment" href=href aria-current=open.then_some("true")>
            <span class=format!("kind {}", kind.name()) title=kind.label()>
                {change_icon(kind).view()}
            </span>
            <span class="what">
                <strong>{release.message}</strong>
                <span class="muted">
                    {release.service}" "<code>{release.version}</code>
                    {live.then(|| view! { <span class="tag">"live"</span> })}
                    {(kind != ChangeKind::Deploy)
                        .then(|| view! { <span class="tag warning">{kind.name()}</span> })}
                </span>
            </span>
            <span class="when">
                {time(release.time, zone().at(release.time, now))}
                <span class="muted">{remark.or(release.author)}</span>
            </span>
        </a>
    }
    .into_any()
}

pub fn diff(text: &str) -> AnyView {
    let line = |line: &str| {
        let class = match line.as_bytes() {
            [b'+', b'+', b'+', b' ', ..] | [b'-', b'-', b'-', b' ', ..] | [b'@', b'@', ..] => {
                "muted"
            }
            _ if line.starts_with("diff --git ") => "file",
            [b'+', ..] => "added",
            [b'-', ..] => "removed",
            _ => "same",
        };
        let path = line.rsplit_once(" b/").filter(|_| class == "file");
        view! { <span class=class>{path.map_or(line, |(_, path)| path).to_owned()}</span> }
    };
    view! {
        <pre class="diff" tabindex="0">
            {text.lines().map(line).collect_view()}
        </pre>
    }
    .into_any()
}

pub fn status_badge(status: ApprovalStatus) -> AnyView {
    view! { <span class=format!("tag {}", status.name())>{status.name()}</span> }.into_any()
}

pub fn action_detail(
    ActionEvent {
        approval_id,
        call,
        detail,
        ..
    }: ActionEvent,
) -> AnyView {
    // The patch that resumes a sync says nothing that its sentence does not.
    let arguments = call
        .resumes
        .is_none()
        .then(|| view! { <code>{format::clip(&call.arguments, 200)}</code> });
    view! {
        <a class="action-detail muted" href=Place::Approval(approval_id).path()>
            {arguments}
            " "
            <span class="prose">{detail.map(|text| format::clip(&text, 400))}</span>
        </a>
    }
    .into_any()
}

/// Links to another site, in a new tab. `href` has to be known to be a web address.
pub fn outside_link(class: &'static str, href: String, text: impl Into<String>) -> AnyView {
    view! {
        <a class=class href=href target="_blank" rel="noreferrer external">
            {text.into()}
            {Icon::Outside.view()}
        </a>
    }
    .into_any()
}
