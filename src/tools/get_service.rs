//! Returns a service's version, health and dependencies.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sitrep_model::results::{
    Dependencies, DependencyRow, GET_SERVICE, RollbackSummary, ServiceResult,
};
use sitrep_model::{
    Annotations, Deployment, Edge, GivenTime, HealthStatus, MINUTE, Metric, Permission, Place,
    Result, Service, ServiceMap, Tab, Time, View, format,
};

use super::answer::Answer;
use super::context::Context;
use super::figures::{health_summary, rounded};
use super::tool::{READ_ONLY, Tool};
use super::{service_parts, service_pods};
use crate::telemetry::Deadline;
use crate::telemetry::{tolerate_source_error, within_time_limit};

const LINKS_SHOWN: usize = 20;
const MODELS_SHOWN: usize = 5;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetService {
    /// The service's name.
    pub service: String,
    /// Start: RFC 3339 with an offset, or such as now-15m. Default: the window selected in the page.
    #[schemars(with = "Option<String>")]
    pub from: Option<GivenTime>,
    /// End: RFC 3339 with an offset, or now.
    #[schemars(with = "Option<String>")]
    pub to: Option<GivenTime>,
}

impl GetService {
    pub fn named(service: &str) -> GetService {
        GetService {
            service: service.to_owned(),
            from: None,
            to: None,
        }
    }
}

impl Tool for GetService {
    type Output = ServiceResult;

    const NAME: &'static str = GET_SERVICE;
    const TITLE: &'static str = "Check a service";
    const DESCRIPTION: &'static str = "Returns a service's live version, its health over the last five minutes (or \
        over the window, if that is given or ended earlier) against a day earlier, its endpoints with their figures, its \
        instances, pods and Kubernetes events, the keys worth filtering on, the services and databases that it calls and \
        is called by, whether it is the source of a problem or affected by one, and the names of its metrics.";
    const ANNOTATIONS: Annotations = READ_ONLY;
    const PERMISSION: Permission = Permission::Read;
    const FAVOURED_FIELDS: &'static [&'static str] = &["endpoints", "filter_keys", "pods", "llm"];
    const PROTECTED_FIELDS: &'static [&'static str] = &["link", "caveats", "computed_from"];

    async fn run(self, context: &Context) -> Result<Answer<ServiceResult>> {
        let Context {
            sitrep,
            clock,
            subject,
            ..
        } = context;
        let now = clock.data_time;
        let found = context.service(&self.service).await;
        let chosen = context.chosen_window(self.from, self.to)?;
        let window = context.query_window(chosen);
        let name = found
            .as_ref()
            .map_or(&self.service, |service| &service.name);
        let cluster = sitrep.clusters.at(context.environment(), window.to).await?;
        let in_cluster = cluster
            .map(|it| service_pods::read(&it, name, window))
            .unwrap_or_default();
        let mut focus = context.focus(Tab::Overview, Some(name), chosen);
        let service = match found {
            // A workload whose pods never started has sent no telemetry.
            Err(_) if in_cluster.summary.is_some() => {
                focus = View {
                    service: Some(self.service.clone()),
                    environment: context.environment().name_in_url(),
                    window: chosen.map(|_| window),
                    ..View::at(Place::Infrastructure)
                };
                Service::without_telemetry(context.environment().clone(), self.service)
            }
            found => found?,
        };
        let mut subject = subject.clone();
        if let Some(chosen) = chosen {
            subject.view = chosen.shown_in(subject.view);
            subject.chosen_window = Some(window);
        }
        let health = async {
            if window.to < now || chosen.is_some() {
                sitrep.telemetry.health(now, &service, window).await
            } else {
                sitrep.telemetry.health_now(now, &service).await
            }
        };
        let (health, ingested_metrics, brief, parts, llm) = tokio::join!(
            health,
            Deadline::for_parts().bound(sitrep.telemetry.sources().metric_names(&service.ids)),
            sitrep.briefs.for_tool(now, &subject),
            Box::pin(service_parts::read(context, &service, window)),
            Box::pin(sitrep.telemetry.llm_usage(now, &service, window, &focus)),
        );
        let (mut llm, llm_hint) = match llm {
            Ok(usage) => (usage, None),
            Err(problem) => (
                None,
                Some(format!("Its model calls are unknown. {problem}")),
            ),
        };
        if let Some(usage) = &mut llm {
            usage.models.truncate(MODELS_SHOWN);
        }
        let health = health?;
        let mut metrics = Vec::from_iter(Metric::derived().map(String::from));
        metrics.extend(ingested_metrics.iter().flatten().cloned());
        let at = chosen.map_or(now, |_| window.to.min(now));
        let stable = within_time_limit(sitrep.telemetry.stable_version(now, &service, at)).await;
        let stable = tolerate_source_error(stable)?.unwrap_or_default();
        let is_serving = |deployment: &Deployment| {
            stable
                .as_ref()
                .is_none_or(|stable| stable.version == deployment.release.version)
        };
        let history = sitrep.changes.history(&service).await?;
        let mut until_then = history
            .into_iter()
            .filter(|it| chosen.is_none() || it.release.time <= at);
        let live = until_then.find(is_serving);
        let dependencies = match brief.shared() {
            Ok(shared) => dependencies(&shared.brief.map, &service.name),
            Err(_) => Dependencies {
                unavailable: true,
                ..Dependencies::default()
            },
        };
        let caveat = brief
            .caveat(now)
            .map(|caveat| format!("Dependencies come from the brief. {caveat}"));
        let standalone = sitrep.approvals.standalone_rollback(&service).await?;
        let standalone = sitrep.recoveries.with_later_change(now, standalone).await?;
        let result = ServiceResult {
            service: service.name.clone(),
            owner: sitrep
                .alerts
                .owner_of(&service.environment, &service.name)
                .await?,
            version: live.as_ref().map(|live| live.release.version.clone()),
            deployed_at: live.map(|live| live.release.time),
            canary: stable.map(|stable| stable.canary),
            health: health_summary(&health),
            dependencies,
            endpoints: parts.endpoints,
            endpoints_total: parts.endpoints_total,
            endpoints_from: parts.endpoints_from,
            llm,
            instances: parts.instances,
            instances_total: parts.instances_total,
            kubernetes: in_cluster.summary,
            pods: in_cluster.pods,
            events: in_cluster.events,
            filter_keys: parts.keys,
            metrics,
            approval: standalone.as_ref().and_then(RollbackSummary::of),
        };
        let hint = match health.status {
            _ if service.ids.is_empty() && result.kubernetes.is_some() => Some(format!(
                "No telemetry has arrived from {}. Only Kubernetes knows of it.",
                service.name
            )),
            HealthStatus::NoData => Some(
                context
                    .empty_hint(
                        Some(&service.name),
                        health.window,
                        &format!("{} reported no requests in that window.", service.name),
                    )
                    .await?,
            ),
            HealthStatus::TooLarge => Some(
                "There is too much data to compute its health. Query a shorter window.".to_owned(),
            ),
            _ => ingested_metrics
                .err()
                .or(sitrep.telemetry.sources().problems().pop())
                .map(|problem| problem.to_string()),
        };
        let summary = format!("{}: {}", service.name, health.status.label().to_lowercase());
        let truncated = result.endpoints.len() < result.endpoints_total
            || result.instances.len() < result.instances_total
            || (result.llm.as_ref()).is_some_and(|it| it.models_total > MODELS_SHOWN);
        Ok(Answer::new(result, summary, focus)
            .with_query(window, truncated)
            .with_hint(hint.or(parts.hint))
            .with_hint(llm_hint)
            .with_hint(fast_clock_warning(now, &service))
            .with_hint(sitrep.ingest.lateness.warning(now, &service))
            .with_hint(caveat))
    }
}

fn fast_clock_warning(now: Time, service: &Service) -> Option<String> {
    let ahead = service.seen.to - now;
    (ahead > MINUTE).then(|| {
        format!(
            "{} has records dated {} ahead, so the clock of one of its hosts is fast. They count at the time that they state.",
            service.name,
            format::duration(ahead)
        )
    })
}

fn dependencies(map: &ServiceMap, service: &str) -> Dependencies {
    let node = |name: &str| map.nodes.iter().find(|node| node.name == name);
    let mut outgoing: Vec<&Edge> = map
        .edges
        .iter()
        .filter(|edge| edge.from == service)
        .collect();
    outgoing.sort_by_key(|edge| !edge.troubled);
    outgoing.truncate(LINKS_SHOWN);
    let callees = || outgoing.iter().filter_map(|edge| node(&edge.to));
    let links = outgoing.iter().map(|edge| DependencyRow {
        to: edge.to.clone(),
        role: node(&edge.to).map(|node| node.role),
        troubled: edge.troubled,
        calls: edge.calls,
        failed: edge.failed,
        p95_ms: edge.p95_ms.map(rounded),
    });
    Dependencies {
        unavailable: false,
        role: node(service).map(|node| node.role),
        called_by: map
            .edges
            .iter()
            .filter(|edge| edge.to == service)
            .map(|edge| edge.from.clone())
            .collect(),
        calls: callees()
            .filter(|node| !node.is_database)
            .map(|node| node.name.clone())
            .collect(),
        databases: callees()
            .filter(|node| node.is_database)
            .map(|node| node.name.clone())
            .collect(),
        links: links.collect(),
        traces_sampled: map.traces_sampled,
    }
}
