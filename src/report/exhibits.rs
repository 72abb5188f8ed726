//! Evidence as a block of the report: a chart, a trace's spans, log patterns, or a query's table.

use std::collections::HashSet;

use serde_json::Value;
use sitrep_model::{
    DAY, Evidence, EvidenceId, Exhibit, Incident, MINUTE, Metric, Plot, Point, Problem, Result,
    Showing, Table, Time, TimeDelta, View, Window, heading,
};
use sitrep_telemetry::Selection;

use super::service::Reports;
use crate::telemetry::Measure;

const CONTEXT_BEFORE: TimeDelta = TimeDelta::minutes(60);
const CONTEXT_AFTER: TimeDelta = TimeDelta::minutes(15);

/// The lists that a stored result can hold, each with the fields that are worth a column. Evidence keeps the JSON of
/// the release that wrote it, so it is read by key.
const LISTS: [(&str, &[&str]); 6] = [
    ("groups", &["value", "total", "errors"]),
    (
        "spans",
        &["name", "service", "duration_ms", "own_ms", "error"],
    ),
    (
        "patterns",
        &["template", "service", "trend", "count", "baseline_count"],
    ),
    ("logs", &["time", "level", "service", "message"]),
    ("traces", &["time", "name", "status", "duration_ms"]),
    ("deployments", &["time", "service", "version", "message"]),
];

/// Makes a table of a stored result. Returns `None` if it holds no rows that could be shown.
pub fn table_in(result: &Value) -> Option<Table> {
    if result["sql"].is_string() {
        return serde_json::from_value(result.clone()).ok();
    }
    let (list, columns) = LISTS
        .into_iter()
        .find(|(list, _)| result[list].is_array())?;
    let rows: Vec<Vec<Value>> = result[list]
        .as_array()?
        .iter()
        .map(|item| columns.iter().map(|column| item[column].clone()).collect())
        .collect();
    // The total beside patterns and groups counts what they add up.
    let total = if matches!(list, "patterns" | "groups") {
        None
    } else {
        result["span_count"].as_u64().or(result["total"].as_u64())
    };
    Some(Table {
        columns: columns.iter().map(|name| (*name).to_owned()).collect(),
        total: total.map_or(rows.len(), |total| total as usize),
        rows,
    })
}

/// Makes a table of each group's figure, if the result is of a metric that has groups.
fn metric_groups_in(result: &Value, view: &View) -> Option<Table> {
    let figure = format!(
        "{} {}",
        result["metric"].as_str()?,
        result["unit"].as_str()?
    );
    let row = |group: &Value| vec![group["value"].clone(), group["stats"]["mean"].clone()];
    let rows: Vec<Vec<Value>> = result["groups"].as_array()?.iter().map(row).collect();
    let table = Table {
        columns: vec![view.group_by.clone()?, figure.trim().to_owned()],
        total: rows.len(),
        rows,
    };
    table.bars().is_some().then_some(table)
}

/// Names a query's result after its columns, such as "Lost EUR by plan".
fn title_of(table: &Table) -> String {
    match (table.columns.first(), table.bars()) {
        (Some(labels), Some((values, _))) if !table.rows[0][0].is_number() => {
            format!("{} by {}", heading(values), labels.replace('_', " "))
        }
        _ => Vec::from_iter(table.columns.iter().map(|name| heading(name))).join(", "),
    }
}

fn repeats_a_label(table: &Table) -> bool {
    let (_, bars) = table.bars().unwrap_or_default();
    HashSet::<&String>::from_iter(bars.iter().map(|(label, _)| label)).len() < bars.len()
}

/// Makes a line chart of a table whose labels are distinct times.
fn time_series_of(table: &Table) -> Option<Plot> {
    let point = |(label, value): (String, f64)| {
        Some((Time::from_field(&label.replace(' ', "T")).ok()?, value))
    };
    let (_, bars) = table.bars()?;
    let mut points: Vec<Point> = bars.into_iter().map(point).collect::<Option<_>>()?;
    points.sort_by_key(|(time, _)| *time);
    let step = points
        .windows(2)
        .map(|pair| pair[1].0 - pair[0].0)
        .min()
        .filter(|step| *step > TimeDelta::ZERO)?;
    let axis = Window {
        from: points.first()?.0,
        to: points.last()?.0 + step,
    };
    // A bar chart says that rows were left out, and a line could not.
    (table.total == points.len()).then_some(Plot {
        unit: String::new(),
        axis,
        step,
        points,
        baseline: Vec::new(),
    })
}

pub(super) fn no_newer_telemetry() -> Problem {
    Problem::conflict(
        "There is no newer telemetry for this chart",
        "Confirm it if it still holds, or remove it.",
    )
}

impl Reports {
    /// Charts a metric along `axis`. The view gives the filter and the baseline.
    pub(super) async fn plot(
        &self,
        now: Time,
        environment: Option<&str>,
        service: &str,
        metric: &Metric,
        axis: Window,
        view: &View,
    ) -> Result<Plot> {
        let telemetry = &self.deps.telemetry;
        let service = telemetry.recorded_service(environment, service).await?;
        let axis = axis.aligned(MINUTE);
        let shift = match (view.window, view.baseline) {
            (Some(window), Some(baseline)) => {
                window.from.floor(MINUTE) - baseline.from.floor(MINUTE)
            }
            _ => DAY,
        };
        let measure = Measure {
            selection: &Selection::new(&view.filter, None)?,
            ..Measure::of(&service, metric)
        };
        let series = telemetry.series_of(now, measure, axis).await?;
        let earlier = telemetry
            .series_of(now, measure, axis.earlier(shift))
            .await?;
        let baseline = earlier
            .points
            .into_iter()
            .map(|(time, value)| (time + shift, value))
            .collect();
        Ok(Plot {
            unit: series.unit,
            axis,
            step: series.step,
            points: series.points,
            baseline,
        })
    }

    /// Draws one of the draft's charts again, from the same start to just after the incident's end.
    pub(super) async fn extended_chart(
        &self,
        now: Time,
        incident: &Incident,
        old: &Exhibit,
    ) -> Result<Exhibit> {
        let view = View::parse(&old.link)?;
        let (Showing::Chart(earlier), Some(metric)) = (&old.showing, &view.metric) else {
            return Err(no_newer_telemetry());
        };
        let axis = Window {
            from: earlier.axis.from,
            to: (incident.ended_at.unwrap_or(now) + CONTEXT_AFTER).min(now),
        };
        let service = view.service.as_ref().unwrap_or(&incident.service);
        let plot = self
            .plot(
                now,
                incident.environment.as_deref(),
                service,
                metric,
                axis,
                &view,
            )
            .await?;
        if plot.has_lost_points_of(earlier) {
            return Err(no_newer_telemetry());
        }
        Ok(Exhibit {
            showing: Showing::Chart(plot),
            ..old.clone()
        })
    }

    /// Makes an exhibit of evidence. A metric's chart reaches at least to `through`.
    pub(super) async fn exhibit(
        &self,
        now: Time,
        evidence_id: &EvidenceId,
        as_chart: bool,
        through: Option<Time>,
    ) -> Result<Exhibit> {
        let Evidence {
            citation,
            result,
            tool,
            ..
        } = self.deps.events.evidence(evidence_id).await?;
        let unsuitable = |why: &str| {
            Problem::invalid(
                format!("{evidence_id}, from {tool}, {why}"),
                "Cite it in a text instead.",
            )
        };
        let view = View::parse(&citation.link)?;
        let sql = result["sql"].as_str().map(str::to_owned);
        let mut title = citation.summary;
        let mut y_axis = None;
        let showing = if let Some(table) = metric_groups_in(&result, &view) {
            Showing::Bars(table)
        } else if let (Some(service), Some(metric)) =
            (result["service"].as_str(), result["metric"].as_str())
        {
            let window = view.window.ok_or_else(|| unsuitable("has no window"))?;
            let end = window.to.max(through.unwrap_or(window.to));
            let axis = Window {
                from: window.from - CONTEXT_BEFORE,
                to: (end + CONTEXT_AFTER).min(now).max(window.to),
            };
            let metric = Metric::from(metric.to_owned());
            // The evidence's summary gives figures of its window, and the chart shows more than that.
            title = format!("{} of {service}", metric.label());
            if !view.filter.is_empty() {
                title += &format!(", where {}", view.filter);
            }
            let plot = self
                .plot(
                    now,
                    result["environment"].as_str(),
                    service,
                    &metric,
                    axis,
                    &view,
                )
                .await?;
            if plot.points.is_empty() {
                return Err(unsuitable("has no telemetry to chart"));
            }
            Showing::Chart(plot)
        } else {
            let table =
                table_in(&result).ok_or_else(|| unsuitable("has no chart or table to pin"))?;
            if sql.is_some() {
                title = title_of(&table);
            }
            match table {
                table if !as_chart => Showing::Table(table),
                table if let Some(plot) = time_series_of(&table) => {
                    y_axis = table.bars().map(|(name, _)| heading(name));
                    Showing::Chart(plot)
                }
                table if repeats_a_label(&table) => {
                    return Err(Problem::invalid(
                        "A chart needs one row for each label in the first column",
                        "Group by that column, filter the rows, or add it as a table.",
                    ));
                }
                table if table.bars().is_some() => Showing::Bars(table),
                _ => {
                    return Err(Problem::invalid(
                        "A chart needs a column of labels, and then one of numbers",
                        "Add it as a table.",
                    ));
                }
            }
        };
        Ok(Exhibit {
            evidence_id: Some(citation.id),
            caveat: result["caveat"].as_str().map(str::to_owned),
            sql,
            y_axis,
            ..Exhibit::new(title, citation.link, showing)
        })
    }
}
