//! Tables of requests by a key, such as a service's endpoints, with the change against the baseline.

use std::cmp::Ordering;

use sitrep_analysis::health;
use sitrep_model::page::{Frame, RequestTable, TableCell, TableColumn, TableRow};
use sitrep_model::{
    DAY, ENDPOINT_KEY, HOUR, HealthStatus, INSTANCE_KEY, MINUTE, Matcher, Metric, OTHER_VALUES,
    Operator, Result, Service, ServiceId, Share, Tab, TableOrder, TimeDelta, TraceOrder,
    TraceStatus, View, Window, format, ratio,
};
use sitrep_telemetry::{RequestFigures, Selection};

use crate::sitrep::Sitrep;
use crate::telemetry::{Breakdown, Deadline, tolerate_source_error};

const DEFAULT_ROWS: usize = 10;
const NO_REQUESTS: &str = "None in this window.";
/// An instance that has sent nothing for this long before the window's end is shown as gone.
const GONE_AFTER: TimeDelta = TimeDelta::minutes(3);

/// What one table is about.
pub struct TableQuery<'a> {
    pub title: &'a str,
    /// The heading of its first column.
    pub noun: &'a str,
    pub services: &'a [ServiceId],
    /// Its grouping gives the rows.
    pub selection: Selection,
    /// Whether it counts calls, and not the requests that were served.
    pub all_spans: bool,
}

/// A row before it is sorted and written out.
pub struct Entry {
    pub figures: RequestFigures,
    baseline: Option<RequestFigures>,
    pub row: TableRow,
}

pub struct Table {
    title: String,
    noun: String,
    pub entries: Vec<Entry>,
    has_baseline: bool,
    note: String,
}

/// Lists the windows that may serve as the baseline, each with its name. The first that has data counts.
fn baselines(frame: &Frame) -> Vec<(Window, &'static str)> {
    let window = frame.window;
    match frame.view.baseline {
        Some(chosen) => vec![(chosen, "the baseline")],
        None => vec![
            (window.earlier(DAY), "a day earlier"),
            (
                Window::ending(window.from.floor(MINUTE), HOUR),
                "the hour before",
            ),
        ],
    }
}

impl Entry {
    pub fn new(figures: RequestFigures) -> Entry {
        let name = match figures.value.as_str() {
            "" => "(not set)".to_owned(),
            value => format::clip_middle(value, 200),
        };
        let row = TableRow {
            name,
            href: String::new(),
            detail: String::new(),
            last_seen: None,
            cells: Vec::new(),
        };
        Entry {
            figures,
            baseline: None,
            row,
        }
    }

    fn failures(&self) -> Share {
        let RequestFigures {
            requests,
            error_rate,
            ..
        } = self.figures;
        Share {
            bad: (requests * error_rate.unwrap_or(0.0) / 100.0).round() as usize,
            of: requests.round() as usize,
        }
    }

    fn cell(&self, metric: &Metric, has_baseline: bool, traces: &View) -> TableCell {
        let figure = |figures: &RequestFigures| match metric {
            Metric::RequestRate => figures.request_rate,
            Metric::ErrorRate => figures.error_rate,
            _ => figures.p95_latency,
        };
        let value = figure(&self.figures);
        let before = self.baseline.as_ref().and_then(figure);
        let change = match (value, before, ratio(value, before)) {
            (None, ..) => String::new(),
            (_, None, _) if has_baseline && *metric == Metric::RequestRate => "new".to_owned(),
            (_, Some(before), _) if *metric == Metric::ErrorRate => {
                format!("was {}", format::value(before, "%"))
            }
            (.., Some(ratio)) => format::multiple(ratio),
            _ => String::new(),
        };
        let mut traces = traces.clone();
        let mut status = health::judge(metric, value, before);
        match metric {
            Metric::ErrorRate if value != Some(0.0) => {
                traces.status = Some(TraceStatus::Error);
                status = health::judge_errors(value, Some(self.failures()));
            }
            Metric::RequestRate => {
                traces.sort = TraceOrder::Newest;
                // Pods come and go, and their traffic with them.
                status = HealthStatus::NoData;
            }
            _ => {}
        }
        TableCell {
            figure: value.map_or("–".to_owned(), |it| format::value(it, metric.unit())),
            change,
            status,
            href: traces.href(),
        }
    }

    fn compare(&self, other: &Entry, order: TableOrder) -> Ordering {
        let figure = |entry: &Entry| match order {
            TableOrder::Name => None,
            TableOrder::Requests => entry.figures.request_rate,
            TableOrder::Errors => entry.figures.error_rate,
            TableOrder::Latency => entry.figures.p95_latency,
        };
        let by_figure = figure(other)
            .unwrap_or(-1.0)
            .total_cmp(&figure(self).unwrap_or(-1.0));
        by_figure.then_with(|| self.row.name.cmp(&other.row.name))
    }
}

impl Table {
    /// Reads a table. One whose source fails has no rows, and says why.
    pub async fn read(sitrep: &Sitrep, frame: &Frame, query: TableQuery<'_>) -> Result<Table> {
        let deadline = Deadline::for_parts();
        let read = async |window| {
            let TableQuery {
                services,
                selection,
                all_spans,
                ..
            } = &query;
            let telemetry = &sitrep.telemetry;
            let read = telemetry.breakdown(frame.now, services, selection, *all_spans, window);
            tolerate_source_error(deadline.bound(read).await)
        };
        let mut table = Table {
            title: query.title.to_owned(),
            noun: query.noun.to_owned(),
            entries: Vec::new(),
            has_baseline: false,
            note: NO_REQUESTS.to_owned(),
        };
        let Breakdown { rows, basis } = match read(frame.window).await? {
            Ok(current) if current.rows.is_empty() => return Ok(table),
            Ok(current) => current,
            Err(problem) => {
                table.note = problem.to_string();
                return Ok(table);
            }
        };
        table.entries = rows.into_iter().map(Entry::new).collect();
        table.note = format!("From {basis}.");
        for (window, name) in baselines(frame) {
            let Some(before) = read(window).await?.ok().filter(|it| !it.rows.is_empty()) else {
                continue;
            };
            for entry in &mut table.entries {
                let same = before
                    .rows
                    .iter()
                    .find(|it| it.value == entry.figures.value);
                entry.baseline = same.cloned();
            }
            table.has_baseline = true;
            table.note += &format!(" Compared with {name}.");
            break;
        }
        Ok(table)
    }

    /// Keeps the rows whose value `keep` accepts.
    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        let had_rows = !self.entries.is_empty();
        self.entries.retain(|entry| keep(&entry.figures.value));
        if had_rows && self.entries.is_empty() {
            self.note = NO_REQUESTS.to_owned();
        }
    }

    /// Sorts and writes the rows. `links` gives the views that a value's name and its figures open.
    pub fn finish(mut self, view: &View, links: impl Fn(&str) -> (View, View)) -> RequestTable {
        if let Some(order) = view.order {
            self.entries.sort_by(|a, b| a.compare(b, order));
            if view.reversed {
                self.entries.reverse();
            }
        }
        let limit = view.limit.unwrap_or(DEFAULT_ROWS).clamp(1, View::MAX_LIMIT);
        let all = self.entries.len();
        let here = View {
            evidence: None,
            ..view.clone()
        };
        let more = View {
            limit: Some(View::MAX_LIMIT),
            ..here.clone()
        };
        let column = |(order, label): (TableOrder, &str)| TableColumn {
            label: label.to_owned(),
            href: View {
                order: Some(order),
                reversed: view.order == Some(order) && !view.reversed,
                ..here.clone()
            }
            .href(),
            sorted: (view.order == Some(order)).then(|| {
                let ascends = (order == TableOrder::Name) != view.reversed;
                if ascends { "ascending" } else { "descending" }.to_owned()
            }),
        };
        let row = |entry: &Entry| {
            let (mut own, mut traces) = links(&entry.figures.value);
            if entry.figures.value == OTHER_VALUES {
                own.filter = view.filter.clone();
                traces.filter = view.filter.clone();
            }
            let metrics = [Metric::RequestRate, Metric::ErrorRate, Metric::P95Latency];
            let cell = |metric| entry.cell(metric, self.has_baseline, &traces);
            TableRow {
                href: own.href(),
                cells: metrics.iter().map(cell).collect(),
                ..entry.row.clone()
            }
        };
        let labels = [self.noun.as_str(), "Requests", "Errors", "p95"];
        RequestTable {
            columns: TableOrder::ALL
                .into_iter()
                .zip(labels)
                .map(column)
                .collect(),
            rows: self.entries.iter().take(limit).map(row).collect(),
            title: match all > limit {
                true => format!("{}, {limit} of {all}", self.title),
                false => self.title,
            },
            note: self.note,
            more: (all > limit && limit < View::MAX_LIMIT).then(|| more.href()),
            group_by: None,
        }
    }
}

/// Returns a service's tables of endpoints and of instances, as far as it has any.
pub async fn service_tables(
    sitrep: &Sitrep,
    frame: &Frame,
    service: &Service,
) -> Result<Vec<RequestTable>> {
    // The Overview has no filter bar.
    let view = &frame.view;
    let mut filter = view.filter.clone();
    if view.tab == Tab::Overview {
        filter.0.clear();
    }
    let selection = Selection::new(&filter, None)?;
    let table = |title, noun, key| {
        let query = TableQuery {
            title,
            noun,
            services: &service.ids,
            selection: selection.grouped_by(Some(key)),
            all_spans: false,
        };
        Table::read(sitrep, frame, query)
    };
    let (endpoints, instances, known) = tokio::join!(
        table("Endpoints", "Endpoint", ENDPOINT_KEY),
        table("Instances", "Instance", INSTANCE_KEY),
        Deadline::for_parts().bound(sitrep.telemetry.instances(service, frame.window)),
    );
    let mut instances = instances?;
    let end = frame.window.to.min(frame.now).min(service.seen.to);
    for instance in tolerate_source_error(known)?.unwrap_or_default() {
        let entries = &mut instances.entries;
        let is_its = |entry: &Entry| entry.figures.value == instance.id;
        if filter.is_empty() && !entries.iter().any(is_its) {
            entries.push(Entry::new(RequestFigures {
                value: instance.id.clone(),
                ..RequestFigures::default()
            }));
        }
        let Some(Entry { row, .. }) = entries.iter_mut().find(|it| is_its(it)) else {
            continue;
        };
        // An id is often a UUID, and people know the pod.
        let details = instance.version.into_iter().chain(instance.name);
        row.detail = format::clip(&Vec::from_iter(details).join(" · "), 200);
        row.last_seen = Some(instance.last_seen).filter(|time| end - *time > GONE_AFTER);
    }
    let mut tables = vec![(endpoints?, ENDPOINT_KEY)];
    if instances
        .entries
        .iter()
        .any(|it| !it.figures.value.is_empty())
    {
        tables.push((instances, INSTANCE_KEY));
    }
    let finish = |(table, key): (Table, &str)| {
        let mut table = table.finish(view, |value| {
            let filter = filter.with(Matcher::new(key, Operator::Equal, value));
            let on = |tab| View {
                filter: filter.clone(),
                ..view.linked_to(tab)
            };
            (on(Tab::Metrics), on(Tab::Traces))
        });
        table.group_by = Some(key.to_owned());
        table
    };
    Ok(tables.into_iter().map(finish).collect())
}
