//! The filter and the grouping that the Metrics, Traces and Logs tabs share.

use std::time::Duration;

use leptos::ev::{KeyboardEvent, MouseEvent};
use leptos::html;
use leptos::prelude::*;
use leptos::task::spawn_local;
use sitrep_model::page::{Completion, Frame};
use sitrep_model::{Filter, Matcher, View, format};

use super::functions::load_completions;
use super::narrowing::icon_link;
use crate::browser::{bring_into_view, find, sleep};
use crate::ui::{FilterForm, Icon, memo};

/// Completions are asked for once the typing has paused this long.
const TYPING_PAUSE: Duration = Duration::from_millis(80);

#[component]
pub fn FilterBar(frame: Memo<Frame>) -> impl IntoView {
    let keep = memo(frame, |frame| View {
        filter: Filter::NONE,
        group_by: None,
        ..frame.view.refined()
    });
    let filter = memo(frame, |frame| frame.view.filter.text());
    let group_by = memo(frame, |frame| frame.view.group_by.clone());
    view! {
        <FilterForm keep class="filters filter-bar">
            <Field is_grouping=false value=filter frame />
            <Field is_grouping=true value=group_by frame />
            <button class="button">"Run"</button>
        </FilterForm>
        {move || conditions(&frame.read().view)}
    }
}

/// Lists a filter's matchers, each as a link that removes it. One alone is removed by its field's own button.
fn conditions(view: &View) -> Option<AnyView> {
    let chip = |(index, matcher): (usize, &Matcher)| {
        let mut without = view.refined();
        without.filter.0.remove(index);
        view! {
            <a class="chip" href=without.href() title="Remove this condition">
                {format::clip(&matcher.to_string(), 80)}
                {Icon::Close.view()}
            </a>
        }
    };
    let matchers = &view.filter.0;
    (matchers.len() > 1).then(|| {
        let chips = matchers.iter().enumerate().map(chip).collect_view();
        view! { <p class="tags conditions">{chips}</p> }.into_any()
    })
}

/// The completions that a field offers.
#[derive(Clone, Copy)]
struct Offer {
    input: NodeRef<html::Input>,
    frame: Memo<Frame>,
    is_grouping: bool,
    completions: RwSignal<Vec<Completion>>,
    highlighted: RwSignal<Option<usize>>,
    /// Counts the changes, so that an answer to an earlier text is dropped.
    changes: StoredValue<usize>,
}

impl Offer {
    fn next_change(self) -> Option<usize> {
        self.highlighted.try_set(None);
        self.changes.try_update_value(|count| {
            *count += 1;
            *count
        })
    }

    fn close(self) {
        self.next_change();
        self.completions.try_set(Vec::new());
    }

    fn open(self) {
        let Some(input) = self.input.get_untracked() else {
            return;
        };
        let change = self.next_change();
        let is_latest = move || self.changes.try_get_value() == change;
        let url = self.frame.read_untracked().view.href();
        spawn_local(async move {
            sleep(TYPING_PAUSE).await;
            if !is_latest() {
                return;
            }
            // Typing works without completions, so a failure to load them is not shown.
            let answer = load_completions(url, Some(input.value()), self.is_grouping).await;
            if is_latest() {
                let completions = answer.ok().and_then(Result::ok);
                self.completions.set(completions.unwrap_or_default());
            }
        });
    }

    fn choose(self, index: usize) {
        let chosen = self.completions.read_untracked().get(index).cloned();
        let (Some(chosen), Some(input)) = (chosen, self.input.get_untracked()) else {
            return;
        };
        input.set_value(&chosen.text);
        self.close();
        match input.form() {
            Some(form) if chosen.is_complete => drop(form.request_submit()),
            _ => self.open(),
        }
    }

    /// Checks whether the first completion differs from what is typed. If not, Tab has to leave the field.
    fn adds_something(self) -> bool {
        let typed = self.input.get_untracked().map(|input| input.value());
        let completions = self.completions.read_untracked();
        typed.is_some_and(|typed| !typed.is_empty() && typed != completions[0].text)
    }

    fn press(self, event: &KeyboardEvent, name: &str) {
        let count = self.completions.read_untracked().len();
        let highlighted = self.highlighted.get_untracked();
        let next = match (event.key().as_str(), highlighted) {
            _ if event.is_composing() => return,
            ("ArrowDown", _) if count == 0 => return self.open(),
            ("Enter", None) => return self.close(),
            _ if count == 0 => return,
            ("ArrowDown", _) => highlighted.map_or(0, |index| (index + 1) % count),
            ("ArrowUp", _) => (highlighted.unwrap_or(0) + count - 1) % count,
            ("Enter" | "Tab", Some(index)) => {
                event.prevent_default();
                return self.choose(index);
            }
            ("Tab", None) if count == 1 && !event.shift_key() && self.adds_something() => {
                event.prevent_default();
                return self.choose(0);
            }
            ("Escape", _) => {
                event.stop_propagation();
                return self.close();
            }
            _ => return,
        };
        event.prevent_default();
        self.highlighted.set(Some(next));
        find(&format!("#{name}-{next}"))
            .iter()
            .for_each(bring_into_view);
    }
}

#[component]
fn Field(is_grouping: bool, value: Memo<Option<String>>, frame: Memo<Frame>) -> impl IntoView {
    let (name, label, icon, placeholder) = if is_grouping {
        ("group_by", "Group by", Icon::Group, "Group by")
    } else {
        let example = r#"Filter, such as http.route="/cart", http.response.status_code>=500"#;
        ("filter", "Filter", Icon::Filter, example)
    };
    let offer = Offer {
        input: NodeRef::new(),
        frame,
        is_grouping,
        completions: RwSignal::new(Vec::new()),
        highlighted: RwSignal::new(None),
        changes: StoredValue::new(0),
    };
    let option = move |(index, Completion { label, detail, .. }): (usize, Completion)| {
        view! {
            <li
                id=format!("{name}-{index}")
                role="option"
                aria-selected=(offer.highlighted.get() == Some(index)).to_string()
                on:click=move |_| offer.choose(index)
            >
                <span>{label}</span>
                <span class="muted">{detail}</span>
            </li>
        }
    };
    let options = move || {
        let completions = offer.completions.get();
        completions
            .into_iter()
            .enumerate()
            .map(option)
            .collect_view()
    };
    let clear = move || {
        value.get()?;
        let mut cleared = frame.read().view.refined();
        let label = if is_grouping {
            cleared.group_by = None;
            "Clear the grouping"
        } else {
            cleared.filter = Filter::NONE;
            "Clear the conditions"
        };
        Some(icon_link(Icon::Close, label.to_owned(), &cleared))
    };
    let is_closed = move || offer.completions.read().is_empty();
    view! {
        <div class=format!(
            "completing {name}",
        )>
            {icon.view()}
            <input
                node_ref=offer.input
                name=name
                role="combobox"
                aria-label=label
                aria-autocomplete="list"
                aria-controls=format!("{name}-options")
                aria-expanded=move || (!is_closed()).to_string()
                aria-activedescendant=move || Some(format!("{name}-{}", offer.highlighted.get()?))
                autocomplete="off"
                autocapitalize="off"
                spellcheck="false"
                placeholder=placeholder
                value=move || value.get()
                on:focus=move |_| offer.open()
                on:input=move |_| offer.open()
                on:blur=move |_| offer.close()
                on:keydown=move |event| offer.press(&event, name)
            /> {clear}
            <ul
                id=format!("{name}-options")
                role="listbox"
                aria-label="Completions"
                tabindex="-1"
                hidden=is_closed
                on:mousedown=|press: MouseEvent| press.prevent_default()
            >
                {options}
            </ul>
        </div>
    }
}
