//! The fields for a tool's arguments, made from its schema. The console and Run action share them.

use leptos::prelude::*;
use serde_json::Value;
use sitrep_model::schema_form::{Control, Field, RAW_FIELD, fields, plain};

fn field(field: Field) -> AnyView {
    let key = format!("fields[{}]", field.key());
    let Field {
        name,
        description,
        required,
        default,
        control,
    } = field;
    let placeholder = default
        .as_ref()
        .map(|default| format!("Default: {}", plain(default)));
    let is_wide = control == Control::Json;
    let input = match control {
        Control::Text => view! { <textarea name=key rows="1" placeholder=placeholder aria-label=name.clone()></textarea> }.into_any(),
        Control::Number { whole } => {
            view! {
                <input
                    type="number"
                    name=key
                    step=if whole { "1" } else { "any" }
                    placeholder=placeholder
                    aria-label=name.clone()
                />
            }.into_any()
        }
        Control::Choice(choices) => {
            let choices = choices.iter().map(|choice| view! { <option value=plain(choice)>{plain(choice)}</option> }).collect_view();
            view! {
                <select name=key aria-label=name.clone()>
                    <option value="">{placeholder}</option>
                    {choices}
                </select>
            }.into_any()
        }
        Control::Json => {
            view! {
                <textarea
                    class="json"
                    name=key
                    rows="2"
                    spellcheck="false"
                    placeholder="JSON"
                    aria-label=name.clone()
                ></textarea>
            }.into_any()
        }
    };
    view! {
        <label class:wide=is_wide>
            <span>
                <code>{name}</code>
                {required.then_some(" required")}
            </span>
            {input}
            <small>{description}</small>
        </label>
    }
    .into_any()
}

/// None is marked `required` for the browser, as raw JSON can stand in for them all.
#[component]
pub fn SchemaFields(schema: Value) -> impl IntoView {
    let fields = fields(&schema);
    let is_complex = fields.is_none();
    let is_empty = fields.as_ref().is_some_and(Vec::is_empty);
    view! {
        <div class="fields schema-fields">
            {is_empty.then(|| view! { <p class="muted wide">"It takes no arguments."</p> })}
            {fields.into_iter().flatten().map(field).collect_view()}
            <details class="wide" open=is_complex>
                <summary>
                    {if is_complex { "Arguments, as JSON" } else { "Raw JSON instead" }}
                </summary>
                <textarea
                    class="json"
                    name=RAW_FIELD
                    rows="4"
                    spellcheck="false"
                    placeholder="{ }"
                    aria-label="Arguments as JSON"
                ></textarea>
                <pre tabindex="0" aria-label="Schema">
                    {format!("{schema:#}")}
                </pre>
            </details>
        </div>
    }
}
