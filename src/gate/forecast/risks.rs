//! Reads what has changed around a service since its rollback's target ran.

use futures::future::try_join;
use sitrep_analysis::forecast::{
    Figures, SCHEMA_CHANGE, gone_dependencies, is_lasting_schema_change, names, never_served,
};
use sitrep_analysis::profile::service_in_host;
use sitrep_model::format::{clip, duration, value, window};
use sitrep_model::{
    ALL_SERVICES, DAY, DEPENDENCY_KEY, ENDPOINT_KEY, Filter, HOUR, Matcher, Metric, Operator,
    Result, Risk, RiskKind, Service, ServiceId, Tab, TimeDelta, View, Window,
};

use super::reader::Scope;
use super::target_run::{TargetRun, end_of};
use super::{Case, in_time};
use crate::gate::criteria::Recoveries;
use crate::telemetry::recent;

const TOPIC_KEY: &str = "messaging.destination.name";
const STATEMENT_KEY: &str = "db.query.text";
/// How far back "now" reaches for what callers use.
const IN_USE: TimeDelta = HOUR;
/// A migration runs within this of the deployment that needs it.
const MIGRATION_MARGIN: TimeDelta = TimeDelta::minutes(30);
/// Reading every span of a longer time would keep the plan waiting.
const LONGEST_SCAN: TimeDelta = TimeDelta::hours(6);
const DEPLOYMENTS_SCANNED: usize = 3;
/// With less of the target's telemetry than this, finding nothing says nothing.
const MIN_TARGET_REQUESTS: f64 = 30.0;

fn has_value(key: &str) -> Filter {
    Filter(vec![Matcher::new(key, Operator::NotEqual, "")])
}

fn is_any_of(key: &str, rows: &[&Figures]) -> Matcher {
    let values = rows.iter().take(5).map(|row| regex::escape(&row.name));
    Matcher::new(key, Operator::Matches, &Vec::from_iter(values).join("|"))
}

fn ids_of(services: &[Service]) -> Vec<ServiceId> {
    services.iter().flat_map(|it| it.ids.clone()).collect()
}

impl Case<'_> {
    fn target(&self) -> String {
        format!("{} {}", self.service.name, self.command.rollback.to_version)
    }

    /// Returns the target's telemetry of at most its last `length`.
    fn target_scope<'a>(&'a self, run: &'a TargetRun, length: TimeDelta) -> Scope<'a> {
        let window = Window {
            from: run.window.from.max(run.window.to - length),
            ..run.window
        };
        Scope {
            version: run.version.as_deref(),
            ..Scope::of(&self.service.ids, window)
        }
    }

    /// Returns the time since the target was replaced, or the last minutes if it still serves.
    fn since(&self, run: &TargetRun) -> Window {
        let lately = recent(self.reader.now);
        Window {
            from: run.window.to.clamp(lately.to - IN_USE, lately.from),
            ..lately
        }
    }

    fn unknown(&self, text: String) -> Risk {
        Risk {
            kind: RiskKind::Unknown,
            text,
            link: self.link_to_figures(&self.service),
        }
    }

    fn not_stored(&self) -> Risk {
        self.unknown(format!(
            "Too little telemetry of {} is stored to know which endpoints it served or what it called.",
            self.target()
        ))
    }

    async fn missing_endpoints(&self, run: &TargetRun) -> Result<Vec<Risk>> {
        let reader = &self.reader;
        let then = self.target_scope(run, 7 * DAY);
        let now = Scope {
            version: self.sole_version,
            ..Scope::of(&self.service.ids, self.since(run))
        };
        let (served, used) = try_join(
            reader.requests_by(then, ENDPOINT_KEY),
            reader.requests_by(now, ENDPOINT_KEY),
        )
        .await?;
        if served.requests() < MIN_TARGET_REQUESTS {
            return Ok(vec![self.not_stored()]);
        }
        let missing = never_served(&used, &served);
        if missing.is_empty() {
            return Ok(Vec::new());
        }
        let consumed = reader.requests_by(now, TOPIC_KEY).await?;
        let (topics, endpoints): (Vec<_>, Vec<_>) = missing
            .into_iter()
            .partition(|row| consumed.row(&row.name).is_some());
        let stored = duration(then.window.length());
        let target = self.target();
        let mut risks = Vec::new();
        for (kind, rows, use_of_it, verb) in [
            (RiskKind::EndpointMissing, endpoints, "Callers use", "serve"),
            (
                RiskKind::TopicMissing,
                topics,
                "Messages arrive on",
                "consume",
            ),
        ] {
            if rows.is_empty() {
                continue;
            }
            let requests: f64 = rows.iter().map(|row| row.requests).sum();
            let share = value(100.0 * requests / used.requests(), "%");
            let view = View {
                filter: Filter(vec![is_any_of(ENDPOINT_KEY, &rows)]),
                group_by: Some(ENDPOINT_KEY.to_owned()),
                metric: Some(Metric::RequestRate),
                ..reader.metrics_view(
                    &self.service,
                    end_of(run.window, now.window).union(now.window),
                )
            };
            risks.push(Risk {
                kind,
                text: format!(
                    "{use_of_it} {} ({share} of requests), which {target} was never seen to {verb} in {stored} of its telemetry.",
                    names(&rows)
                ),
                link: view.href(),
            });
        }
        Ok(risks)
    }

    async fn gone_dependencies(&self, run: &TargetRun, services: &[Service]) -> Result<Vec<Risk>> {
        let reader = &self.reader;
        let lately = self.since(run);
        // A version that fails most requests may never get as far as a call.
        let scope = Scope::of(&self.service.ids, recent(reader.now));
        let requests = reader.requests_by(scope, ENDPOINT_KEY).await?;
        if requests.rows.is_empty() || requests.error_percent() >= 50.0 {
            return Ok(Vec::new());
        }
        let calls = has_value(DEPENDENCY_KEY);
        let then = self.target_scope(run, HOUR);
        let (called, own) = try_join(
            reader.spans_by(then, &calls, DEPENDENCY_KEY),
            reader.spans_by(Scope::of(&self.service.ids, lately), &calls, DEPENDENCY_KEY),
        )
        .await?;
        let dropped = gone_dependencies(&called, &own, &own);
        if dropped.is_empty() {
            return Ok(Vec::new());
        }
        let everyone = reader
            .spans_by(Scope::of(&ids_of(services), lately), &calls, DEPENDENCY_KEY)
            .await?;
        let still_reports = |calls: &Figures| {
            let host = calls.name.split(':').next().and_then(service_in_host);
            let is_host = |service: &Service| Some(service.name.as_str()) == host;
            services
                .iter()
                .any(|it| is_host(it) && it.seen.to >= recent(reader.now).from)
        };
        let mut gone = gone_dependencies(&called, &own, &everyone);
        gone.retain(|calls| !still_reports(calls));
        if gone.is_empty() {
            return Ok(Vec::new());
        }
        let view = View {
            filter: Filter(vec![is_any_of(DEPENDENCY_KEY, &gone)]),
            group_by: Some(DEPENDENCY_KEY.to_owned()),
            ..reader.metrics_view(&self.service, then.window.union(lately))
        };
        Ok(vec![Risk {
            kind: RiskKind::DependencyGone,
            text: format!(
                "{} called {}, which may be gone: no service has had an answer from there in the last {}.",
                self.target(),
                names(&gone),
                duration(lately.length())
            ),
            link: view.href(),
        }])
    }

    /// Lists the times in which to look for migrations: all since the target was replaced, or if that is long, the time
    /// around the first few deployments since and the last hours.
    fn migration_windows(&self) -> Vec<Window> {
        let now = self.reader.now;
        let lately = Window::ending(now, LONGEST_SCAN);
        let mut windows = Vec::new();
        for deployment in self.undone.iter().rev().take(DEPLOYMENTS_SCANNED) {
            let around =
                Window::ending(deployment.release.time, TimeDelta::ZERO).widened(MIGRATION_MARGIN);
            if around.to >= lately.from {
                windows.push(Window { to: now, ..around });
                return windows;
            }
            windows.push(around);
        }
        windows.push(lately);
        windows
    }

    /// Looks in every service's spans, as migrations often run in a job of their own.
    async fn schema_changes(&self, services: &[Service]) -> Result<Vec<Risk>> {
        let reader = &self.reader;
        let lately = Scope::of(&self.service.ids, Window::ending(reader.now, IN_USE));
        let queries = has_value("db.system.name");
        let databases = reader.spans_by(lately, &queries, DEPENDENCY_KEY).await?;
        if databases.rows.is_empty() {
            return Ok(Vec::new());
        }
        let filter = Filter(vec![
            is_any_of(DEPENDENCY_KEY, &Vec::from_iter(&databases.rows)),
            Matcher::new(STATEMENT_KEY, Operator::Matches, SCHEMA_CHANGE),
        ]);
        let everyone = ids_of(services);
        let mut statements: Vec<Figures> = Vec::new();
        let mut found_in: Option<Window> = None;
        for window in self.migration_windows() {
            let mut found = reader
                .spans_by(Scope::of(&everyone, window), &filter, STATEMENT_KEY)
                .await?
                .rows;
            found.retain(|row| row.error_percent < 100.0 && is_lasting_schema_change(&row.name));
            if !found.is_empty() {
                found_in = Some(found_in.map_or(window, |known| known.union(window)));
            }
            statements.extend(found);
        }
        let Some(found_in) = found_in else {
            return Ok(Vec::new());
        };
        for statement in &mut statements {
            let words = Vec::from_iter(statement.name.split_whitespace());
            statement.name = format!("“{}”", clip(&words.join(" "), 70));
        }
        // What takes something away is likelier to break old code than what adds.
        statements.sort_by_key(|row| {
            let text = row.name.to_lowercase();
            !(text.contains("drop ") || text.contains("rename "))
        });
        let view = View {
            service: Some(ALL_SERVICES.to_owned()),
            filter,
            group_by: Some(STATEMENT_KEY.to_owned()),
            window: Some(found_in),
            ..reader.page.on_tab(Tab::Traces)
        };
        Ok(vec![Risk {
            kind: RiskKind::SchemaChanged,
            text: format!(
                "{} may not work with today's schema, which was changed by {}.",
                self.target(),
                names(&Vec::from_iter(&statements))
            ),
            link: view.href(),
        }])
    }

    async fn past_trouble(&self, recoveries: &Recoveries) -> Result<Vec<Risk>> {
        let now = self.reader.now;
        let name = &self.service.name;
        let target = &self.command.rollback.to_version;
        let ran = self.run.as_ref().and_then(|run| run.alone);
        let Some(past) = recoveries
            .health_under(now, &self.service, target, ran)
            .await?
        else {
            return Ok(Vec::new());
        };
        let risk = |kind, trouble: String| Risk {
            kind,
            text: format!(
                "Going back to {target} may not help: {trouble} when it last ran, {}.",
                window(past.window, now)
            ),
            link: self.reader.metrics_view(&self.service, past.window).href(),
        };
        let mut risks = Vec::new();
        if let Some(percent) = past.failing_percent {
            let trouble = format!("{} of requests to {name} failed", value(percent, "%"));
            risks.push(risk(RiskKind::TargetWasFailing, trouble));
        }
        if let Some((ms, usual)) = past.slow_ms {
            let trouble = format!(
                "the p95 latency of {name} was {} (usually {})",
                value(ms, "ms"),
                value(usual, "ms")
            );
            risks.push(risk(RiskKind::TargetWasSlow, trouble));
        }
        Ok(risks)
    }

    /// Lists what the rollback may break, the gravest first, and what could not be checked.
    pub(super) async fn risks(&self, recoveries: &Recoveries) -> Result<Vec<Risk>> {
        let telemetry = self.reader.telemetry;
        let services = telemetry
            .reporting_services(&self.service.environment)
            .await?;
        let endpoints = async {
            match &self.run {
                Some(run) => self.missing_endpoints(run).await,
                None => Ok(vec![self.not_stored()]),
            }
        };
        let dependencies = async {
            match &self.run {
                Some(run) => self.gone_dependencies(run, &services).await,
                None => Ok(Vec::new()),
            }
        };
        let (endpoints, dependencies, schema, health) = tokio::try_join!(
            in_time(endpoints),
            in_time(dependencies),
            in_time(self.schema_changes(&services)),
            in_time(self.past_trouble(recoveries)),
        )?;
        let mut risks = Vec::new();
        let mut unchecked = Vec::new();
        let mut cause = String::new();
        for (subject, found) in [
            ("endpoints", endpoints),
            ("dependencies", dependencies),
            ("schema", schema),
            ("health", health),
        ] {
            match found {
                Ok(found) => risks.extend(found),
                Err(why) => {
                    unchecked.push(subject);
                    cause = why;
                }
            }
        }
        if !unchecked.is_empty() {
            let text = format!(
                "Not checked for {}: {}. {cause}",
                self.target(),
                unchecked.join(", ")
            );
            risks.push(self.unknown(text));
        }
        risks.sort_by_key(|risk| risk.kind);
        Ok(risks)
    }
}
