//! The list of tools, the form that calls one, and its result.

use leptos::ev::SubmitEvent;
use leptos::html;
use leptos::prelude::*;
use leptos::task::spawn_local;
use serde_json::{Value, json};
use sitrep_model::{Problem, schema_form};
use web_sys::HtmlFormElement;

use super::state::{Console, Link};
use crate::browser::draft;
use crate::browser::requests::fields_of;
use crate::ui::{ProblemText, SchemaFields, WhenSome};

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

#[component]
pub fn Tools(console: Console, tools: Vec<Value>) -> impl IntoView {
    let row = move |tool: Value| {
        let name = text(&tool["name"]);
        let writes = (tool["annotations"]["readOnlyHint"] != true)
            .then(|| view! { <span class="tag">"writes"</span> });
        let this = Some(tool.clone());
        view! {
            <button
                class="row"
                aria-current=move || (*console.chosen.read() == this).then_some("true")
                on:click=move |_| console.choose(Some(tool.clone()))
            >
                <code class="what">{name}</code>
                {writes}
            </button>
        }
    };
    view! {
        <div class="picking">
            <nav aria-label="Tools">{tools.into_iter().map(row).collect_view()}</nav>
            <div class="stack padded">
                <WhenSome
                    value=move || console.chosen.get()
                    key=|tool| text(&tool["name"])
                    let:tool
                >
                    <CallForm console tool=tool.get_untracked() />
                </WhenSome>
                {move || console.result.get().map(outcome)}
            </div>
        </div>
    }
}

fn arguments_in(form: &HtmlFormElement, tool: &Value) -> Result<Value, Problem> {
    let fields = fields_of(form);
    let typed = |key: &str| match key {
        schema_form::RAW_FIELD => fields.as_ref()?.get(key),
        _ => fields.as_ref()?.get(&format!("fields[{key}]")),
    };
    schema_form::arguments(&tool["inputSchema"], typed).map(Value::from)
}

#[component]
fn CallForm(console: Console, tool: Value) -> impl IntoView {
    let problem = RwSignal::new(None);
    let node_ref = NodeRef::<html::Form>::new();
    node_ref.on_load(|form| draft::restore(&form));
    let edited = move |_| {
        problem.set(None);
        if let Some(form) = node_ref.get_untracked() {
            draft::save(&form);
        }
    };
    let called = tool.clone();
    let call = move |event: SubmitEvent| {
        event.prevent_default();
        let form: HtmlFormElement = event_target(&event);
        let Link::Open { client, .. } = console.link.get_untracked() else {
            return;
        };
        if form.has_attribute("aria-busy") {
            return;
        }
        let arguments = match arguments_in(&form, &called) {
            Ok(arguments) => arguments,
            Err(invalid) => return problem.set(Some(invalid)),
        };
        let _ = form.set_attribute("aria-busy", "true");
        let tool = called.clone();
        spawn_local(async move {
            let parameters = json!({ "name": tool["name"], "arguments": arguments });
            let result = client.send("tools/call", parameters).await;
            let _ = form.remove_attribute("aria-busy");
            if console.chosen.get_untracked() == Some(tool) {
                console.result.set(Some(result));
            }
        });
    };
    view! {
        <form
            class="stack"
            data-draft=format!("console {}", text(&tool["name"]))
            node_ref=node_ref
            on:input=edited
            on:submit=call
        >
            <div>
                <h3>{text(&tool["title"])}</h3>
                <p class="muted">{text(&tool["description"])}</p>
            </div>
            <SchemaFields schema=tool["inputSchema"].clone() />
            <p>
                <button class="button primary">"Call"</button>
            </p>
            <ProblemText problem />
        </form>
    }
}

fn outcome(answer: Result<Value, String>) -> AnyView {
    let (result, trouble) = match answer {
        Ok(mut answer) => {
            let result = answer["structuredContent"].take();
            let trouble = Problem::in_result(&result).map(|problem| problem.to_string());
            (Some(result), trouble)
        }
        Err(cause) => (None, Some(cause)),
    };
    let link = result
        .as_ref()
        .and_then(|result| result["link"].as_str())
        .map(|link| view! { <a href=link.to_owned()>"Open it in the workspace"</a> });
    view! {
        <section class="stack" aria-label="Result">
            {trouble.map(|text| view! { <p class="notice">{text}</p> })}
            {link}
            {result.map(|result| view! { <pre tabindex="0">{format!("{result:#}")}</pre> })}
        </section>
    }
    .into_any()
}
