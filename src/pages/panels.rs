//! Reads a board's panels side by side, with the workspace's own queries. A panel's failure stays its own.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{FutureExt, StreamExt, stream};
use sitrep_model::page::{Chart, Charts, Frame, PanelContent, SearchSummary, TabContent};
use sitrep_model::{
    Deployment, ENDPOINT_KEY, Environment, Found, MINUTE, Operator, PanelKind, Problem, Result,
    Service, Signal, Tab, View, format, ratio,
};
use sitrep_telemetry::Selection;
use tokio::sync::OnceCell;
use tokio::time::{Instant, timeout_at};

use super::charts::{CHANGES_MARKED, assign_colours, baseline_of, chart};
use super::filter_bar::unknown_key_notice;
use super::searches::{logs, traces};
use super::tables::{Table, TableQuery};
use crate::sitrep::Sitrep;
use crate::telemetry::{Deadline, Measure};

const CONCURRENT_READS: usize = 6;
const ROWS: usize = 10;
/// How long the page's first read waits for one panel, and for all of them.
const PANEL_WAIT: Duration = Duration::from_millis(1_500);
const BOARD_WAIT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    /// Leaves out the panels that would hold up the page.
    First,
    /// Gives those the time of any other query.
    Second,
}

/// A panel's content, and what it has to say of its filter.
pub type Drawn = (Result<PanelContent>, Option<String>);

/// What one query gave. Panels that draw the same query in different ways share it.
enum Answer {
    Series(Charts),
    Requests(PanelContent),
    Search(TabContent),
}

/// A service, and its changes in the board's range.
type Subject = Result<(Service, Vec<Deployment>)>;

struct Reader<'a> {
    sitrep: &'a Sitrep,
    environment: &'a Environment,
    subjects: BTreeMap<&'a str, OnceCell<Subject>>,
}

impl Reader<'_> {
    async fn subject(&self, name: &str, frame: &Frame) -> Subject {
        let read = || async {
            let service = self
                .sitrep
                .telemetry
                .service(self.environment, name)
                .await?;
            let changes = &self.sitrep.changes;
            let own = Some(service.name.as_str());
            let found = changes.list(self.environment, own, frame.window, CHANGES_MARKED);
            let changes = found.await?.items;
            Ok((service, changes))
        };
        self.subjects[name].get_or_init(read).await.clone()
    }

    async fn requests(
        &self,
        frame: &Frame,
        service: &Service,
        selection: Selection,
    ) -> Result<Answer> {
        let view = &frame.view;
        let key = view.group_by.as_deref().unwrap_or(ENDPOINT_KEY);
        let query = TableQuery {
            title: "Requests",
            noun: if key == ENDPOINT_KEY { "Endpoint" } else { key },
            services: &service.ids,
            selection,
            all_spans: key == sitrep_model::DEPENDENCY_KEY,
        };
        let table = Table::read(self.sitrep, frame, query).await?;
        let table = table.finish(view, |value| {
            let own = view.narrowed_to(key, Operator::Equal, value);
            (own.clone(), own.switched_to(Tab::Traces))
        });
        Ok(Answer::Requests(match table.rows.is_empty() {
            true => PanelContent::Nothing(table.note),
            false => PanelContent::Requests(table),
        }))
    }

    async fn answer(&self, frame: &Frame) -> Result<(Answer, Option<String>)> {
        let Reader {
            sitrep,
            environment,
            ..
        } = *self;
        let view = &frame.view;
        let mut frame = frame.clone();
        let subject = match &view.service {
            Some(name) => Some(self.subject(name, &frame).await?),
            None => None,
        };
        frame.service = subject.as_ref().map(|(service, _)| service.name.clone());
        let frame = &frame;
        let searched = match view.tab {
            Tab::Logs => Some(logs(sitrep, environment, frame, ROWS).boxed()),
            Tab::Traces => Some(traces(sitrep, environment, frame, ROWS).boxed()),
            _ => None,
        };
        if let Some(searched) = searched {
            let (content, notice) = searched.await?;
            return Ok((Answer::Search(content), notice));
        }
        let (service, deployments) = subject.ok_or_else(|| {
            Problem::invalid(
                "This panel needs one service",
                "Choose one for its variable.",
            )
        })?;
        let selection = Selection::new(&view.filter, view.group_by.as_deref())?;
        let Some(metric) = &view.metric else {
            return Ok((self.requests(frame, &service, selection).await?, None));
        };
        let measure = Measure {
            selection: &selection,
            ..Measure::of(&service, metric)
        };
        let axis = frame.window.aligned(MINUTE);
        let mut charts = vec![chart(&sitrep.telemetry, frame, measure, axis).await?];
        assign_colours(&mut charts);
        let values = charts[0].groups.iter().map(|it| it.value.clone());
        let outcome = (charts[0].selected.is_some(), values.collect());
        let notice = unknown_key_notice(
            sitrep,
            environment,
            frame,
            Signal::Metrics,
            &selection,
            outcome,
        );
        let notice = notice.await?;
        let charts = Charts {
            service: service.name,
            axis,
            baseline: baseline_of(frame),
            incident_opened_at: None,
            deployments,
            charts,
            ingested_names: Vec::new(),
            outliers: None,
        };
        Ok((Answer::Series(charts), notice))
    }
}

fn figure(chart: &Chart, view: &View) -> PanelContent {
    let unit = &chart.series.unit;
    let Some(value) = chart.selected else {
        return PanelContent::Nothing("No data in this range.".to_owned());
    };
    let when = if view.baseline.is_some() {
        "in the baseline"
    } else {
        "a day earlier"
    };
    let before = chart.baseline.map(|it| format::value(it, unit));
    let note = match (before, ratio(chart.selected, chart.baseline)) {
        (Some(before), Some(ratio)) => format!("{} the {before} {when}", format::multiple(ratio)),
        (Some(before), None) => format!("{before} {when}"),
        _ => "no baseline yet".to_owned(),
    };
    let value = format::value(value, unit);
    PanelContent::Figure { value, note }
}

/// Draws a search. `rows` is its list. No match is said in words, as it may mean that nothing was sent.
fn searched<T>(
    kind: PanelKind,
    found: &Found<T>,
    summary: &SearchSummary,
    noun: &str,
    rows: PanelContent,
) -> PanelContent {
    match (kind, &summary.density) {
        _ if found.total == 0 && found.partial => {
            PanelContent::Nothing("None in the part of the range that was searched.".to_owned())
        }
        _ if found.total == 0 => PanelContent::Nothing(format!("No {noun} match in this range.")),
        (PanelKind::Figure, _) => PanelContent::Figure {
            value: format::grouped(found.total as f64, 0),
            note: match found.partial {
                true => format!("{noun} at least, as the search stopped early"),
                false => format!("{noun} in this range"),
            },
        },
        (PanelKind::Chart, Some(density)) => PanelContent::Density(density.clone()),
        (PanelKind::Table, _) if !summary.groups.is_empty() => {
            PanelContent::Groups(summary.clone())
        }
        _ => rows,
    }
}

fn draw(answer: &Answer, kind: PanelKind, view: &View) -> Result<PanelContent> {
    Ok(match answer {
        Answer::Series(set) if kind == PanelKind::Figure => figure(&set.charts[0], view),
        Answer::Series(set) => PanelContent::Series(set.clone()),
        Answer::Requests(content) => content.clone(),
        Answer::Search(TabContent::Logs { found, summary }) => searched(
            kind,
            found,
            summary,
            "log lines",
            PanelContent::Lines(found.clone()),
        ),
        Answer::Search(TabContent::Traces { found, summary, .. }) => searched(
            kind,
            found,
            summary,
            "traces",
            PanelContent::Traces(found.clone()),
        ),
        Answer::Search(_) => return Err(Problem::internal("a panel's search gave no rows")),
    })
}

/// Reads each panel, given as its kind and its frame. One that is too slow for the first pass gives `None`.
pub async fn read_panels(
    sitrep: &Sitrep,
    environment: &Environment,
    panels: &[(PanelKind, Frame)],
    pass: Pass,
) -> Vec<Option<Drawn>> {
    let names = panels
        .iter()
        .filter_map(|(_, it)| it.view.service.as_deref());
    let reader = &Reader {
        sitrep,
        environment,
        subjects: names.map(|name| (name, OnceCell::new())).collect(),
    };
    let mut queries: Vec<&Frame> = Vec::new();
    for (_, frame) in panels {
        if !queries.contains(&frame) {
            queries.push(frame);
        }
    }
    // Charts read rollups and are quick, so they do not queue behind searches.
    queries.sort_by_key(|frame| frame.view.metric.is_none());
    let deadline = Deadline::for_parts();
    let first_pass_ends = Instant::now() + BOARD_WAIT;
    let mut reads = Vec::new();
    for frame in queries {
        let read = async move {
            let answer = deadline.bound(reader.answer(frame));
            let ends = first_pass_ends.min(Instant::now() + PANEL_WAIT);
            let answer = match pass {
                Pass::First => timeout_at(ends, answer).await.ok(),
                Pass::Second => Some(answer.await),
            };
            (frame, answer)
        };
        reads.push(read.boxed());
    }
    let answers = stream::iter(reads).buffer_unordered(CONCURRENT_READS);
    let answers: Vec<_> = answers.collect().await;
    let drawn = |(kind, frame): &(PanelKind, Frame)| {
        let (_, answer) = answers.iter().find(|(asked, _)| *asked == frame)?;
        Some(match answer.as_ref()? {
            Ok((answer, notice)) => (draw(answer, *kind, &frame.view), notice.clone()),
            Err(problem) => (Err(problem.clone()), None),
        })
    };
    panels.iter().map(drawn).collect()
}
