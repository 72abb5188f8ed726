//! The queries of a forecast, and the views that show the same.

use sitrep_analysis::forecast::{Figures, Traffic};
use sitrep_model::{
    ENDPOINT_KEY, Filter, MINUTE, Metric, Result, Service, ServiceId, Tab, Time, View, Window,
};
use sitrep_telemetry::{RequestFigures, Selection, SeriesQuery};

use crate::telemetry::{Measure, Telemetry};

pub(super) struct Reader<'a> {
    pub telemetry: &'a Telemetry,
    pub now: Time,
    /// The page on which links open.
    pub page: &'a View,
}

/// Which records a query is about.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub services: &'a [ServiceId],
    pub version: Option<&'a str>,
    pub window: Window,
}

impl<'a> Scope<'a> {
    pub fn of(services: &'a [ServiceId], window: Window) -> Scope<'a> {
        Scope {
            services,
            version: None,
            window,
        }
    }
}

impl Reader<'_> {
    async fn grouped(
        &self,
        scope: Scope<'_>,
        selection: &Selection,
        all_spans: bool,
    ) -> Result<Traffic> {
        let query = SeriesQuery {
            version: scope.version,
            selection,
            all_spans,
            ..SeriesQuery::new(scope.services, &Metric::RequestRate, scope.window, self.now)
        };
        let (rows, _) = self.telemetry.sources().request_figures(query).await?;
        let figures = |row: RequestFigures| Figures {
            name: row.value,
            requests: row.requests,
            error_percent: row.error_rate.unwrap_or_default(),
        };
        Ok(Traffic {
            rows: rows.into_iter().map(figures).collect(),
            p95_ms: None,
        })
    }

    /// Reads requests by their value of a key.
    pub async fn requests_by(&self, scope: Scope<'_>, key: &str) -> Result<Traffic> {
        let selection = Selection::new(&Filter::NONE, Some(key))?;
        self.grouped(scope, &selection, false).await
    }

    /// Reads the spans that match, requests or not, by their value of a key.
    pub async fn spans_by(&self, scope: Scope<'_>, filter: &Filter, key: &str) -> Result<Traffic> {
        let selection = Selection::new(filter, Some(key))?;
        self.grouped(scope, &selection, true).await
    }

    /// Reads a service's requests by endpoint, with their overall latency.
    pub async fn requests(
        &self,
        service: &Service,
        version: Option<&str>,
        window: Window,
    ) -> Result<Traffic> {
        let scope = Scope {
            version,
            ..Scope::of(&service.ids, window)
        };
        let latency = Measure {
            version,
            ..Measure::of(service, &Metric::P95Latency)
        };
        Ok(Traffic {
            p95_ms: self
                .telemetry
                .series_of(self.now, latency, window)
                .await?
                .overall,
            ..self.requests_by(scope, ENDPOINT_KEY).await?
        })
    }

    pub fn metrics_view(&self, service: &Service, window: Window) -> View {
        View {
            service: Some(service.name.clone()),
            window: Some(window.aligned(MINUTE)),
            ..self.page.on_tab(Tab::Metrics)
        }
    }
}
