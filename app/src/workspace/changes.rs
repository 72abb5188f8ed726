//! The changes before and during the window, and how likely each is to be the cause.

use leptos::prelude::*;
use sitrep_model::page::{Frame, Overview};
use sitrep_model::{Blame, Deployment, Incident, Tab, TimeDelta, WeighedChange, format};

use crate::state::zone;
use crate::ui::{Card, Empty, deployment_row};

const CHANGES_SHOWN: usize = 8;

pub fn recent_changes(overview: &Overview, incident: Option<&Incident>, frame: &Frame) -> AnyView {
    let weighed = match &overview.brief {
        Ok(brief) => brief.changes.as_slice(),
        Err(_) => &[],
    };
    // The brief's come first, the likeliest at the top, even if many newer ones have followed.
    let mut changes: Vec<_> = weighed.iter().map(|it| (&it.change, Some(it))).collect();
    for change in &overview.changes {
        if weighed.iter().all(|it| it.change.id != change.id) {
            changes.push((change, None));
        }
    }
    changes.truncate(CHANGES_SHOWN);
    let rows = if changes.is_empty() {
        view! {
            <Empty heading="No changes">
                "None is known in the window or in the six hours before it."
            </Empty>
        }
        .into_any()
    } else {
        let row = |(change, weighed)| row(change, weighed, incident, frame);
        changes.into_iter().map(row).collect_view().into_any()
    };
    view! {
        <Card heading="Recent changes" remark="In any service">
            {rows}
        </Card>
    }
    .into_any()
}

fn row(
    change: &Deployment,
    weighed: Option<&WeighedChange>,
    incident: Option<&Incident>,
    frame: &Frame,
) -> AnyView {
    let remark = incident.map(|incident| match incident.opened_at - change.release.time {
        lead if lead >= TimeDelta::ZERO => format!("{} before it opened", format::duration(lead)),
        lead => format!("{} after it opened", format::duration(-lead)),
    });
    let mut base = frame.view.linked_to(Tab::Deployments);
    base.service = Some(change.release.service.clone());
    let reason = weighed.map(|WeighedChange { blame, reason, .. }| {
        view! {
            <p class="reason">
                <span class="tag" class:found=*blame == Blame::Likely>
                    {blame.label()}
                </span>
                <a href=reason.link.clone()>{zone().localise(&reason.text, frame.window.to)}</a>
            </p>
        }
    });
    view! {
        {deployment_row(change.clone(), base, frame.now, remark, false)}
        {reason}
    }
    .into_any()
}
