//! What a target is told of an event, and the retries until it has been.

use std::time::Duration;

use sitrep_core::Sitrep;
use sitrep_core::notify::{Audience, Heard, Notice, NoticeKind, Thread};
use sitrep_model::{Event, HOUR, IncidentId, Result, TimeDelta};
use tokio::time::sleep;

use super::http::DeliveryError;
use super::target::{NoticeTarget, Transport};

const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(60);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(600);
/// An older notice would mislead more than it tells.
const MAX_AGE: TimeDelta = HOUR;
/// A storm's summary waits this long after its first incident, for the others.
const GATHERING_TIME: TimeDelta = TimeDelta::seconds(10);

impl NoticeTarget {
    fn is_concerned(&self, notice: &Notice, heard: Heard) -> bool {
        let is_routed = self.route.wants_kind(notice.event) && self.route.covers(notice);
        let is_about_alerts = matches!(notice.event, NoticeKind::Brief | NoticeKind::Incident);
        match (&self.transport, notice.audience, heard) {
            (Transport::PagerDuty(_), Audience::All | Audience::Newcomers, _) => {
                (is_about_alerts || notice.event == NoticeKind::Update) && self.route.covers(notice)
            }
            (Transport::PagerDuty(_), ..) => false,
            // A thread that has begun is kept current to its end, even if its incident's severity leaves the route.
            (Transport::SlackApp(_), _, Heard::Notices) => true,
            (_, Audience::All, Heard::Summary) => {
                is_routed && !is_about_alerts && notice.event != NoticeKind::Recovery
            }
            (_, Audience::All, _)
            | (_, Audience::Newcomers, Heard::Nothing)
            | (_, Audience::Informed, Heard::Notices) => is_routed,
            (_, Audience::Newcomers | Audience::Informed | Audience::Threads, _) => false,
        }
    }

    /// Returns what this target is to be told of an event, and for a storm's summary the incidents in it.
    async fn notice_for(
        &self,
        sitrep: &Sitrep,
        event: &Event,
    ) -> Result<Option<(Notice, Vec<IncidentId>)>> {
        let notifications = &sitrep.notifications;
        let Some(mut notice) = notifications.notice(event).await? else {
            return Ok(None);
        };
        let mut heard = Heard::Nothing;
        if let Some(id) = &notice.incident_id {
            heard = notifications.heard(&self.key, id).await?;
            let is_update = notice.event == NoticeKind::Update && notice.audience == Audience::All;
            // A target that hears of an incident late, as when its severity rises, gets all that it has missed.
            if heard == Heard::Nothing
                && self.route.wants_kind(NoticeKind::Incident)
                && (is_update || notice.audience == Audience::Newcomers)
            {
                notice.event = NoticeKind::Incident;
                notice.text = notifications
                    .overview(id, self.route.wants_kind(NoticeKind::Brief))
                    .await?
                    .0;
            }
        }
        if !self.is_concerned(&notice, heard) {
            return Ok(None);
        }
        let is_opening = notice.event == NoticeKind::Incident && heard == Heard::Nothing;
        if self.is_chat && is_opening && notifications.is_storm(&self.key, &notice).await? {
            let wait = (event.recorded_at + GATHERING_TIME - sitrep.clock().wall_time)
                .clamp(TimeDelta::ZERO, GATHERING_TIME);
            sleep(Duration::from_nanos(wait.nanos().unsigned_abs())).await;
            return notifications
                .summarise(&self.key, &self.route, event, notice)
                .await
                .map(Some);
        }
        Ok(Some((notice, Vec::new())))
    }

    /// Sends the event's notice, or records that it gave up. Returns whether the event had a notice for this target.
    pub(crate) async fn deliver(&self, sitrep: &Sitrep, event: &Event) -> Result<bool> {
        let mut backoff = FIRST_BACKOFF;
        let mut cause = "it was over an hour old".to_owned();
        loop {
            // Made anew for each attempt, as a request that has been decided meanwhile needs no notice.
            let Some((notice, summarised)) = self.notice_for(sitrep, event).await? else {
                return Ok(false);
            };
            if sitrep.clock().wall_time - event.recorded_at > MAX_AGE {
                break;
            }
            let delay = match self.post(sitrep, &notice).await {
                Ok(()) => {
                    for id in &summarised {
                        sitrep
                            .notifications
                            .save_thread(&self.key, id, &Thread::default(), None)
                            .await?;
                    }
                    return Ok(true);
                }
                Err(DeliveryError::Store(problem)) => return Err(problem),
                Err(DeliveryError::Permanent(why)) => {
                    cause = why;
                    None
                }
                Err(DeliveryError::Transient { cause: why, delay }) => {
                    cause = why;
                    // A rate limit says when to come back, and a longer wait would only hold up the next notices.
                    Some(delay.map_or(backoff, |it| it.clamp(FIRST_BACKOFF, MAX_RETRY_AFTER)))
                }
            };
            tracing::warn!(target: "outbound", host = self.host(), cause, will_retry = delay.is_some(), "a notice was not delivered");
            let Some(delay) = delay else {
                break;
            };
            sleep(delay).await;
            backoff = (backoff * 2).min(MAX_BACKOFF);
        }
        sitrep
            .notifications
            .record_failure(sitrep.clock(), event, self.host(), cause)
            .await?;
        Ok(true)
    }
}
