//! Measures how badly one service was affected.

use sitrep_analysis::brief::Shifted;
use sitrep_model::{MINUTE, Metric, Result, Service, Time, TimeDelta, Window};

use super::service::Reports;

/// The times at which something was raised, in order. There is at least one, and none touch.
pub struct Periods(Vec<Window>);

impl Periods {
    /// Leaves out a minute that is not over yet, as it has no count.
    fn of<'a>(now: Time, rises: impl Iterator<Item = &'a Shifted>) -> Option<Periods> {
        let mut windows = Vec::from_iter(rises.map(|Shifted { shift, .. }| Window {
            from: shift.since,
            to: shift.end.min(now.floor(MINUTE)).max(shift.since + MINUTE),
        }));
        windows.sort_by_key(|window| window.from);
        let mut joined: Vec<Window> = Vec::new();
        for window in windows {
            match joined.last_mut() {
                Some(last) if window.from <= last.to => last.to = last.to.max(window.to),
                _ => joined.push(window),
            }
        }
        (!joined.is_empty()).then_some(Periods(joined))
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Returns the time from the start of the first to the end of the last.
    pub fn span(&self) -> Window {
        Window {
            from: self.0[0].from,
            to: self.0[self.0.len() - 1].to,
        }
    }

    pub fn length(&self) -> TimeDelta {
        self.0
            .iter()
            .fold(TimeDelta::ZERO, |sum, it| sum + it.length())
    }

    fn longest(&self) -> Window {
        let longest = self.0.iter().max_by_key(|window| window.length());
        longest.copied().unwrap_or(self.span())
    }
}

/// A service's requests while more of them failed than is normal.
pub struct Failures {
    pub periods: Periods,
    pub requests: f64,
    pub failed: f64,
    /// The shares of failures in percent: the normal one, and that of the worst step.
    pub normal: f64,
    pub worst: f64,
    /// What the requests were counted from.
    pub basis: String,
}

/// A service's latency in the longest period in which it was raised, and its normal level, in ms.
pub struct Slowness {
    pub window: Window,
    pub metric: Metric,
    pub value: f64,
    pub normal: f64,
}

/// How one service was affected. It has failures, slowness or both.
pub struct Impact {
    pub service: String,
    pub periods: Periods,
    pub is_over: bool,
    pub failures: Option<Failures>,
    pub slowness: Option<Slowness>,
}

impl Impact {
    pub fn failed(&self) -> f64 {
        self.failures.as_ref().map_or(0.0, |it| it.failed)
    }
}

impl Reports {
    async fn failures(
        &self,
        now: Time,
        service: &Service,
        periods: Periods,
        normal: f64,
    ) -> Result<Failures> {
        let telemetry = &self.deps.telemetry;
        let windows = periods.0.clone();
        let mut failures = Failures {
            periods,
            requests: 0.0,
            failed: 0.0,
            normal,
            worst: 0.0,
            basis: String::new(),
        };
        for window in windows {
            let traffic = telemetry
                .series(now, service, &Metric::RequestRate, window)
                .await?;
            let errors = telemetry
                .series(now, service, &Metric::ErrorRate, window)
                .await?;
            let minutes = |start: Time| traffic.step.min(window.to - start) / MINUTE;
            let counts = traffic
                .points
                .iter()
                .map(|(start, rate)| rate * minutes(*start) as f64);
            let requests: f64 = counts.sum();
            let shares = errors.points.iter().map(|(_, share)| *share);
            failures.requests += requests;
            failures.failed += requests * errors.overall.unwrap_or(0.0) / 100.0;
            failures.worst = shares.fold(failures.worst, f64::max);
            failures.basis = errors.basis;
        }
        Ok(failures)
    }

    /// Measures a service over the times in which its errors and its latency were raised.
    pub(super) async fn impact(
        &self,
        now: Time,
        service: &Service,
        shifts: &[Shifted],
    ) -> Result<Option<Impact>> {
        let rises = || shifts.iter().filter(|it| it.service == service.name);
        let Some(periods) = Periods::of(now, rises()) else {
            return Ok(None);
        };
        let of_metric = |metric: Metric| {
            let own = || rises().filter(|rise| rise.metric == metric);
            own().next().zip(Periods::of(now, own()))
        };
        let mut failures = None;
        if let Some((rise, periods)) = of_metric(Metric::ErrorRate) {
            failures = Some(
                self.failures(now, service, periods, rise.shift.normal)
                    .await?,
            );
        }
        let mut slowness = None;
        if let Some((rise, periods)) =
            of_metric(Metric::P95Latency).or(of_metric(Metric::P50Latency))
        {
            let window = periods.longest();
            let overall = self
                .deps
                .telemetry
                .overall(now, service, &rise.metric, window)
                .await?;
            slowness = Some(Slowness {
                window,
                metric: rise.metric.clone(),
                value: overall.unwrap_or(rise.shift.value),
                normal: rise.shift.normal,
            });
        }
        Ok(Some(Impact {
            service: service.name.clone(),
            periods,
            is_over: rises().all(|rise| rise.shift.until.is_some()),
            failures,
            slowness,
        }))
    }
}
