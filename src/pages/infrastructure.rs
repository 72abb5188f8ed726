//! The page of nodes, workloads and hosts, with their use against their limits.

use std::collections::{BTreeSet, HashMap};

use sitrep_analysis::cluster::{self, App, Fault, Inventory, Severity, status_of};
use sitrep_model::format::{self, count};
use sitrep_model::page::{Frame, Infrastructure, StatusCell, StatusTable};
use sitrep_model::{
    Claim, ClusterNode, ClusterObject, Environment, HealthStatus, MINUTE, Place, Pod, Resources,
    Result, ServiceId, StatusCondition, SuspectKind, Time, View, Window,
};

use super::environments::environment_links;
use crate::clusters::{Usage, UsageOf};
use crate::sitrep::Sitrep;

const MAX_ROWS: usize = 300;
const EVENTS_SHOWN: usize = 20;
const FAULTS_SHOWN: usize = 10;
/// The percent of a limit from which its use is marked.
const HIGH_PERCENT: u32 = 80;
const FULL_PERCENT: u32 = 95;

fn text(text: impl Into<String>) -> StatusCell {
    StatusCell {
        text: text.into(),
        ..StatusCell::default()
    }
}

fn status(label: impl Into<String>, status: HealthStatus) -> StatusCell {
    StatusCell {
        status: Some(status),
        ..text(label)
    }
}

fn metered(label: String, detail: String, share: Option<f64>) -> StatusCell {
    let percent = share.map(|share| (100.0 * share).round() as u32);
    StatusCell {
        detail,
        status: match percent {
            Some(FULL_PERCENT..) => Some(HealthStatus::Critical),
            Some(HIGH_PERCENT..) => Some(HealthStatus::Degraded),
            _ => None,
        },
        percent,
        ..text(label)
    }
}

/// Gives a use against its limit, or whichever of the two is known.
fn against_limit(used: Option<f64>, limit: Option<f64>, unit: &str) -> StatusCell {
    let figure = |amount: f64| format::value(amount, unit);
    let detail = match (used, limit) {
        (Some(_), Some(limit)) => format!("of {}", figure(limit)),
        (None, Some(limit)) => format!("limit {}", figure(limit)),
        (Some(_), None) => "no limit".to_owned(),
        (None, None) => String::new(),
    };
    let share = used.zip(limit).map(|(used, limit)| used / limit);
    let label = match used {
        // Hundredths of a core line up, and less is noise.
        Some(cores) if unit.is_empty() => format!("{cores:.2}"),
        Some(used) => figure(used),
        None => "–".to_owned(),
    };
    metered(label, detail, share)
}

fn table(title: &str, columns: &[&str], mut rows: Vec<Vec<StatusCell>>) -> Option<StatusTable> {
    let worst = |row: &Vec<StatusCell>| row.iter().filter_map(|cell| cell.status).min();
    rows.sort_by_key(|row| worst(row).unwrap_or(HealthStatus::Healthy));
    let note = match rows.len() {
        0 => return None,
        all if all > MAX_ROWS => format!("The {MAX_ROWS} least healthy of {all}"),
        _ => String::new(),
    };
    rows.truncate(MAX_ROWS);
    Some(StatusTable {
        title: title.to_owned(),
        note,
        columns: columns.iter().map(|name| (*name).to_owned()).collect(),
        rows,
    })
}

/// Adds up a pod's limits. One container without a limit leaves the pod without one.
fn limits_of(pod: &Pod) -> Resources {
    let limits = || {
        pod.containers
            .iter()
            .filter(|it| !it.is_init)
            .map(|it| it.limits)
    };
    Resources {
        cpu: limits().map(|it| it.cpu).sum(),
        memory: limits().map(|it| it.memory).sum(),
    }
}

struct Tables<'a> {
    inventory: &'a Inventory<'a>,
    faults: &'a [Fault],
    pods: Usage,
    view: &'a View,
    now: Time,
}

impl Tables<'_> {
    fn href_of(&self, service: &str) -> String {
        let service = Some(service.to_owned());
        View {
            service,
            ..self.view.clone()
        }
        .href()
    }

    fn time(&self, time: Time) -> StatusCell {
        text(format!("{} UTC", format::near(time, self.now)))
    }

    fn nodes(&self, usage: &Usage) -> Option<StatusTable> {
        let mut pod_counts: HashMap<&String, usize> = HashMap::new();
        for (_, pod) in self.inventory.apps.iter().flat_map(App::live_pods) {
            if let Some(node) = &pod.node {
                *pod_counts.entry(node).or_default() += 1;
            }
        }
        let row = |(object, node): (&ClusterObject, &ClusterNode)| {
            let name = &object.name;
            vec![
                StatusCell {
                    detail: if node.is_control_plane {
                        "control plane"
                    } else {
                        ""
                    }
                    .to_owned(),
                    ..text(name)
                },
                node_status(node),
                text(pod_counts.get(name).unwrap_or(&0).to_string()),
                against_limit(usage.cpu.get(name).copied(), node.allocatable.cpu, ""),
                against_limit(
                    usage.memory.get(name).copied(),
                    node.allocatable.memory,
                    "By",
                ),
            ]
        };
        let mut nodes = Vec::from_iter(self.inventory.nodes());
        nodes.sort_by_key(|(object, _)| &object.name);
        let columns = ["Node", "Status", "Pods", "CPU cores", "Memory"];
        table("Nodes", &columns, nodes.into_iter().map(row).collect())
    }

    fn usage_of(&self, object: &ClusterObject, pod: &Pod) -> [StatusCell; 2] {
        let limits = limits_of(pod);
        [
            against_limit(self.pods.cpu.get(&object.name).copied(), limits.cpu, ""),
            against_limit(
                self.pods.memory.get(&object.name).copied(),
                limits.memory,
                "By",
            ),
        ]
    }

    fn workload_row(&self, app: &App) -> Vec<StatusCell> {
        let is_about_it = |fault: &&Fault| fault.is_about(&app.service);
        let worst = self
            .faults
            .iter()
            .filter(is_about_it)
            .map(|fault| fault.severity)
            .min();
        let health = match worst {
            Some(Severity::Outage) => HealthStatus::Critical,
            _ if app.desired() == 0 => HealthStatus::NoData,
            Some(Severity::Degraded) => HealthStatus::Degraded,
            _ if app.ready() < app.desired() => HealthStatus::Degraded,
            _ => HealthStatus::Healthy,
        };
        let statuses =
            BTreeSet::from_iter(app.live_pods().map(|(object, pod)| status_of(object, pod)));
        let troubles = Vec::from_iter(statuses.into_iter().filter(|it| it != "Running"));
        let restarts: u32 = app
            .live_pods()
            .map(|(_, pod)| pod.restarts())
            .fold(0, u32::saturating_add);
        let mut row = vec![
            StatusCell {
                detail: format!("{} in {}", app.kind, app.namespace),
                href: Some(self.href_of(&app.service)),
                ..text(app.name)
            },
            StatusCell {
                detail: troubles.join(", "),
                ..status(
                    format!("{} of {} ready", app.ready(), app.desired()),
                    health,
                )
            },
            text(restarts.to_string()),
        ];
        let usages = Vec::from_iter(
            app.live_pods()
                .map(|(object, pod)| self.usage_of(object, pod)),
        );
        for resource in 0..2 {
            let cells = usages.iter().map(|usage| &usage[resource]);
            let highest = cells.max_by_key(|cell| (cell.percent, cell.text != "–"));
            row.push(highest.cloned().unwrap_or(text("–")));
        }
        row
    }

    fn workloads(&self) -> Option<StatusTable> {
        let rows = self.inventory.apps.iter().map(|app| self.workload_row(app));
        let columns = ["Workload", "Status", "Restarts", "CPU cores", "Memory"];
        let mut table = table("Workloads", &columns, rows.collect())?;
        if table.note.is_empty() && !self.pods.cpu.is_empty() {
            table.note = "Use is that of the pod nearest to its limit".to_owned();
        }
        Some(table)
    }

    fn pods_of(&self, service: &str) -> Option<StatusTable> {
        let row = |(object, pod): &(&ClusterObject, &Pod)| {
            let health = match pod.phase.as_str() {
                _ if object.is_deleting => HealthStatus::NoData,
                "Succeeded" => HealthStatus::NoData,
                _ if pod.is_ready() => HealthStatus::Healthy,
                _ => HealthStatus::Critical,
            };
            let last_exit = pod
                .containers
                .iter()
                .filter(|it| it.restarts > 0)
                .find_map(|it| it.last_exit.as_ref());
            let mut row = vec![
                StatusCell {
                    detail: pod.node.clone().unwrap_or_default(),
                    ..text(&object.name)
                },
                status(status_of(object, pod), health),
                StatusCell {
                    detail: last_exit
                        .map(|exit| exit.reason.clone())
                        .unwrap_or_default(),
                    ..text(pod.restarts().to_string())
                },
            ];
            row.extend(self.usage_of(object, pod));
            row
        };
        let pods = self.inventory.apps_of(service).flat_map(|app| &app.pods);
        let columns = ["Pod", "Status", "Restarts", "CPU cores", "Memory"];
        table("Pods", &columns, pods.map(row).collect())
    }

    fn events_of(&self, service: &str) -> Option<StatusTable> {
        let mut rows = Vec::new();
        for event in self
            .inventory
            .history_of(service)
            .into_iter()
            .take(EVENTS_SHOWN)
        {
            let repeats = (event.count > 1).then(|| count(event.count as usize, "time"));
            rows.push(vec![
                StatusCell {
                    detail: format!("{} {}", event.about.kind, event.about.name),
                    ..text(&event.message)
                },
                StatusCell {
                    detail: repeats.unwrap_or_default(),
                    status: Some(if event.is_warning {
                        HealthStatus::Degraded
                    } else {
                        HealthStatus::NoData
                    }),
                    ..text(&event.reason)
                },
                self.time(event.last),
            ]);
        }
        (!rows.is_empty()).then(|| StatusTable {
            title: "Kubernetes events".to_owned(),
            note: "The latest first".to_owned(),
            columns: ["Event", "Reason", "Last seen"].map(str::to_owned).to_vec(),
            rows,
        })
    }
}

fn node_status(node: &ClusterNode) -> StatusCell {
    let is_ready =
        StatusCondition::find(&node.conditions, "Ready").is_some_and(StatusCondition::holds);
    let pressure = node
        .conditions
        .iter()
        .find(|it| it.name.ends_with("Pressure") && it.holds());
    let cell = match pressure {
        _ if !is_ready => status("NotReady", HealthStatus::Critical),
        Some(pressure) => status(&pressure.name, HealthStatus::Degraded),
        None => status("Ready", HealthStatus::Healthy),
    };
    StatusCell {
        detail: if node.is_cordoned { "cordoned" } else { "" }.to_owned(),
        ..cell
    }
}

fn hosts(usage: &Usage) -> Option<StatusTable> {
    let figures = [&usage.cpu, &usage.memory, &usage.disk];
    let names = BTreeSet::from_iter(figures.into_iter().flat_map(HashMap::keys));
    let row = |name: &String| {
        let cell = |shares: &HashMap<String, f64>| {
            let share = shares.get(name).copied();
            let label = share.map_or("–".to_owned(), |share| format::value(100.0 * share, "%"));
            metered(label, String::new(), share)
        };
        Vec::from_iter([text(name)].into_iter().chain(figures.map(cell)))
    };
    table(
        "Hosts",
        &["Host", "CPU", "Memory", "Fullest disk"],
        names.into_iter().map(row).collect(),
    )
}

async fn all_ids(sitrep: &Sitrep, environment: &Environment) -> Result<Vec<ServiceId>> {
    let services = sitrep.telemetry.reporting_services(environment).await?;
    Ok(services
        .into_iter()
        .flat_map(|service| service.ids)
        .collect())
}

/// Returns the table of a service's pods at the end of the window, for its own page.
pub(super) async fn pods(
    sitrep: &Sitrep,
    environment: &Environment,
    service: &str,
    frame: &Frame,
) -> Result<Vec<StatusTable>> {
    let now = frame.now;
    let time = frame.window.to;
    let Some(cluster) = sitrep.clusters.at(environment, time).await? else {
        return Ok(Vec::new());
    };
    let inventory = Inventory::of(&cluster);
    if inventory.apps_of(service).next().is_none() {
        return Ok(Vec::new());
    }
    let ids = all_ids(sitrep, environment).await?;
    let tables = Tables {
        inventory: &inventory,
        faults: &[],
        pods: sitrep
            .clusters
            .usage(now, &ids, time, UsageOf::Pods)
            .await?,
        view: &frame.view,
        now,
    };
    Ok(Vec::from_iter(tables.pods_of(service)))
}

pub async fn infrastructure(sitrep: &Sitrep, now: Time, view: &View) -> Result<Infrastructure> {
    let environment = sitrep
        .telemetry
        .environments()
        .await?
        .find(view.environment.as_deref())?;
    let chosen = view.chosen_window(now).filter(|window| window.to < now);
    let time = chosen.map_or(now, |window| window.to);
    let cluster = sitrep.clusters.at(&environment, time).await?;
    let ids = all_ids(sitrep, &environment).await?;
    // After an import all figures are old, and the last that there are count.
    let newest = sitrep.telemetry.stored_dates(&environment).await?;
    let measured = newest.map_or(time, |dates| dates.to.min(time));
    let usage = |of| sitrep.clusters.usage(now, &ids, measured, of);

    let service = view.service.as_deref();
    let mut page = Infrastructure {
        now,
        title: service.map_or("Infrastructure".to_owned(), |name| {
            format!("{name} in Kubernetes")
        }),
        environments: environment_links(sitrep, &environment, view).await?,
        as_of: cluster.as_ref().map(|cluster| cluster.as_of),
        links: links(view, chosen.is_some()),
        ..Infrastructure::default()
    };
    if let Some(cluster) = &cluster {
        let inventory = Inventory::of(cluster);
        let window = chosen.unwrap_or(Window::ending(cluster.as_of, 15 * MINUTE));
        let faults = cluster::diagnose(&inventory, window);
        let tables = Tables {
            inventory: &inventory,
            faults: &faults,
            pods: usage(UsageOf::Pods).await?,
            view,
            now,
        };
        let is_shown = |fault: &&Fault| service.is_none_or(|name| fault.is_about(name));
        for fault in faults.iter().filter(is_shown).take(FAULTS_SHOWN) {
            let link = match fault.kind {
                SuspectKind::Service => tables.href_of(&fault.name),
                _ => view.href(),
            };
            let sentence = format!("{}.", fault.with_start(now));
            page.faults
                .push((Claim::new(sentence, link), fault.detail.clone()));
        }
        let shown = match service {
            Some(name) => [tables.pods_of(name), tables.events_of(name)],
            None => [
                tables.nodes(&usage(UsageOf::Nodes).await?),
                tables.workloads(),
            ],
        };
        page.tables.extend(shown.into_iter().flatten());
    }
    if service.is_none() {
        page.tables.extend(hosts(&usage(UsageOf::Hosts).await?));
    }
    Ok(page)
}

fn links(view: &View, is_past: bool) -> Vec<Claim> {
    let mut links = Vec::new();
    if view.service.is_some() {
        let all = View {
            service: None,
            ..view.clone()
        };
        links.push(Claim::new("All workloads", all.href()));
    }
    if is_past {
        let latest = View {
            service: view.service.clone(),
            environment: view.environment.clone(),
            ..View::at(Place::Infrastructure)
        };
        links.push(Claim::new("Show the latest", latest.href()));
    }
    links
}
