//! Builds the table of a service's model calls from both signals.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use sitrep_analysis::llm::Prices;
use sitrep_model::{LlmUsage, MINUTE, Result, Service, Time, View, Window};

use super::figures::{Notes, Pair};
use super::reading::{Cell, Reader, Readings, has_call_metrics};
use super::rows::{Aliases, Row, rows};
use crate::telemetry::{Deadline, Telemetry};

/// Spans that are at least this share of the metrics' calls are taken to be all of them.
const NEARLY_ALL: f64 = 0.9;

/// Some libraries' metrics do not say which model a failed call was to, or name only the model that answered. Such
/// points would count again what the spans say under the name asked for. Returns a caveat if spans cannot make up for it.
fn settle_unnamed_calls(metrics: &mut Readings, spans: &mut Readings) -> Option<String> {
    let is_unnamed =
        |cell: &Cell| cell.group.request_model.is_empty() && cell.group.response_model.is_empty();
    if !metrics.calls.iter().any(is_unnamed) {
        return None;
    }
    let [measured, traced] = [&metrics.calls, &spans.calls]
        .map(|cells| cells.iter().map(|it| it.totals.count()).sum::<f64>());
    if traced >= NEARLY_ALL * measured {
        metrics.calls.clear();
        return None;
    }
    spans
        .calls
        .retain(|it| it.group.error_type.is_empty() && it.totals.errors() == 0.0);
    Some("The metrics name no model for some calls, such as failed ones, so those have a row of their own.".to_owned())
}

fn combine(
    mut metrics: Readings,
    mut spans: Readings,
    prices: &Prices,
    base: &View,
    window: Window,
) -> Option<LlmUsage> {
    let mut caveats = Vec::from_iter(settle_unnamed_calls(&mut metrics, &mut spans));
    if spans.is_cut {
        caveats.push("There are too many models to read the spans of all.".to_owned());
    }
    let aliases = Aliases::learn(metrics.cells().chain(spans.cells()));
    let of_metrics = rows(&metrics, &aliases);
    let mut of_spans = rows(&spans, &aliases);
    if metrics.cells().any(|it| it.group.request_model.is_empty()) {
        of_spans.retain(|key, _| of_metrics.contains_key(key) || !aliases.is_shared(&key.model));
    }
    let none = Row::default();
    let mut notes = Notes::default();
    let mut models = Vec::new();
    for key in BTreeSet::from_iter(of_metrics.keys().chain(of_spans.keys())) {
        let pair = Pair {
            key,
            metrics: of_metrics.get(key).unwrap_or(&none),
            spans: of_spans.get(key).unwrap_or(&none),
        };
        models.push(notes.usage(&pair, prices, base));
    }
    models.sort_by_key(|it| Reverse((it.errors, it.calls)));
    caveats.extend(notes.caveats(prices));
    let cost = models
        .iter()
        .filter_map(|it| it.cost)
        .reduce(|sum, more| sum + more);
    (!models.is_empty()).then(|| LlmUsage {
        window,
        models_total: models.len(),
        models,
        cost: cost.map(|cost| (cost * 1e6).round() / 1e6),
        currency: (!prices.by_model.is_empty()).then(|| prices.currency.clone()),
        computed_from: notes.computed_from(),
        caveats,
    })
}

impl Telemetry {
    /// Returns a service's model calls, or `None` if it is not known to have made any. The rows link to the traces of
    /// `base`. It fails if the service has metrics of model calls, and nothing can be read.
    pub(crate) async fn llm_usage(
        &self,
        now: Time,
        service: &Service,
        window: Window,
        base: &View,
    ) -> Result<Option<LlmUsage>> {
        if service.ids.is_empty() {
            return Ok(None);
        }
        let window = window.aligned(MINUTE);
        let reader = Reader {
            sources: self.sources(),
            service,
            window,
            now,
        };
        let deadline = Deadline::for_parts();
        let (metrics, spans) = tokio::join!(
            deadline.bound(reader.metrics()),
            deadline.bound(reader.spans())
        );
        let mut problems = Vec::new();
        let mut or_empty = |signal, read: Result<Readings>| {
            read.unwrap_or_else(|problem| {
                problems.push((signal, problem));
                Readings::default()
            })
        };
        let metrics = or_empty("metrics", metrics);
        let spans = or_empty("spans", spans);
        let Some(mut usage) = combine(metrics, spans, &self.settings.prices, base, window) else {
            let Some((_, problem)) = problems.pop() else {
                return Ok(None);
            };
            let names = Deadline::for_hints().bound(self.sources().metric_names(&service.ids));
            let calls_models = names.await.is_ok_and(|names| has_call_metrics(&names));
            return if calls_models { Err(problem) } else { Ok(None) };
        };
        for (signal, problem) in problems {
            let reason = problem.message.trim_end_matches('.');
            usage
                .caveats
                .insert(0, format!("The {signal} could not be read: {reason}."));
        }
        Ok(Some(usage))
    }
}
