//! Checks what a form, a file or an agent says of a panel, and writes a panel back in the same terms.

use serde_json::{Value, json};
use sitrep_model::format::clip;
use sitrep_model::{
    ALL_SERVICES, ENDPOINT_KEY, Filter, Metric, Panel, PanelFields, PanelKind, PanelSignal,
    PanelWidth, Place, Problem, Result, Tab, TraceOrder, TraceStatus, View, literal, variable_in,
};
use sitrep_telemetry::Selection;

const MAX_TITLE: usize = 120;
const MAX_TEXT: usize = 255;
const MAX_COLUMNS: usize = 8;

/// Trims a text, and checks its length. A blank one is none.
pub(super) fn text(name: &str, given: Option<String>) -> Result<Option<String>> {
    let given = given.unwrap_or_default();
    let limit = if name == "title" { MAX_TITLE } else { MAX_TEXT };
    let length = given.trim().chars().count();
    if length > limit {
        let message = format!("{name}: it has {length} characters, and the limit is {limit}");
        return Err(Problem::invalid(message, "Shorten it."));
    }
    Ok((length > 0).then(|| given.trim().to_owned()))
}

pub(super) fn title(given: &str) -> Result<String> {
    let one_line = Vec::from_iter(given.split_whitespace()).join(" ");
    text("title", Some(one_line))?
        .ok_or_else(|| Problem::invalid("title: it is blank", "Give it a title."))
}

/// Says which of several panels a problem is about.
pub(super) fn in_panel(index: usize, problem: Problem) -> Problem {
    let message = format!("panels[{index}]: {}", problem.message);
    Problem::new(problem.code, message, problem.hint)
}

/// Lists the fields that only one signal has, each with that signal, if they are given.
fn own_fields(fields: &PanelFields) -> impl Iterator<Item = (&'static str, PanelSignal)> {
    use PanelSignal::*;
    let has = |text: &Option<String>| text.as_ref().is_some_and(|it| !it.trim().is_empty());
    let is_positive = |ms: Option<f64>| ms.is_some_and(|ms| ms > 0.0);
    let all = [
        ("the kind logs", Logs, fields.kind == Some(PanelKind::Logs)),
        ("metric", Metrics, has(&fields.metric)),
        ("query", Logs, has(&fields.query)),
        ("level", Logs, has(&fields.level)),
        ("columns", Logs, has(&fields.columns)),
        ("status", Traces, fields.status.is_some()),
        (
            "min_duration_ms",
            Traces,
            is_positive(fields.min_duration_ms),
        ),
        (
            "max_duration_ms",
            Traces,
            is_positive(fields.max_duration_ms),
        ),
        ("sort", Traces, fields.sort == Some(TraceOrder::Newest)),
    ];
    all.into_iter().filter(|it| it.2).map(|it| (it.0, it.1))
}

fn signal_of(fields: &PanelFields) -> Result<PanelSignal> {
    let implied = own_fields(fields).next().map(|(_, signal)| signal);
    let signal = fields.signal.or(implied).unwrap_or(PanelSignal::Metrics);
    match own_fields(fields).find(|(_, own)| *own != signal) {
        None => Ok(signal),
        Some((name, own)) => Err(Problem::invalid(
            format!(
                "{name} is for {}, and this panel shows {}",
                own.tab().name(),
                signal.tab().name()
            ),
            "Leave it out, or change the signal.",
        )),
    }
}

/// Clears what the editor hides for the chosen signal, as a form sends hidden fields too.
pub fn without_unused(mut fields: PanelFields) -> PanelFields {
    let Some(signal) = fields.signal else {
        return fields;
    };
    if signal != PanelSignal::Metrics || fields.kind == Some(PanelKind::Table) {
        fields.metric = None;
    }
    if signal != PanelSignal::Logs {
        fields.query = None;
        fields.level = None;
        fields.columns = None;
    }
    if signal != PanelSignal::Traces {
        fields.status = None;
        fields.min_duration_ms = None;
        fields.max_duration_ms = None;
        fields.sort = None;
    }
    fields
}

fn duration(name: &str, ms: Option<f64>) -> Result<Option<f64>> {
    if ms.is_some_and(|ms| !ms.is_finite() || ms < 0.0) {
        let message = format!("{name}: it is not a duration");
        return Err(Problem::invalid(message, "Give milliseconds, from 0 up."));
    }
    Ok(ms.filter(|ms| *ms > 0.0))
}

fn view_from(fields: PanelFields) -> Result<View> {
    let tab = signal_of(&fields)?.tab();
    let filter = fields.filter.unwrap_or_default().parse::<Filter>();
    let filter = filter.map_err(|cause| {
        let hint = r#"Write it as http.route="/cart", or with a variable as http.route="$route"."#;
        Problem::invalid(format!("filter: {cause}"), hint)
    })?;
    let level = text("level", fields.level)?.map(|name| name.parse());
    let level = level.transpose().map_err(|cause: String| {
        Problem::invalid(format!("level: {cause}"), "Correct it, or leave it out.")
    })?;
    let columns = text("columns", fields.columns)?.unwrap_or_default();
    let columns = columns
        .split(',')
        .map(str::trim)
        .filter(|it| !it.is_empty());
    let view = View {
        tab,
        service: text("service", fields.service)?.filter(|name| name != ALL_SERVICES),
        metric: text("metric", fields.metric)?.map(Metric::from),
        filter,
        group_by: text("group_by", fields.group_by)?,
        query: text("query", fields.query)?,
        level,
        columns: columns.map(str::to_owned).collect(),
        status: fields.status,
        min_duration_ms: duration("min_duration_ms", fields.min_duration_ms)?,
        max_duration_ms: duration("max_duration_ms", fields.max_duration_ms)?,
        sort: fields.sort.unwrap_or_default(),
        ..View::at(Place::Explore)
    };
    if view.columns.len() > MAX_COLUMNS {
        let message = format!("columns: a panel has at most {MAX_COLUMNS}");
        return Err(Problem::invalid(message, "Leave some out."));
    }
    if (view.group_by.as_ref()).is_some_and(|key| key.contains([',', '=', '$'])) {
        let hint = "Give one key, such as http.route.";
        return Err(Problem::invalid("group_by: it is not one key", hint));
    }
    Selection::new(&view.filter, view.group_by.as_deref())?;
    Ok(view)
}

fn default_kind(view: &View) -> PanelKind {
    match view.tab {
        Tab::Logs if view.group_by.is_none() => PanelKind::Logs,
        Tab::Metrics if view.metric.is_some() || view.group_by.is_none() => PanelKind::Chart,
        _ => PanelKind::Table,
    }
}

/// Checks that a query can be drawn as `kind`, and drops what that drawing does not use.
fn fit(view: &mut View, kind: PanelKind) -> Result<()> {
    let needs = |what: &str, hint: &str| {
        let message = format!("A {} of {} needs {what}", kind.name(), view.tab.name());
        Err(Problem::invalid(message, hint))
    };
    match (view.tab, kind) {
        (Tab::Metrics, _) if view.service.is_none() => {
            return needs("a service", "Name one, or write $service.");
        }
        (Tab::Metrics, PanelKind::Table) => {
            if let Some(metric) = view.metric.as_ref().filter(|it| !it.is_derived()) {
                let message = format!("A table shows requests, and not {}", metric.name());
                return Err(Problem::invalid(message, "Use a chart with group_by."));
            }
            view.metric = None;
            view.group_by.get_or_insert_with(|| ENDPOINT_KEY.to_owned());
        }
        (Tab::Metrics, _) if view.metric.is_none() => {
            return needs("a metric", "Give one, such as error_rate or p95_latency.");
        }
        (Tab::Logs, PanelKind::Table) if view.group_by.is_none() => {
            return needs("group_by", "Give a key to count by, or use the kind logs.");
        }
        (Tab::Metrics, PanelKind::Chart) | (_, PanelKind::Table) => {}
        _ => view.group_by = None,
    }
    Ok(())
}

/// Names what a query counts or measures.
fn subject(view: &View) -> String {
    let subject = match (view.tab, &view.metric, view.status) {
        (Tab::Logs, ..) => "Logs",
        (Tab::Traces, _, Some(TraceStatus::Error)) => "Failed traces",
        (Tab::Traces, _, Some(TraceStatus::Ok)) => "Successful traces",
        (Tab::Traces, ..) => "Traces",
        (_, Some(metric), _) => metric.label(),
        _ => "Requests",
    };
    match &view.service {
        Some(service) => format!("{subject} of {service}"),
        None => subject.to_owned(),
    }
}

/// Names a query. A variable's service is left out, as the caption names the one that is chosen.
fn default_title(view: &View) -> String {
    let mut view = view.clone();
    view.service.take_if(|name| variable_in(name).is_some());
    let mut title = subject(&view);
    if let Some(key) = &view.group_by {
        title += &format!(" by {key}");
    }
    if let Some(level) = view.level {
        title += &format!(" at {}", level.name());
    }
    clip(&title, MAX_TITLE - 1)
}

/// Describes a query in one line.
pub(crate) fn caption(view: &View) -> String {
    let parts = [
        Some(subject(view) + &view.filter.clause()),
        view.group_by.as_ref().map(|key| format!("by {key}")),
        view.query.as_ref().map(|text| format!("with “{text}”")),
        view.level.map(|it| format!("{} and above", it.name())),
        view.min_duration_ms.map(|ms| format!("at least {ms} ms")),
        view.max_duration_ms.map(|ms| format!("at most {ms} ms")),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}

/// Checks the fields, and fills in what they leave out. The panel gets its id when it is added to a board.
pub fn panel_from(fields: PanelFields) -> Result<Panel> {
    let mut view = view_from(fields.clone())?;
    let kind = fields.kind.unwrap_or(default_kind(&view));
    fit(&mut view, kind)?;
    let given_title = fields.title.filter(|it| !it.trim().is_empty());
    Ok(Panel {
        id: 0,
        title: title(&given_title.unwrap_or_else(|| default_title(&view)))?,
        kind,
        width: fields.width.unwrap_or(match kind {
            PanelKind::Chart => PanelWidth::Half,
            PanelKind::Figure => PanelWidth::Quarter,
            PanelKind::Table | PanelKind::Logs => PanelWidth::Full,
        }),
        view,
        origin: None,
    })
}

fn query_fields(view: &View) -> PanelFields {
    PanelFields {
        signal: Some(PanelSignal::of(view.tab)),
        service: view.service.clone(),
        metric: view.metric.clone().map(String::from),
        filter: view.filter.text(),
        group_by: view.group_by.clone(),
        query: view.query.clone(),
        level: view.level.map(|level| level.name().to_owned()),
        columns: (!view.columns.is_empty()).then(|| view.columns.join(",")),
        status: view.status,
        min_duration_ms: view.min_duration_ms,
        max_duration_ms: view.max_duration_ms,
        sort: Some(view.sort).filter(|sort| *sort != TraceOrder::default()),
        ..PanelFields::default()
    }
}

pub(crate) fn fields_of(panel: &Panel) -> PanelFields {
    PanelFields {
        title: Some(panel.title.clone()),
        kind: Some(panel.kind),
        width: Some(panel.width),
        ..query_fields(&panel.view)
    }
}

/// Returns a panel's fields as a JSON object, without those that are not set.
pub(crate) fn given_fields(panel: &Panel) -> Value {
    let mut fields = json!(fields_of(panel));
    if let Some(object) = fields.as_object_mut() {
        object.retain(|_, value| !value.is_null());
    }
    fields
}

/// Returns the fields of a panel that shows what a view of the workspace does.
pub(crate) fn suggested_fields(view: &View) -> PanelFields {
    let mut view = view.clone();
    view.service = view.service.as_deref().map(literal);
    for matcher in &mut view.filter.0 {
        matcher.value = literal(&matcher.value);
    }
    without_unused(PanelFields {
        kind: Some(view.board.kind.unwrap_or(default_kind(&view))),
        ..query_fields(&view)
    })
}
