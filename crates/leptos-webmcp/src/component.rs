//! The `<Tool>` component.

use std::rc::Rc;

use leptos::prelude::*;
use serde_json::{Value, json};

use crate::definition::{Call, ToolDefinition};
use crate::js::from_json;
use crate::registry::register;

/// Hints that tell an agent what calling a tool involves. Hosts do not enforce them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Annotations {
    /// The tool changes nothing.
    pub read_only_hint: bool,
    /// The result may hold text that the page's author does not control.
    pub untrusted_content_hint: bool,
    /// The tool's effect is significant or hard to undo.
    pub consequential_hint: bool,
}

/// Registers a tool for as long as it is mounted. It draws nothing, and does nothing on the server.
#[component]
pub fn Tool<F, Fut>(
    /// Unique in the page: 1 to 128 ASCII letters, digits, `_`, `-` or `.`.
    #[prop(into)]
    name: String,
    /// Tells the agent what the tool does. It must not be empty.
    #[prop(into)]
    description: String,
    /// A name for people to read.
    #[prop(optional, into)]
    title: Option<String>,
    /// The JSON Schema of the input. By default the tool takes no arguments.
    #[prop(default = json!({ "type": "object", "properties": {} }))]
    input_schema: Value,
    #[prop(optional)] annotations: Annotations,
    /// Told whether each host accepted the tool, and `false` if there is no host at first.
    #[prop(optional, into)]
    on_answer: Option<Callback<bool>>,
    /// Runs a call and returns its result.
    execute: F,
) -> impl IntoView
where
    F: Fn(Call) -> Fut + 'static,
    Fut: Future<Output = Value> + 'static,
{
    let mut descriptor = json!({
        "name": name,
        "description": description,
        "inputSchema": input_schema,
        "annotations": {
            "readOnlyHint": annotations.read_only_hint,
            "untrustedContentHint": annotations.untrusted_content_hint,
            "consequentialHint": annotations.consequential_hint,
        },
    });
    if let Some(title) = title {
        descriptor["title"] = title.into();
    }
    let execute = Rc::new(execute);
    // Effects run only in the browser. This one tracks nothing, so it runs once.
    Effect::new(move || {
        let execute = execute.clone();
        let tool = ToolDefinition::new(from_json(&descriptor), move |call| execute(call));
        let registration = register(vec![tool], move |accepted| {
            if let Some(on_answer) = on_answer {
                on_answer.run(accepted);
            }
        });
        on_cleanup(move || registration.unregister());
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Leptos leaves markers for an empty component, which differ with `erase_components`.
    #[component]
    fn Empty() -> impl IntoView {}

    /// Any use of a browser API would panic here.
    #[test]
    fn a_tool_renders_on_the_server_as_an_empty_view() {
        let execute = |_: Call| async { Value::Null };
        let html = Owner::new()
            .with(|| view! { <Tool name="ping" description="Answers." execute /> }.to_html());
        assert_eq!(html, view! { <Empty /> }.to_html());
    }
}
