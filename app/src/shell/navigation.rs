use leptos::prelude::*;
use sitrep_model::{AuthMethod, Member, Place};

use super::demo::{DemoReset, LabReset};
use super::keyboard::Keyboard;
use crate::browser::{set_cookie, storage};
use crate::state::{Navigator, Requests, THEME_COOKIE, TimeChoice, Times, session};
use crate::ui::{Icon, RouteForm};

#[component]
pub fn Navigation() -> impl IntoView {
    let waiting = Requests::get().waiting;
    let badge = move || (waiting.get() > 0).then(|| view! { <b class="badge">{waiting.get()}</b> });
    view! {
        <nav class="nav" aria-label="Main">
            <a class="button skip" href="#main" rel="external">
                "Skip to the page"
            </a>
            <a class="brand" href="/">
                <img src="/assets/icon.svg" alt="" width="22" height="22" />
                <span>"Sitrep"</span>
            </a>
            <NavLink place=Place::Home icon=Icon::Home />
            <NavLink place=Place::Incidents icon=Icon::Alert />
            <NavLink place=Place::Services icon=Icon::Services />
            <NavLink place=Place::Dependencies icon=Icon::Database />
            <NavLink place=Place::Infrastructure icon=Icon::Server />
            <NavLink place=Place::Explore icon=Icon::Search />
            <NavLink place=Place::Dashboards icon=Icon::Board />
            <NavLink place=Place::Alerts icon=Icon::Bell />
            <NavLink place=Place::Approvals icon=Icon::Shield>
                {badge}
            </NavLink>
            <NavLink place=Place::Console icon=Icon::Terminal />
            <NavLink place=Place::Audit icon=Icon::Audit />
            <div class="spacer"></div>
            <Keyboard />
            <ZoneSwitch />
            <button class="nav-item" title="Switch theme" on:click=|_| switch_theme()>
                {Icon::Theme.view()}
                <span>"Switch theme"</span>
            </button>
            {session().member.clone().map(|me| view! { <Account me /> })}
        </nav>
    }
}

#[component]
fn NavLink(
    place: Place,
    icon: Icon,
    #[prop(optional)] children: Option<Children>,
) -> impl IntoView {
    let navigator = Navigator::get();
    let path = navigator.path;
    let href = {
        let place = place.clone();
        move || navigator.href_of(place.clone())
    };
    let label = place.label().to_owned();
    let current = move || {
        let section = std::iter::successors(Place::parse(&path.read()), Place::parent).last();
        (section.as_ref() == Some(&place)).then_some("page")
    };
    view! {
        <a class="nav-item" href=href title=label.clone() aria-current=current>
            {icon.view()}
            <span>{label.clone()}</span>
            {children.map(|children| children())}
        </a>
    }
}

#[component]
fn Account(me: Member) -> impl IntoView {
    let session = session();
    let is_demo = session.scenario.is_some();
    let is_lab = session.addresses.lab_cart.is_some();
    let takes_data = !is_demo && !is_lab && session.file.is_none();
    let sign_out = (me.auth_method != AuthMethod::Guest).then(|| {
        view! {
            <RouteForm action="/logout">
                // The next person to use this tab must not find these drafts.
                <button class="nav-item" title="Sign out" on:click=|_| storage::clear_drafts()>
                    {Icon::Exit.view()}
                    <span>"Sign out"</span>
                </button>
            </RouteForm>
        }
    });
    view! {
        {takes_data.then(|| view! { <NavLink place=Place::Connect icon=Icon::Plug /> })}
        <NavLink place=Place::Settings icon=Icon::Sliders />
        {is_demo.then(|| view! { <DemoReset /> })}
        {is_lab.then(|| view! { <LabReset /> })}
        {sign_out}
        <p class="nav-item who" title=format!("{}, {}", me.person.name, me.role.name())>
            {Icon::Person.view()}
            <span>{me.person.name.clone()}</span>
        </p>
    }
}

/// Names the zone in which times are shown, and switches between the browser's and UTC.
#[component]
fn ZoneSwitch() -> impl IntoView {
    let times = Times::get();
    let is_utc = move || times.shown.read().is_utc();
    let label = move || {
        let zone = times.shown.read();
        let city = zone.name.rsplit('/').next().unwrap_or_default();
        if is_utc() {
            "Times in UTC".to_owned()
        } else {
            format!("{} time", city.replace('_', " "))
        }
    };
    let title = move || {
        let local = times.local.read();
        match (local.is_utc(), is_utc()) {
            (true, _) => "Times are in UTC, which is also this browser's zone".to_owned(),
            (false, true) => format!("Times are in UTC. Switch to {}", local.name),
            (false, false) => format!("Times are in {}. Switch to UTC", local.name),
        }
    };
    let switch = move |_| {
        times.choose(match times.choice.get_untracked() {
            TimeChoice::Local => TimeChoice::Utc,
            TimeChoice::Utc => TimeChoice::Local,
        })
    };
    view! {
        <button
            class="nav-item zone"
            title=title
            disabled=move || times.local.read().is_utc()
            on:click=switch
        >
            {Icon::Clock.view()}
            <span>{label}</span>
        </button>
    }
}

fn switch_theme() {
    let Some(root) = document().document_element() else {
        return;
    };
    let is_dark = match root.get_attribute("data-theme") {
        Some(theme) => theme == "dark",
        None => {
            let preference = window().match_media("(prefers-color-scheme: dark)");
            preference.ok().flatten().is_some_and(|it| it.matches())
        }
    };
    let theme = if is_dark { "light" } else { "dark" };
    let _ = root.set_attribute("data-theme", theme);
    set_cookie(THEME_COOKIE, theme);
}
