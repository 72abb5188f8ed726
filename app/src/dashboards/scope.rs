//! What all the panels of a page share: the variables, the environment and the range.

use leptos::prelude::*;
use sitrep_model::page::{BoardPage, ShownVariable};
use sitrep_model::{ANY_VALUE, BoardView};

use crate::ui::{FilterForm, Rows, Select, apply, environment_links, memo};
use crate::workspace::parts::WindowPicker;

pub(super) fn suggestions(id: String, values: Signal<Vec<String>>) -> AnyView {
    let option = |value: String| view! { <option value=value></option> };
    let options = move || values.get().into_iter().map(option).collect_view();
    view! { <datalist id=id>{options}</datalist> }.into_any()
}

/// `children` come after the variables.
#[component]
pub fn Scope(page: Memo<BoardPage>, #[prop(optional)] children: Option<Children>) -> impl IntoView {
    let frame = memo(page, |page| page.frame.clone());
    view! {
        <div class="toolbar">
            <div class="variables">
                <Rows
                    each=move || page.read().variables.clone()
                    key=|it| format!("{} {:?}", it.name, it.key)
                    let:variable
                >
                    <Variable variable page />
                </Rows>
                {children.map(|children| children())}
            </div>
            <div class="scope" tabindex="-1">
                {move || environment_links(&frame.read().environments)}
                <WindowPicker frame />
            </div>
        </div>
    }
}

#[component]
fn Variable(variable: Memo<ShownVariable>, page: Memo<BoardPage>) -> impl IntoView {
    let ShownVariable { name, key, .. } = variable.get_untracked();
    let field = format!("{}{name}", BoardView::VARIABLE_PREFIX);
    let label = format!("${name}");
    let keep = Signal::derive(move || {
        let mut view = page.read().frame.view.clone();
        (view.board.variables.0).retain(|(other, _)| *other != name);
        view
    });
    let chosen = memo(variable, |it| it.value.clone());
    let control = match key {
        None => {
            let options = memo(variable, |it| {
                let absent = it.value.iter().filter(|name| !it.choices.contains(name));
                let names = absent.chain(&it.choices);
                Vec::from_iter(names.map(|name| (name.clone(), name.clone())))
            });
            view! { <Select name=field label=label.clone() options chosen /> }.into_any()
        }
        Some(key) => {
            let choices = memo(variable, |it| {
                [&[ANY_VALUE.to_owned()], &it.choices[..]].concat()
            });
            view! {
                <input
                    name=field.clone()
                    list=field.clone()
                    value=chosen
                    maxlength="255"
                    autocomplete="off"
                    placeholder="Any"
                    title=format!("A value of {key}, or * for any")
                    on:change=apply
                />
                {suggestions(field, choices.into())}
            }
            .into_any()
        }
    };
    view! {
        <FilterForm keep class="picker variable">
            <label>
                <code>{label}</code>
                {control}
            </label>
        </FilterForm>
    }
}
