use leptos::prelude::*;
use sitrep_model::Place;

use super::capabilities::Capabilities;
use super::demo::{LabControls, ScenarioPicker};
use super::presence::Presence;
use crate::state::{Connection, IncidentFile, Live, Navigator, Times, session};
use crate::ui::Icon;
use crate::webmcp::WebMcp;

#[component]
pub fn TopBar() -> impl IntoView {
    let session = session();
    let me = session.member.as_ref().map(|me| me.person.clone());
    view! {
        <header class="top-bar">
            <Breadcrumbs />
            <ConnectionState />
            {me.map(|me| view! { <Presence me /> })}
            <WebMcp />
            {session.file.map(|file| view! { <FileLabel file /> })}
            {session.scenario.map(|playing| view! { <ScenarioPicker playing /> })}
            {session.addresses.lab_cart.clone().map(|cart| view! { <LabControls cart /> })}
            <button class="button compact" title="Capabilities" popovertarget="capabilities">
                {Icon::Tool.view()}
                <span>"Capabilities"</span>
            </button>
            <Capabilities />
        </header>
    }
}

#[component]
fn Breadcrumbs() -> impl IntoView {
    let path = Navigator::get().path;
    let trail = move || {
        let place = Place::parse(&path.read());
        let parent = place.as_ref().and_then(Place::parent).map(|parent| {
            view! {
                <a href=parent.path()>{parent.label().to_owned()}</a>
                <span aria-hidden="true">"/"</span>
            }
        });
        view! {
            {parent}
            <strong>{place.as_ref().map_or("Not found", Place::label).to_owned()}</strong>
        }
    };
    view! { <div class="trail">{trail}</div> }
}

#[component]
fn ConnectionState() -> impl IntoView {
    let live = Live::get();
    let is_behind = Memo::new(move |_| live.is_behind());
    let url = Navigator::get().url;
    move || match live.connection.get() {
        Connection::Online if is_behind.get() => view! {
            <span class="tag warning" role="status">
                "Not up to date, retrying"
            </span>
        }
        .into_any(),
        Connection::Online => ().into_any(),
        Connection::Offline => view! {
            <span class="tag warning" role="alert">
                "Offline, reconnecting"
            </span>
        }
        .into_any(),
        Connection::SignedOut => view! {
            <a class="tag warning" role="alert" href=url.get() rel="external">
                "Signed out. Sign in again"
            </a>
        }
        .into_any(),
    }
}

#[component]
fn FileLabel(file: IncidentFile) -> impl IntoView {
    let zone = Times::get().shown;
    let text = move || {
        let zone = zone.read();
        let time = file.written_at;
        let day = zone.day(time);
        format!("Incident file, as of {day} {}", zone.at(time, time))
    };
    view! {
        <span class="tag" title="It is read-only, and its clock stands still.">
            {text}
            {file.is_synthetic.then_some(". Synthetic data")}
        </span>
    }
}
