//! Computing a brief.

use std::sync::Arc;

use futures::future::try_join;
use indexmap::IndexSet;
use sitrep_analysis::brief::{self, Episode, Links, Observed, Shifted};
use sitrep_analysis::grouping::Layout;
use sitrep_analysis::patterns;
use sitrep_model::format::count;
use sitrep_model::{
    Brief, Claim, Environment, HOUR, LogCounts, MINUTE, Place, Problem, Result, Sample, Service,
    Time, TimeDelta, Window,
};
use sitrep_telemetry::{LogQuery, SampleQuery};
use tokio::task::spawn_blocking;

use super::cache::BriefCache;
use super::code::ExceptionCache;
use super::gauges::Ingested;
use super::vitals::{LOOKBACK, MetricReader, Standard};
use crate::changes::Changes;
use crate::clusters::Clusters;
use crate::incidents::Subject;
use crate::telemetry::{Telemetry, tolerate_source_error};

/// A change that came this long before the window may still be its cause.
pub(crate) const CHANGE_LOOKBACK: TimeDelta = TimeDelta::hours(6);
const MAX_CHANGES: usize = 200;
const MAX_SERVICES: usize = 200;
const SAMPLED_SPANS: usize = 40_000;
/// Spans of a trace that is newer than this may still be on their way.
const TRACE_SETTLING_TIME: TimeDelta = TimeDelta::seconds(15);

/// Returns an empty value for what a source could not give, and keeps the reason for the brief to say.
fn or_empty<T: Default>(read: Result<T>, failures: &mut Vec<Problem>) -> Result<T> {
    Ok(tolerate_source_error(read)?.unwrap_or_else(|problem| {
        failures.push(problem);
        T::default()
    }))
}

fn find_episode(
    window: Window,
    focus: Option<&str>,
    read: &Standard,
    services: &[Service],
) -> Episode {
    let seen = services.iter().map(|service| service.seen);
    let data = Window {
        from: seen.clone().map(|it| it.from).min().unwrap_or(Time::MIN),
        to: seen.map(|it| it.to).max().unwrap_or(window.to),
    };
    // Where all requests end together, so does the telemetry. That is no new trouble to put before the last one.
    let last_silence = read.silent.iter().map(|(_, since)| *since).max();
    let anyone_goes_on = last_silence.is_some_and(|since| {
        let later = Window {
            from: since + MINUTE,
            to: window.to,
        };
        let mut points = read.vitals.iter().flat_map(|it| it.traffic.within(later));
        points.any(|(_, rate)| *rate > 0.0)
    });
    let has_symptom = read.shifts.iter().any(|it| it.shift.reaches(window));
    let silent = if has_symptom && !anyone_goes_on {
        &[][..]
    } else {
        &read.silent
    };
    Episode::find(window, focus, &read.shifts, silent, data)
}

pub struct Briefs {
    pub(super) telemetry: Arc<Telemetry>,
    pub(super) changes: Arc<Changes>,
    clusters: Arc<Clusters>,
    pub(super) cache: Arc<BriefCache>,
    pub(super) exceptions: ExceptionCache,
}

impl Briefs {
    pub(crate) fn new(
        telemetry: Arc<Telemetry>,
        changes: Arc<Changes>,
        clusters: Arc<Clusters>,
    ) -> Briefs {
        Briefs {
            telemetry,
            changes,
            clusters,
            cache: BriefCache::new(),
            exceptions: ExceptionCache::default(),
        }
    }

    /// Computes the brief of a window, for all services alike.
    pub async fn explain(
        &self,
        now: Time,
        environment: &Environment,
        window: Window,
    ) -> Result<Brief> {
        self.compute(
            now,
            environment,
            window,
            None,
            Links::new(Place::Explore, Some(window), None)
                .in_environment(environment.name_in_url()),
        )
        .await
    }

    /// Computes the brief of an incident, a service or the explorer.
    pub async fn of(&self, now: Time, subject: &Subject) -> Result<Brief> {
        let links = Links::new(
            subject.view.place.clone(),
            subject.chosen_window,
            subject.service.clone(),
        )
        .in_environment(subject.view.environment.clone());
        self.compute(
            now,
            &subject.environment,
            subject.window(),
            subject.service.clone(),
            links,
        )
        .await
    }

    /// Reads who has called whom in the last hour, and what runs where.
    pub(crate) async fn layout(&self, now: Time, environment: &Environment) -> Result<Layout> {
        // A trace that is not yet whole still shows calls, so none has to settle.
        let sample = self.sample(
            Time::MAX,
            environment,
            Window::ending(now, HOUR),
            None,
            false,
        );
        let sample = tolerate_source_error(sample.await)?.unwrap_or_default();
        let cluster = self.clusters.at(environment, now).await?;
        spawn_blocking(move || Layout::of(sample, cluster.as_ref()))
            .await
            .map_err(Problem::internal)
    }

    /// Finds where these services' standard metrics left their normal levels.
    pub(crate) async fn shifts(
        &self,
        now: Time,
        services: &[Service],
        window: Window,
    ) -> Result<Vec<Shifted>> {
        let reader = MetricReader {
            telemetry: &self.telemetry,
            now,
            window,
        };
        Ok(reader.standard(services).await?.shifts)
    }

    /// Finds the last calm period before the window's trouble.
    pub(super) async fn baseline_for(
        &self,
        now: Time,
        environment: &Environment,
        window: Window,
        service: Option<&str>,
    ) -> Result<Window> {
        let mut services = self.active_services(environment, window, service).await?;
        services.truncate(MAX_SERVICES);
        let read = MetricReader {
            telemetry: &self.telemetry,
            now,
            window,
        }
        .standard(&services)
        .await?;
        let baseline = find_episode(window, service, &read, &services).baseline;
        // The callers compare the whole window with it, so the two must not overlap.
        Ok(if baseline.to > window.from {
            Window::ending(window.from, HOUR)
        } else {
            baseline
        })
    }

    pub(super) async fn sample(
        &self,
        now: Time,
        environment: &Environment,
        window: Window,
        favoured: Option<&str>,
        with_logs: bool,
    ) -> Result<Sample> {
        let settled = Window {
            to: window.to.min(now - TRACE_SETTLING_TIME),
            ..window
        };
        let window = if settled.length() > TRACE_SETTLING_TIME {
            settled
        } else {
            window
        };
        let query = SampleQuery {
            window,
            favoured: favoured.map(str::to_owned),
            spans: SAMPLED_SPANS,
            with_logs,
            with_probes: false,
        };
        self.telemetry.sample(environment, query).await
    }

    /// Lists the services that reported in or shortly before the window, with `first` first.
    async fn active_services(
        &self,
        environment: &Environment,
        window: Window,
        first: Option<&str>,
    ) -> Result<Vec<Service>> {
        let mut services = self.telemetry.reporting_services(environment).await?;
        services.retain(|service| {
            service.seen.overlaps(Window {
                from: window.from - HOUR,
                ..window
            })
        });
        services.sort_by_key(|service| Some(service.name.as_str()) != first);
        Ok(services)
    }

    async fn compute(
        &self,
        now: Time,
        environment: &Environment,
        window: Window,
        focus: Option<String>,
        links: Links,
    ) -> Result<Brief> {
        let sources = self.telemetry.sources();
        let links = links.showing(window, environment.name_in_url());
        let metrics = MetricReader {
            telemetry: &self.telemetry,
            now,
            window,
        };
        let mut services = self
            .active_services(environment, window, focus.as_deref())
            .await?;
        let services_left_out = services.len().saturating_sub(MAX_SERVICES);
        services.truncate(MAX_SERVICES);

        let mut failures = Vec::new();
        let standard = or_empty(metrics.standard(&services).await, &mut failures)?;
        let episode = find_episode(window, focus.as_deref(), &standard, &services);
        let baseline = episode.baseline;
        let Standard {
            vitals,
            shifts,
            silent,
            too_large,
        } = standard;
        let change_window = Window {
            from: baseline.to.max(window.from - LOOKBACK) - CHANGE_LOOKBACK,
            to: window.to,
        };
        let sample = |window| self.sample(now, environment, window, focus.as_deref(), true);
        let count_logs = |window| {
            self.telemetry
                .count_logs(environment, LogQuery::all_in(window))
        };
        let serving = vitals
            .iter()
            .filter(|it| !it.traffic.series.points.is_empty());
        let serving = Vec::from_iter(serving.map(|it| it.service.as_str()));
        let has_trouble = shifts.iter().any(|it| it.shift.reaches(window));
        let metrics = MetricReader {
            window: episode.window,
            ..metrics
        };
        let (samples, logs, ingested, changes, cluster) = tokio::join!(
            try_join(sample(episode.window), sample(baseline)),
            try_join(count_logs(episode.window), count_logs(baseline)),
            metrics.ingested(&services, &serving, has_trouble),
            self.changes
                .list(environment, None, change_window, MAX_CHANGES),
            self.clusters.at(environment, window.to),
        );
        let (during, before) = or_empty(samples, &mut failures)?;
        let Ingested {
            gauges,
            edges,
            too_large: with_large_gauges,
        } = or_empty(ingested, &mut failures)?;
        let cluster = cluster?;
        let too_large: IndexSet<String> = too_large.into_iter().chain(with_large_gauges).collect();
        let changes = changes?.items;
        let (logs, logs_before) = or_empty(logs.map(Some), &mut failures)?.unwrap_or((
            LogCounts::none_in(episode.window),
            LogCounts::none_in(baseline),
        ));
        if services.is_empty() {
            // A source that has never answered has named no service to ask it about.
            failures.extend(sources.problems());
        }

        let messages: IndexSet<String> = failures
            .into_iter()
            .map(|problem| problem.message)
            .collect();
        let unanswered = messages
            .iter()
            .map(|message| Claim {
                text: format!("{}.", message.trim_end_matches('.')),
                link: links.charts(focus.as_deref()),
            })
            .collect();
        let mut skipped: Vec<Claim> = too_large
            .iter()
            .take(3)
            .map(|service| Claim {
                text: format!("Some of {service}'s metrics were too large or too slow to read."),
                link: links.charts(Some(service)),
            })
            .collect();
        if services_left_out > 0 {
            let text = format!(
                "The metrics of {} were not read.",
                count(services_left_out, "more service")
            );
            skipped.push(Claim {
                text,
                link: Place::Services.path(),
            });
        }
        let write = move || {
            let patterns = patterns::mine([&logs, &logs_before], [&logs, &logs_before]);
            brief::write(Observed {
                window,
                episode,
                focus,
                links,
                services: services.into_iter().map(|service| service.name).collect(),
                vitals,
                shifts,
                silent,
                gauges,
                edges,
                during,
                before,
                patterns,
                stopped_logging: patterns::stopped_services(&logs, &logs_before),
                cluster,
                changes,
                skipped,
                unanswered,
            })
        };
        let mut brief = spawn_blocking(write).await.map_err(Problem::internal)?;
        Box::pin(self.name_files(environment, &mut brief)).await?;
        Ok(brief)
    }
}
