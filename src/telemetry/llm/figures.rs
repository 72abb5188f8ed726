//! Takes each figure of a model from its metrics or else from its spans, never from both, and says which.

use std::collections::BTreeSet;

use indexmap::IndexSet;
use sitrep_analysis::llm::{Prices, Tokens};
use sitrep_model::format::clip_middle;
use sitrep_model::{Filter, Matcher, ModelUsage, Operator, Tab, View};
use sitrep_otlp::conventions::gen_ai::{OPERATION, REQUEST_MODEL, RESPONSE_MODEL};

use super::rows::{Row, RowKey, TokenCounts};

const NAME_CHARACTERS: usize = 60;
const NAMES_LISTED: usize = 3;
/// Counts that differ by less than this share agree, as an export's calls are spread over its minutes.
const TOLERANCE: f64 = 0.02;
/// Spans that outnumber the metrics' calls by this factor describe calls twice.
const REPEATED: f64 = 1.5;

/// Builds the rows, and collects what has to be said of them.
#[derive(Default)]
pub struct Notes {
    from_metrics: IndexSet<&'static str>,
    from_spans: IndexSet<&'static str>,
    unpriced: BTreeSet<String>,
    /// Models with successful calls that the token figures leave out.
    partly_counted: BTreeSet<String>,
    without_cache_figures: BTreeSet<String>,
}

/// What the two signals say of one model and operation.
pub struct Pair<'a> {
    pub key: &'a RowKey,
    pub metrics: &'a Row,
    pub spans: &'a Row,
}

fn whole(count: f64) -> u64 {
    count.round() as u64
}

fn listed(names: &BTreeSet<String>) -> String {
    let mut shown = Vec::from_iter(names.iter().take(NAMES_LISTED).cloned());
    if names.len() > NAMES_LISTED {
        shown.push(format!("{} more", names.len() - NAMES_LISTED));
    }
    shown.join(", ")
}

fn name(model: &str) -> String {
    match model {
        "" => "a model that is not named".to_owned(),
        _ => clip_middle(model, NAME_CHARACTERS),
    }
}

impl Pair<'_> {
    /// Checks whether the spans have the tokens of calls that the metrics lack, as some libraries measure no streams.
    fn spans_have_more_usage(&self) -> bool {
        let Pair { metrics, spans, .. } = self;
        metrics.calls_with_usage > 0.0
            && metrics.calls_with_usage < (1.0 - TOLERANCE) * metrics.succeeded()
            && spans.calls_with_usage > metrics.calls_with_usage
            && spans.calls.count() < REPEATED * metrics.calls.count()
    }

    fn link(&self, base: &View) -> String {
        let key = if self.metrics.is_requested || self.spans.is_requested {
            REQUEST_MODEL
        } else {
            RESPONSE_MODEL
        };
        let RowKey { model, operation } = self.key;
        let mut matchers = vec![match model.as_str() {
            "" => Matcher::new(REQUEST_MODEL, Operator::NotEqual, ""),
            _ => Matcher::new(key, Operator::Equal, model),
        }];
        if !operation.is_empty() {
            matchers.push(Matcher::new(OPERATION[0], Operator::Equal, operation));
        }
        View {
            filter: Filter(matchers),
            ..base.on_tab(Tab::Traces)
        }
        .href()
    }
}

impl Notes {
    /// Returns the row that a figure is taken from, or `None` if neither has the figure.
    fn choose<'a>(
        &mut self,
        figure: &'static str,
        pair: &Pair<'a>,
        has: impl Fn(&Row) -> bool,
        prefers_spans: bool,
    ) -> Option<&'a Row> {
        if has(pair.metrics) && !(prefers_spans && has(pair.spans)) {
            self.from_metrics.insert(figure);
            Some(pair.metrics)
        } else if has(pair.spans) {
            self.from_spans.insert(figure);
            Some(pair.spans)
        } else {
            None
        }
    }

    /// Returns the cached tokens among those of `counted`. Spans may be sampled, so they give only the share.
    fn cached(&mut self, pair: &Pair, counted: &Row) -> TokenCounts {
        let has_cached = |row: &Row| row.cached.total().is_some();
        let is_of_spans = std::ptr::eq(counted, pair.spans);
        let Some(source) = self.choose("cached tokens", pair, has_cached, is_of_spans) else {
            return TokenCounts::default();
        };
        if std::ptr::eq(source, counted) {
            return counted.cached.clone();
        }
        let Some(input) = source.input.total().filter(|tokens| *tokens > 0.0) else {
            return TokenCounts::default();
        };
        let share = source.cached.total().unwrap_or(0.0) / input;
        let scaled = |(model, tokens): (&String, &f64)| (model.clone(), tokens * share);
        TokenCounts(counted.input.0.iter().map(scaled).collect())
    }

    fn cost(
        &mut self,
        prices: &Prices,
        key: &RowKey,
        row: &Row,
        cached: &TokenCounts,
    ) -> Option<f64> {
        let mut cost = Some(0.0);
        for answered in BTreeSet::from_iter(row.input.0.keys().chain(row.output.0.keys())) {
            let Some(price) = prices.of(&key.model, answered) else {
                let model = if answered.is_empty() {
                    &key.model
                } else {
                    answered
                };
                self.unpriced.insert(name(model));
                cost = None;
                continue;
            };
            if cached.total().is_none() && price.cached_input < price.input {
                self.without_cache_figures.insert(name(&key.model));
            }
            let tokens = Tokens {
                input: row.input.of(answered),
                output: row.output.of(answered),
                cached: cached.of(answered),
            };
            cost = cost.map(|sum| sum + price.cost(tokens));
        }
        cost.map(|cost| (cost * 1e6).round() / 1e6)
    }

    pub fn usage(&mut self, pair: &Pair, prices: &Prices, base: &View) -> ModelUsage {
        let Pair {
            key,
            metrics,
            spans,
        } = *pair;
        let provider = if metrics.provider.is_empty() {
            &spans.provider
        } else {
            &metrics.provider
        };
        let mut usage = ModelUsage {
            model: clip_middle(&key.model, NAME_CHARACTERS),
            operation: key.operation.clone(),
            provider: clip_middle(provider, NAME_CHARACTERS),
            link: pair.link(base),
            ..ModelUsage::default()
        };
        // The conventions' histograms are in seconds.
        let in_millis = |row: &Row, p95: Option<f64>| {
            let scale = if std::ptr::eq(row, metrics) { 1e3 } else { 1.0 };
            p95.map(|p95| (p95 * scale * 10.0).round() / 10.0)
        };
        if let Some(row) = self.choose("calls", pair, |row| row.calls.count() > 0.0, false) {
            usage.calls = Some(whole(row.calls.count()));
            usage.errors = Some(whole(row.errors));
            usage.p95_ms = in_millis(row, row.calls.p95());
        }
        let has_first_chunk = |row: &Row| row.first_chunk.count() > 0.0;
        if let Some(row) = self.choose("first chunks", pair, has_first_chunk, false) {
            usage.first_chunk_p95_ms = in_millis(row, row.first_chunk.p95());
        }
        let has_tokens = |row: &Row| row.input.total().or(row.output.total()).is_some();
        if let Some(row) = self.choose("tokens", pair, has_tokens, pair.spans_have_more_usage()) {
            let cached = self.cached(pair, row);
            usage.input_tokens = row.input.total().map(whole);
            usage.output_tokens = row.output.total().map(whole);
            usage.cached_tokens = cached.total().map(whole);
            usage.cost = self.cost(prices, key, row, &cached);
            // Spans can be a sample of the calls that the metrics count.
            let succeeded = row.succeeded().max(metrics.succeeded());
            if row.calls_with_usage > 0.0 && row.calls_with_usage < (1.0 - TOLERANCE) * succeeded {
                self.partly_counted.insert(name(&key.model));
            }
        } else if metrics.succeeded().max(spans.succeeded()) >= 1.0 {
            self.partly_counted.insert(name(&key.model));
        }
        if spans.finished > 0.0 {
            self.from_spans.insert("cut-off replies");
            usage.cut_off_percent = Some((1e3 * spans.cut_off / spans.finished).round() / 10.0);
        }
        usage
    }

    pub fn computed_from(&self) -> String {
        let figures = |names: &IndexSet<&str>| Vec::from_iter(names.iter().copied()).join(", ");
        let metrics = figures(&self.from_metrics);
        let spans = figures(&self.from_spans);
        match (metrics.is_empty(), spans.is_empty()) {
            (true, _) => "spans, which may be sampled".to_owned(),
            (_, true) => "metrics".to_owned(),
            _ => format!("metrics ({metrics}) and spans, which may be sampled ({spans})"),
        }
    }

    pub fn caveats(&self, prices: &Prices) -> Vec<String> {
        let mut caveats = Vec::new();
        if !self.partly_counted.is_empty() {
            let models = listed(&self.partly_counted);
            caveats.push(format!(
                "Some calls to {models} report no tokens, so tokens and cost are too low."
            ));
        }
        if !self.unpriced.is_empty() && !prices.by_model.is_empty() {
            let models = listed(&self.unpriced);
            caveats.push(format!(
                "The cost leaves out {models}, for which the settings have no price."
            ));
        }
        if !self.without_cache_figures.is_empty() {
            let models = listed(&self.without_cache_figures);
            caveats.push(format!(
                "No cached tokens are reported for {models}, so all input has the full price."
            ));
        }
        caveats
    }
}
