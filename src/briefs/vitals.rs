//! Reads each service's metrics for the brief. The cost depends on the number of services, not on how much is stored.

use futures::{StreamExt, TryStreamExt, stream};
use sitrep_analysis::brief::{Shifted, Vitals};
use sitrep_analysis::onset::{self, History, Shift};
use sitrep_model::{
    DAY, ENDPOINT_KEY, ErrorCode, HOUR, Metric, Result, Series, Service, Time, TimeDelta, Window,
    ratio,
};
use sitrep_telemetry::{EVERYTHING, GroupSeries, SeriesQuery};

use crate::telemetry::{Telemetry, tolerate_source_error};

/// Long enough that an outage of an hour is still the smaller part of it.
pub(super) const LOOKBACK: TimeDelta = TimeDelta::hours(3);
const CONCURRENT_READS: usize = 3;
/// An endpoint whose median has grown by less than this factor is as fast as it was.
const SLOWER: f64 = 1.25;
/// A smaller share of the requests cannot move a median.
const STRAY_SHARE: f64 = 0.05;

/// What the standard metrics say.
#[derive(Default)]
pub(super) struct Standard {
    pub vitals: Vec<Vitals>,
    pub shifts: Vec<Shifted>,
    /// The services that stopped reporting, and when.
    pub silent: Vec<(String, Time)>,
    /// The services with a figure that was too large to compute.
    pub too_large: Vec<String>,
}

#[derive(Clone, Copy)]
pub(super) struct MetricReader<'a> {
    pub telemetry: &'a Telemetry,
    pub now: Time,
    pub window: Window,
}

impl MetricReader<'_> {
    /// Returns `None` if the series is too large to compute, so that one service cannot cost the others their figures.
    async fn affordable_series(
        self,
        service: &Service,
        metric: &Metric,
        window: Window,
    ) -> Result<Option<Series>> {
        match self
            .telemetry
            .series(self.now, service, metric, window)
            .await
        {
            Err(problem) if problem.code == ErrorCode::TooLarge => Ok(None),
            series => series.map(Some),
        }
    }

    async fn history(self, service: &Service, metric: &Metric) -> Result<Option<History>> {
        let with_lookback = Window {
            from: self.window.from - LOOKBACK,
            ..self.window
        };
        let Some(series) = self
            .affordable_series(service, metric, with_lookback)
            .await?
        else {
            return Ok(None);
        };
        let earlier = self.window.earlier(DAY);
        let mut day_earlier = None;
        if service.seen.overlaps(earlier) && !series.points.is_empty() && self.window.length() < DAY
        {
            day_earlier = self
                .affordable_series(service, metric, earlier)
                .await?
                .and_then(|series| series.overall);
        }
        Ok(Some(History {
            series,
            day_earlier,
        }))
    }

    pub async fn standard(self, services: &[Service]) -> Result<Standard> {
        let reads: Vec<_> = services
            .iter()
            .map(|service| self.standard_of(service))
            .collect();
        let merge = |mut all: Standard, one: Standard| async {
            all.vitals.extend(one.vitals);
            all.shifts.extend(one.shifts);
            all.silent.extend(one.silent);
            all.too_large.extend(one.too_large);
            Ok(all)
        };
        stream::iter(reads)
            .buffered(CONCURRENT_READS)
            .try_fold(Standard::default(), merge)
            .await
    }

    async fn standard_of(self, service: &Service) -> Result<Standard> {
        let window = self.window;
        let mut read = Standard::default();
        let Some(traffic) = self.history(service, &Metric::RequestRate).await? else {
            read.too_large.push(service.name.clone());
            return Ok(read);
        };
        // A service that was retired or renamed well before the window is not missing.
        if let Some(since) = onset::silent_since(&traffic, window, self.now)
            && window.from - since < HOUR / 2
        {
            read.silent.push((service.name.clone(), since));
        }
        let mut others = Vec::new();
        let mut found: Vec<(Metric, Shift)> = Vec::new();
        for metric in [
            Metric::DbLatency,
            Metric::P95Latency,
            Metric::P50Latency,
            Metric::ErrorRate,
        ] {
            if metric != Metric::DbLatency && traffic.series.points.is_empty() {
                continue;
            }
            let Some(history) = self.history(service, &metric).await? else {
                read.too_large = vec![service.name.clone()];
                continue;
            };
            for shift in onset::shifts(&metric, &history, &traffic.series, window) {
                // The median is a symptom of its own only where a noisy tail hides the rise.
                let has_it = |(other, tail): &(Metric, Shift)| {
                    *other == Metric::P95Latency && tail.since < shift.end && shift.since < tail.end
                };
                let is_no_symptom = metric == Metric::P50Latency
                    && (found.iter().any(has_it) || self.is_only_the_mix(service, &shift).await?);
                if !is_no_symptom {
                    found.push((metric.clone(), shift));
                }
            }
            others.push((metric, history));
        }
        let surges = onset::shifts(&Metric::RequestRate, &traffic, &traffic.series, window);
        found.extend(surges.into_iter().map(|shift| (Metric::RequestRate, shift)));
        for (metric, shift) in found {
            read.shifts
                .push(self.with_exact_value(service, metric, shift).await?);
        }
        read.vitals.push(Vitals {
            service: service.name.clone(),
            traffic,
            others,
        });
        Ok(read)
    }

    async fn medians_by_endpoint(
        self,
        service: &Service,
        window: Window,
    ) -> Result<Vec<GroupSeries>> {
        let query = SeriesQuery {
            selection: &EVERYTHING.grouped_by(Some(ENDPOINT_KEY)),
            ..SeriesQuery::new(&service.ids, &Metric::P50Latency, window, self.now)
        };
        let groups = self.telemetry.sources().series_by_group(query).await;
        Ok(tolerate_source_error(groups)?.unwrap_or_default())
    }

    /// Checks whether the median rose though no endpoint became slower. Where about half of the requests go to a slow
    /// endpoint, chance moves the median from the fast ones to the slow ones and back.
    async fn is_only_the_mix(self, service: &Service, shift: &Shift) -> Result<bool> {
        let shifted = Window {
            from: shift.since,
            to: shift.end,
        };
        let during = self.medians_by_endpoint(service, shifted).await?;
        if during.len() < 2 {
            return Ok(false);
        }
        let before = self
            .medians_by_endpoint(service, Window::ending(shift.since, HOUR))
            .await?;
        let is_no_slower = |endpoint: &GroupSeries| {
            let earlier = before.iter().find(|it| it.value == endpoint.value);
            let usual = earlier.and_then(|it| it.series.overall);
            ratio(endpoint.series.overall, usual).is_some_and(|ratio| ratio < SLOWER)
        };
        let requests = |endpoint: &GroupSeries| endpoint.count.unwrap_or(0.0);
        let others = during.iter().filter(|it| !is_no_slower(it));
        Ok(others.map(requests).sum::<f64>()
            < STRAY_SHARE * during.iter().map(requests).sum::<f64>())
    }

    /// The search went by the median of the minutes. The brief gives the figure that their chart shows.
    async fn with_exact_value(
        self,
        service: &Service,
        metric: Metric,
        mut shift: Shift,
    ) -> Result<Shifted> {
        if shift.reaches(self.window) {
            let shifted = Window {
                from: self.window.from.max(shift.since),
                to: shift.end.min(self.window.to),
            };
            let exact = self.affordable_series(service, &metric, shifted).await?;
            match exact.and_then(|series| series.overall) {
                // Only the spread of a late export carried it into the window.
                Some(value) if value <= shift.normal && shift.since < shifted.from => {
                    shift.end = shifted.from;
                    shift.until = Some(shifted.from);
                }
                Some(value) => shift.value = value,
                None => {}
            }
        }
        Ok(Shifted {
            service: service.name.clone(),
            metric,
            shift,
        })
    }
}
