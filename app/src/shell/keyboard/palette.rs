//! Finds a page, an incident, a service or one of this page's buttons by a few letters.

use leptos::ev::KeyboardEvent;
use leptos::prelude::*;
use leptos::task::spawn_local;
use sitrep_model::{Place, Tab, View};
use web_sys::Element;

use super::{close, press};
use crate::browser::{bring_into_view, closest, elements, find};
use crate::pages::functions::load_incidents;
use crate::state::Navigator;

/// The buttons inside a confirmation are left out, so that a command asks as its button does.
const ON_THE_PAGE: &str = ":is([role=tab], .page-head .button:not(:disabled), .panel > header button:enabled, \
    a.nav-item, button.nav-item:enabled:not([title=Commands]), .top-bar [popovertarget]):not([popover] *)";
const SHOWN: usize = 40;

#[derive(Clone, PartialEq)]
struct Command {
    label: String,
    kind: String,
    /// Without one it is the control on the page that has this label.
    href: Option<String>,
}

fn label_of(control: &Element) -> String {
    let own = control.query_selector("span").ok().flatten();
    let labelled = own.as_ref().unwrap_or(control);
    labelled.text_content().unwrap_or_default()
}

fn on_the_page() -> Vec<Command> {
    // The navigation comes first in the document, and is what a person needs the palette for least.
    let (navigation, mut controls): (Vec<_>, Vec<_>) = elements(ON_THE_PAGE)
        .into_iter()
        .partition(|control| closest(control, ".nav, .top-bar").is_some());
    controls.extend(navigation);
    let command = |control: &Element| {
        let kind = match closest(control, ".tabs") {
            Some(_) => "Tab",
            None if control.tag_name() == "A" => "Page",
            None => "Action",
        };
        Command {
            label: label_of(control),
            kind: kind.to_owned(),
            href: None,
        }
    };
    controls.iter().map(command).collect()
}

async fn incidents_and_services(navigator: Navigator) -> Vec<Command> {
    let href_of = |place| untrack(|| navigator.href_of(place));
    let mut listed = View::parse(&href_of(Place::Incidents)).unwrap_or_default();
    listed.limit = Some(View::MAX_LIMIT);
    let Ok(Ok(list)) = load_incidents(listed.href()).await else {
        return Vec::new();
    };
    let incidents = list.incidents.items.into_iter().map(|incident| Command {
        kind: format!("{}, {}", incident.severity.name(), incident.status.name()),
        label: incident.title,
        href: Some(Place::Incident(incident.id).path()),
    });
    let services = list.services.into_iter().map(|service| Command {
        href: Some(href_of(Place::Service(service.name.clone()))),
        label: service.name,
        kind: "Service".to_owned(),
    });
    incidents.chain(services).collect()
}

/// What the text itself could be: a trace's id, or words from a log.
fn for_text(text: &str, url: &str) -> Command {
    let here = View::parse(url)
        .ok()
        .filter(|view| view.place.has_tabs())
        .unwrap_or(View::at(Place::Explore));
    let mut view = here.linked_to(Tab::Logs);
    let label = match text.parse() {
        Ok(id) => {
            view.tab = Tab::Traces;
            view.trace = Some(id);
            format!("Open the trace {text}")
        }
        Err(_) => {
            view.query = Some(text.to_owned());
            format!("Search the logs for “{text}”")
        }
    };
    Command {
        label,
        kind: "Search".to_owned(),
        href: Some(view.href()),
    }
}

fn matching(all: &[Command], text: &str, url: &str) -> Vec<Command> {
    let text = text.trim();
    let words = text.to_lowercase();
    let has_words = |command: &&Command| {
        let name = format!("{} {}", command.label, command.kind).to_lowercase();
        words.split_whitespace().all(|word| name.contains(word))
    };
    let (first, rest): (Vec<_>, Vec<_>) = all
        .iter()
        .filter(has_words)
        .partition(|command| command.label.to_lowercase().starts_with(&words));
    let mut commands: Vec<_> = first.into_iter().chain(rest).take(SHOWN).cloned().collect();
    if !text.is_empty() {
        commands.push(for_text(text, url));
    }
    commands
}

#[component]
pub fn Palette() -> impl IntoView {
    let navigator = Navigator::get();
    let all = RwSignal::new(on_the_page());
    let typed = RwSignal::new(String::new());
    let chosen = RwSignal::new(0);
    spawn_local(async move {
        let more = incidents_and_services(navigator).await;
        all.try_update(|all| all.extend(more));
    });
    let commands = move || matching(&all.read(), &typed.read(), &navigator.url.read_untracked());
    let run = move |command: Command| {
        close();
        if let Some(href) = command.href {
            return navigator.go(href);
        }
        let controls = elements(ON_THE_PAGE);
        if let Some(control) = controls.iter().find(|it| label_of(it) == command.label) {
            press(control);
        }
    };
    let pressed = move |event: KeyboardEvent| {
        let mut commands = untrack(commands);
        let index = chosen.get_untracked();
        let next = match event.key().as_str() {
            "ArrowDown" => (index + 1) % commands.len(),
            "ArrowUp" => (index + commands.len() - 1) % commands.len(),
            "Enter" if !event.is_composing() && index < commands.len() => {
                event.prevent_default();
                return run(commands.swap_remove(index));
            }
            _ => return,
        };
        event.prevent_default();
        chosen.set(next);
        find(&format!("#command-{next}"))
            .iter()
            .for_each(bring_into_view);
    };
    let option = move |(index, command): (usize, Command)| {
        let Command { label, kind, .. } = command.clone();
        view! {
            <li
                id=format!("command-{index}")
                role="option"
                aria-selected=(index == chosen.get()).to_string()
                on:click=move |_| run(command.clone())
            >
                <span>{label}</span>
                <span class="muted">{kind}</span>
            </li>
        }
    };
    let changed = move |event| {
        typed.set(event_target_value(&event));
        chosen.set(0);
    };
    view! {
        <input
            role="combobox"
            aria-label="Command"
            aria-expanded="true"
            aria-controls="commands"
            autocomplete="off"
            spellcheck="false"
            aria-activedescendant=move || format!("command-{}", chosen.get())
            placeholder="A page, an incident, a service, a trace id or words from a log"
            on:input=changed
            on:keydown=pressed
        />
        <ul id="commands" role="listbox" aria-label="Commands" tabindex="-1">
            {move || commands().into_iter().enumerate().map(option).collect_view()}
        </ul>
    }
}
