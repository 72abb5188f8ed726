//! Verifies that a change helped. Only the server says RECOVERED.

use futures::future::join_all;
use sitrep_model::{
    Approval, ApprovalState, ApprovalStatus, ChangeKind, CheckResult, Clock, Conditions,
    Deployment, Environment, MINUTE, NANOSECOND, NoFigure, Origin, PlanStep, ProbeAnswer, Probed,
    Recovery, RecoveryState, Release, Result, SECOND, Service, Time, TimeDelta, Window,
};

use super::criteria::{Recoveries, evaluation_window, is_unread, watched_services};
use super::store::follow_up::record_recovery;
use super::verdict::{judge, unverified};
use crate::telemetry::tolerate_source_error;

/// Until this many soak times of fresh data have passed, it is too early to say no.
const SOAKS_UNTIL_VERDICT: i64 = 2;
/// After this many, a recovery is tested no more.
const SOAKS_UNTIL_SETTLED: i64 = 6;
/// The same limit while a source does not answer.
const SOAKS_UNTIL_GIVEN_UP: i64 = 24;
/// How far back to look for the traffic of a service that has fallen silent.
const LONGEST_SILENCE: TimeDelta = TimeDelta::minutes(180);

impl Recoveries {
    /// Runs the service's probe. Returns `None` if it has none.
    async fn probe(&self, service: Service) -> Option<Probed> {
        let probe = self.targets.managed(&service).ok()?.probe.as_ref()?;
        let answer = probe.run().await;
        tracing::debug!(target: "outbound", service = service.name, ok = answer.ok, "ran a probe");
        Some(Probed {
            service: service.name,
            request: probe.description().to_owned(),
            before: answer,
            after: None,
        })
    }

    /// Runs the probes of the watched services, just before a change.
    pub(super) async fn probe_before(&self, conditions: &Conditions) -> Result<Vec<Probed>> {
        let mut probes = Vec::new();
        for name in watched_services(conditions) {
            probes.push(self.probe(self.watched(conditions, name).await?));
        }
        Ok(join_all(probes).await.into_iter().flatten().collect())
    }

    /// Returns a service in the request's environment.
    async fn watched(&self, conditions: &Conditions, name: &str) -> Result<Service> {
        self.telemetry
            .recorded_service(conditions.environment.as_deref(), name)
            .await
    }

    /// Finds someone else's deployment after the rollback. Good figures after one say nothing of the rollback.
    async fn deployed_after(
        &self,
        steps: &[PlanStep],
        finished_at: Time,
    ) -> Result<Option<Release>> {
        for PlanStep { command, .. } in steps {
            let service = self.targets.service_of(&command.rollback).await?;
            let history = self.changes.history(&service).await?;
            let Some((Deployment { release, .. }, earlier)) = history.split_first() else {
                continue;
            };
            // Telemetry can know the restored version by another name than its executor does.
            let has_own_names = self.targets.keeps_history(&service);
            let is_restored = has_own_names
                && release.origin == Origin::Telemetry
                && earlier
                    .iter()
                    .any(|deployment| deployment.release.version == release.version);
            if release.time > finished_at
                && release.version != command.rollback.to_version
                && !is_restored
            {
                return Ok(Some(release.clone()));
            }
        }
        Ok(None)
    }

    /// Checks whether a service that had traffic earlier had none just before the change.
    async fn fell_silent(
        &self,
        now: Time,
        conditions: &Conditions,
        recovery: &Recovery,
    ) -> Result<bool> {
        let earlier = Window::ending(recovery.began_at.floor(MINUTE), LONGEST_SILENCE);
        for CheckResult {
            check, measured, ..
        } in &recovery.before
        {
            if !check.is_of_traffic() || *measured != Err(NoFigure::TooLittleData) {
                continue;
            }
            let service = self.watched(conditions, &check.service).await?;
            let rate = tolerate_source_error(
                self.telemetry
                    .overall(now, &service, &check.metric, earlier)
                    .await,
            )?;
            if rate.ok().flatten().is_some_and(|rate| rate > check.value) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Describes a later attempt, or any later change to a watched service. The figures after one say nothing of
    /// this request.
    async fn superseded_by(
        &self,
        now: Time,
        approval: &Approval,
        recovery: &Recovery,
    ) -> Result<Option<String>> {
        if let Some(later) = self
            .deployed_after(approval.steps(), recovery.finished_at)
            .await?
        {
            return Ok(Some(format!(
                "{} {} was deployed",
                later.service, later.version
            )));
        }
        let since = Window {
            from: recovery.finished_at + NANOSECOND,
            to: now + NANOSECOND,
        };
        let environment = self
            .telemetry
            .environment_of(approval.environment())
            .await?;
        for service in watched_services(&approval.conditions) {
            let was_rolled_back = approval
                .plan()
                .is_some_and(|plan| plan.step(service).is_some());
            let kinds: &[ChangeKind] = if was_rolled_back {
                &[ChangeKind::Flag, ChangeKind::Config]
            } else {
                &ChangeKind::ALL
            };
            if let Some(later) = self
                .changes
                .of_kinds(&environment, kinds, Some(service), since, 1)
                .await?
                .items
                .first()
            {
                return Ok(Some(format!(
                    "{service} had a {}, {}",
                    later.kind.label().to_lowercase(),
                    later.release.version
                )));
            }
        }
        let Some(incident_id) = &approval.incident_id else {
            return Ok(None);
        };
        let attempts = self.approvals.attempts(incident_id).await?;
        let newest = attempts
            .iter()
            .rfind(|attempt| attempt.status() != ApprovalStatus::Failed);
        Ok(newest
            .filter(|newest| newest.id != approval.id)
            .map(|newest| format!("{} came", newest.noun_phrase())))
    }

    /// Adds to a recovered request the change that has come since. After one, the recovery says nothing of the present.
    pub async fn with_later_change(
        &self,
        now: Time,
        approval: Option<Approval>,
    ) -> Result<Option<Approval>> {
        let Some(mut approval) = approval else {
            return Ok(None);
        };
        let Some(recovered) = approval
            .recovery()
            .filter(|recovery| recovery.state == RecoveryState::Recovered)
        else {
            return Ok(Some(approval));
        };
        let since_then = self.superseded_by(now, &approval, recovered).await?;
        if let ApprovalState::Executed {
            recovery: Some(recovery),
            ..
        } = &mut approval.state
        {
            recovery.since_then = since_then;
        }
        Ok(Some(approval))
    }

    /// Judges a change that was made outside Sitrep at the start of `window`. Nothing else was tried until its end.
    pub(crate) async fn judge_past_change(
        &self,
        now: Time,
        environment: &Environment,
        service: &str,
        window: Window,
    ) -> Result<RecoveryState> {
        let conditions = self
            .with_criteria(
                window.from,
                environment,
                Conditions::default(),
                &[],
                Some(service.to_owned()),
            )
            .await?;
        let mut recovery = Recovery {
            before: conditions.criteria.clone(),
            ..Recovery::begun(window.from, conditions.soak_time, Vec::new())
        };
        let mut verdict = RecoveryState::Unverified;
        for soaks in 1..=SOAKS_UNTIL_SETTLED {
            let end = window.from.ceil(MINUTE) + soaks * conditions.soak_time;
            if end > window.to {
                break;
            }
            recovery.after = self.measure_criteria(now, &conditions, end).await?;
            match judge(
                &conditions,
                &recovery,
                self.fell_silent(now, &conditions, &recovery).await?,
            )
            .state
            {
                RecoveryState::Recovered => return Ok(RecoveryState::Recovered),
                state if soaks >= SOAKS_UNTIL_VERDICT => verdict = state,
                _ => {}
            }
        }
        Ok(verdict)
    }

    async fn next_recovery(
        &self,
        now: Time,
        approval: &Approval,
        mut recovery: Recovery,
    ) -> Result<Recovery> {
        let conditions = &approval.conditions;
        let soak_time = conditions.soak_time;
        recovery.checked_at = now;
        if recovery.before.is_empty() || recovery.before.iter().any(is_unread) {
            recovery.before = self
                .measure_criteria(now, conditions, recovery.began_at)
                .await?;
        }
        if let Some(later) = self.superseded_by(now, approval, &recovery).await? {
            if recovery.state != RecoveryState::NotRecovered {
                recovery.state = RecoveryState::Unverified;
                recovery.why = format!("Before this was verified, {later}.");
            }
            return Ok(Recovery {
                settled: true,
                ..recovery
            });
        }
        let fresh_data = evaluation_window(now, soak_time).from - recovery.finished_at + soak_time;
        if fresh_data < soak_time {
            return Ok(recovery);
        }
        recovery.after = self.measure_criteria(now, conditions, now).await?;
        for probed in &mut recovery.probes {
            let unconfigured = || ProbeAnswer {
                ok: false,
                text: "nothing, as it is no longer configured".to_owned(),
            };
            probed.after = Some(
                self.probe(self.watched(conditions, &probed.service).await?)
                    .await
                    .map_or_else(unconfigured, |again| again.before),
            );
        }
        let mut verdict = judge(
            conditions,
            &recovery,
            self.fell_silent(now, conditions, &recovery).await?,
        );
        if verdict.state == RecoveryState::Recovered {
            if let Some(why) = self.target_not_serving(now, approval, &recovery).await? {
                verdict = unverified(why);
            } else {
                let harm = Box::pin(self.risks_come_true(now, approval, recovery.began_at)).await?;
                verdict.why = [vec![verdict.why], harm].concat().join(" ");
            }
        } else if let Some(why) = self
            .other_version_in_telemetry(now, approval, &recovery)
            .await?
        {
            verdict.why = format!("{} {why}", verdict.why);
        }
        let is_recovered = verdict.state == RecoveryState::Recovered;
        let state = if is_recovered || fresh_data >= SOAKS_UNTIL_VERDICT * soak_time {
            verdict.state
        } else {
            RecoveryState::Verifying
        };
        let has_unread = recovery.before.iter().chain(&recovery.after).any(is_unread);
        let last_soak = if has_unread {
            SOAKS_UNTIL_GIVEN_UP
        } else {
            SOAKS_UNTIL_SETTLED
        };
        Ok(Recovery {
            state,
            why: verdict.why,
            settled: is_recovered || fresh_data >= last_soak * soak_time,
            ..recovery
        })
    }

    /// Tests a request's recovery again, if that is due. Each is tested about ten times in a soak time.
    async fn verify(&self, clock: Clock, listed: &Approval) -> Result<()> {
        let Some(_slot) = self.verifying.try_enter(listed) else {
            return Ok(());
        };
        // Another task may have verified it since it was listed.
        let approval = &self.approvals.get(&listed.id).await?;
        let Some(before) = approval.recovery().filter(|recovery| !recovery.settled) else {
            return Ok(());
        };
        let interval = (approval.conditions.soak_time / 10).clamp(SECOND, MINUTE);
        if !before.before.is_empty() && clock.data_time - before.checked_at < interval {
            return Ok(());
        }
        let recovery = self
            .next_recovery(clock.data_time, approval, before.clone())
            .await?;
        let mut tx = self.db.write().await?;
        record_recovery(&mut tx, clock, approval, &recovery).await?;
        self.db.commit(tx).await?;
        if recovery.state != before.state {
            tracing::info!(target: "gate", request = %approval.id, state = recovery.state.label(), "recovery judged");
        }
        Ok(())
    }

    /// Tests the recoveries that are not settled, side by side. One's error or delay holds up no other, and it may be
    /// called again before it has returned.
    pub async fn verify_all(&self, clock: Clock) -> Result<()> {
        let unsettled = self.approvals.unsettled().await?;
        let mut verifications = Vec::new();
        for approval in &unsettled {
            verifications.push(Box::pin(self.verify(clock, approval)));
        }
        join_all(verifications).await.into_iter().collect()
    }
}
