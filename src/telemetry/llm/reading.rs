//! Reads the figures of model calls from metrics and from spans, each by what tells calls apart.

use std::collections::{HashMap, HashSet};

use futures::future::try_join_all;
use sitrep_model::{Metric, Result, Service, Time, Window};
use sitrep_otlp::conventions::Key;
use sitrep_otlp::conventions::gen_ai::{
    CACHED_TOKENS, CallFigure, CallGroup, CallMetric, FIRST_CHUNK_SECONDS, INPUT_TOKENS,
    OUTPUT_TOKENS, REQUEST_MODEL, RESPONSE_MODEL, is_model_operation,
};
use sitrep_telemetry::{GroupTotals, Quantity, Selection, SeriesQuery, Sources, Totals};

/// One figure of the calls that have the same attributes.
pub struct Cell {
    pub group: CallGroup,
    pub totals: Totals,
}

/// What one signal says of each figure.
#[derive(Default)]
pub struct Readings {
    pub calls: Vec<Cell>,
    pub first_chunk: Vec<Cell>,
    pub input: Vec<Cell>,
    pub output: Vec<Cell>,
    pub cached: Vec<Cell>,
    /// The calls that reported input tokens. It is empty for a counter, which does not say.
    pub calls_with_usage: Vec<Cell>,
    /// Whether the source had too many groups to return them all.
    pub is_cut: bool,
}

impl Readings {
    pub fn cells(&self) -> impl Iterator<Item = &Cell> {
        let figures = [&self.calls, &self.first_chunk, &self.input, &self.output];
        figures.into_iter().flatten().chain(&self.cached)
    }
}

#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub sources: &'a Sources,
    pub service: &'a Service,
    pub window: Window,
    pub now: Time,
}

/// Lists the metrics among `names` that hold a figure, each with its stored name, the preferred first.
fn stored_metrics(figure: CallFigure, names: &[String]) -> Vec<(CallMetric, &String)> {
    let stored = |metric: CallMetric| {
        let own = names.iter().filter(move |name| metric.is_stored_as(name));
        own.map(move |name| (metric, name))
    };
    figure.metrics().into_iter().flat_map(stored).collect()
}

pub fn has_call_metrics(names: &[String]) -> bool {
    let figures = [CallFigure::Duration, CallFigure::InputTokens];
    figures
        .iter()
        .any(|it| !stored_metrics(*it, names).is_empty())
}

/// Adds up each group's steps. A span of another kind counts only where no client span is for the same model, as a
/// framework wraps the client library's span in one of its own.
fn cells_of_spans(groups: &[GroupTotals], clients: &HashSet<String>) -> Vec<Cell> {
    let cell = |found: &GroupTotals| {
        let group = CallGroup::parse(&found.value)?;
        let is_wrapper = group.span_kind != "client" && clients.contains(&group.request_model);
        let mut totals = Totals::default();
        found.steps.iter().for_each(|(_, step)| totals.merge(step));
        (is_model_operation(&group.operation) && !is_wrapper).then_some(Cell { group, totals })
    };
    groups.iter().filter_map(cell).collect()
}

impl Reader<'_> {
    async fn totals(
        self,
        metric: Metric,
        selection: Selection,
        quantity: Quantity,
    ) -> Result<Vec<GroupTotals>> {
        let query = SeriesQuery {
            selection: &selection,
            all_spans: metric.is_derived(),
            quantity,
            ..SeriesQuery::new(&self.service.ids, &metric, self.window, self.now)
        };
        self.sources.totals(query).await
    }

    /// Reads a figure under each of its names. Where a process sent the same calls under several, the first counts.
    async fn of_metrics(
        self,
        metrics: Vec<(CallMetric, &String)>,
        of_histograms: Quantity,
    ) -> Result<Vec<Cell>> {
        let selection = Selection {
            group_by: Some(CallGroup::key(metrics.len() > 1)),
            ..Selection::default()
        };
        let mut counted_by: HashMap<([String; 3], Time), usize> = HashMap::new();
        let mut cells = Vec::new();
        for (rank, (metric, name)) in metrics.into_iter().enumerate() {
            let quantity = if metric.is_histogram {
                of_histograms
            } else {
                Quantity::Usual
            };
            let name = Metric::Ingested(name.clone());
            for found in self.totals(name, selection.clone(), quantity).await? {
                let Some(group) = CallGroup::parse(&found.value) else {
                    continue;
                };
                let is_of_figure = metric.token_types.is_empty()
                    || metric.token_types.contains(&group.token_type.as_str());
                if !is_of_figure || !is_model_operation(&group.operation) {
                    continue;
                }
                let model = match group.request_model.as_str() {
                    "" => &group.response_model,
                    _ => &group.request_model,
                };
                let calls = [&group.instance, &group.operation, model].map(String::clone);
                let mut totals = Totals::default();
                for (start, step) in found.steps.iter().filter(|(_, it)| it.count() > 0.0) {
                    if *counted_by.entry((calls.clone(), *start)).or_insert(rank) == rank {
                        totals.merge(step);
                    }
                }
                // A cumulative stream is exported for as long as its process lives.
                if totals.count() > 0.0 {
                    cells.push(Cell { group, totals });
                }
            }
        }
        Ok(cells)
    }

    pub async fn metrics(self) -> Result<Readings> {
        let names = self.sources.metric_names(&self.service.ids).await?;
        let read = |figure, quantity| self.of_metrics(stored_metrics(figure, &names), quantity);
        let mut with_counts = stored_metrics(CallFigure::InputTokens, &names);
        with_counts.retain(|(metric, _)| metric.is_histogram);
        let (calls, first_chunk, input, output, cached, calls_with_usage) = tokio::try_join!(
            read(CallFigure::Duration, Quantity::Usual),
            read(CallFigure::FirstChunk, Quantity::Usual),
            read(CallFigure::InputTokens, Quantity::HistogramSum),
            read(CallFigure::OutputTokens, Quantity::HistogramSum),
            read(CallFigure::CachedTokens, Quantity::HistogramSum),
            self.of_metrics(with_counts, Quantity::Usual),
        )?;
        Ok(Readings {
            calls,
            first_chunk,
            input,
            output,
            cached,
            calls_with_usage,
            is_cut: false,
        })
    }

    /// Reads the spans that name a model, and have one of the attributes `having`.
    async fn of_spans(
        self,
        having: &'static [&'static str],
        quantity: Quantity,
    ) -> Result<Vec<GroupTotals>> {
        let mut keys = vec![Key::first_of(&[REQUEST_MODEL, RESPONSE_MODEL])];
        if !having.is_empty() {
            keys.push(Key::first_of(having));
        }
        let selection = Selection {
            group_by: Some(CallGroup::key(false)),
            ..Selection::having(&keys)
        };
        let metric = match quantity {
            Quantity::AttributeSum(_) => Metric::RequestRate,
            _ => Metric::P95Latency,
        };
        self.totals(metric, selection, quantity).await
    }

    pub async fn spans(self) -> Result<Readings> {
        let calls = self.of_spans(&[], Quantity::Usual).await?;
        if calls.is_empty() {
            return Ok(Readings::default());
        }
        let groups = calls.iter().filter_map(|it| CallGroup::parse(&it.value));
        let of_clients =
            groups.filter(|it| it.span_kind == "client" && is_model_operation(&it.operation));
        let clients = HashSet::from_iter(of_clients.map(|it| it.request_model));
        let queries = [
            (INPUT_TOKENS, Quantity::AttributeSum(INPUT_TOKENS)),
            (OUTPUT_TOKENS, Quantity::AttributeSum(OUTPUT_TOKENS)),
            (CACHED_TOKENS, Quantity::AttributeSum(CACHED_TOKENS)),
            (
                FIRST_CHUNK_SECONDS,
                Quantity::AttributeSeconds(FIRST_CHUNK_SECONDS),
            ),
            (INPUT_TOKENS, Quantity::Usual),
        ];
        let reads = queries.map(|(having, quantity)| self.of_spans(having, quantity));
        let found = try_join_all(reads).await?;
        let [input, output, cached, first_chunk, calls_with_usage] =
            std::array::from_fn(|index| cells_of_spans(&found[index], &clients));
        Ok(Readings {
            is_cut: calls.iter().any(|it| CallGroup::parse(&it.value).is_none()),
            calls: cells_of_spans(&calls, &clients),
            first_chunk,
            input,
            output,
            cached,
            calls_with_usage,
        })
    }
}
