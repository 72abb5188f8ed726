//! Forms that change the address.

use leptos::ev::SubmitEvent;
use leptos::html;
use leptos::prelude::*;
use sitrep_model::{Problem, Time, View, Zone};
use web_sys::{Element, HtmlFormElement};

use super::{Hidden, ProblemText};
use crate::browser::requests::{action_of, fields_of};
use crate::browser::{draft, elements, elements_in, property};
use crate::state::{Navigator, zone};

/// Lists the rows of filters that make one search with this form, so that either button submits all that is on screen.
fn siblings(form: &HtmlFormElement) -> Vec<Element> {
    const ROWS: &str = "[role=tabpanel] form.filters[method=get]";
    match form.matches(ROWS) {
        Ok(true) => elements(ROWS),
        _ => Vec::new(),
    }
}

/// Reads the view that a form asks for. Its times are in `zone`.
fn asked_view(form: &HtmlFormElement, zone: &Zone) -> Result<View, Problem> {
    let Some(fields) = fields_of(form) else {
        return View::parse(&action_of(form));
    };
    for other in siblings(form) {
        for field in elements_in(&other, ":is(input, select)[name]:not([type=hidden])") {
            let text = |name| property(&field, name).as_string().unwrap_or_default();
            fields.set(&text("name"), &text("value"));
        }
    }
    for field in elements_in(form, "[type=datetime-local]") {
        let name = field.get_attribute("name").unwrap_or_default();
        if let Ok(time) = zone.parse_field(&fields.get(&name).unwrap_or_default()) {
            fields.set(&name, &time.to_string());
        }
    }
    View::parse(&format!("{}?{}", action_of(form), fields.to_string()))
}

/// `keep` is the part of the view that the form's own fields leave alone. Those fields show the address again whenever
/// it changes.
#[component]
pub fn FilterForm(
    #[prop(into)] keep: Signal<View>,
    class: &'static str,
    /// For a form with times, one near them. Before hydration they are read with the zone's offset at that time.
    #[prop(optional)]
    times_near: Option<Time>,
    children: Children,
) -> impl IntoView {
    let navigator = Navigator::get();
    let zone = zone();
    let node_ref = NodeRef::<html::Form>::new();
    let problem = RwSignal::new(None);
    let offset = times_near.map(|time| zone.offset(time) / sitrep_model::SECOND);
    let submit = move |event: SubmitEvent| {
        event.prevent_default();
        let form: HtmlFormElement = event_target(&event);
        match asked_view(&form, &zone) {
            Ok(view) => {
                draft::discard(&form);
                siblings(&form).iter().for_each(draft::discard);
                navigator.go(view.href());
            }
            Err(invalid) => problem.set(Some(invalid)),
        }
    };
    let edited = move |_| {
        problem.set(None);
        if let Some(form) = node_ref.get_untracked() {
            draft::save(&form);
        }
    };
    // What was typed and not searched for belongs to the view on which it was typed.
    let draft_name = Memo::new(move |_| {
        navigator.drawn.track();
        let mut view = View::parse(&navigator.url.read_untracked()).unwrap_or_default();
        // Lines and their patterns are the same search.
        view.group = false;
        format!("{class} {}", view.href())
    });
    Effect::new(move |had_form: Option<bool>| {
        let name = draft_name.get();
        let Some(form) = node_ref.get() else {
            return false;
        };
        if had_form == Some(true) {
            form.reset();
        }
        let _ = form.set_attribute("data-draft", &name);
        draft::restore(&form);
        true
    });
    let kept = move || {
        let parameters = keep.read().all_parameters().into_iter();
        parameters
            .map(|(name, value)| view! { <input type="hidden" name=name value=value /> })
            .collect_view()
    };
    view! {
        <form
            method="get"
            action=keep.read_untracked().place.path()
            class=class
            node_ref=node_ref
            on:submit=submit
            on:input=edited
        >
            {kept}
            {offset.map(|value| view! { <Hidden name="utc_offset" value=value.to_string() /> })}
            {children()}
            <ProblemText problem />
        </form>
    }
}
