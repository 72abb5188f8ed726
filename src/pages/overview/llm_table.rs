//! The table of a service's calls to language models.

use sitrep_model::page::{AnnotatedTable, Frame, RequestTable, TableCell, TableColumn, TableRow};
use sitrep_model::{HealthStatus, LlmUsage, Matcher, ModelUsage, Operator, Service, View, format};

use crate::sitrep::Sitrep;

const ROWS_SHOWN: usize = 30;
const ABSENT: &str = "–";
/// From this share of a model's calls, and at least [`MIN_ERRORS`] of them, a figure is marked.
const MARKED_PERCENT: f64 = 5.0;
const MIN_ERRORS: u64 = 3;

fn money(amount: f64) -> String {
    let decimals = if amount == 0.0 || amount >= 1.0 { 2 } else { 4 };
    if amount > 0.0 && amount < 0.0001 {
        return "<0.0001".to_owned();
    }
    format::grouped(amount, decimals)
}

/// Links to the calls that failed, and not to every trace with such a call and any failure.
fn failures_link(link: &str) -> String {
    let Ok(mut view) = View::parse(link) else {
        return link.to_owned();
    };
    let has_error = Matcher::new("error.type", Operator::NotEqual, "");
    view.filter = view.filter.with(has_error);
    view.href()
}

fn row(usage: &ModelUsage, has_prices: bool) -> TableRow {
    let cell = |figure: Option<String>| TableCell {
        figure: figure.unwrap_or_else(|| ABSENT.to_owned()),
        change: String::new(),
        status: HealthStatus::NoBaseline,
        href: usage.link.clone(),
    };
    let count = |number: Option<u64>| cell(number.map(|it| format::grouped(it as f64, 0)));
    let time = |millis: Option<f64>| cell(millis.map(|it| format::value(it, "ms")));
    let mut errors = count(usage.errors);
    if let (Some(failed @ 1..), Some(calls)) = (usage.errors, usage.calls) {
        errors.href = failures_link(&usage.link);
        if failed >= MIN_ERRORS && 100.0 * failed as f64 >= MARKED_PERCENT * calls as f64 {
            errors.status = HealthStatus::Critical;
        }
    }
    let mut cut_off = cell(usage.cut_off_percent.map(|it| format::value(it, "%")));
    if usage.cut_off_percent >= Some(MARKED_PERCENT) {
        cut_off.status = HealthStatus::Degraded;
    }
    let mut cells = vec![
        count(usage.calls),
        errors,
        cut_off,
        time(usage.p95_ms),
        time(usage.first_chunk_p95_ms),
        count(usage.input_tokens),
        count(usage.cached_tokens),
        count(usage.output_tokens),
    ];
    if has_prices {
        let has_tokens = usage.input_tokens.or(usage.output_tokens).is_some();
        let unpriced = has_tokens.then(|| "no price".to_owned());
        cells.push(cell(usage.cost.map(money).or(unpriced)));
    }
    let detail = [usage.operation.as_str(), &usage.provider];
    TableRow {
        name: match usage.model.as_str() {
            "" => "(not set)".to_owned(),
            model => model.to_owned(),
        },
        href: usage.link.clone(),
        detail: Vec::from_iter(detail.into_iter().filter(|it| !it.is_empty())).join(" · "),
        last_seen: None,
        cells,
    }
}

fn fill(AnnotatedTable { table, footnotes }: &mut AnnotatedTable, usage: LlmUsage) {
    let labels = [
        "Model",
        "Calls",
        "Errors",
        "Cut off",
        "p95",
        "First chunk",
        "Input",
        "Cached",
        "Output",
    ];
    let cost = usage
        .currency
        .as_ref()
        .map(|currency| format!("Cost ({currency})"));
    let column = |label| TableColumn {
        label,
        href: String::new(),
        sorted: None,
    };
    let labels = labels.into_iter().map(str::to_owned).chain(cost);
    table.columns = labels.map(column).collect();
    let shown = usage.models.iter().take(ROWS_SHOWN);
    table.rows = shown.map(|it| row(it, usage.currency.is_some())).collect();
    if let (Some(cost), Some(currency)) = (usage.cost, &usage.currency) {
        table.note = format!("{} {currency} in this window", money(cost));
    }
    let mut cells = table.rows.iter().flat_map(|row| &row.cells);
    let has_gap = cells.any(|cell| cell.figure == ABSENT);
    footnotes.push(format!(
        "From {}. Input, cached and output are tokens, and first chunk is a p95.{}",
        usage.computed_from,
        if has_gap {
            " A dash means that the figure is not reported."
        } else {
            ""
        }
    ));
    if usage.models_total > ROWS_SHOWN {
        footnotes.push(format!(
            "These are the {ROWS_SHOWN} of {} rows with the most errors and calls.",
            usage.models_total
        ));
    }
    footnotes.extend(usage.caveats);
}

/// Returns `None` for a service that called no model.
pub async fn read(sitrep: &Sitrep, frame: &Frame, service: &Service) -> Option<AnnotatedTable> {
    let usage = sitrep
        .telemetry
        .llm_usage(frame.now, service, frame.window, &frame.view);
    let mut annotated = AnnotatedTable {
        table: RequestTable {
            title: "Model calls".to_owned(),
            columns: Vec::new(),
            rows: Vec::new(),
            note: String::new(),
            more: None,
            group_by: None,
        },
        footnotes: Vec::new(),
    };
    match usage.await {
        Ok(None) => return None,
        Ok(Some(usage)) => fill(&mut annotated, usage),
        Err(problem) => annotated
            .footnotes
            .push(format!("They could not be read. {problem}")),
    }
    Some(annotated)
}
