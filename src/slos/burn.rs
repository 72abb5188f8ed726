//! Multi-window burn-rate alerts. The long window says that enough of the budget has gone, and the short one that it
//! is still going.

use futures::{StreamExt, stream};
use sitrep_model::alerting::Slo;
use sitrep_model::{Alert, AlertSource, Clock, Result, Severity, Time, TimeDelta, Window, format};

use super::service::Slos;
use crate::checks::settled_until;

/// With fewer bad requests in the long window nothing fires, or one failure on a quiet night would page.
const LEAST_BAD_REQUESTS: f64 = 5.0;
/// A slow burn's short window holds an outage for this long, so it is no news after a fast burn.
const AFTER_FAST_BURN: TimeDelta = TimeDelta::hours(6);

const LATELY: TimeDelta = TimeDelta::minutes(30);
/// So that an objective with a slow query does not hold up the others.
const CONCURRENT_READS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Urgency {
    Fast,
    Slow,
}

impl Urgency {
    pub const ALL: [Urgency; 2] = [Urgency::Fast, Urgency::Slow];

    pub fn label(self) -> &'static str {
        match self {
            Urgency::Fast => "Fast burn",
            Urgency::Slow => "Slow burn",
        }
    }

    pub fn severity(self) -> Severity {
        match self {
            Urgency::Fast => Severity::Sev2,
            Urgency::Slow => Severity::Sev3,
        }
    }

    fn identity(self, slo: &Slo) -> String {
        format!("{} {}", slo.id, self.label())
    }
}

/// Each pair's urgency, its long and its short window, and the share of the budget that the long one has to spend.
const WINDOWS: [(Urgency, TimeDelta, TimeDelta, f64); 4] = [
    (
        Urgency::Fast,
        TimeDelta::hours(1),
        TimeDelta::minutes(5),
        0.02,
    ),
    (
        Urgency::Fast,
        TimeDelta::hours(6),
        TimeDelta::minutes(30),
        0.05,
    ),
    (Urgency::Slow, TimeDelta::days(1), TimeDelta::hours(2), 0.10),
    (Urgency::Slow, TimeDelta::days(3), TimeDelta::hours(6), 0.10),
];

/// One pair of windows. A burn rate of 1 spends the budget in exactly one period.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct BurnState {
    pub urgency: Urgency,
    pub long: TimeDelta,
    pub short: TimeDelta,
    pub threshold: f64,
    /// `None` for a window without a request.
    pub long_rate: Option<f64>,
    pub short_rate: Option<f64>,
    bad_requests: f64,
}

impl BurnState {
    /// Returns `None` if a window has no request to judge by.
    pub fn is_burning(&self) -> Option<bool> {
        if self.long_rate? <= self.threshold || self.bad_requests < LEAST_BAD_REQUESTS {
            return Some(false);
        }
        Some(self.short_rate? > self.threshold)
    }
}

fn alert(slo: &Slo, state: &BurnState, started_at: Time) -> Alert {
    let rate = |rate: Option<f64>| format::multiple(rate.unwrap_or(0.0));
    let service = &slo.indicator.service;
    let labels = [("service", service.as_str()), ("slo", slo.id.as_str())];
    let pace = match state.urgency {
        Urgency::Fast => "fast",
        Urgency::Slow => "steadily",
    };
    Alert {
        source: AlertSource::Slo,
        identity: state.urgency.identity(slo),
        name: format!("{} of {}", state.urgency.label(), slo.id),
        service: service.clone(),
        environment: slo.indicator.environment.clone(),
        severity: state.urgency.severity(),
        summary: Some(format!("{} is burning its error budget {pace}", slo.name())),
        description: Some(format!("The objective: {}.", slo.statement())),
        value: Some(format!(
            "Burn rate {} over {} and {} over {} when it fired",
            rate(state.long_rate),
            format::duration(state.long),
            rate(state.short_rate),
            format::duration(state.short)
        )),
        labels: labels
            .map(|(key, text)| (key.to_owned(), text.to_owned()))
            .to_vec(),
        link: None,
        runbook: None,
        owner: None,
        acknowledged_by: None,
        started_at,
        resolved_at: None,
    }
}

impl Slos {
    pub(crate) async fn burn_rates(&self, now: Time, slo: &Slo) -> Result<Vec<BurnState>> {
        let end = settled_until(now);
        let counted = self.counted_length(slo, end).await?;
        let mut states = Vec::new();
        for (urgency, long, short, spent) in WINDOWS {
            let in_long = self.counts(&slo.id, Window::ending(end, long)).await?;
            let in_short = self.counts(&slo.id, Window::ending(end, short)).await?;
            // The time before counting began spent nothing. Otherwise ten bad minutes would pass for three bad days.
            let known = counted.ratio(long).min(1.0);
            states.push(BurnState {
                urgency,
                long,
                short,
                threshold: (spent * slo.period().ratio(long)).max(1.0),
                long_rate: in_long
                    .bad_share()
                    .map(|it| known * it / slo.allowed_share()),
                short_rate: in_short.bad_share().map(|it| it / slo.allowed_share()),
                bad_requests: in_long.bad,
            });
        }
        Ok(states)
    }

    /// Lists the episodes of one of an objective's two alerts that went on after `since`.
    pub(crate) async fn episodes(
        &self,
        slo: &Slo,
        urgency: Urgency,
        since: Time,
    ) -> Result<Vec<Alert>> {
        self.alerts
            .episodes_of(AlertSource::Slo, &urgency.identity(slo), since)
            .await
    }

    /// Checks whether a slow burn is only that of an outage which is over, or which a fast burn has announced.
    async fn is_echo(&self, slo: &Slo, state: &BurnState, end: Time) -> Result<bool> {
        let lately = self.counts(&slo.id, Window::ending(end, LATELY)).await?;
        let goes_on = lately.bad_share() > Some(state.threshold * slo.allowed_share());
        let fast = self.episodes(slo, Urgency::Fast, end - AFTER_FAST_BURN);
        Ok(!goes_on || !fast.await?.is_empty())
    }

    async fn evaluate_one(&self, clock: Clock, slo: &Slo, firing: &[Alert]) -> Result<()> {
        let now = clock.data_time;
        self.count_recent(now, slo).await?;
        // Without the latest counts, old ones would drain out of the windows and read as a recovery.
        if !slo.target.alerts || !slo.is_backfilled || self.counting_problem(&slo.id).is_some() {
            return Ok(());
        }
        let end = settled_until(now);
        let states = self.burn_rates(now, slo).await?;
        for urgency in Urgency::ALL {
            let own = || states.iter().filter(|state| state.urgency == urgency);
            let burning = own().find(|state| state.is_burning() == Some(true));
            let is_calm = own().all(|state| state.is_burning() == Some(false));
            let identity = urgency.identity(slo);
            let report = match (firing.iter().find(|it| it.identity == identity), burning) {
                (None, Some(state)) => {
                    if urgency == Urgency::Slow && self.is_echo(slo, state, end).await? {
                        continue;
                    }
                    alert(slo, state, end)
                }
                (Some(alert), _) if is_calm => Alert {
                    resolved_at: Some(end),
                    ..alert.clone()
                },
                _ => continue,
            };
            self.alerts.receive(clock, &[report]).await?;
        }
        Ok(())
    }

    /// Counts the newest minutes, and fires and resolves the alerts. One objective's error does not skip the others.
    pub async fn evaluate(&self, clock: Clock) -> Result<()> {
        let slos = self.list().await?;
        let firing = self.alerts.firing(AlertSource::Slo).await?;
        let is_evaluated = |alert: &Alert| {
            let mut alerting = slos.iter().filter(|slo| slo.target.alerts);
            alerting.any(|slo| alert.fired_by() == Some(slo.id.as_str()))
        };
        let orphans = firing.iter().filter(|alert| !is_evaluated(alert)).collect();
        let why = "its SLO was removed, or no longer alerts";
        let withdrawn = self.alerts.withdraw(clock, orphans, why).await;
        let evaluations = Vec::from_iter(
            slos.iter()
                .map(|slo| self.evaluate_one(clock, slo, &firing)),
        );
        let outcomes: Vec<_> = stream::iter(evaluations)
            .buffer_unordered(CONCURRENT_READS)
            .collect()
            .await;
        withdrawn.and(outcomes.into_iter().collect())
    }
}
