//! What a panel draws, with the workspace's own components.

use leptos::prelude::*;
use leptos::task::spawn_local;
use sitrep_model::page::{BoardPage, Charts, Frame, PanelContent, ShownPanel};
use sitrep_model::{Problem, Window};

use super::functions::load_slow_panels;
use crate::reply::flatten;
use crate::state::Navigator;
use crate::ui::{Cursor, MetricChart, WhenSome, keyed, memo};
use crate::workspace::parts::{
    DensityChart, column_heads, group_rows, legend, log_row, table_body, tally, trace_rows,
};

/// What the panels of one page share.
#[derive(Clone, Copy)]
pub struct Canvas {
    cursor: Cursor,
    on_select: Callback<Window>,
    /// The slow panels, as their second read gave them.
    late: RwSignal<Vec<ShownPanel>>,
}

impl Canvas {
    pub fn new(page: Memo<BoardPage>) -> Canvas {
        let navigator = Navigator::get();
        let on_select = Callback::new(move |window| {
            let view = page.read_untracked().frame.view.with_window(Some(window));
            navigator.go(view.href());
        });
        Canvas {
            cursor: Cursor::default(),
            on_select,
            late: read_slow_panels(page),
        }
    }
}

/// Reads the panels that came without content, with one request at a time.
fn read_slow_panels(page: Memo<BoardPage>) -> RwSignal<Vec<ShownPanel>> {
    let late = RwSignal::new(Vec::new());
    let is_reading = RwSignal::new(false);
    let slow = memo(page, |page| {
        let slow = page.panels.iter().filter(|it| it.content.is_none());
        (page.frame.view.href(), Vec::from_iter(slow.cloned()))
    });
    let asked = StoredValue::new(None);
    Effect::new(move || {
        let wanted = slow.get();
        if is_reading.get() || wanted.1.is_empty() || asked.read_value().as_ref() == Some(&wanted) {
            return;
        }
        asked.set_value(Some(wanted.clone()));
        is_reading.set(true);
        spawn_local(async move {
            let (url, mut panels) = wanted;
            let ids = panels.iter().map(|it| it.id).collect();
            match flatten(load_slow_panels(url, ids).await) {
                Ok(read) => panels = read,
                Err(problem) => {
                    for panel in &mut panels {
                        panel.content = Some(Err(problem.clone()));
                    }
                }
            }
            late.try_set(panels);
            is_reading.try_set(false);
        });
    });
    late
}

fn message(text: String) -> AnyView {
    view! { <p class="nothing">{text}</p> }.into_any()
}

fn list(heading: String, rows: AnyView) -> AnyView {
    view! {
        <div class="listed" tabindex="0">
            {rows}
        </div>
        <p class="tally">{heading}</p>
    }
    .into_any()
}

/// Draws all but the charts, which stay mounted so that they keep the pointer.
fn still(content: &Option<Result<PanelContent, Problem>>, frame: &Frame) -> AnyView {
    let content = match content {
        None => return message("Still loading…".to_owned()),
        Some(Err(problem)) => {
            let Problem { message, hint, .. } = problem.clone();
            return view! {
                <p class="nothing failed">
                    <strong>{message}</strong>
                    {hint}
                </p>
            }
            .into_any();
        }
        Some(Ok(content)) => content,
    };
    match content {
        PanelContent::Series(_) | PanelContent::Density(_) => ().into_any(),
        PanelContent::Nothing(text) => message(text.clone()),
        PanelContent::Figure { value, note } => view! {
            <p class="figure">
                <strong>{value.clone()}</strong>
                <span class="muted">{note.clone()}</span>
            </p>
        }
        .into_any(),
        PanelContent::Requests(table) => {
            let note = format!("{}. {}", table.title, table.note);
            list(note, table_body(table.clone(), frame.now))
        }
        PanelContent::Groups(summary) => {
            let values = sitrep_model::format::count(summary.distinct_values, "value");
            list(values, group_rows(summary, &frame.view).into_any())
        }
        PanelContent::Lines(found) => {
            let rows = keyed(found.items.iter().map(|line| log_row(line, frame)));
            let heading = format!("{}, newest first", tally(found, "line"));
            list(heading, (column_heads(frame), rows).into_any())
        }
        PanelContent::Traces(found) => {
            let heading = format!(
                "{}, {} first",
                tally(found, "trace"),
                frame.view.sort.name()
            );
            list(heading, keyed(trace_rows(&found.items, frame)))
        }
    }
}

#[component]
fn Series(group: Memo<Charts>, frame: Memo<Frame>, canvas: Canvas) -> impl IntoView {
    let Canvas {
        cursor, on_select, ..
    } = canvas;
    let chart = memo(group, |group| group.charts[0].clone());
    let window = memo(frame, |frame| frame.window);
    let legend = move || legend(&chart.read(), &frame.read().view, cursor);
    view! {
        <MetricChart
            chart
            group
            window
            is_focused=false
            cursor
            on_select
            legend=legend.into_any()
        />
    }
}

#[component]
pub fn PanelBody(panel: Memo<ShownPanel>, canvas: Canvas) -> impl IntoView {
    // A slow panel keeps what it last read of the same query until the next read is in.
    let shown = Memo::new(move |_| {
        let panel = panel.get();
        let late = canvas.late.read();
        let is_same = |it: &&ShownPanel| it.id == panel.id && it.frame.view == panel.frame.view;
        let earlier = late
            .iter()
            .find(is_same)
            .filter(|_| panel.content.is_none());
        earlier.cloned().unwrap_or(panel)
    });
    let frame = memo(shown, |it| it.frame.clone());
    let series = move || match &shown.read().content {
        Some(Ok(PanelContent::Series(group))) => Some(group.clone()),
        _ => None,
    };
    let density = move || match &shown.read().content {
        Some(Ok(PanelContent::Density(density))) => Some(density.clone()),
        _ => None,
    };
    let notice = move || {
        let text = shown.read().notice.clone()?;
        Some(view! { <p class="notice">{text}</p> })
    };
    let rest = move || {
        let shown = shown.read();
        still(&shown.content, &shown.frame)
    };
    view! {
        <p class="caption" title=move || panel.read().caption.clone()>
            {move || panel.read().caption.clone()}
        </p>
        {notice}
        <WhenSome value=series let:group>
            <Series group frame canvas />
        </WhenSome>
        <WhenSome value=density key=|it| it.edges_ms.is_empty().to_string() let:density>
            <DensityChart density frame cursor=canvas.cursor on_select=canvas.on_select />
        </WhenSome>
        {rest}
    }
}
