//! The charts of a workspace: each service's on one time axis.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use sitrep_model::page::{Chart, ChartSet, Charts, Frame, GroupLine};
use sitrep_model::{
    Blame, Brief, DAY, Deployment, MINUTE, Metric, NANOSECOND, OTHER_VALUES, Problem, Result,
    Service, Time, TimeDelta, Window,
};
use sitrep_telemetry::{GroupChoice, Selection};

use crate::incidents::Subject;
use crate::sitrep::Sitrep;
use crate::telemetry::{Deadline, Measure, Telemetry};

const CONTEXT_BEFORE: TimeDelta = TimeDelta::minutes(75);
const CONTEXT_AFTER: TimeDelta = TimeDelta::minutes(15);
pub const CHANGES_MARKED: usize = 24;
const SERVICES_CHARTED: usize = 6;
const CONCURRENT_SERVICES: usize = 3;
/// As many as the stylesheet has colours.
const GROUPS_CHARTED: usize = 6;

/// Lists the service shown, or else all of them, least healthy first.
pub async fn services_in_view(
    sitrep: &Sitrep,
    subject: &Subject,
    frame: &Frame,
) -> Result<Vec<String>> {
    if let Some(name) = &frame.service {
        return Ok(vec![name.clone()]);
    }
    if frame.services.is_empty() {
        return Err(Problem::not_found(
            "No telemetry has arrived yet",
            "The Connect page says how to send some.",
        ));
    }
    let deadline = Deadline::for_parts();
    let telemetry = &sitrep.telemetry;
    let judge = |service: Service| async move {
        telemetry
            .health_within(deadline, frame.now, &service, frame.window)
            .await
    };
    let reads: Vec<_> = telemetry
        .services(&subject.environment)
        .await?
        .into_iter()
        .map(judge)
        .collect();
    let mut judged: Vec<_> = stream::iter(reads)
        .buffered(CONCURRENT_SERVICES)
        .try_collect()
        .await?;
    judged.sort_by_key(|health| health.status);
    Ok(judged.into_iter().map(|health| health.service).collect())
}

/// Returns the changes that the brief suspects. They may be of other services than the one shown.
pub fn suspected_changes(brief: &Brief) -> Vec<Deployment> {
    let mut suspected = Vec::new();
    for weighed in &brief.changes {
        let service = &weighed.change.release.service;
        let is_of_a_suspect = brief
            .suspects
            .iter()
            .any(|suspect| suspect.service == *service);
        if weighed.blame == Blame::Likely || is_of_a_suspect && weighed.blame == Blame::Unclear {
            suspected.push(weighed.change.clone());
        }
    }
    suspected
}

/// Adds the changes that `list` lacks, and keeps it newest first.
pub fn add_changes(list: &mut Vec<Deployment>, changes: impl IntoIterator<Item = Deployment>) {
    for change in changes {
        if list.iter().all(|listed| listed.id != change.id) {
            list.push(change);
        }
    }
    list.sort_by_key(|change| Reverse(change.release.time));
}

pub fn mark_changes(set: &mut ChartSet, changes: &[Deployment]) {
    for charts in &mut set.services {
        let axis = charts.axis;
        let on_axis = changes
            .iter()
            .filter(|change| axis.contains(change.release.time));
        add_changes(&mut charts.deployments, on_axis.cloned());
    }
}

/// Widens a window by what came before and after it, as far as there is data.
pub fn with_context(window: Window, seen: Window, now: Time) -> Window {
    let mut context = Window {
        from: window.from - CONTEXT_BEFORE,
        to: (window.to + CONTEXT_AFTER).min(now),
    };
    if context.overlaps(seen) {
        context = Window {
            from: context.from.max(seen.from),
            to: context.to.min(seen.to - NANOSECOND),
        };
    }
    context.union(window).aligned(MINUTE)
}

/// Returns the window with some context around it. It stays the same while the selection moves within it.
fn axis(subject: &Subject, service: &Service, now: Time) -> Window {
    let with_context = |window| with_context(window, service.seen, now);
    let own = with_context(subject.own_window);
    let selected = subject.window();
    if selected.overlaps(own) {
        own.union(selected).aligned(MINUTE)
    } else {
        with_context(selected)
    }
}

pub async fn charts(
    sitrep: &Sitrep,
    subject: &Subject,
    frame: &Frame,
    metrics: &[Metric],
    selection: &Selection,
) -> Result<ChartSet> {
    let names = services_in_view(sitrep, subject, frame).await?;
    let mut services = Vec::new();
    for name in names.iter().take(SERVICES_CHARTED) {
        services.push(service_charts(sitrep, subject, frame, name, metrics, selection).await?);
    }
    // Outliers are among one service's requests, so they are of the least healthy.
    if let Some(first) = services.first_mut()
        && frame.view.group
    {
        let outliers = sitrep.briefs.outliers(
            frame.now,
            &subject.environment,
            &first.service,
            selection.clone(),
            frame.window,
        );
        first.outliers = Some(outliers.await?);
    }
    Ok(ChartSet {
        omitted: names.len() - services.len(),
        services,
    })
}

/// Charts the groups that are highest in the selected window.
async fn grouped_chart(
    telemetry: &Telemetry,
    frame: &Frame,
    measure: Measure<'_>,
    axis: Window,
) -> Result<Chart> {
    let largest = GroupChoice::Largest(GROUPS_CHARTED);
    let selected = telemetry
        .grouped_series(frame.now, measure, frame.window, largest)
        .await?;
    let mut values = Vec::from_iter(selected.groups.iter().map(|it| it.value.clone()));
    values.retain(|value| value != OTHER_VALUES);
    let these = GroupChoice::These(&values);
    let overall = selected.all.overall;
    let figures = selected.groups.iter();
    let figures = Vec::from_iter(figures.map(|it| (it.value.clone(), it.series.overall)));
    let drawn = if axis == frame.window.aligned(MINUTE) {
        selected
    } else {
        let read = telemetry.grouped_series(frame.now, measure, axis, these);
        read.await?
    };
    let line = |group: sitrep_telemetry::GroupSeries| {
        let same = figures.iter().find(|(value, _)| *value == group.value);
        GroupLine {
            selected: same.and_then(|(_, figure)| *figure),
            colour: None,
            points: group.series.points,
            value: group.value,
        }
    };
    Ok(Chart {
        metric: measure.metric.clone(),
        groups: drawn.groups.into_iter().map(line).collect(),
        series: drawn.all,
        overlay: Vec::new(),
        selected: overall,
        baseline: None,
    })
}

/// Gives a value the same colour in every chart, as far as there are colours. They go by name and not by rank, so that
/// they stay while the figures move.
pub fn assign_colours(charts: &mut [Chart]) {
    let all = charts.iter().flat_map(|chart| &chart.groups);
    let values: BTreeSet<String> = all.map(|group| group.value.clone()).collect();
    let values = values.iter().filter(|value| *value != OTHER_VALUES);
    for (value, number) in values.zip(0..) {
        for chart in charts.iter_mut() {
            let is_free = |colour: &usize| chart.groups.iter().all(|it| it.colour != Some(*colour));
            let mut colours = (number..number + GROUPS_CHARTED).map(|it| it % GROUPS_CHARTED);
            let colour = colours.find(is_free);
            if let Some(group) = chart.groups.iter_mut().find(|it| it.value == *value) {
                group.colour = colour;
            }
        }
    }
}

pub fn baseline_of(frame: &Frame) -> Window {
    frame.view.baseline.unwrap_or(frame.window.earlier(DAY))
}

/// Reads one chart, with its figures over the frame's window and over the baseline.
pub async fn chart(
    telemetry: &Telemetry,
    frame: &Frame,
    measure: Measure<'_>,
    axis: Window,
) -> Result<Chart> {
    if measure.selection.group_by.is_some() {
        return grouped_chart(telemetry, frame, measure, axis).await;
    }
    let Frame { now, window, .. } = *frame;
    let baseline = baseline_of(frame);
    let shift = window.from.floor(MINUTE) - baseline.from.floor(MINUTE);
    let over = |window| telemetry.series_of(now, measure, window);
    // A window that is the whole of what is drawn has its figure in that series.
    let apart = async |window: Window, drawn: Window| match window.aligned(MINUTE) == drawn {
        true => Ok(None),
        false => over(window).await.map(Some),
    };
    let (series, earlier, selected, baseline) = tokio::try_join!(
        over(axis),
        over(axis.earlier(shift)),
        apart(window, axis),
        apart(baseline, axis.earlier(shift))
    )?;
    let moved = |&(time, value): &(Time, f64)| (time + shift, value);
    Ok(Chart {
        metric: measure.metric.clone(),
        selected: selected.map_or(series.overall, |it| it.overall),
        baseline: baseline.map_or(earlier.overall, |it| it.overall),
        overlay: earlier.points.iter().map(moved).collect(),
        series,
        groups: Vec::new(),
    })
}

async fn service_charts(
    sitrep: &Sitrep,
    subject: &Subject,
    frame: &Frame,
    name: &str,
    metrics: &[Metric],
    selection: &Selection,
) -> Result<Charts> {
    let service = &sitrep
        .telemetry
        .recorded_service(subject.environment.name.as_deref(), name)
        .await?;
    let baseline = baseline_of(frame);
    let axis = axis(subject, service, frame.now);
    let chart = |metric: Metric| async move {
        let measure = Measure {
            selection,
            ..Measure::of(service, &metric)
        };
        chart(&sitrep.telemetry, frame, measure, axis).await
    };
    let reads: Vec<_> = metrics.iter().cloned().map(chart).collect();
    let mut charts = try_join_all(reads).await?;
    assign_colours(&mut charts);
    Ok(Charts {
        service: name.to_owned(),
        axis,
        baseline,
        incident_opened_at: subject.own_incident().map(|incident| incident.opened_at),
        deployments: sitrep
            .changes
            .list(&subject.environment, Some(name), axis, CHANGES_MARKED)
            .await?
            .items,
        charts,
        ingested_names: sitrep
            .telemetry
            .sources()
            .metric_names(&service.ids)
            .await?,
        outliers: None,
    })
}
