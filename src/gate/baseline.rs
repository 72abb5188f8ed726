//! What a service's figures are when it is well, and whether it was well under a rollback's target.

use sitrep_analysis::health;
use sitrep_model::{
    DAY, Deployment, HealthStatus, MINUTE, Metric, Result, Service, Time, TimeDelta, Window,
};

use super::criteria::Recoveries;

const BASELINE_LENGTH: TimeDelta = TimeDelta::minutes(30);

/// A service's figures when it is well.
#[derive(Default)]
pub(super) struct Baseline {
    pub error_percent: Option<f64>,
    pub p95_ms: Option<f64>,
    pub requests_per_minute: Option<f64>,
}

/// The last time that a service ran a version.
struct LastRun {
    /// Its last minutes.
    end: Window,
    /// Earlier windows that show the usual latency, where the day before does not.
    earlier: Vec<Window>,
}

/// Returns the whole minutes between a deployment and the next. `pair` is newest first.
fn run_between(pair: &[Deployment]) -> Window {
    Window {
        from: pair[1].release.time.ceil(MINUTE),
        to: pair[0].release.time.floor(MINUTE),
    }
}

fn last_minutes(run: Window) -> Window {
    Window {
        from: run.from.max(run.to - BASELINE_LENGTH),
        ..run
    }
}

/// Finds a version's last run in a history that is newest first.
fn last_run_of(history: &[Deployment], version: &str) -> Option<LastRun> {
    let mut runs = history
        .windows(2)
        .skip_while(|pair| pair[1].release.version != version)
        .map(run_between);
    let run = runs.next().filter(|run| run.from < run.to)?;
    Some(LastRun::of(run, runs.next()))
}

impl LastRun {
    fn of(run: Window, run_before: Option<Window>) -> LastRun {
        let first_minutes = Window {
            to: (run.from + (run.length() / 3).min(BASELINE_LENGTH)).floor(MINUTE),
            ..run
        };
        let mut earlier = vec![first_minutes];
        earlier.extend(run_before.map(last_minutes));
        earlier.retain(|window| window.from < window.to);
        LastRun {
            end: last_minutes(run),
            earlier,
        }
    }
}

/// How a service was during a [`LastRun`].
pub(super) struct PastHealth {
    pub window: Window,
    /// The error rate, if it was critical.
    pub failing_percent: Option<f64>,
    /// The p95 latency and the usual one, if it was degraded.
    pub slow_ms: Option<(f64, f64)>,
}

impl Recoveries {
    async fn health_during(
        &self,
        now: Time,
        service: &Service,
        run: &LastRun,
    ) -> Result<PastHealth> {
        let mut past = PastHealth {
            window: run.end,
            failing_percent: None,
            slow_ms: None,
        };
        for reading in self.telemetry.health(now, service, run.end).await?.readings {
            match (reading.metric, reading.value) {
                (Metric::ErrorRate, percent) if reading.status == HealthStatus::Critical => {
                    past.failing_percent = percent;
                }
                (Metric::P95Latency, Some(ms)) => {
                    let usual = match reading.day_earlier {
                        Some(usual) => Some(usual),
                        None => self.lowest_latency(now, service, &run.earlier).await?,
                    };
                    if health::judge(&Metric::P95Latency, Some(ms), usual) <= HealthStatus::Degraded
                    {
                        past.slow_ms = usual.map(|usual| (ms, usual));
                    }
                }
                _ => {}
            }
        }
        Ok(past)
    }

    async fn lowest_latency(
        &self,
        now: Time,
        service: &Service,
        windows: &[Window],
    ) -> Result<Option<f64>> {
        let mut figures = Vec::new();
        for window in windows {
            figures.extend(
                self.telemetry
                    .overall(now, service, &Metric::P95Latency, *window)
                    .await?,
            );
        }
        Ok(figures.into_iter().reduce(f64::min))
    }

    /// Returns how the service was when it last ran a version, going by `ran` if the history lacks that run.
    pub(super) async fn health_under(
        &self,
        now: Time,
        service: &Service,
        version: &str,
        ran: Option<Window>,
    ) -> Result<Option<PastHealth>> {
        let recorded = last_run_of(&self.changes.history(service).await?, version);
        match recorded.or_else(|| ran.map(|run| LastRun::of(run, None))) {
            Some(run) => self.health_during(now, service, &run).await.map(Some),
            None => Ok(None),
        }
    }

    /// Returns the metric's figure in the first of `windows` that has one.
    async fn first_figure(
        &self,
        now: Time,
        service: &Service,
        metric: Metric,
        windows: &[Window],
    ) -> Result<Option<f64>> {
        for window in windows {
            if let Some(figure) = self
                .telemetry
                .overall(now, service, &metric, *window)
                .await?
            {
                return Ok(Some(figure));
            }
        }
        Ok(None)
    }

    /// Reads the usual figures: the target version's own where it was well, or else the day before's.
    pub(super) async fn baseline(
        &self,
        now: Time,
        service: &Service,
        target_version: Option<&str>,
    ) -> Result<Baseline> {
        let lately = Window::ending(now, BASELINE_LENGTH);
        let yesterday = lately.earlier(DAY);
        let mut calm = vec![yesterday];
        let mut usual_ms = None;
        if let Some(version) = target_version
            && let Some(run) = last_run_of(&self.changes.history(service).await?, version)
        {
            // Bounds that came from an outage would call the same outage a recovery.
            let past = self.health_during(now, service, &run).await?;
            usual_ms = past.slow_ms.map(|(_, usual)| usual);
            if past.failing_percent.is_none() {
                calm.insert(0, run.end);
            }
        }
        let p95_ms = match usual_ms {
            Some(usual) => Some(usual),
            None => {
                self.first_figure(now, service, Metric::P95Latency, &calm)
                    .await?
            }
        };
        Ok(Baseline {
            error_percent: self
                .first_figure(now, service, Metric::ErrorRate, &calm)
                .await?,
            p95_ms,
            requests_per_minute: self
                .first_figure(now, service, Metric::RequestRate, &[yesterday, lately])
                .await?,
        })
    }
}
