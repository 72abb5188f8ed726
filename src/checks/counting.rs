//! Measures the checks of a signature, each with the number of requests behind its figure.

use sitrep_analysis::outliers::VERSION;
use sitrep_analysis::signature::Slice;
use sitrep_model::{
    CheckFigures, CheckKind, CheckSubject, ErrorCode, Filter, Matcher, Metric, NAME_KEY, Operator,
    Problem, Result, Service, Time, Window,
};
use sitrep_telemetry::{LogQuery, Selection, SeriesQuery};

use super::evaluator::Evaluator;
use crate::telemetry::within_time_limit;

pub const EXCEPTION_KEY: &str = "exception.type";

/// The telemetry that is measured: that of one service in one window, and perhaps of one version only.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub now: Time,
    pub service: &'a Service,
    pub version: Option<&'a str>,
    pub window: Window,
}

fn percent(count: usize, requests: usize) -> f64 {
    if requests == 0 {
        return 0.0;
    }
    (100.0 * count as f64 / requests as f64).min(100.0)
}

impl Evaluator {
    /// Measures the error rate or a latency for each value of a key, or without one for all matching requests.
    pub async fn slices(
        &self,
        scope: Scope<'_>,
        metric: &Metric,
        filter: &Filter,
        key: Option<&str>,
    ) -> Result<Vec<Slice>> {
        let query = SeriesQuery {
            version: scope.version,
            selection: &Selection::new(filter, key)?,
            ..SeriesQuery::new(&scope.service.ids, metric, scope.window, scope.now)
        };
        let groups = within_time_limit(self.telemetry.sources().series_by_group(query)).await?;
        let mut slices = Vec::new();
        for group in groups {
            let (Some(count), Some(value)) = (group.count, group.series.overall) else {
                continue;
            };
            let mut figures = CheckFigures {
                requests: count.round() as usize,
                value,
                ..CheckFigures::default()
            };
            if *metric == Metric::ErrorRate {
                figures.failed = figures.share().bad;
            }
            slices.push(Slice {
                value: group.value,
                figures,
            });
        }
        Ok(slices)
    }

    async fn whole(
        &self,
        scope: Scope<'_>,
        metric: &Metric,
        filter: &Filter,
    ) -> Result<CheckFigures> {
        let slices = self.slices(scope, metric, filter, None).await?;
        Ok(slices.first().map(|it| it.figures).unwrap_or_default())
    }

    /// Measures each type of exception as a percentage of the matching requests. The empty type stands for none.
    pub async fn exceptions(&self, scope: Scope<'_>, filter: &Filter) -> Result<Vec<Slice>> {
        // Only spans have a name. Without them no request counts, as metrics would never show the exception.
        let of_spans = filter.with(Matcher::new(NAME_KEY, Operator::NotEqual, ""));
        let mut slices = self
            .slices(scope, &Metric::ErrorRate, &of_spans, Some(EXCEPTION_KEY))
            .await?;
        let requests = slices.iter().map(|it| it.figures.requests).sum();
        let failed = slices.iter().map(|it| it.figures.failed).sum();
        for slice in &mut slices {
            slice.figures = CheckFigures {
                requests,
                failed,
                value: percent(slice.figures.requests, requests),
                ..CheckFigures::default()
            };
        }
        Ok(slices)
    }

    /// Counts log lines. One without a version never counts, as it could not be held against a later version either.
    async fn log_lines(&self, scope: Scope<'_>, text: Option<&str>) -> Result<usize> {
        let of_version = match scope.version {
            Some(version) => Matcher::new(VERSION, Operator::Equal, version),
            None => Matcher::new(VERSION, Operator::NotEqual, ""),
        };
        let query = LogQuery {
            service: Some(scope.service.name.clone()),
            text: text.map(str::to_owned),
            selection: Selection::new(&Filter(vec![of_version]), None)?,
            ..LogQuery::all_in(scope.window)
        };
        let search = self
            .telemetry
            .search_logs(&scope.service.environment, query);
        let found = within_time_limit(search).await?;
        if found.partial && (text.is_some() || found.total == 0) {
            let message = "There are too many log lines to count";
            return Err(Problem::new(
                ErrorCode::TooLarge,
                message,
                "Remove the check of logs.",
            ));
        }
        Ok(found.total)
    }

    /// Measures one check. Without matching requests, its figures are all zero.
    pub async fn figures(&self, scope: Scope<'_>, subject: &CheckSubject) -> Result<CheckFigures> {
        let CheckSubject { kind, filter, text } = subject;
        let errors = self.whole(scope, &Metric::ErrorRate, filter);
        match kind {
            CheckKind::Errors => errors.await,
            CheckKind::Latency => Ok(CheckFigures {
                failed: errors.await?.failed,
                median_ms: Some(self.whole(scope, &Metric::P50Latency, filter).await?.value),
                ..self.whole(scope, &Metric::P95Latency, filter).await?
            }),
            CheckKind::Exception => {
                let types = self.exceptions(scope, filter).await?;
                let own = types.iter().find(|it| it.value == *text);
                Ok(CheckFigures {
                    value: own.map_or(0.0, |it| it.figures.value),
                    ..types.first().map(|it| it.figures).unwrap_or_default()
                })
            }
            CheckKind::Log => {
                let errors = errors.await?;
                let lines = self.log_lines(scope, Some(text)).await?;
                Ok(CheckFigures {
                    value: percent(lines, errors.requests),
                    has_logs: lines > 0 || self.log_lines(scope, None).await? > 0,
                    ..errors
                })
            }
        }
    }
}
