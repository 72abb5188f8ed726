//! Lists deployments and other changes, or returns one with its diff.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sitrep_model::results::{DeploymentRow, DeploymentsResult, ExecutorState, OtherChangeRow};
use sitrep_model::{
    Annotations, ChangeKind, CodeChange, Commit, Deployment, DeploymentId, DeploymentState, Found,
    Permission, Problem, Result, Tab, Time, View, Window, format,
};

use super::answer::Answer;
use super::arguments::Limit;
use super::context::Context;
use super::tool::{READ_ONLY, Tool};

const DEFAULT_LIMIT: usize = 8;
const COMMITS_SHOWN: usize = 8;
const TARGETS_SHOWN: usize = 8;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetDeployments {
    /// Default: all services.
    pub service: Option<String>,
    /// Return this one deployment or change, with its diff.
    pub deployment_id: Option<DeploymentId>,
    /// How many deployments to return. Default 8.
    pub limit: Option<Limit>,
}

impl GetDeployments {
    pub fn of(service: Option<&str>) -> GetDeployments {
        GetDeployments {
            service: service.map(str::to_owned),
            ..GetDeployments::default()
        }
    }

    pub fn by_id(id: &DeploymentId) -> GetDeployments {
        GetDeployments {
            deployment_id: Some(id.clone()),
            ..GetDeployments::default()
        }
    }
}

impl Tool for GetDeployments {
    type Output = DeploymentsResult;

    const NAME: &'static str = "get_deployments";
    const TITLE: &'static str = "See what was deployed";
    const DESCRIPTION: &'static str = "Lists deployments, newest first, each with its version, the version that it \
        replaced, its time, message and author. Flag flips and configuration changes are listed apart, as changes: \
        they are not versions. Given a deployment_id, it returns and shows that one's diff.";
    const ANNOTATIONS: Annotations = READ_ONLY;
    const PERMISSION: Permission = Permission::Read;

    async fn run(self, context: &Context) -> Result<Answer<DeploymentsResult>> {
        let mut context = context.clone();
        if let Some(id) = &self.deployment_id {
            let name = context.sitrep.changes.environment_of(id).await?;
            let own = context.sitrep.telemetry.environment_of(Some(&name)).await?;
            context.move_to(&own).await?;
        }
        let Context { sitrep, clock, .. } = &context;
        let environment = context.environment();
        let named = context.searched_service(self.service.as_deref()).await?;
        let mut service = named.map(|service| service.name);
        let mut code = CodeChange::default();
        let changes = match &self.deployment_id {
            Some(id) => {
                let mut change = sitrep.changes.get(environment, id).await?;
                let (until, page) = (context.query_window(None).to, &context.subject.view);
                code = sitrep
                    .briefs
                    .read_code(environment, &mut change, until, page)
                    .await?;
                let owner = &change.release.service;
                if service.as_ref().is_some_and(|service| service != owner) {
                    return Err(Problem::invalid(
                        format!("{id} is a deployment of {owner}"),
                        "Leave service out.",
                    ));
                }
                service = Some(owner.clone());
                Changes::only(change)
            }
            None => {
                let limit = self.limit.map_or(DEFAULT_LIMIT, |limit| limit.0 as usize);
                let other_kinds = [ChangeKind::Flag, ChangeKind::Config];
                Changes {
                    deployments: sitrep
                        .changes
                        .deployments(environment, service.as_deref(), Window::ALL, limit)
                        .await?,
                    others: sitrep
                        .changes
                        .of_kinds(
                            environment,
                            &other_kinds,
                            service.as_deref(),
                            Window::ALL,
                            limit,
                        )
                        .await?,
                }
            }
        };
        let mut inspected = None;
        if let Some(name) = &service {
            let known = sitrep
                .telemetry
                .recorded_service(environment.name.as_deref(), name)
                .await?;
            inspected = sitrep.targets.last_inspected(&known).and_then(Result::ok);
        }
        let range = code.range.as_ref().and_then(|range| range.as_ref().ok());
        let commits = range
            .iter()
            .flat_map(|range| &range.commits)
            .take(COMMITS_SHOWN);
        let mut result = DeploymentsResult {
            total: changes.deployments.total,
            deployments: changes
                .deployments
                .items
                .iter()
                .map(deployment_row)
                .collect(),
            changes_total: changes.others.total,
            changes: changes.others.items.iter().map(other_change_row).collect(),
            executor: inspected.map(executor_state),
            named_files: code.named_files.map(|claim| claim.text),
            commits_total: range.map(|range| range.total),
            commits: commits.map(commit_line).collect(),
            diff: None,
        };

        let mut hint = None;
        let summary = match changes.iter().next() {
            Some(Deployment { release, .. }) if self.deployment_id.is_some() => {
                result.diff = Some(release.diff.clone());
                if let Some(Err(why)) = &code.range {
                    hint = Some(why.as_str());
                } else if release.diff.is_none() {
                    hint = Some("No diff was recorded for this change.");
                }
                format!(
                    "{}: {}",
                    format!("{} {}", release.service, release.version).trim_end(),
                    release.message
                )
            }
            _ => {
                if changes.deployments.total == 0 {
                    hint = Some(
                        "Deployments are reported by a pipeline, or learned from service.version in telemetry.",
                    );
                }
                changes.summary(clock.data_time)
            }
        };
        let oldest = changes
            .iter()
            .map(|change| change.release.time)
            .fold(clock.data_time, Time::min);
        let truncated = changes.deployments.total + changes.others.total > changes.iter().count();
        let focus = View {
            deployment: self.deployment_id,
            ..context.focus(Tab::Deployments, service.as_deref(), None)
        };
        Ok(Answer::new(result, summary, focus)
            .with_query(
                Window {
                    from: oldest,
                    to: clock.data_time,
                },
                truncated,
            )
            .with_hint(hint.map(str::to_owned))
            .with_budget_raised(self.limit.is_some())
            .in_environment(environment))
    }
}

/// The changes that a call found, each list newest first.
struct Changes {
    deployments: Found<Deployment>,
    /// Flag flips and configuration changes.
    others: Found<Deployment>,
}

impl Changes {
    fn only(change: Deployment) -> Changes {
        let found = |items: Vec<Deployment>| Found {
            total: items.len(),
            items,
            partial: false,
        };
        let (deployments, others) = [change]
            .into_iter()
            .partition(|change| change.kind == ChangeKind::Deploy);
        Changes {
            deployments: found(deployments),
            others: found(others),
        }
    }

    fn iter(&self) -> impl Iterator<Item = &Deployment> {
        self.deployments.items.iter().chain(&self.others.items)
    }

    fn summary(&self, now: Time) -> String {
        let others = match self.others.total {
            0 => String::new(),
            total => format!("; {}", format::count(total, "other change")),
        };
        let Some(Deployment { release, .. }) = self.deployments.items.first() else {
            return format!("No deployments{others}");
        };
        let total = format::count(self.deployments.total, "deployment");
        let time = format::near(release.time, now);
        format!(
            "{total}, latest {} {} at {time} UTC{others}",
            release.service, release.version
        )
    }
}

fn deployment_row(
    Deployment {
        id,
        release,
        previous_version,
        live,
        ..
    }: &Deployment,
) -> DeploymentRow {
    DeploymentRow {
        id: id.clone(),
        service: release.service.clone(),
        version: release.version.clone(),
        previous_version: previous_version.clone(),
        live: *live,
        time: release.time,
        message: format::clip_middle(&release.message, 200),
        author: release.author.clone(),
    }
}

fn other_change_row(
    Deployment {
        id, kind, release, ..
    }: &Deployment,
) -> OtherChangeRow {
    OtherChangeRow {
        id: id.clone(),
        kind: *kind,
        service: release.service.clone(),
        version: (!release.version.is_empty()).then(|| release.version.clone()),
        time: release.time,
        message: format::clip_middle(&release.message, 200),
        author: release.author.clone(),
    }
}

fn commit_line(commit: &Commit) -> String {
    match &commit.author {
        Some(author) => format!("{}, by {author}", commit.name()),
        None => commit.name(),
    }
}

fn executor_state(mut state: DeploymentState) -> ExecutorState {
    state.targets.truncate(TARGETS_SHOWN);
    ExecutorState {
        live: state.version,
        label: state.label,
        can_go_back_to: state.targets,
    }
}
