//! The shell's server functions.

use leptos::prelude::*;
use sitrep_model::{ScenarioId, Zone};
#[cfg(feature = "ssr")]
use {
    crate::server::{request, zone_named},
    sitrep_core::demo::Demo,
    sitrep_model::{Problem, View},
};

use crate::codec::JsonReply;
use crate::reply::{Answer, Done, Redirect};

/// Returns the time zone with that IANA name, if there is one.
#[server(prefix = "/ui", endpoint = "read/zone", output = JsonReply)]
pub async fn load_zone(name: String) -> Answer<Option<Zone>> {
    Ok(zone_named(&name, request().clock().wall_time))
}

/// Tells the others what this tab now shows.
#[server(prefix = "/ui", endpoint = "moved", output = JsonReply)]
pub async fn report_move(tab: String, url: String) -> Answer<Done> {
    let request = request();
    if let Ok(view) = View::parse(&url) {
        let person = request.person()?.clone();
        request.sitrep.presence.moved(person, &tab, &view);
    }
    Ok(Done {})
}

/// Starts the demo again, with another scenario if one is given.
#[server(prefix = "/ui", endpoint = "demo/reset", output = JsonReply)]
pub async fn reset_demo(scenario: Option<ScenarioId>) -> Answer<Redirect> {
    let request = request();
    if request.sitrep.mode.is_demo() {
        request.investigator.stop_all().await;
    }
    let sitrep = request.sitrep.clone();
    let actor = request.actor();
    // In a task of its own, so that leaving the page cannot leave the demo half written.
    let reset = tokio::spawn(async move {
        let now = sitrep.clock().wall_time;
        Demo::of(&sitrep)?.reset(now, &actor, scenario).await
    });
    reset.await.map_err(Problem::internal)??;
    // What the URL selected is gone, and so is an incident that a visitor declared.
    let incidents = &request.sitrep.incidents;
    let now = request.clock().data_time;
    let mut next = View::at(request.page.clone().unwrap_or_default().place);
    if scenario.is_some() || incidents.subject(now, &next).await.is_err() {
        next = incidents.subject(now, &View::default()).await?.view;
    }
    Ok(Redirect {
        next: next.href(),
        reload: scenario.is_some(),
    })
}
