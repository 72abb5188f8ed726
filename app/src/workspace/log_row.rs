//! One line of the Logs tab, which opens to show the rest of its message and its attributes.

use leptos::prelude::*;
use sitrep_model::page::{Frame, LogLine};
use sitrep_model::{NANOSECOND, Tab, View, format};

use super::listing::paused;
use super::narrowing::{icon_link, searchable_attributes};
use crate::state::zone;
use crate::ui::{Icon, time};

/// Returns the view that has the line open with nothing shortened. New lines would push it off the page.
fn in_full(line: &LogLine, frame: &Frame) -> String {
    let mut view = match frame.view.trace.is_some() || frame.view.around.is_some() {
        true => frame.view.clone(),
        false => paused(frame),
    };
    view.line = Some(line.id.clone());
    view.href()
}

fn body(line: &LogLine, search: &View, in_full: &str) -> AnyView {
    let rest = line
        .is_cut
        .then(|| view! { <a href=in_full.to_owned()>"Show it in full"</a> });
    view! {
        <p class="log-links">
            <a href=line.around.clone()>"Show the lines around it"</a>
            {rest}
        </p>
        {line.message.clone().map(|text| view! { <pre>{text}</pre> })}
        {searchable_attributes(line.attributes.clone(), search, |_| true)}
    }
    .into_any()
}

/// Names the chosen columns, each with a link that removes it.
pub fn column_heads(frame: &Frame) -> Option<AnyView> {
    let view = &frame.view;
    let head = |(index, key): (usize, &String)| {
        let mut without = view.clone();
        without.columns.remove(index);
        let remove = icon_link(Icon::Close, format!("Remove the column {key}"), &without);
        view! {
            <span class="column" title=key.clone()>
                <span>{key.clone()}</span>
                {remove}
            </span>
        }
    };
    let heads = view.columns.iter().enumerate().map(head).collect_view();
    let heads = view! {
        <p class="log-heads">
            <span class="time">"Time"</span>
            <span class="level">"Level"</span>
            {frame.service.is_none().then(|| view! { <span class="service">"Service"</span> })}
            {heads}
            <span>"Message"</span>
        </p>
    };
    (!view.columns.is_empty()).then(|| heads.into_any())
}

pub fn log_row(line: &LogLine, frame: &Frame) -> (String, AnyView) {
    let zone = zone();
    let view = &frame.view;
    let trace = line.trace_id.map(|id| {
        let mut trace = view.switched_to(Tab::Traces);
        trace.trace = Some(id);
        trace.span = line.span_id;
        view! {
            <a class="trace-link" href=trace.href() aria-label=format!("Open trace {}", id.short())>
                {id.short()}
            </a>
        }
    });
    let when = if zone.same_day(line.time, frame.window.to - NANOSECOND) {
        zone.clock_millis(line.time)
    } else {
        zone.near_seconds(line.time, frame.window.to)
    };
    let service = frame.service.is_none().then(|| line.service.clone());
    let starts_open = view.line.as_ref() == Some(&line.id);
    let is_focused = starts_open || view.around == Some(line.time);
    let key = format!("{} {when} {}", line.id, view.href());
    let column = |value: &String| {
        view! {
            <span class="column" title=value.clone()>
                {value.clone()}
            </span>
        }
    };
    let folded = (line.folded_lines > 0).then(|| {
        let text = format::count(line.folded_lines, "more line");
        view! { <span class="tag">{text}</span> }
    });
    // Hundreds of lines with links on every attribute would be megabytes, so a body is drawn when its line is opened.
    let was_opened = ArcRwSignal::new(starts_open);
    let body = {
        let (line, search, was_opened) = (line.clone(), view.clone(), was_opened.clone());
        let in_full = in_full(&line, frame);
        move || match was_opened.get() {
            true => body(&line, &search, &in_full),
            false => view! { <a href=in_full.clone()>"Show it in full"</a> }.into_any(),
        }
    };
    let row = view! {
        <div class="log-row" class:focused=is_focused>
            <details class="log" open=starts_open on:toggle=move |_| was_opened.set(true)>
                <summary>
                    {time(line.time, when)}
                    <span class=format!("level {}", line.level.name())>{line.level.name()}</span>
                    {service.map(|name| view! { <span class="service">{name}</span> })}
                    {line.columns.iter().map(column).collect_view()}
                    <span class="message">
                        {line.headline.clone()} {folded}
                        {line
                            .exception
                            .clone()
                            .map(|it| view! { <span class="exception">{it}</span> })}
                    </span>
                </summary>
                {body}
            </details>
            {trace}
        </div>
    };
    (key, row.into_any())
}
