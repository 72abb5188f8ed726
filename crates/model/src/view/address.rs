//! Writes a [`View`] as a URL, and reads it back.

use super::{IncidentFilter, SpanList, TableOrder, View};
use crate::{
    AuditFilter, BoardView, DeploymentId, EvidenceId, GivenTime, IncidentId, Metric, Pane,
    PanelKind, Place, Problem, ReportView, Result, SECOND, Section, Severity, Tab, Time, TimeDelta,
    Topic, TraceOrder, TraceStatus, Variables, Window, parse_length, variable_in, write_length,
};

const MAX_COLUMNS: usize = 8;

fn state_name(resolved: bool) -> String {
    if resolved { "resolved" } else { "open" }.to_owned()
}

impl TryFrom<String> for View {
    type Error = Problem;
    fn try_from(url: String) -> Result<View> {
        View::parse(&url)
    }
}

impl From<View> for String {
    fn from(view: View) -> String {
        view.href()
    }
}

impl View {
    pub fn parse(url: &str) -> Result<View> {
        let (path, query) = url.split_once('?').unwrap_or((url, ""));
        let place = Place::parse(path).ok_or_else(|| {
            Problem::not_found(format!("There is no page at {path}"), "Check the address.")
        })?;
        let parameters = serde_urlencoded::from_str(query).unwrap_or_default();
        View::from_parameters(place, &QueryString(parameters))
            .map_err(|cause| Problem::invalid(cause, "Correct that value, or leave it out."))
    }

    fn from_parameters(place: Place, given: &QueryString) -> Result<View, String> {
        let owned = |key| given.text(key).map(str::to_owned);
        let rolling = given.rolling_window()?;
        let window = if place == Place::Audit {
            given.open_window()?
        } else if rolling.is_some() {
            None
        } else {
            given.window("window", "from", "to")?
        };
        let milliseconds = |key| {
            let given: Option<f64> = given.parsed(key, str::parse)?;
            Ok::<_, String>(given.filter(|ms| ms.is_finite()))
        };
        let length = |text: &str| {
            let length = parse_length(text).filter(|it| *it > TimeDelta::ZERO);
            length.ok_or("it is no length such as 15m")
        };
        let columns = given.text("columns").unwrap_or_default().split(',');
        let columns = columns.map(str::trim).filter(|key| !key.is_empty());
        let group_by = given.text("group_by").map(str::trim);
        Ok(View {
            place,
            tab: given
                .choice("tab", &Tab::ALL, Tab::name)?
                .unwrap_or_default(),
            environment: owned("environment"),
            service: owned("service"),
            window,
            last: rolling.or(given.parsed("last", length)?),
            paused: window.is_some() && given.parsed("paused", str::parse)?.unwrap_or_default(),
            filter: given.parsed("filter", str::parse)?.unwrap_or_default(),
            group_by: group_by.filter(|key| !key.is_empty()).map(str::to_owned),
            baseline: given.window("baseline", "baseline_from", "baseline_to")?,
            metric: owned("metric").map(Metric::from),
            query: owned("query"),
            level: given.parsed("level", str::parse)?,
            status: given.choice("status", &[TraceStatus::Ok, TraceStatus::Error], |status| {
                status.name().into()
            })?,
            min_duration_ms: milliseconds("min_duration_ms")?,
            max_duration_ms: milliseconds("max_duration_ms")?,
            sort: given
                .choice("sort", &TraceOrder::ALL, |order| order.name().into())?
                .unwrap_or_default(),
            order: given.choice("order", &TableOrder::ALL, TableOrder::name)?,
            reversed: given.parsed("reversed", str::parse)?.unwrap_or_default(),
            cursor: owned("cursor"),
            columns: columns.take(MAX_COLUMNS).map(str::to_owned).collect(),
            around: given.time("around")?,
            line: owned("line"),
            limit: given.parsed("limit", str::parse)?,
            group: given.parsed("group", str::parse)?.unwrap_or_default(),
            trace: given.parsed("trace", str::parse)?,
            compare: given.parsed("compare", |text| text.to_owned().try_into())?,
            span: given.parsed("span", str::parse)?,
            spans: given.choice("spans", &SpanList::ALL, SpanList::name)?,
            skip: given.parsed("skip", str::parse)?,
            deployment: given.text("deployment").map(DeploymentId::from),
            evidence: given.text("evidence").map(EvidenceId::from),
            action: owned("action"),
            report: ReportView {
                pane: given
                    .choice("pane", &Pane::ALL, Pane::name)?
                    .unwrap_or_default(),
                version: given.parsed("version", str::parse)?,
                edit: given.parsed("edit", str::parse)?,
                add: given.choice("add", &Section::ALL, Section::name)?,
            },
            board: BoardView {
                variables: given.variables(),
                panel: given.parsed("panel", str::parse)?,
                kind: given.choice("kind", &PanelKind::ALL, PanelKind::name)?,
            },
            incidents: IncidentFilter {
                resolved: given.choice("state", &[false, true], state_name)?,
                severity: given.choice("severity", &Severity::ALL, |it| it.name().into())?,
            },
            audit: AuditFilter {
                topic: given.choice("topic", &Topic::ALL, Topic::name)?,
                actor: owned("actor"),
                incident: given.text("incident").map(IncidentId::from),
                before: given.parsed("before", str::parse)?,
            },
        })
    }

    pub fn parameters(&self) -> Vec<(&'static str, String)> {
        // The audit page's window may have an open end, which its address leaves out.
        let bound = |time: Time, open: Time| {
            (self.place != Place::Audit || time != open).then(|| time.to_string())
        };
        let last = self.last.filter(|_| self.window.is_none() || self.paused);
        let all = [
            ("tab", (self.tab != Tab::Overview).then(|| self.tab.name())),
            (
                "pane",
                (self.report.pane != Pane::Report).then(|| self.report.pane.name()),
            ),
            ("edit", self.report.edit.map(|id| id.to_string())),
            ("add", self.report.add.map(Section::name)),
            (
                "version",
                self.report.version.map(|number| number.to_string()),
            ),
            ("environment", self.environment.clone()),
            ("service", self.service.clone()),
            ("metric", self.metric.clone().map(String::from)),
            ("filter", self.filter.text()),
            ("group_by", self.group_by.clone()),
            ("query", self.query.clone()),
            ("level", self.level.map(|level| level.name().to_owned())),
            ("status", self.status.map(|status| status.name().to_owned())),
            (
                "min_duration_ms",
                self.min_duration_ms.map(|ms| ms.to_string()),
            ),
            (
                "max_duration_ms",
                self.max_duration_ms.map(|ms| ms.to_string()),
            ),
            (
                "sort",
                (self.sort != TraceOrder::Slowest).then(|| self.sort.name().to_owned()),
            ),
            ("order", self.order.map(TableOrder::name)),
            ("reversed", self.reversed.then(|| true.to_string())),
            (
                "columns",
                (!self.columns.is_empty()).then(|| self.columns.join(",")),
            ),
            ("around", self.around.map(|time| time.to_string())),
            ("line", self.line.clone()),
            ("cursor", self.cursor.clone()),
            ("state", self.incidents.resolved.map(state_name)),
            (
                "severity",
                self.incidents.severity.map(|it| it.name().to_owned()),
            ),
            ("limit", self.limit.map(|limit| limit.to_string())),
            ("group", self.group.then(|| true.to_string())),
            ("trace", self.trace.map(|id| id.to_string())),
            ("compare", self.compare.map(String::from)),
            ("span", self.span.map(|id| id.to_string())),
            ("spans", self.spans.map(SpanList::name)),
            ("skip", self.skip.map(|skip| skip.to_string())),
            (
                "deployment",
                self.deployment.as_ref().map(DeploymentId::to_string),
            ),
            (
                "from",
                self.window.and_then(|window| bound(window.from, Time::MIN)),
            ),
            (
                "to",
                self.window.and_then(|window| bound(window.to, Time::MAX)),
            ),
            ("last", last.map(write_length)),
            ("paused", self.paused.then(|| true.to_string())),
            (
                "baseline_from",
                self.baseline.map(|window| window.from.to_string()),
            ),
            (
                "baseline_to",
                self.baseline.map(|window| window.to.to_string()),
            ),
            (
                "evidence",
                self.evidence.as_ref().map(EvidenceId::to_string),
            ),
            ("panel", self.board.panel.map(|id| id.to_string())),
            ("kind", self.board.kind.map(PanelKind::name)),
            ("action", self.action.clone()),
            ("topic", self.audit.topic.map(Topic::name)),
            ("actor", self.audit.actor.clone()),
            (
                "incident",
                self.audit.incident.as_ref().map(IncidentId::to_string),
            ),
            ("before", self.audit.before.map(|seq| seq.to_string())),
        ];
        all.into_iter()
            .filter_map(|(key, value)| Some((key, value?)))
            .collect()
    }

    /// Lists the parameters, and after them those of a board's variables.
    pub fn all_parameters(&self) -> Vec<(String, String)> {
        let mut all = Vec::new();
        for (key, value) in self.parameters() {
            all.push((key.to_owned(), value));
        }
        for (name, value) in &self.board.variables.0 {
            all.push((
                format!("{}{name}", BoardView::VARIABLE_PREFIX),
                value.clone(),
            ));
        }
        all
    }

    pub fn href(&self) -> String {
        // A colon is legal in a query, and times are easier to read with it.
        let query = serde_urlencoded::to_string(self.all_parameters())
            .unwrap_or_default()
            .replace("%3A", ":");
        if query.is_empty() {
            self.place.path()
        } else {
            format!("{}?{query}", self.place.path())
        }
    }
}

struct QueryString(Vec<(String, String)>);

impl QueryString {
    /// Returns a parameter's value. An empty one counts as absent, because a form also sends its empty fields.
    fn text(&self, key: &str) -> Option<&str> {
        self.0
            .iter()
            .find(|(name, value)| name == key && !value.is_empty())
            .map(|(_, value)| value.as_str())
    }

    fn variables(&self) -> Variables {
        let mut variables = Variables::default();
        for (key, value) in &self.0 {
            if let Some(name) = key.strip_prefix(BoardView::VARIABLE_PREFIX)
                && variable_in(&format!("${name}")).is_some()
                && !value.is_empty()
                && variables.get(name).is_none()
                && variables.0.len() < Variables::MAX
            {
                variables.0.push((name.to_owned(), value.clone()));
            }
        }
        variables
    }

    fn parsed<T, E: std::fmt::Display>(
        &self,
        key: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Option<T>, String> {
        self.text(key)
            .map(parse)
            .transpose()
            .map_err(|cause| format!("{key}: {cause}"))
    }

    fn choice<T: Copy>(
        &self,
        key: &str,
        choices: &[T],
        name: fn(T) -> String,
    ) -> Result<Option<T>, String> {
        self.parsed(key, |text| {
            choices
                .iter()
                .copied()
                .find(|choice| name(*choice) == text)
                .ok_or(format!("{text:?} is not a choice"))
        })
    }

    /// Reads a time. One without an offset, as a form sends it, is `utc_offset` seconds ahead of UTC.
    fn time(&self, key: &str) -> Result<Option<Time>, String> {
        let seconds: i32 = self.parsed("utc_offset", str::parse)?.unwrap_or(0);
        self.parsed(key, |text| {
            text.parse()
                .or_else(|_| Time::from_field(text).map(|time| time - i64::from(seconds) * SECOND))
        })
    }

    /// Reads the length of a window that is written as `from=now-15m&to=now`.
    fn rolling_window(&self) -> Result<Option<TimeDelta>, String> {
        let Some(from) = self.text("from").filter(|text| text.starts_with("now")) else {
            return Ok(None);
        };
        match (from.parse()?, self.text("to")) {
            (GivenTime::Ago(length), None | Some("now")) if length > TimeDelta::ZERO => {
                Ok(Some(length))
            }
            _ => Err(
                "A window that starts before now has to end now, as in from=now-15m&to=now"
                    .to_owned(),
            ),
        }
    }

    /// Reads `from` and `to`, of which either may be absent.
    fn open_window(&self) -> Result<Option<Window>, String> {
        let window = Window {
            from: self.time("from")?.unwrap_or(Time::MIN),
            to: self.time("to")?.unwrap_or(Time::MAX),
        };
        if window.from >= window.to {
            return Err("The window must start before it ends".to_owned());
        }
        Ok((window != Window::ALL).then_some(window))
    }

    fn window(&self, name: &str, from_key: &str, to_key: &str) -> Result<Option<Window>, String> {
        match (self.time(from_key)?, self.time(to_key)?) {
            (None, None) => Ok(None),
            (Some(from), Some(to)) if from < to => Ok(Some(Window { from, to })),
            (Some(_), Some(_)) => Err(format!("The {name} must start before it ends")),
            _ => Err(format!("{from_key} and {to_key} go together")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_view_survives_its_url() {
        let from = "2026-03-12T14:15:00Z".parse().unwrap();
        let view = View {
            tab: Tab::Logs,
            environment: Some("staging".into()),
            query: Some("100% \"a&b\" %3A 日本#?".into()),
            level: Some(crate::Level::Warn),
            filter: r#"a="x, y&z", b>=1"#.parse().unwrap(),
            group_by: Some("k8s.pod.name".into()),
            columns: vec!["a".into(), "b".into()],
            last: Some(crate::HOUR),
            paused: true,
            board: BoardView {
                variables: Variables(vec![("route".into(), "/a b&c=$d".into())]),
                panel: Some(3),
                kind: Some(PanelKind::Figure),
            },
            window: Some(Window {
                from,
                to: from + crate::NANOSECOND,
            }),
            ..View::at(Place::Service("shop/cart?v=1 #2".into()))
        };
        assert_eq!(View::parse(&view.href()), Ok(view));
    }

    #[test]
    fn a_rolling_window_has_two_spellings_and_gives_way_to_a_fixed_one() {
        let view = View::parse("/explore?from=now-90m&to=now").unwrap();
        assert_eq!(view.href(), "/explore?last=90m");
        let window = Some(Window::ending(Time::MAX, SECOND));
        assert!(!View { window, ..view }.href().contains("last"));
        assert!(View::parse("/explore?from=now-2h&to=now-1h").is_err());
    }

    #[test]
    fn a_forms_times_are_read_in_its_zone() {
        let form = "/explore?from=2026-03-12T15:15&to=2026-03-12T14:32:00Z&utc_offset=3600";
        assert_eq!(
            View::parse(form).unwrap().href(),
            "/explore?from=2026-03-12T14:15:00Z&to=2026-03-12T14:32:00Z"
        );
    }

    #[test]
    fn only_the_audit_page_takes_a_window_with_an_open_end() {
        for query in ["from=2026-03-12T14:15:00Z", "to=2026-03-12T14:15:00Z"] {
            let url = format!("/audit?{query}");
            assert_eq!(View::parse(&url).unwrap().href(), url);
            assert!(View::parse(&format!("/explore?{query}")).is_err());
        }
    }

    #[test]
    fn empty_fields_are_absent_and_bad_ones_are_named() {
        assert_eq!(
            View::parse("/explore?query=&level=&from=&to="),
            Ok(View::at(Place::Explore))
        );
        let problem =
            View::parse("/explore?from=2026-03-12T15:00&to=2026-03-12T14:00").unwrap_err();
        assert_eq!(problem.message, "The window must start before it ends");
        let baseline = "/explore?baseline_from=2026-03-12T15:00&baseline_to=2026-03-12T14:00";
        let problem = View::parse(baseline).unwrap_err();
        assert_eq!(problem.message, "The baseline must start before it ends");
    }
}
