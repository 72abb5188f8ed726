//! Reads the ingested metrics that a brief uses: each service's resources, and who calls whom.

use sitrep_analysis::brief::{Gauge, Resource};
use sitrep_analysis::profile::service_in_host;
use sitrep_model::{
    DAY, ErrorCode, Filter, HOUR, INSTANCE_KEY, Metric, Result, Series, Service, TimeDelta, Window,
    attribute,
};
use sitrep_telemetry::{Selection, SeriesQuery};

use super::vitals::MetricReader;

const GAUGE_LOOKBACK: TimeDelta = HOUR;
const GAUGES_PER_SERVICE: usize = 8;
/// A runtime can report dozens of metrics for one resource.
const GAUGES_PER_RESOURCE: usize = 3;
/// The metrics that name both ends of a call, as Prometheus spells them, each with its keys for the caller and the callee.
const GRAPH_METRICS: [(&str, &str, &str); 2] = [
    ("traces_service_graph_request_total", "client", "server"),
    (
        "istio_requests_total",
        "source_workload",
        "destination_workload",
    ),
];
/// The starts of the metrics in which a service times its own calls.
const CLIENT_METRICS: [&str; 4] = [
    "http_client_request_duration",
    "http_client_duration",
    "rpc_client_duration",
    "rpc_client_call_duration",
];
const PEER_KEYS: [&str; 6] = [
    "peer.service",
    "peer_service",
    "server.address",
    "server_address",
    "net.peer.name",
    "net_peer_name",
];

#[derive(Default)]
pub(super) struct Ingested {
    pub gauges: Vec<Gauge>,
    /// Callers with their callees.
    pub edges: Vec<(String, String)>,
    /// The services with a gauge that was too large to compute.
    pub too_large: Vec<String>,
}

/// Picks the gauges to read. The host's say nothing of one service that runs on it.
fn chosen_gauges(names: &[String], serves_requests: bool) -> Vec<(Resource, &String)> {
    let own = names
        .iter()
        .filter(|name| !(serves_requests && Gauge::is_of_host(name)));
    let mut by_resource =
        Vec::from_iter(own.filter_map(|name| Some((Resource::measured_by(name)?, name))));
    by_resource.sort_by_key(|(resource, name)| (*resource, !name.contains("limit"), *name));
    let each = by_resource.chunk_by(|a, b| a.0 == b.0);
    let mut ranked =
        Vec::from_iter(each.flat_map(|same| same.iter().take(GAUGES_PER_RESOURCE).enumerate()));
    // Every resource gets its first gauge before any gets a second.
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked
        .into_iter()
        .take(GAUGES_PER_SERVICE)
        .map(|(_, gauge)| *gauge)
        .collect()
}

impl MetricReader<'_> {
    /// `serving` are the services that serve requests. The graph is read only `with_edges`.
    pub async fn ingested(
        self,
        services: &[Service],
        serving: &[&str],
        with_edges: bool,
    ) -> Result<Ingested> {
        let mut read = Ingested::default();
        for service in services {
            let names = self.telemetry.sources().metric_names(&service.ids).await?;
            for (resource, name) in chosen_gauges(&names, serving.contains(&service.name.as_str()))
            {
                match self.gauge(service, resource, name).await {
                    Err(problem) if problem.code == ErrorCode::TooLarge => {
                        read.too_large.push(service.name.clone())
                    }
                    gauge => read.gauges.extend(gauge?),
                }
            }
            if with_edges {
                for name in &names {
                    read.edges
                        .extend(self.edges(service, name, services).await?);
                }
            }
        }
        read.edges.sort();
        read.edges.dedup();
        Ok(read)
    }

    async fn by_instance(
        self,
        service: &Service,
        metric: &Metric,
        window: Window,
    ) -> Result<Vec<(String, Series)>> {
        let sources = self.telemetry.sources();
        let whole = SeriesQuery::new(&service.ids, metric, window, self.now);
        let selection = &Selection::new(&Filter::default(), Some(INSTANCE_KEY))?;
        match sources
            .series_by_group(SeriesQuery { selection, ..whole })
            .await
        {
            // A query from the settings cannot be grouped.
            Err(problem) if problem.code == ErrorCode::Unsupported => {
                Ok(vec![(String::new(), sources.series(whole).await?)])
            }
            groups => Ok(groups?
                .into_iter()
                .map(|it| (it.value, it.series))
                .collect()),
        }
    }

    async fn gauge(
        self,
        service: &Service,
        resource: Resource,
        name: &str,
    ) -> Result<Option<Gauge>> {
        let metric = &Metric::Ingested(name.to_owned());
        let window = self.window;
        let history = Window {
            from: window.from - GAUGE_LOOKBACK,
            ..window
        };
        let instances = self.by_instance(service, metric, history).await?;
        let read = |day_earlier| {
            Gauge::read(
                &service.name,
                name,
                resource,
                &instances,
                day_earlier,
                window,
            )
        };
        let gauge = read(None);
        let earlier = window.earlier(DAY);
        if !gauge.as_ref().is_some_and(Gauge::has_risen)
            || !service.seen.overlaps(earlier)
            || window.length() >= DAY
        {
            return Ok(gauge);
        }
        let then = self.by_instance(service, metric, earlier).await?;
        Ok(read(
            then.iter()
                .filter_map(|(_, series)| series.overall)
                .reduce(f64::max),
        ))
    }

    /// Lists the calls between known services that a metric's attributes name.
    async fn edges(
        self,
        sender: &Service,
        name: &str,
        services: &[Service],
    ) -> Result<Vec<(String, String)>> {
        let spelled = name.replace('.', "_");
        let ends = GRAPH_METRICS.iter().find(|(known, ..)| {
            known.trim_end_matches("_total") == spelled.trim_end_matches("_total")
        });
        if ends.is_none()
            && !CLIENT_METRICS
                .iter()
                .any(|start| spelled.starts_with(start))
        {
            return Ok(Vec::new());
        }
        let metric = &Metric::Ingested(name.to_owned());
        let query = SeriesQuery::new(
            &sender.ids,
            metric,
            self.window.widened(GAUGE_LOOKBACK),
            self.now,
        );
        let known = |name: &str| {
            let host = name.split(':').next().unwrap_or_default();
            let names = [Some(name), service_in_host(host)];
            services
                .iter()
                .find(|it| names.contains(&Some(&it.name)))
                .map(|it| it.name.clone())
        };
        let edge = |attributes: &sitrep_model::Attributes| match ends {
            Some((_, caller, callee)) => known(attribute(attributes, &[caller])?)
                .zip(known(attribute(attributes, &[callee])?)),
            None => Some((
                sender.name.clone(),
                known(attribute(attributes, &PEER_KEYS)?)?,
            )),
        };
        let streams = self.telemetry.sources().stream_attributes(query).await?;
        Ok(streams
            .iter()
            .filter_map(edge)
            .filter(|(caller, callee)| caller != callee)
            .collect())
    }
}
