//! Run action: a team's own tools, by server, and the form for one.

use leptos::prelude::*;
use sitrep_model::page::{Actions, Frame};
use sitrep_model::{
    Approval, Definition, Permission, Place, UpstreamState, UpstreamTool, View, format,
};

use super::functions::RunAction as RunUpstreamTool;
use crate::state::Requests;
use crate::ui::{Empty, Form, FormAction, Hidden, Icon, SchemaFields, WhenSome, status_badge};

fn group(server: &UpstreamState, view: &View) -> AnyView {
    let row = |tool: &UpstreamTool| {
        let action = Some(server.action_name(tool));
        let mark = match tool.usable() {
            Err(_) => Some(view! { <span class="tag warning">"off"</span> }.into_any()),
            Ok(_) => tool.needs_approval.then(|| {
                view! {
                    <span
                        class="muted"
                        role="img"
                        aria-label="needs approval"
                        title="Needs approval"
                    >
                        {Icon::Shield.view()}
                    </span>
                }
                .into_any()
            }),
        };
        let current = (action == view.action).then_some("true");
        view! {
            <a class="row" aria-current=current href=View { action, ..view.clone() }.href()>
                <code class="what">{tool.name.clone()}</code>
                {mark}
            </a>
        }
    };
    let synthetic = server.is_synthetic.then_some(", synthetic");
    let down = server.trouble.clone().map(|cause| {
        view! {
            <span class="tag failed" title=cause>
                "not answering"
            </span>
        }
    });
    view! {
        <h3>
            {server.name.clone()}<span class="muted">{server.kind.label()}{synthetic}</span>{down}
        </h3>
        {server.tools.iter().map(row).collect_view()}
    }
    .into_any()
}

/// The action that the address names.
#[derive(Clone, PartialEq)]
struct Chosen {
    name: String,
    /// Its definition, or why it is off.
    definition: Result<Definition, String>,
    needs_approval: bool,
    calls_left: u32,
    daily_budget: u32,
}

fn chosen(servers: &[UpstreamState], view: &View) -> Option<Chosen> {
    servers.iter().find_map(|server| {
        let is_named = |tool: &&UpstreamTool| Some(server.action_name(tool)) == view.action;
        let tool = server.tools.iter().find(is_named)?;
        Some(Chosen {
            name: server.action_name(tool),
            definition: tool.usable().cloned().map_err(|why| why.to_string()),
            needs_approval: tool.needs_approval,
            calls_left: server.calls_left,
            daily_budget: server.daily_budget,
        })
    })
}

#[component]
fn ActionFields(chosen: Memo<Chosen>, frame: Memo<Frame>) -> impl IntoView {
    let Chosen {
        name,
        definition,
        needs_approval,
        ..
    } = chosen.get_untracked();
    let definition = match definition {
        Ok(definition) => definition,
        Err(why) => {
            return view! {
                <Empty heading=format!(
                    "{name} is off",
                )>{why} ". " <a href="/settings#upstreams">"Settings"</a></Empty>
            }
            .into_any();
        }
    };
    let proposed = Requests::get().proposed;
    let action = FormAction::<RunUpstreamTool>::on_success(move |reply| {
        if reply.status == "pending" {
            proposed.set(Some(reply.request_id.clone()));
        }
    });
    let Place::Incident(id) = frame.read_untracked().view.place.clone() else {
        return ().into_any();
    };
    let (label, effect) = if needs_approval {
        (
            "Request approval",
            "Nothing is sent until a person approves.",
        )
    } else {
        ("Execute", "It is sent at once.")
    };
    let budget = move || {
        let chosen = chosen.read();
        let calls = format::count(chosen.daily_budget as usize, "call");
        format!("{effect} {} of {calls} left today", chosen.calls_left)
    };
    let reason = needs_approval.then(|| {
        view! {
            <textarea
                name="reason"
                rows="1"
                required
                maxlength="1000"
                aria-label="Reason"
                placeholder="Why, for the person who approves"
            ></textarea>
        }
    });
    let draft = format!("action {id} {name}");
    view! {
        <Form action class="stack padded" needs=Permission::Propose draft>
            <Hidden name="id" value=id.to_string() />
            <Hidden name="action" value=name.clone() />
            <div>
                <h3>
                    <code>{name}</code>
                </h3>
                <p class="muted prose">{format::clip(&definition.description, 1_000)}</p>
            </div>
            <SchemaFields schema=definition.input_schema />
            {reason}
            <p class="filters">
                <button class="button primary" disabled=move || chosen.read().calls_left == 0>
                    {label}
                </button>
                <span class="muted">{budget}</span>
            </p>
        </Form>
    }
    .into_any()
}

fn recent_row(approval: Approval) -> Option<AnyView> {
    let call = approval.action()?;
    let row = view! {
        <a class="row" href=Place::Approval(approval.id.clone()).path()>
            <span class="what">
                <span>
                    <code>{call.name()}</code>
                    " "
                    <code class="muted">{format::clip(&call.arguments, 200)}</code>
                </span>
                <span class="prose">
                    {approval.state.outcome().map(|text| format::clip(text, 600))}
                </span>
            </span>
            {status_badge(approval.status())}
        </a>
    };
    Some(row.into_any())
}

#[component]
pub fn RunAction(actions: Memo<Actions>, frame: Memo<Frame>) -> impl IntoView {
    let chosen = move || chosen(&actions.read().servers, &frame.read().view);
    let has_tools = move || actions.read().servers.iter().any(|it| !it.tools.is_empty());
    let none = || {
        view! {
            <Empty heading="No actions are set up">
                "Name your own MCP servers, and which of their tools may be run, under [upstreams] in the settings file."
            </Empty>
        }
    };
    let hint = || {
        view! {
            <Empty heading="Choose an action">
                "Those with a shield wait for a person's approval."
            </Empty>
        }
    };
    let groups = move || {
        let view = &frame.read().view;
        let actions = actions.read();
        actions
            .servers
            .iter()
            .map(|it| group(it, view))
            .collect_view()
    };
    let close = move || {
        let mut view = frame.read().view.clone();
        view.action = None;
        view.href()
    };
    let recent = move || {
        actions
            .get()
            .recent
            .into_iter()
            .filter_map(recent_row)
            .collect_view()
    };
    view! {
        <section class="card actions" aria-label="Run action" tabindex="-1">
            <header>
                <h2>"Run action"</h2>
                <div class="aside">
                    <a class="icon-button" aria-label="Close Run action" href=close>
                        {Icon::Close.view()}
                    </a>
                </div>
            </header>
            <Show when=has_tools fallback=none>
                <div class="picking">
                    <nav aria-label="Actions">{groups}</nav>
                    {move || chosen().is_none().then(hint)}
                    <WhenSome
                        value=chosen
                        key=|it| format!("{} {:?}", it.name, it.definition)
                        let:chosen
                    >
                        <ActionFields chosen frame />
                    </WhenSome>
                </div>
            </Show>
            <div class="recent" role="log" aria-label="Latest actions">
                {recent}
            </div>
        </section>
    }
}
