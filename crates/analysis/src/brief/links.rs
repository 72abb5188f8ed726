//! Builds the URLs of the views that a brief's sentences link to.

use sitrep_model::{
    ALL_SERVICES, CompareTarget, Deployment, Metric, Place, Span, Tab, TraceStatus, View, Window,
};

/// Builds links to the views of one place and window.
#[derive(Clone)]
pub struct Links {
    base: View,
    /// The place's own service, which a view need not name.
    own_service: Option<String>,
    /// The window and the environment that the place shows, for links to other pages.
    shown: Window,
    environment: Option<String>,
}

impl Links {
    /// Creates links for a place. Without a window, they follow the place's own.
    pub fn new(place: Place, window: Option<Window>, own_service: Option<String>) -> Links {
        Links {
            base: View {
                window,
                ..View::at(place)
            },
            own_service,
            shown: Window::NONE,
            environment: None,
        }
    }

    /// Returns the same links in an environment. Without one they show the default.
    pub fn in_environment(mut self, environment: Option<String>) -> Links {
        self.base.environment = environment;
        self
    }

    /// Says which window and environment the place shows, as a link to another page has to name them.
    pub fn showing(mut self, window: Window, environment: Option<String>) -> Links {
        self.shown = window;
        self.environment = environment;
        self
    }

    /// Returns the same links for another window.
    pub fn during(&self, window: Window) -> Links {
        Links {
            base: View {
                window: Some(window),
                ..self.base.clone()
            },
            ..self.clone()
        }
    }

    fn view(&self, tab: Tab, service: Option<&str>) -> View {
        let is_own = service == self.own_service.as_deref();
        View {
            tab,
            service: (!is_own).then(|| service.unwrap_or(ALL_SERVICES).to_owned()),
            ..self.base.clone()
        }
    }

    pub fn charts(&self, service: Option<&str>) -> String {
        self.view(Tab::Metrics, service).href()
    }

    pub fn metric(&self, service: &str, metric: &Metric) -> String {
        View {
            metric: Some(metric.clone()),
            ..self.view(Tab::Metrics, Some(service))
        }
        .href()
    }

    pub fn traces(&self, service: Option<&str>, status: Option<TraceStatus>) -> String {
        View {
            status,
            ..self.view(Tab::Traces, service)
        }
        .href()
    }

    /// Links to the span in its trace, compared with a typical healthy trace.
    pub fn span(&self, span: &Span) -> String {
        let view = self.view(Tab::Traces, Some(&span.resource.service));
        View {
            trace: Some(span.trace_id),
            span: Some(span.id),
            compare: Some(CompareTarget::Typical),
            ..view
        }
        .href()
    }

    pub fn outliers(&self, service: &str) -> String {
        View {
            group: true,
            ..self.view(Tab::Traces, Some(service))
        }
        .href()
    }

    pub fn patterns(&self, service: Option<&str>) -> String {
        View {
            group: true,
            ..self.view(Tab::Logs, service)
        }
        .href()
    }

    pub fn logs(&self, service: &str, query: String) -> String {
        View {
            query: Some(query).filter(|query| !query.is_empty()),
            ..self.view(Tab::Logs, Some(service))
        }
        .href()
    }

    fn page(&self, place: Place) -> View {
        View {
            window: Some(self.shown),
            environment: self.environment.clone(),
            ..View::at(place)
        }
    }

    pub fn dependency(&self, name: &str) -> String {
        self.page(Place::Dependency(name.to_owned())).href()
    }

    /// Links to the cluster as it was at the window's end: to one service's pods, or to all of it.
    pub fn infrastructure(&self, service: Option<&str>) -> String {
        View {
            service: service.map(str::to_owned),
            ..self.page(Place::Infrastructure)
        }
        .href()
    }

    pub fn change(&self, change: &Deployment) -> String {
        View {
            deployment: Some(change.id.clone()),
            ..self.view(Tab::Deployments, Some(&change.release.service))
        }
        .href()
    }
}
