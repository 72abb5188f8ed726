//! A service's endpoints and instances.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use futures::future::try_join_all;
use sitrep_model::{
    INSTANCE_KEY, Metric, Result, Service, ServiceId, Signal, Time, Window, attribute,
};
use sitrep_otlp::conventions::{Key, Labelled};
use sitrep_telemetry::{RequestFigures, Selection, SeriesQuery};

use super::limits::tolerate_source_error;
use super::service::Telemetry;

/// The requests of some services, by their value of a key.
pub(crate) struct Breakdown {
    /// Those with the most failures first, and then the busiest.
    pub rows: Vec<RequestFigures>,
    /// What the figures are computed from.
    pub basis: String,
}

pub(crate) struct Instance {
    pub id: String,
    /// Its pod or else its host, unless that is its id.
    pub name: Option<String>,
    pub version: Option<String>,
    pub last_seen: Time,
}

impl Telemetry {
    /// Breaks requests down by the selection's grouping. With `all_spans`, every selected span counts as one.
    pub(crate) async fn breakdown(
        &self,
        now: Time,
        services: &[ServiceId],
        selection: &Selection,
        all_spans: bool,
        window: Window,
    ) -> Result<Breakdown> {
        let query = SeriesQuery {
            selection,
            all_spans,
            ..SeriesQuery::new(services, &Metric::RequestRate, window, now)
        };
        let (mut rows, basis) = self.sources().request_figures(query).await?;
        let failures =
            |row: &RequestFigures| (row.requests * row.error_rate.unwrap_or(0.0)).round();
        rows.sort_by(|a, b| {
            let by_requests = b.requests.total_cmp(&a.requests);
            failures(b).total_cmp(&failures(a)).then(by_requests)
        });
        Ok(Breakdown { rows, basis })
    }

    /// Lists the processes that sent any signal in the window, the last to report first. A source that does not answer
    /// is left out, unless none does.
    pub(crate) async fn instances(
        &self,
        service: &Service,
        window: Window,
    ) -> Result<Vec<Instance>> {
        let read = async |signal| {
            tolerate_source_error(self.sources().senders(signal, &service.ids, window).await)
        };
        let answers = try_join_all(Signal::ALL.map(read)).await?;
        if let [Err(problem), Err(_), Err(_)] = answers.as_slice() {
            return Err(problem.clone());
        }
        let mut senders = Vec::from_iter(answers.into_iter().flatten().flatten());
        senders.sort_by_key(|sender| sender.last_seen);
        let key = Key::new(INSTANCE_KEY);
        let mut by_id: BTreeMap<String, Instance> = BTreeMap::new();
        for sender in senders {
            let resource = &sender.attributes;
            let attributes = &Vec::new();
            let fields = Labelled {
                attributes,
                resource,
            };
            let id = key.value_in(&fields).into_owned();
            let stated = |key| attribute(resource, &[key]).filter(|text| !text.is_empty());
            let name = stated("k8s.pod.name").or(stated("host.name"));
            let instance = Instance {
                name: name.filter(|name| *name != id).map(str::to_owned),
                version: stated("service.version").map(str::to_owned),
                last_seen: sender.last_seen,
                id: id.clone(),
            };
            by_id.insert(id, instance);
        }
        by_id.remove("");
        let mut instances = Vec::from_iter(by_id.into_values());
        instances.sort_by_key(|it| Reverse(it.last_seen.floor(sitrep_model::MINUTE)));
        Ok(instances)
    }
}
