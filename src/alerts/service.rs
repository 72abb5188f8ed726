//! Receiving alerts, and evaluating rules.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;
use sitrep_model::{
    Actor, Alert, AlertList, AlertSource, Clock, EventBody, IncidentId, MINUTE, Point, Result,
    Series, Time, Window, format,
};
use sitrep_telemetry::Directory;

use super::episodes;
use super::labels::{candidate_names, kubernetes_namespace};
use super::late_data::LateData;
use super::minutes::{self, Silences};
use super::rules::{Rule, RuleVerdict};
use crate::checks::{Evaluator, Subject};
use crate::environments::Environments;
use crate::events::{NewEvent, append};
use crate::telemetry::Telemetry;
use crate::workspace_db::WorkspaceDb;

/// A storm is stored in parts, so that an approval can get in between. A retry repeats nothing.
const ALERTS_PER_TRANSACTION: usize = 200;

/// What became of the alerts of one message.
#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Received {
    pub fired: usize,
    pub resolved: usize,
    pub repeated: usize,
    /// The incidents that the alerts belong to.
    pub incidents: BTreeSet<IncidentId>,
}

/// The timeline gets one entry for the alerts of one name that fire or resolve together.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct GroupKey<'a> {
    incident_id: IncidentId,
    is_resolved: bool,
    name: &'a str,
}

struct Group<'a> {
    time: Time,
    first: &'a Alert,
    others: usize,
}

/// Returns the alert with the name that its service goes by, if the telemetry knows the service.
fn with_known_name(directory: &Directory, alert: &Alert) -> Alert {
    let known = candidate_names(alert)
        .iter()
        .find_map(|name| directory.find(name));
    Alert {
        service: known
            .map_or(&alert.service, |service| &service.name)
            .clone(),
        ..alert.clone()
    }
}

/// Returns the alert with the environment that its labels mean, where the telemetry calls that something else.
fn in_known_environment(known: &Environments, alert: &Alert) -> Alert {
    let environment = match &alert.environment {
        stated if alert.source == AlertSource::Rule => stated.clone(),
        Some(name) if known.is_alias_of_default(name) => None,
        Some(name) => Some(name.clone()),
        None => kubernetes_namespace(alert).and_then(|namespace| known.named_in(namespace)),
    };
    Alert {
        environment,
        ..alert.clone()
    }
}

pub struct Alerts {
    db: WorkspaceDb,
    evaluator: Evaluator,
    silences: Silences,
    late_data: LateData,
    telemetry: Arc<Telemetry>,
}

impl Alerts {
    pub(crate) fn new(db: WorkspaceDb, telemetry: Arc<Telemetry>) -> Alerts {
        Alerts {
            db,
            evaluator: Evaluator::new(telemetry.clone()),
            telemetry,
            silences: Silences::default(),
            late_data: LateData::default(),
        }
    }

    /// Stores reported alerts. Each is looked up under the write lock, so messages that race open one incident.
    pub async fn receive(&self, clock: Clock, reports: &[Alert]) -> Result<Received> {
        let now = clock.data_time;
        let mut received = Received::default();
        if reports.is_empty() {
            return Ok(received);
        }
        let known = self.telemetry.environments().await?;
        let reports: Vec<Alert> = reports
            .iter()
            .map(|report| in_known_environment(&known, report))
            .collect();
        let named: BTreeSet<&Option<String>> =
            reports.iter().map(|report| &report.environment).collect();
        let names = named.iter().copied().flatten().cloned().collect();
        let environments = self.telemetry.environments_with(names).await?;
        let directories: BTreeMap<_, _> = named
            .into_iter()
            .map(|name| {
                (
                    name,
                    environments.directory(&environments.of(name.as_deref())),
                )
            })
            .collect();

        for part in reports.chunks(ALERTS_PER_TRANSACTION) {
            let mut tx = self.db.write().await?;
            let mut groups: BTreeMap<GroupKey, Group> = BTreeMap::new();
            for report in part {
                let directory = &directories[&report.environment];
                let named = with_known_name(directory, report);
                let applied =
                    episodes::apply(&mut tx, clock, &directory.environment, &named).await?;
                match (applied.changed, report.resolved_at) {
                    (false, _) => received.repeated += 1,
                    (true, None) => received.fired += 1,
                    (true, Some(_)) => received.resolved += 1,
                }
                received.incidents.extend(applied.incident_id.clone());
                if applied.changed
                    && let Some(incident_id) = applied.incident_id
                {
                    let time = report
                        .resolved_at
                        .unwrap_or(episodes::start_of(report, now))
                        .min(now);
                    let key = GroupKey {
                        incident_id,
                        is_resolved: report.resolved_at.is_some(),
                        name: &report.name,
                    };
                    groups
                        .entry(key)
                        .and_modify(|group| group.others += 1)
                        .or_insert(Group {
                            time,
                            first: report,
                            others: 0,
                        });
                }
            }
            for (key, group) in groups {
                let summary = match group.others {
                    0 => group.first.headline().to_owned(),
                    others => format!("{}, and {others} more like it", group.first.headline()),
                };
                let body = if key.is_resolved {
                    EventBody::AlertResolved { summary }
                } else {
                    EventBody::AlertFired { summary }
                };
                let event = NewEvent {
                    incident_id: Some(&key.incident_id),
                    actor: &Actor::Sitrep,
                    body,
                };
                append(&mut tx, clock.at(group.time), event).await?;
            }
            self.db.commit(tx).await?;
        }
        Ok(received)
    }

    pub async fn of_incident(&self, incident_id: &IncidentId, limit: usize) -> Result<AlertList> {
        episodes::of_incident(self.db.reader(), incident_id, limit).await
    }

    pub(crate) async fn firing(&self, source: AlertSource) -> Result<Vec<Alert>> {
        episodes::firing(self.db.reader(), source).await
    }

    /// Fires and resolves the rules' alerts, and returns a verdict for each. `rules` are all that are configured. One
    /// rule's error does not skip the others.
    pub async fn evaluate_rules(&self, clock: Clock, rules: &[Rule]) -> Result<Vec<RuleVerdict>> {
        let firing = self.firing(AlertSource::Rule).await?;
        let identities: Vec<String> = rules.iter().map(Rule::identity).collect();
        // Nothing else would ever end the alert of a rule that was removed or edited.
        let orphans: Vec<Alert> = firing
            .iter()
            .filter(|alert| !identities.contains(&alert.identity))
            .map(|alert| Alert {
                summary: Some(format!(
                    "{} (its rule was changed or removed)",
                    alert.headline()
                )),
                resolved_at: Some(clock.data_time),
                ..alert.clone()
            })
            .collect();
        let withdrawn = self.receive(clock, &orphans).await;
        let mut verdicts = Vec::new();
        for (rule, identity) in rules.iter().zip(&identities) {
            let alert = firing.iter().find(|alert| alert.identity == *identity);
            verdicts.push(self.evaluate(clock, rule, alert).await);
        }
        withdrawn?;
        verdicts.into_iter().collect()
    }

    /// Returns what the rule's metric says now, and fires nothing.
    pub async fn judge_rule(&self, now: Time, rule: &Rule) -> RuleVerdict {
        match self.read(now, rule).await {
            Ok((series, newest)) => rule.judge(&series.points, newest),
            Err(reason) => RuleVerdict::NoData(reason),
        }
    }

    /// Reads the rule's series, and the minute to judge. The error says why there is no data.
    async fn read(&self, now: Time, rule: &Rule) -> Result<(Series, Point), String> {
        let environment = self
            .telemetry
            .environment_of(rule.environment.as_deref())
            .await
            .map_err(|problem| problem.message)?;
        let subject = Subject {
            environment: &environment,
            service: &rule.service,
            version: None,
            metric: &rule.metric,
            filter: &rule.filter,
        };
        let read = async |window| {
            let series = self.evaluator.series(now, subject, window).await;
            series.map_err(|reason| format::capitalised(&reason.to_string()))
        };
        let dates = self.evaluator.dates(subject).await;
        let listening = self.silences.listening(now, rule, dates);
        let window = minutes::window(now, rule);
        let mut series = read(window).await?;
        let since_then = Window {
            from: window.to,
            to: now + MINUTE,
        };
        let is_resuming = listening.is_some() && read(since_then).await?.overall > Some(0.0);
        let newest = minutes::settle(&mut series, listening, is_resuming)?;
        let judged = self.late_data.minute_to_judge(rule, &series.points, newest);
        Ok((series, judged))
    }

    async fn evaluate(
        &self,
        clock: Clock,
        rule: &Rule,
        firing: Option<&Alert>,
    ) -> Result<RuleVerdict> {
        let (series, newest) = match self.read(clock.data_time, rule).await {
            Ok(reading) => reading,
            Err(reason) => return Ok(RuleVerdict::NoData(reason)),
        };
        let verdict = rule.judge(&series.points, newest);
        let report = match (&verdict, firing) {
            (RuleVerdict::Breached, None) => Some(rule.alert(&series, newest)),
            (RuleVerdict::Within, Some(alert)) => Some(Alert {
                resolved_at: Some(newest.0),
                ..alert.clone()
            }),
            _ => None,
        };
        self.receive(clock, report.as_slice()).await?;
        Ok(verdict)
    }
}
