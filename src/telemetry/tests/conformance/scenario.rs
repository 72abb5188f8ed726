//! What a scenario states, and how a source is asked about it.

use serde_json::Value;
use sitrep_model::{
    Environment, HOUR, MINUTE, Metric, Result, SECOND, Series, Time, TraceStatus, Window,
};
use sitrep_telemetry::{Directory, LogQuery, SampleQuery, SeriesQuery, TraceQuery};

use crate::testing::NOON;
use crate::testing::engines::Reader;

pub const NOW: Time = Time::from_nanos(NOON.nanos() + HOUR.nanos());
/// A duration from a sketch is within 1%.
const TOLERANCE: f64 = 0.011;

/// What not every source can do.
#[derive(Clone, Copy, PartialEq)]
pub enum Ability {
    SpanFlags,
    RepeatedLogs,
    StartTimes,
    MetricTypes,
}

#[derive(Clone, Copy, Debug)]
pub enum Expected {
    /// The figure over the whole window.
    Overall(f64),
    /// Every step of the window has this value.
    Steady(f64),
    /// The value of the last step that has one.
    Last(f64),
    /// The number of steps that have a value.
    Steps(usize),
    /// The minute after noon at which the provisional steps start.
    ProvisionalFrom(i64),
}

/// A fact about the window of a scenario. A service is written as `name`, `name@version` or `name in environment`.
#[derive(Debug)]
pub enum Fact {
    Figure(&'static str, &'static str, Expected),
    /// The durations in milliseconds of the service's traces of this status, longest first.
    Traces(&'static str, TraceStatus, &'static [i64]),
    /// The number of the service's logs that hold a text.
    Logs(&'static str, &'static str, usize),
    /// The service of each log that holds a text, whichever sent it.
    LogSenders(&'static str, &'static [&'static str]),
    /// The number of a service's spans in a sample of everything, and how many of them are failed requests.
    Sampled(&'static str, usize, usize),
}

pub struct Scenario {
    pub name: &'static str,
    pub documents: Vec<Value>,
    pub needs: Option<Ability>,
    facts: Vec<(Window, Fact)>,
}

impl Scenario {
    pub fn new(name: &'static str, documents: impl IntoIterator<Item = Value>) -> Scenario {
        Scenario {
            name,
            documents: documents.into_iter().collect(),
            needs: None,
            facts: Vec::new(),
        }
    }

    /// States facts about the time from 12:30 to 12:40.
    pub fn gives(self, facts: impl IntoIterator<Item = Fact>) -> Scenario {
        self.gives_between(30, 40, facts)
    }

    /// States facts about the time between two minutes after noon.
    pub fn gives_between(
        mut self,
        from: i64,
        to: i64,
        facts: impl IntoIterator<Item = Fact>,
    ) -> Scenario {
        let window = Window {
            from: NOON + from * MINUTE,
            to: NOON + to * MINUTE,
        };
        self.facts
            .extend(facts.into_iter().map(|fact| (window, fact)));
        self
    }

    pub fn needing(self, ability: Ability) -> Scenario {
        Scenario {
            needs: Some(ability),
            ..self
        }
    }

    /// Lists the facts that do not hold, each with what the source says instead.
    pub async fn faults(&self, reader: &Reader) -> Vec<String> {
        let mut faults = Vec::new();
        for (window, fact) in &self.facts {
            let (holds, found) = ask(reader, *window, fact)
                .await
                .unwrap_or_else(|problem| panic!("{}: {fact:?}: {problem:?}", self.name));
            if !holds {
                faults.push(format!("expected {fact:?}, found {found}"));
            }
        }
        faults
    }
}

impl Expected {
    fn holds(self, series: &Series) -> bool {
        let is_near = |found: f64, expected: f64| (found - expected).abs() <= TOLERANCE * expected;
        let mut values = series.points.iter().map(|(_, value)| *value);
        match self {
            Expected::Overall(it) => series.overall.is_some_and(|found| is_near(found, it)),
            Expected::Steady(it) => {
                series.covered() == series.window.length() && values.all(|found| is_near(found, it))
            }
            Expected::Last(it) => values.next_back().is_some_and(|found| is_near(found, it)),
            Expected::Steps(steps) => values.len() == steps,
            Expected::ProvisionalFrom(minute) => {
                series.provisional_from == Some(NOON + minute * MINUTE)
            }
        }
    }
}

/// Returns whether the fact holds, and what was found. This is the suite's only way to a source.
async fn ask(reader: &Reader, window: Window, fact: &Fact) -> Result<(bool, String)> {
    let sources = reader.sitrep.telemetry.sources();
    let directory = &Directory::new(&Environment::unnamed(), &sources.services_seen().await?);
    let logs = |service: Option<&str>, text: &str| LogQuery {
        service: service.map(str::to_owned),
        text: Some(text.to_owned()),
        limit: 100,
        ..LogQuery::all_in(window)
    };
    Ok(match *fact {
        Fact::Figure(service, metric, expected) => {
            let (service, environment) = service.split_once(" in ").unwrap_or((service, ""));
            let environment = Environment {
                stored_as: vec![environment.to_owned()],
                ..Environment::unnamed()
            };
            let directory = Directory::new(&environment, &sources.services_seen().await?);
            let version = service.split_once('@').map(|(_, version)| version);
            let ids = directory.ids_of(service.split('@').next().unwrap());
            assert!(!ids.is_empty(), "{service} is not listed");
            let mut metric = metric.to_owned();
            let stored = sources.metric_names(ids).await?;
            if let Some(translated) = stored
                .iter()
                .find(|it| it.starts_with(&metric.replace('.', "_")))
            {
                metric.clone_from(translated);
            }
            let metric = &Metric::from(metric);
            let query = SeriesQuery {
                version,
                ..SeriesQuery::new(ids, metric, window, NOW)
            };
            let series = sources.series(query).await?;
            let values = Vec::from_iter(series.points.iter().map(|(_, value)| *value as f32));
            let found = format!(
                "{:?} from {values:?}, provisional from {:?}",
                series.overall,
                series
                    .provisional_from
                    .map(|time| (time - NOON) / SECOND / 60)
            );
            (expected.holds(&series), found)
        }
        Fact::Traces(service, status, expected) => {
            let query = TraceQuery {
                service: Some(service.to_owned()),
                status: Some(status),
                limit: 100,
                ..TraceQuery::all_in(window)
            };
            let traces = sources.search_traces(directory, query).await?.items;
            let found = Vec::from_iter(traces.iter().map(|it| it.duration.as_millis_f64() as i64));
            (found == expected, format!("{found:?}"))
        }
        Fact::Logs(service, text, expected) => {
            let query = logs(Some(service), text);
            let found = sources.search_logs(directory, query.clone()).await?;
            let counts = sources.count_logs(directory, query).await?;
            let counted = counts.shapes.values().map(|(count, _)| count).sum();
            let found = [found.total, found.items.len(), counted];
            (found == [expected; 3], format!("{found:?}"))
        }
        Fact::LogSenders(text, expected) => {
            let logs = sources
                .search_logs(directory, logs(None, text))
                .await?
                .items;
            let mut found = Vec::from_iter(logs.iter().map(|log| log.resource.service.as_str()));
            found.sort_unstable();
            (found == expected, format!("{found:?}"))
        }
        Fact::Sampled(service, spans, failed_requests) => {
            let query = SampleQuery {
                window,
                favoured: None,
                spans: 100_000,
                with_logs: false,
                with_probes: false,
            };
            let mut own = sources.sample(directory, query).await?.spans;
            own.retain(|span| span.resource.service == service);
            let failed = own.iter().filter(|span| span.entry && span.failed);
            let found = [own.len(), failed.count()];
            (found == [spans, failed_requests], format!("{found:?}"))
        }
    })
}
