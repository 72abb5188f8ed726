//! Decoding, normalising and storing one payload.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

use sitrep_model::{
    ClusterUpdate, NANOSECOND, Problem, Rejected, Result, ServiceId, Signal, Time, TimeDelta,
    Window,
};
use sitrep_otlp::kubernetes::take_updates;
use sitrep_otlp::wire::Export;
use sitrep_otlp::{Encoding, Intake, Masks, Payload, normalise};
use sitrep_telemetry::{SourceStatus, SqliteStore, VersionSeen, Written};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::spawn_blocking;

use super::flags::{FlagTracker, evaluations_in};
use super::lateness::Lateness;
use super::models::{ModelTracker, uses_in};
use super::versions::VersionTracker;
use crate::allocator::ReleaseOnDrop;
use crate::changes::Changes;
use crate::clusters::Clusters;
use crate::gate::Approvals;
use crate::priority::ApprovalPriority;
use crate::telemetry::Telemetry;

const RETRY_WINDOW: TimeDelta = TimeDelta::minutes(10);
/// The items of a body of up to this size are counted in less time than it takes to hand it to another thread.
const COUNTED_IN_PLACE: usize = 64 << 10;
/// The memory for all the payloads that are being decoded and stored. One that needs more is stored in pieces.
const DECODING_MEMORY: usize = 128 << 20;
const PIECE_MEMORY: usize = 16 << 20;

/// What one payload brought, or the sum of several.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stored {
    pub spans: usize,
    pub logs: usize,
    pub points: usize,
    /// Kubernetes objects that were new or had changed.
    pub objects: usize,
    /// Records that were skipped because they had been stored before.
    pub repeated: usize,
    pub rejected: Rejected,
    pub services: BTreeSet<ServiceId>,
    pub dates: Option<Window>,
}

impl Stored {
    pub fn absorb(&mut self, other: Stored) {
        self.spans += other.spans;
        self.logs += other.logs;
        self.points += other.points;
        self.objects += other.objects;
        self.repeated += other.repeated;
        self.rejected.absorb(&other.rejected);
        self.services.extend(other.services);
        self.dates = self
            .dates
            .into_iter()
            .chain(other.dates)
            .reduce(Window::union);
    }

    fn rejection_reasons(&self) -> usize {
        self.rejected.left_out.len() + self.rejected.capped.len()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Input {
    /// A request, or one of the pieces of a large one, which are numbered from 0.
    Sender {
        piece: u32,
    },
    File,
}

pub struct Ingest {
    pub(super) store: SqliteStore,
    pub(super) versions: VersionTracker,
    pub(super) flags: FlagTracker,
    pub(super) models: ModelTracker,
    pub(crate) lateness: Arc<Lateness>,
    telemetry: Arc<Telemetry>,
    pub(super) masks: Arc<Masks>,
    pub(super) clusters: Arc<Clusters>,
    priority: ApprovalPriority,
    /// One permit for each byte of [`DECODING_MEMORY`].
    decoding: Arc<Semaphore>,
    totals: Mutex<Stored>,
}

fn write(store: &SqliteStore, intake: Intake, arrival: Time) -> Result<(Stored, Vec<VersionSeen>)> {
    let Intake {
        batch,
        points,
        mut rejected,
    } = intake;
    let sent_spans = batch.spans.len();
    let logs = batch.logs.len();
    let mut over_limits = Rejected::default();
    let Written {
        is_new,
        new_spans,
        new_logs,
        versions,
    } = store.write(batch, arrival, &mut over_limits)?;
    rejected.absorb(&over_limits);
    let counts = if is_new {
        // The store leaves out only metric points.
        let points = points.saturating_sub(over_limits.total());
        Stored {
            spans: new_spans,
            logs: new_logs,
            points,
            repeated: sent_spans - new_spans + logs - new_logs,
            ..Stored::default()
        }
    } else {
        Stored {
            repeated: sent_spans + logs + points,
            ..Stored::default()
        }
    };
    let services = versions.iter().map(|seen| seen.service.clone()).collect();
    let dates = versions
        .iter()
        .map(|seen| Window {
            from: seen.first_seen,
            to: seen.last_seen + NANOSECOND,
        })
        .reduce(Window::union);
    Ok((
        Stored {
            rejected,
            services,
            dates,
            ..counts
        },
        versions,
    ))
}

impl Ingest {
    pub(crate) fn new(
        store: SqliteStore,
        masks: Arc<Masks>,
        priority: ApprovalPriority,
        telemetry: Arc<Telemetry>,
        changes: Arc<Changes>,
        clusters: Arc<Clusters>,
        approvals: Arc<Approvals>,
    ) -> Ingest {
        Ingest {
            store,
            flags: FlagTracker::new(telemetry.clone(), changes.clone()),
            models: ModelTracker::new(telemetry.clone(), changes.clone(), approvals),
            versions: VersionTracker::new(telemetry.clone(), changes),
            lateness: Arc::default(),
            telemetry,
            masks,
            clusters,
            priority,
            decoding: Arc::new(Semaphore::new(DECODING_MEMORY)),
            totals: Mutex::default(),
        }
    }

    /// Stores the body of an OTLP request.
    pub async fn receive<B>(
        &self,
        arrival: Time,
        signal: Signal,
        encoding: Encoding,
        body: B,
    ) -> Result<Stored>
    where
        B: AsRef<[u8]> + Send + 'static,
    {
        let payload = if body.as_ref().len() <= COUNTED_IN_PLACE {
            Payload::new(signal, encoding, body)?
        } else {
            spawn_blocking(move || Payload::new(signal, encoding, body))
                .await
                .map_err(Problem::internal)??
        };
        if payload.memory_needed() <= DECODING_MEMORY {
            return self.store_payload(arrival, payload, 0).await;
        }
        let checking = self.reserve_memory(2 * PIECE_MEMORY).await?;
        let (sender, mut pieces) = mpsc::channel(1);
        let splitting = spawn_blocking(move || {
            let _release = ReleaseOnDrop;
            let pieces = payload.into_pieces(PIECE_MEMORY)?;
            drop(checking);
            pieces.try_for_each(&mut |piece| {
                sender.blocking_send(piece).map_err(Problem::unavailable)
            })
        });
        let mut stored = Stored::default();
        let mut number = 0;
        while let Some(piece) = pieces.recv().await {
            stored.absorb(self.store_payload(arrival, piece, number).await?);
            number += 1;
        }
        splitting.await.map_err(Problem::internal)??;
        Ok(stored)
    }

    async fn store_payload(
        &self,
        arrival: Time,
        payload: Payload<'static>,
        piece: u32,
    ) -> Result<Stored> {
        let permits = self.reserve_memory(payload.memory_needed()).await?;
        self.decode_and_store(arrival, Input::Sender { piece }, move || {
            let is_large = payload.memory_needed() > PIECE_MEMORY / 2;
            let release = if is_large { Some(ReleaseOnDrop) } else { None };
            Ok((payload.decode()?, (release, permits)))
        })
        .await
    }

    /// Waits for that much of the memory for decoding, or for all of it.
    async fn reserve_memory(&self, bytes: usize) -> Result<OwnedSemaphorePermit> {
        self.decoding
            .clone()
            .acquire_many_owned(bytes.min(DECODING_MEMORY) as u32)
            .await
            .map_err(Problem::internal)
    }

    /// Stores an export that is already decoded.
    pub async fn store(&self, arrival: Time, export: Export) -> Result<Stored> {
        self.decode_and_store(arrival, Input::Sender { piece: 0 }, move || {
            Ok((export, ()))
        })
        .await
    }

    /// Stores one document of a file. The caller records versions once all of its files are in.
    pub(super) async fn store_document(&self, arrival: Time, export: Export) -> Result<Stored> {
        self.decode_and_store(arrival, Input::File, move || Ok((export, ())))
            .await
    }

    /// `decode` returns the export, and a guard to hold for as long as the export is in memory.
    async fn decode_and_store<Guard>(
        &self,
        arrival: Time,
        input: Input,
        decode: impl FnOnce() -> Result<(Export, Guard)> + Send + 'static,
    ) -> Result<Stored> {
        self.store.apply_backpressure().await?;
        self.priority.yield_to_approvals().await;
        let store = self.store.clone();
        let masks = self.masks.clone();
        let lateness = self.lateness.clone();
        // One thread does it all, and so frees what it allocated.
        let work = move || {
            let (mut export, guard) = decode()?;
            let updates = take_updates(&mut export, arrival, &masks);
            let mut intake = normalise(export, arrival, &masks);
            if let Input::Sender { piece } = input {
                lateness.note(&intake.batch, arrival);
                // Two pieces of a request can be the same, and neither is a retry of the other.
                for (byte, salt) in intake.batch.fingerprint[4..]
                    .iter_mut()
                    .zip(piece.to_le_bytes())
                {
                    *byte ^= salt;
                }
            }
            if input != Input::File && intake.batch.record_times().any(|(_, time)| time == arrival)
            {
                // A payload without times of its own is a retry only if it comes soon after the first.
                let period = arrival.floor(RETRY_WINDOW).nanos().to_le_bytes();
                for (byte, salt) in intake.batch.fingerprint.iter_mut().rev().zip(period) {
                    *byte ^= salt;
                }
            }
            let evaluations = evaluations_in(&intake.batch);
            let model_uses = uses_in(&intake.batch);
            let written = write(&store, intake, arrival)?;
            drop(guard);
            if input != Input::File {
                // A repeat waits too, as the first try may not be on the disk yet.
                store.sync()?;
            }
            Result::<_>::Ok((written, updates, evaluations, model_uses))
        };
        let ((mut stored, versions), updates, evaluations, model_uses) =
            spawn_blocking(work).await.map_err(Problem::internal)??;
        for update in updates {
            stored.absorb(self.store_objects(arrival, update).await?);
        }
        self.add_to_totals(&stored);
        if !evaluations.is_empty() && stored.spans + stored.logs > 0 {
            let is_full = self.flags.count(evaluations);
            if is_full || input != Input::File {
                Box::pin(self.flags.record_flips(arrival)).await?;
            }
        }
        if !model_uses.is_empty() && stored.spans > 0 {
            let is_full = self.models.count(model_uses);
            if is_full || input != Input::File {
                Box::pin(self.models.record_changes(arrival)).await?;
            }
        }
        if input != Input::File {
            // This also runs after a repeat, as the first try may have ended between the two stores.
            self.versions.observe(versions).await?;
        }
        Ok(stored)
    }

    pub(super) async fn store_objects(
        &self,
        arrival: Time,
        update: ClusterUpdate,
    ) -> Result<Stored> {
        let sent = update.objects.len();
        let dates = Window::ending(update.time + NANOSECOND, NANOSECOND);
        // Boxed, as recording a change makes a large future, and most payloads have no object.
        let objects = Box::pin(self.clusters.apply(arrival, update)).await?;
        Ok(Stored {
            objects,
            repeated: sent - objects,
            dates: Some(dates),
            ..Stored::default()
        })
    }

    /// Adds to the process's totals, and logs each new reason for not storing something as it was sent.
    fn add_to_totals(&self, stored: &Stored) {
        let mut totals = self.totals.lock().unwrap_or_else(PoisonError::into_inner);
        let known_reasons = totals.rejection_reasons();
        totals.absorb(Stored {
            services: BTreeSet::new(),
            ..stored.clone()
        });
        if totals.rejection_reasons() > known_reasons {
            let services: Vec<&String> =
                stored.services.iter().take(5).map(|id| &id.name).collect();
            tracing::warn!(target: "intake", ?services, "{}", stored.rejected);
        }
    }

    /// Returns all that this process has taken in.
    pub fn totals(&self) -> Stored {
        self.totals
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    /// Learns which remote sources answer and what they hold, and records the deployments that this shows.
    pub async fn poll_sources(&self, now: Time) -> Result<Vec<SourceStatus>> {
        let statuses = self.telemetry.poll(now).await;
        // While one source is missing, a version that only it knows would look new.
        if statuses.iter().all(|source| source.found.is_ok()) {
            let services = statuses
                .iter()
                .flat_map(|source| &source.found)
                .flat_map(|(_, services)| services);
            self.versions.record(&services.cloned().collect()).await?;
        }
        Ok(statuses)
    }

    /// Forgets which versions and models have been seen, after the deployments were erased.
    pub(crate) fn clear_version_cache(&self) {
        self.versions.clear();
        self.models.clear();
    }
}
