//! Tasks that follow the event log and the incidents.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use sitrep_core::Sitrep;
use sitrep_core::investigator::Investigator;
use sitrep_core::notify::Briefer;
use sitrep_model::{Actor, EventBody, Result, Severity};
use tokio::sync::watch;

use super::supervisor::RETRY_DELAY;
use super::task::Task;
use crate::notices::NoticeTarget;

const EVENT_POLL_INTERVAL: Duration = Duration::from_secs(1);
const MEMORY_INTERVAL: Duration = Duration::from_secs(1);
const BRIEF_POLL_INTERVAL: Duration = Duration::from_secs(1);
const DRAFT_INTERVAL: Duration = Duration::from_secs(60);
const SIGNATURE_INTERVAL: Duration = Duration::from_secs(2);
/// Nobody waits for a signature, so deriving them takes at most a fifth of the time.
const SIGNATURE_REST_FACTOR: u32 = 4;
const NOTICE_BATCH_SIZE: u32 = 200;

/// Wakes listeners for the events that commands beside the server have written, and removes idle agents from presence.
#[derive(Clone)]
pub struct PollEventsAndPresence {
    sitrep: Arc<Sitrep>,
    last_seq: i64,
}

impl PollEventsAndPresence {
    pub fn new(sitrep: Arc<Sitrep>) -> PollEventsAndPresence {
        PollEventsAndPresence {
            sitrep,
            last_seq: 0,
        }
    }
}

impl Task for PollEventsAndPresence {
    async fn step(&mut self) -> Result<Duration> {
        let sitrep = &self.sitrep;
        sitrep.presence.forget_idle_agents(sitrep.clock().wall_time);
        let last_seq = sitrep.events.last_seq().await?;
        if last_seq != self.last_seq {
            self.last_seq = last_seq;
            sitrep.events.wake_subscribers();
        }
        Ok(EVENT_POLL_INTERVAL)
    }
}

/// Writes the memory of resolved incidents. That adds no event to the log, so it tells the pages to reload.
#[derive(Clone)]
pub struct RememberIncidents {
    sitrep: Arc<Sitrep>,
    reload_pages: watch::Sender<u64>,
}

impl RememberIncidents {
    pub fn new(sitrep: Arc<Sitrep>, reload_pages: watch::Sender<u64>) -> RememberIncidents {
        RememberIncidents {
            sitrep,
            reload_pages,
        }
    }
}

impl Task for RememberIncidents {
    async fn step(&mut self) -> Result<Duration> {
        let has_written = self
            .sitrep
            .memories
            .remember_resolved(self.sitrep.clock().data_time)
            .await?;
        if has_written {
            self.reload_pages.send_modify(|count| *count += 1);
        }
        Ok(MEMORY_INTERVAL)
    }
}

/// Derives the signatures of incidents, one at a time. That adds no event to the log, so it tells the pages to reload.
#[derive(Clone)]
pub struct DeriveSignatures {
    pub sitrep: Arc<Sitrep>,
    pub reload_pages: watch::Sender<u64>,
}

impl Task for DeriveSignatures {
    async fn step(&mut self) -> Result<Duration> {
        let started = Instant::now();
        let now = self.sitrep.clock().data_time;
        if self.sitrep.signatures.follow_next(now).await? {
            self.reload_pages.send_modify(|count| *count += 1);
        }
        Ok(SIGNATURE_INTERVAL.max(SIGNATURE_REST_FACTOR * started.elapsed()))
    }
}

/// Writes the last draft of each report whose incident has ended.
#[derive(Clone)]
pub struct FinishDrafts(pub Arc<Sitrep>);

impl Task for FinishDrafts {
    async fn step(&mut self) -> Result<Duration> {
        self.0.reports.finish_drafts(self.0.clock()).await?;
        Ok(DRAFT_INTERVAL)
    }
}

/// Computes the briefs of ongoing incidents, for the targets that want them.
#[derive(Clone)]
pub struct BriefIncidents {
    sitrep: Arc<Sitrep>,
    briefer: Briefer,
}

impl BriefIncidents {
    pub fn new(sitrep: Arc<Sitrep>) -> BriefIncidents {
        BriefIncidents {
            briefer: Briefer::new(
                sitrep.briefs.clone(),
                sitrep.events.clone(),
                sitrep.incidents.clone(),
            ),
            sitrep,
        }
    }
}

impl Task for BriefIncidents {
    async fn step(&mut self) -> Result<Duration> {
        let started = Instant::now();
        // It rests for as long as it worked, so that a storm leaves room for the people at the pages.
        if self.briefer.step(self.sitrep.clock()).await? {
            return Ok(started.elapsed());
        }
        Ok(BRIEF_POLL_INTERVAL)
    }
}

/// Starts the investigator on each incident that an alert opens with one of these severities, or raises to one.
#[derive(Clone)]
pub struct InvestigateAlerts {
    pub sitrep: Arc<Sitrep>,
    pub investigator: Arc<Investigator>,
    pub severities: Vec<Severity>,
    /// The last event that was handled. It is shared, so that the task repeats nothing if it is started again.
    pub cursor: Arc<AtomicI64>,
}

impl Task for InvestigateAlerts {
    async fn step(&mut self) -> Result<Duration> {
        let after = self.cursor.load(Ordering::Relaxed);
        for event in self.sitrep.events.after(after, NOTICE_BATCH_SIZE).await? {
            self.cursor.store(event.seq, Ordering::Relaxed);
            let (Some(id), Actor::Sitrep) = (&event.incident_id, &event.actor) else {
                continue;
            };
            let is_new = match &event.body {
                EventBody::IncidentOpened => true,
                EventBody::SeverityRaised { from, .. } => !self.severities.contains(from),
                EventBody::IncidentMerged { .. } => {
                    self.investigator.abandon(id).await;
                    false
                }
                _ => false,
            };
            if !is_new {
                continue;
            }
            let incident = self.sitrep.incidents.get(id).await?;
            if !incident.is_resolved() && self.severities.contains(&incident.severity) {
                self.investigator.start_unattended(id);
            }
        }
        Ok(EVENT_POLL_INTERVAL)
    }
}

/// Follows the event log for one webhook, so that one which is down holds up neither the gate nor another.
#[derive(Clone)]
pub struct DeliverNotices {
    sitrep: Arc<Sitrep>,
    target: NoticeTarget,
    /// The last event that was handled. At the start and after an error, it is read from the store.
    cursor: Option<i64>,
}

impl DeliverNotices {
    pub fn new(sitrep: Arc<Sitrep>, target: NoticeTarget) -> DeliverNotices {
        DeliverNotices {
            sitrep,
            target,
            cursor: None,
        }
    }
}

impl Task for DeliverNotices {
    async fn step(&mut self) -> Result<Duration> {
        let DeliverNotices {
            sitrep,
            target,
            cursor,
        } = self;
        // Before the read, so that no event can fall between the read and the wait.
        let mut changes = sitrep.events.subscribe();
        let after = match cursor.take() {
            Some(seq) => seq,
            None => target.cursor(sitrep).await?,
        };
        let events = sitrep.events.after(after, NOTICE_BATCH_SIZE).await?;
        for event in &events {
            // The cursor is also saved now and then without a notice, so that a start never has far to read.
            if target.deliver(sitrep, event).await? || event.seq % i64::from(NOTICE_BATCH_SIZE) == 0
            {
                target.save_cursor(sitrep, event.seq).await?;
            }
        }
        *cursor = Some(events.last().map_or(after, |event| event.seq));
        if events.is_empty() && changes.changed().await.is_err() {
            return Ok(RETRY_DELAY);
        }
        Ok(Duration::ZERO)
    }
}
