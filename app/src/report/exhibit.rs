//! What a block shows beside its text: a chart with its annotations, a table, bars, or the timeline.

use leptos::prelude::*;
use serde_json::Value;
use sitrep_model::{
    Content, Exhibit, Milestone, Plot, Showing, Table, Time, Zone, cell_text, format,
};

use crate::ui::{Scale, grid, percent, time, time_axis};

const BARS_DRAWN: usize = 20;
/// A cell this long, such as a time, stays on one line.
const UNBROKEN: usize = 24;

fn chart(plot: &Plot, annotations: &[(Time, String)], title: &str) -> AnyView {
    let scale = Scale::new(
        plot.axis,
        plot.points
            .iter()
            .chain(&plot.baseline)
            .map(|point| point.1),
        plot.unit == "By",
    );
    let marker = |((at, _), number): (&(Time, String), u8)| {
        let x = percent(scale.x(*at));
        view! {
            <g class="marker">
                <line x1=x.clone() x2=x.clone() y1="-3" y2="100%" />
                <text x=x y="-7">
                    {number}
                </text>
            </g>
        }
    };
    let note = |(at, text): &(Time, String)| view! { <li>{time(*at, format::near(*at, plot.axis.to))}" "{text.clone()}</li> };
    let highest = plot.points.iter().map(|point| point.1).reduce(f64::max);
    view! {
        <div class="plot">
            <svg
                role="img"
                aria-label=format!(
                    "{title}. At its highest: {}",
                    format::value_or_none(highest, &plot.unit),
                )
            >
                {highest.map(|_| grid(scale, &plot.unit))}
                {time_axis(scale, plot.axis, &Zone::utc())}
                {annotations.iter().zip(1..).map(marker).collect_view()}
                <svg viewBox="0 0 100 100" preserveAspectRatio="none">
                    <path class="baseline" d=scale.line(&plot.baseline, plot.step) />
                    <path class="line" d=scale.line(&plot.points, plot.step) />
                </svg>
            </svg>
            {highest.is_none().then(|| view! { <p class="no-data">"No data"</p> })}
        </div>
        <div class="notes">
            <ol>{annotations.iter().map(note).collect_view()}</ol>
            <p class="legend">
                {(!plot.baseline.is_empty())
                    .then(|| view! { <span class="key baseline">"Baseline"</span> })}
                <span>"UTC"</span>
            </p>
        </div>
    }
    .into_any()
}

/// `kinds` go under the columns' names, if there are any.
pub fn table(table: &Table, kinds: &[&'static str]) -> AnyView {
    let is_number = |column: usize| {
        table
            .rows
            .iter()
            .any(|row| row.get(column).is_some_and(Value::is_number))
    };
    let head = |(column, name): (usize, &String)| {
        view! {
            <th scope="col" class:number=is_number(column)>
                {name.clone()}
                <small>{kinds.get(column).copied()}</small>
            </th>
        }
    };
    let cell = |cell: &Value| {
        let text = cell_text(cell);
        let is_short = text.len() <= UNBROKEN;
        view! {
            <td class:number=cell.is_number() class:short=is_short>
                {text}
            </td>
        }
    };
    let row = |row: &Vec<Value>| view! { <tr>{row.iter().map(cell).collect_view()}</tr> };
    let cut = (table.total > table.rows.len()).then(
        || view! { <p class="cut">{format!("{} of {} rows", table.rows.len(), table.total)}</p> },
    );
    view! {
        <div class="rows" tabindex="0">
            <table>
                <thead>
                    <tr>{table.columns.iter().enumerate().map(head).collect_view()}</tr>
                </thead>
                <tbody>{table.rows.iter().map(row).collect_view()}</tbody>
            </table>
        </div>
        {cut}
    }
    .into_any()
}

fn bars(rows: &Table) -> AnyView {
    let Some((name, bars)) = rows.bars() else {
        return table(rows, &[]);
    };
    let (low, high) = bars
        .iter()
        .fold((0.0, 0.0), |(low, high): (f64, f64), bar| {
            (low.min(bar.1), high.max(bar.1))
        });
    let share = |value: f64| 100.0 * value / (high - low).max(f64::MIN_POSITIVE);
    let row = |(label, value): &(String, f64)| {
        view! {
            <tr>
                <th scope="row">{label.clone()}</th>
                <td class="length">
                    <svg class="bar" aria-hidden="true">
                        <rect
                            x=percent(share(value.min(0.0) - low))
                            width=percent(share(value.abs()))
                            height="100%"
                            rx="2"
                        />
                    </svg>
                </td>
                <td class="number">{value.to_string()}</td>
            </tr>
        }
    };
    let shown = bars.len().min(BARS_DRAWN);
    view! {
        <table class="bars">
            <thead>
                <tr>
                    <th scope="col">{rows.columns.first().cloned()}</th>
                    <th scope="col" colspan="2" class="number">
                        {name.to_owned()}
                    </th>
                </tr>
            </thead>
            <tbody>{bars[..shown].iter().map(row).collect_view()}</tbody>
        </table>
        {(rows.total > shown)
            .then(|| {
                view! { <p class="cut">{format!("The first {shown} of {} rows", rows.total)}</p> }
            })}
    }
    .into_any()
}

pub fn exhibit(content: &Content, timeline: &[Milestone], opened_at: Time) -> Option<AnyView> {
    let Exhibit {
        title,
        link,
        evidence_id,
        sql,
        showing,
    } = content.exhibit.as_ref()?;
    let milestone = |it: &Milestone| {
        view! {
            <li>
                {time(it.time, format::near(it.time, opened_at))}<p>
                    <a href=it.link.clone()>{it.text.clone()}</a>
                </p>
            </li>
        }
    };
    let body = match showing {
        Showing::Chart(plot) => chart(plot, &content.annotations, title),
        Showing::Table(rows) => table(rows, &[]),
        Showing::Bars(rows) => bars(rows),
        Showing::Timeline => {
            return Some(
                view! { <ol class="timeline">{timeline.iter().map(milestone).collect_view()}</ol> }
                    .into_any(),
            );
        }
    };
    let cited = evidence_id
        .clone()
        .map(|id| view! { <span class="citation">{id.to_string()}</span> });
    let query = sql.clone().map(|sql| {
        view! {
            <details>
                <summary>"Its query"</summary>
                <pre>{sql}</pre>
            </details>
        }
    });
    Some(
        view! {
            <figure class="exhibit">
                <figcaption>
                    <a href=link.clone()>{title.clone()}{cited}</a>
                </figcaption>
                {body}
                {query}
            </figure>
        }
        .into_any(),
    )
}
