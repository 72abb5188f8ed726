//! The databases, queues and outside hosts that services call: all of them, and the page of one.

use std::collections::{BTreeMap, HashSet};

use futures::future::try_join_all;
use sitrep_model::page::{Chart, ChartSet, Charts, Frame, RequestTable, TabContent};
use sitrep_model::{
    DAY, DEPENDENCY_KEY, Environment, Filter, MINUTE, Matcher, Metric, NAME_KEY, Operator, Place,
    Result, Service, ServiceId, Tab, View, Window,
};
use sitrep_otlp::conventions::Key;
use sitrep_telemetry::{SampleQuery, Selection, SeriesQuery};

use super::charts::with_context;
use super::tables::{Table, TableQuery};
use crate::sitrep::Sitrep;
use crate::telemetry::tolerate_source_error;

const SPANS_SAMPLED: usize = 10_000;
const SERVICE_KEY: &str = "service.name";
/// Each kind's title, the name of one, and whether its calls have a database system and a messaging system.
const KINDS: [(&str, &str, [Option<bool>; 2]); 3] = [
    ("Databases", "Database", [Some(true), None]),
    ("Queues", "Queue", [Some(false), Some(true)]),
    ("Outside hosts", "Host", [Some(false), Some(false)]),
];

fn has(key: &str, has_it: bool) -> Matcher {
    let operator = if has_it {
        Operator::NotEqual
    } else {
        Operator::Equal
    };
    Matcher::new(key, operator, "")
}

fn calls_to(name: &str) -> Filter {
    Filter(vec![Matcher::new(DEPENDENCY_KEY, Operator::Equal, name)])
}

/// Returns the view of another page with the same environment, window and baseline.
fn moved(view: &View, place: Place, tab: Tab) -> View {
    View {
        place,
        ..view.linked_to(tab)
    }
}

fn traces(view: &View, filter: Filter) -> View {
    View {
        filter,
        ..moved(view, Place::Explore, Tab::Traces)
    }
}

/// Lists the hosts that are the team's own services, as a tenth or more of the sampled calls to them were answered by one.
async fn own_hosts(
    sitrep: &Sitrep,
    environment: &Environment,
    window: Window,
) -> Result<HashSet<String>> {
    let query = SampleQuery {
        window,
        favoured: None,
        spans: SPANS_SAMPLED,
        with_logs: false,
        with_probes: true,
    };
    let sample = tolerate_source_error(sitrep.telemetry.sample(environment, query).await)?;
    let spans = sample.unwrap_or_default().spans;
    let served = spans
        .iter()
        .filter(|it| it.kind == sitrep_model::SpanKind::Server);
    let answered: HashSet<_> = served.map(|it| (it.trace_id, it.parent_id)).collect();
    let key = Key::new(DEPENDENCY_KEY);
    let mut by_host: BTreeMap<String, sitrep_model::Share> = BTreeMap::new();
    for span in &spans {
        let share = by_host.entry(key.value_in(span).into_owned()).or_default();
        share.count(answered.contains(&(span.trace_id, Some(span.id))));
    }
    by_host.retain(|_, answered| answered.rate() >= 0.1);
    Ok(by_host.into_keys().collect())
}

/// Checks whether a host is a service's name, by itself or within a cluster. A service that is down answers no call.
fn names_a_service(host: &str, services: &[Service]) -> bool {
    let host = host.split(':').next().unwrap_or_default();
    let (name, domain) = host.split_once('.').unwrap_or((host, ""));
    let is_internal = domain.is_empty() || domain.split('.').any(|label| label == "svc");
    let mut ids = services.iter().flat_map(|service| &service.ids);
    is_internal && ids.any(|id| id.name == name)
}

async fn all(
    sitrep: &Sitrep,
    environment: &Environment,
    frame: &Frame,
    services: &[Service],
    ids: &[ServiceId],
) -> Result<Vec<RequestTable>> {
    let read = async |(title, noun, systems): (&str, &str, [Option<bool>; 2])| {
        let mut filter = Filter(vec![has(DEPENDENCY_KEY, true)]);
        for (key, has_it) in ["db.system.name", "messaging.system"]
            .into_iter()
            .zip(systems)
        {
            filter.0.extend(has_it.map(|has_it| has(key, has_it)));
        }
        let query = TableQuery {
            title,
            noun,
            services: ids,
            selection: Selection::new(&filter, Some(DEPENDENCY_KEY))?,
            all_spans: true,
        };
        Table::read(sitrep, frame, query).await
    };
    let (mut tables, own) = tokio::try_join!(
        try_join_all(KINDS.map(read)),
        own_hosts(sitrep, environment, frame.window)
    )?;
    if let Some(hosts) = tables.last_mut() {
        hosts.retain(|host| !own.contains(host) && !names_a_service(host, services));
    }
    let view = &frame.view;
    let links = |name: &str| {
        let page = moved(view, Place::Dependency(name.to_owned()), Tab::Overview);
        (page, traces(view, calls_to(name)))
    };
    Ok(Vec::from_iter(
        tables.into_iter().map(|it| it.finish(view, links)),
    ))
}

async fn charts(sitrep: &Sitrep, frame: &Frame, name: &str, ids: &[ServiceId]) -> Result<ChartSet> {
    let selection = &Selection::new(&calls_to(name), None)?;
    let window = frame.window;
    let axis = with_context(window, frame.stored.unwrap_or(window), frame.now);
    let baseline = frame.view.baseline.unwrap_or(window.earlier(DAY));
    let shift = window.from.floor(MINUTE) - baseline.from.floor(MINUTE);
    let chart = async |metric: Metric| {
        let over = |window| {
            sitrep.telemetry.sources().series(SeriesQuery {
                selection,
                all_spans: true,
                ..SeriesQuery::new(ids, &metric, window, frame.now)
            })
        };
        let (series, earlier, during, before) = tokio::try_join!(
            over(axis),
            over(axis.earlier(shift)),
            over(window),
            over(baseline)
        )?;
        let moved = earlier
            .points
            .into_iter()
            .map(|(time, it)| (time + shift, it));
        Result::<_>::Ok(Chart {
            overlay: moved.collect(),
            selected: during.overall,
            baseline: before.overall,
            groups: Vec::new(),
            series,
            metric,
        })
    };
    let metrics = [
        Metric::ErrorRate,
        Metric::P95Latency,
        Metric::P50Latency,
        Metric::RequestRate,
    ];
    let charts = Charts {
        service: name.to_owned(),
        axis,
        baseline,
        incident_opened_at: None,
        deployments: Vec::new(),
        charts: try_join_all(metrics.map(chart)).await?,
        ingested_names: Vec::new(),
        outliers: None,
    };
    Ok(ChartSet {
        services: vec![charts],
        omitted: 0,
    })
}

pub async fn content(
    sitrep: &Sitrep,
    environment: &Environment,
    frame: &Frame,
) -> Result<TabContent> {
    let services = sitrep.telemetry.reporting_services(environment).await?;
    let ids: &Vec<ServiceId> = &services.iter().flat_map(|it| it.ids.clone()).collect();
    let view = &frame.view;
    let Place::Dependency(name) = &view.place else {
        return Ok(TabContent::Metrics {
            charts: None,
            tables: all(sitrep, environment, frame, &services, ids).await?,
        });
    };
    let table = async |title: &str, noun: &str, key: &str| {
        let query = TableQuery {
            title,
            noun,
            services: ids,
            selection: Selection::new(&calls_to(name), Some(key))?,
            all_spans: true,
        };
        let links = |value: &str| {
            let filter = calls_to(name).with(Matcher::new(key, Operator::Equal, value));
            let traces = traces(view, filter);
            if key == SERVICE_KEY && services.iter().any(|it| it.name == value) {
                return (
                    moved(view, Place::Service(value.to_owned()), Tab::Overview),
                    traces,
                );
            }
            (traces.clone(), traces)
        };
        Result::<_>::Ok(Table::read(sitrep, frame, query).await?.finish(view, links))
    };
    let (charts, callers, operations) = tokio::try_join!(
        charts(sitrep, frame, name, ids),
        table("Services that use it", "Service", SERVICE_KEY),
        table("Operations", "Operation", NAME_KEY),
    )?;
    Ok(TabContent::Metrics {
        charts: Some(charts),
        tables: vec![callers, operations],
    })
}
