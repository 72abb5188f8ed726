//! Measures a metric over a window, or says why it has no figure that can be trusted.

use std::sync::Arc;

use sitrep_analysis::health::may_be_chance;
use sitrep_model::{
    Check, CheckResult, Comparator, Environment, Failures, Filter, MINUTE, Metric, NoFigure,
    Problem, Series, Share, Time, TimeDelta, Window, format,
};
use sitrep_telemetry::Selection;

use super::short_window::{Requests, SHORT_WINDOW};
use crate::telemetry::{Measure, Telemetry, failed_requests, within_time_limit};

/// What is measured.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub environment: &'a Environment,
    pub service: &'a str,
    pub version: Option<&'a str>,
    pub metric: &'a Metric,
    pub filter: &'a Filter,
}

impl<'a> Subject<'a> {
    fn of(environment: &'a Environment, check: &'a Check) -> Subject<'a> {
        Subject {
            environment,
            service: &check.service,
            version: check.version.as_deref(),
            metric: &check.metric,
            filter: &check.filter,
        }
    }
}

/// How much of a window needs data. What a service reported before it fell silent says nothing of how it is now.
#[derive(Clone, Copy)]
enum DataNeeded {
    /// Some data, which stopped at most this long before the window's end.
    Recent(TimeDelta),
    /// Data through most of the window, and at its end.
    Throughout,
}

impl DataNeeded {
    /// Returns the value over the whole window, which is finite, if the series has the data that is needed.
    fn figure_of(self, series: Series, window: Window) -> Result<f64, NoFigure> {
        let (Some(figure), Some(&newest)) = (series.overall, series.points.last()) else {
            return Err(match self {
                DataNeeded::Recent(_) => {
                    NoFigure::Other("nothing reported it in that time".to_owned())
                }
                DataNeeded::Throughout => NoFigure::TooLittleData,
            });
        };
        let end = newest.0 + series.step;
        let silence = window.to - end;
        match self {
            DataNeeded::Recent(limit) if silence > limit => {
                let since = format::near(end, window.to);
                Err(NoFigure::Other(format!(
                    "nothing has reported it since {since} UTC"
                )))
            }
            DataNeeded::Throughout
                if silence > MINUTE || 2 * series.covered() <= window.length() =>
            {
                Err(NoFigure::TooLittleData)
            }
            _ if !figure.is_finite() => Err(NoFigure::out_of_range()),
            _ => Ok(figure),
        }
    }
}

/// Notes the failed requests behind an error rate that has to stay below a bound.
fn with_failures(result: CheckResult, share: Option<Share>) -> CheckResult {
    let Check { op, value, .. } = result.check;
    let (Some(share), Comparator::Below, &Ok(figure)) = (share, op, &result.measured) else {
        return result;
    };
    let failures = Failures {
        share,
        may_be_chance: !op.holds(figure, value) && may_be_chance(share, value),
    };
    CheckResult {
        failures: Some(failures),
        ..result
    }
}

#[derive(Clone)]
pub struct Evaluator {
    pub(super) telemetry: Arc<Telemetry>,
}

impl Evaluator {
    pub fn new(telemetry: Arc<Telemetry>) -> Evaluator {
        Evaluator { telemetry }
    }

    /// Returns the dates of the service's telemetry, if it has any.
    pub async fn dates(&self, subject: Subject<'_>) -> Option<Window> {
        self.telemetry
            .service(subject.environment, subject.service)
            .await
            .ok()?
            .dates()
    }

    pub async fn series(
        &self,
        now: Time,
        subject: Subject<'_>,
        window: Window,
    ) -> Result<Series, NoFigure> {
        let series = self.read(now, subject, window).await;
        series.map_err(|problem| NoFigure::Other(problem.message))
    }

    pub async fn read(
        &self,
        now: Time,
        subject: Subject<'_>,
        window: Window,
    ) -> Result<Series, Problem> {
        let read = async {
            let service = self
                .telemetry
                .service(subject.environment, subject.service)
                .await?;
            let selection = &Selection::new(subject.filter, None)?;
            let measure = Measure {
                version: subject.version,
                selection,
                ..Measure::of(&service, subject.metric)
            };
            let series = self.telemetry.series_of(now, measure, window).await?;
            let is_filtered_rate =
                *subject.metric == Metric::RequestRate && !selection.is_everything();
            if !is_filtered_rate || series.overall.is_some() {
                return Ok(series);
            }
            // While other requests are reported with the same keys, that none matches is a rate of zero.
            let selection = &Selection::having(selection.keys());
            let others = Measure {
                selection,
                ..measure
            };
            let mut zeros = self.telemetry.series_of(now, others, window).await?;
            zeros.points.iter_mut().for_each(|(_, rate)| *rate = 0.0);
            zeros.overall = zeros.overall.map(|_| 0.0);
            Ok(zeros)
        };
        within_time_limit(read).await
    }

    /// Returns the check's result, and how much of the window has data.
    async fn check(
        &self,
        now: Time,
        environment: &Environment,
        check: Check,
        window: Window,
        needed: DataNeeded,
    ) -> (CheckResult, TimeDelta) {
        let series = self
            .series(now, Subject::of(environment, &check), window)
            .await;
        let unit = match (&check.metric, &series) {
            (Metric::Ingested(_), Ok(series)) => series.unit.clone(),
            (metric, _) => metric.unit().to_owned(),
        };
        let covered = series.as_ref().map_or(TimeDelta::ZERO, Series::covered);
        let result = CheckResult {
            check,
            measured: series.and_then(|series| needed.figure_of(series, window)),
            unit,
            failures: None,
        };
        (result, covered)
    }

    /// Tests a hypothesis's check, over the window that trails now.
    pub async fn test(&self, now: Time, environment: &Environment, check: Check) -> CheckResult {
        // Series are stored by the minute, so a shorter window would be empty at the start of each.
        let length = TimeDelta::seconds(check.last_seconds.into()).max(MINUTE);
        let needed = DataNeeded::Recent((length / 2).max(3 * MINUTE));
        self.check(now, environment, check, Window::ending(now, length), needed)
            .await
            .0
    }

    /// Tests the criteria for recovery. Each needs data all through the window, and uses none from outside it.
    pub async fn test_criteria(
        &self,
        now: Time,
        environment: &Environment,
        checks: Vec<Check>,
        window: Window,
    ) -> Vec<CheckResult> {
        let mut results = Vec::new();
        for of_service in checks.chunk_by(|a, b| a.service == b.service && a.filter == b.filter) {
            if window.length() < SHORT_WINDOW {
                results.extend(self.test_on_spans(environment, of_service, window).await);
                continue;
            }
            for check in of_service {
                results.push(
                    self.test_on_series(now, environment, check.clone(), window)
                        .await,
                );
            }
        }
        results
    }

    async fn test_on_series(
        &self,
        now: Time,
        environment: &Environment,
        check: Check,
        window: Window,
    ) -> CheckResult {
        let (result, covered) = self
            .check(now, environment, check, window, DataNeeded::Throughout)
            .await;
        let (Metric::ErrorRate, &Ok(percent)) = (&result.check.metric, &result.measured) else {
            return result;
        };
        let traffic = Subject {
            metric: &Metric::RequestRate,
            ..Subject::of(environment, &result.check)
        };
        let share = self
            .series(now, traffic, window)
            .await
            .ok()
            .and_then(|rates| {
                // The rate also counts the minutes without a request, which have no error rate.
                let covered = covered.max(rates.covered());
                let rate = DataNeeded::Throughout.figure_of(rates, window).ok()?;
                Some(failed_requests(percent, rate, covered))
            });
        with_failures(result, share)
    }

    /// Tests checks of one service and one filter, in a window that is too short for series.
    async fn test_on_spans(
        &self,
        environment: &Environment,
        checks: &[Check],
        window: Window,
    ) -> Vec<CheckResult> {
        let Check {
            service, filter, ..
        } = &checks[0];
        let read = Requests::read(&self.telemetry, environment, service, filter, window);
        let requests = match within_time_limit(read).await {
            Ok(requests) => requests.ok_or(NoFigure::TooLittleData),
            Err(problem) => Err(NoFigure::Other(problem.message)),
        };
        let mut results = Vec::new();
        for check in checks {
            let measured = match &requests {
                Ok(requests) => requests
                    .figure(&check.metric)
                    .ok_or(NoFigure::TooLittleData),
                Err(reason) => Err(reason.clone()),
            };
            let share = match (&check.metric, &requests) {
                (Metric::ErrorRate, Ok(requests)) => Some(requests.failures),
                _ => None,
            };
            let result = CheckResult {
                check: check.clone(),
                measured,
                unit: check.metric.unit().to_owned(),
                failures: None,
            };
            results.push(with_failures(result, share));
        }
        results
    }
}
