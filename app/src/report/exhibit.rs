//! What a block shows beside its text: a chart with its annotations, a table, bars, or the timeline.

use leptos::prelude::*;
use sitrep_model::{Content, Exhibit, Milestone, Plot, Showing, Table, Time, Zone, format};

use super::table;
use crate::ui::{Scale, grid, percent, time, time_axis};

const BARS_DRAWN: usize = 20;

fn chart(plot: &Plot, annotations: &[(Time, String)], exhibit: &Exhibit) -> AnyView {
    let title = &exhibit.title;
    let (x_axis, _) = exhibit.axes().unwrap_or_default();
    // Without a name of its own, the axis has its unit on each tick.
    let y_axis = exhibit
        .y_axis
        .clone()
        .map(|name| view! { <p class="axis">{name}</p> });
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
        {y_axis}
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
                <span>{x_axis}</span>
            </p>
        </div>
    }
    .into_any()
}

fn bars(rows: &Table, exhibit: &Exhibit) -> AnyView {
    let (Some((name, bars)), Some((x_axis, y_axis))) = (rows.bars(), exhibit.axes()) else {
        return table::formatted(rows);
    };
    let column = rows
        .columns
        .iter()
        .skip(1)
        .position(|it| it == name)
        .unwrap_or(0)
        + 1;
    let (low, high) = bars
        .iter()
        .fold((0.0, 0.0), |(low, high): (f64, f64), bar| {
            (low.min(bar.1), high.max(bar.1))
        });
    let share = |value: f64| 100.0 * value / (high - low).max(f64::MIN_POSITIVE);
    let row = |((label, value), mut texts): (&(String, f64), Vec<String>)| {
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
                <td class="number">{texts.swap_remove(column)}</td>
            </tr>
        }
    };
    let shown = bars.len().min(BARS_DRAWN);
    view! {
        <table class="bars">
            <thead>
                <tr>
                    <th scope="col">{x_axis}</th>
                    <th scope="col" colspan="2" class="number">
                        {y_axis}
                    </th>
                </tr>
            </thead>
            <tbody>{bars[..shown].iter().zip(rows.formatted_rows()).map(row).collect_view()}</tbody>
        </table>
        {(rows.total > shown)
            .then(|| {
                view! { <p class="cut">{format!("The first {shown} of {} rows", rows.total)}</p> }
            })}
    }
    .into_any()
}

pub fn exhibit(content: &Content, timeline: &[Milestone], opened_at: Time) -> Option<AnyView> {
    let exhibit = content.exhibit.as_ref()?;
    let Exhibit {
        title,
        link,
        evidence_id,
        sql,
        showing,
        caveat,
        ..
    } = exhibit;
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
        Showing::Chart(plot) => chart(plot, &content.annotations, exhibit),
        Showing::Table(rows) => table::formatted(rows),
        Showing::Bars(rows) => bars(rows, exhibit),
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
                {caveat.clone().map(|text| view! { <p class="cut">{text}</p> })}
                {query}
            </figure>
        }
        .into_any(),
    )
}
