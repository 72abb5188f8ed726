//! The endpoints, the instances and the keys that `get_service` returns.

use sitrep_model::format::clip_middle;
use sitrep_model::results::{EndpointRow, FilterKeys, InstanceRow};
use sitrep_model::{ENDPOINT_KEY, SECOND, Service, Signal, Window};
use sitrep_telemetry::{EVERYTHING, RequestFigures};

use super::context::Context;
use super::figures::rounded;
use super::selection::VALUE_CHARACTERS;
use crate::telemetry::{Deadline, Instance};

const ENDPOINTS_SHOWN: usize = 10;
const INSTANCES_SHOWN: usize = 10;
const KEYS_SHOWN: usize = 8;

#[derive(Default)]
pub struct ServiceParts {
    pub endpoints: Vec<EndpointRow>,
    pub endpoints_total: usize,
    pub endpoints_from: Option<String>,
    pub instances: Vec<InstanceRow>,
    pub instances_total: usize,
    pub keys: FilterKeys,
    /// Says which parts are empty because they could not be read.
    pub hint: Option<String>,
}

fn endpoint_row(row: &RequestFigures) -> EndpointRow {
    EndpointRow {
        name: match row.value.as_str() {
            "" => "(no route)".to_owned(),
            name => clip_middle(name, VALUE_CHARACTERS),
        },
        request_rate: row.request_rate.map(rounded),
        error_rate: row.error_rate.map(rounded),
        p95_latency: row.p95_latency.map(rounded),
    }
}

fn instance_row(instance: Instance) -> InstanceRow {
    InstanceRow {
        id: clip_middle(&instance.id, VALUE_CHARACTERS),
        name: instance.name,
        version: instance.version,
        last_seen: instance.last_seen.floor(SECOND),
    }
}

/// Puts one instance of each version first, so that a list which is cut still has the canary.
fn each_version_first(instances: Vec<Instance>) -> Vec<Instance> {
    let mut versions = std::collections::HashSet::new();
    let (mut first, others): (Vec<_>, Vec<_>) = instances
        .into_iter()
        .partition(|it| versions.insert(it.version.clone()));
    first.extend(others);
    first
}

/// A part that cannot be read is left empty, as the rest of the service is still worth returning.
pub async fn read(context: &Context, service: &Service, window: Window) -> ServiceParts {
    let telemetry = &context.sitrep.telemetry;
    let deadline = Deadline::for_parts();
    let now = context.clock.data_time;
    let by_endpoint = EVERYTHING.grouped_by(Some(ENDPOINT_KEY));
    let keys_of = async |signal| {
        let scope = context.key_scope(Some(service), signal, window);
        let keys = deadline.bound(telemetry.keys(scope)).await;
        let telling = keys.into_iter().flatten().filter(|it| it.is_telling);
        telling.map(|it| it.key).take(KEYS_SHOWN).collect()
    };
    let (endpoints, instances, traces, logs) = tokio::join!(
        deadline.bound(telemetry.breakdown(now, &service.ids, &by_endpoint, false, window)),
        deadline.bound(telemetry.instances(service, window)),
        keys_of(Signal::Metrics),
        keys_of(Signal::Logs),
    );
    let mut parts = ServiceParts {
        keys: FilterKeys {
            requests: traces,
            logs,
        },
        ..ServiceParts::default()
    };
    match instances {
        Ok(all) => {
            parts.instances_total = all.len();
            let shown = each_version_first(all).into_iter().take(INSTANCES_SHOWN);
            parts.instances = shown.map(instance_row).collect();
        }
        Err(problem) => parts.hint = Some(format!("The instances are unknown. {problem}")),
    }
    match endpoints {
        Ok(all) => {
            parts.endpoints_total = all.rows.len();
            parts.endpoints = all
                .rows
                .iter()
                .take(ENDPOINTS_SHOWN)
                .map(endpoint_row)
                .collect();
            parts.endpoints_from = (!all.rows.is_empty()).then_some(all.basis);
        }
        Err(problem) => parts.hint = Some(format!("The endpoints are unknown. {problem}")),
    }
    parts
}
