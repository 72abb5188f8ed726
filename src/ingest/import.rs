//! Importing a file: one thread reads and decodes while others store.

use std::io::Read;
use std::ops::ControlFlow;
use std::pin::pin;

use futures::{StreamExt, stream};
use sitrep_model::{Problem, Result, Time};
use sitrep_otlp::files::{self, Piece, Verdict};
use sitrep_otlp::kubernetes::Snapshot;
use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_blocking;

use super::service::{Ingest, Stored};

/// Each is a decoded piece in memory. With two, one is compressed while the other is written.
const STORED_AT_ONCE: usize = 2;
/// JSON is read by recursion, whose frames are large in a debug build.
const READER_STACK_BYTES: usize = 16 << 20;

impl Ingest {
    /// Stores a file, and adds what it brings to `total`, also when the store fails on the way. Call
    /// [`Ingest::finish_import`] after the last file.
    ///
    /// Each piece is committed by itself, and one that was stored before is skipped, so a file can be run again.
    pub async fn import(
        &self,
        arrival: Time,
        file: impl Read + Send + 'static,
        total: &mut Stored,
    ) -> Result<Verdict> {
        let (piece_sender, mut pieces) = mpsc::channel(1);
        let (verdict_sender, verdict) = oneshot::channel();
        let masks = self.masks.clone();
        let read = move || {
            let mut snapshot = Snapshot::default();
            let take = |piece| match piece {
                Piece::Telemetry(export) => piece_sender
                    .blocking_send(export)
                    .map_or(ControlFlow::Break(()), ControlFlow::Continue),
                Piece::Object { object, is_listed } => {
                    snapshot.add(&object, is_listed, &masks);
                    ControlFlow::Continue(())
                }
            };
            let verdict = files::read(file, take);
            drop(verdict_sender.send((verdict, snapshot)));
        };
        // The runtime waits for its own threads at exit, and a silent stdin would block one for ever.
        std::thread::Builder::new()
            .stack_size(READER_STACK_BYTES)
            .spawn(read)
            .map_err(|cause| Problem::unavailable(&cause).with_source(cause))?;
        let pieces = stream::poll_fn(|context| pieces.poll_recv(context));
        let mut outcomes = pin!(
            pieces
                .map(|piece| self.store_document(arrival, piece))
                .buffer_unordered(STORED_AT_ONCE)
        );
        while let Some(stored) = outcomes.next().await {
            total.absorb(stored?);
        }
        let (verdict, snapshot) = verdict
            .await
            .map_err(|_| Problem::internal("the file's reader stopped without a result"))?;
        if snapshot.left_out > 0 {
            let reason = "Kubernetes objects of kinds that Sitrep does not keep";
            total.rejected.leave_out(reason, snapshot.left_out);
        }
        if let Some(mut update) = snapshot.finish(arrival) {
            // What a damaged file lacks may well exist.
            if !matches!(verdict, Verdict::Telemetry { fault_count: 0, .. }) {
                update.listed.clear();
            }
            total.absorb(self.store_objects(arrival, update).await?);
        }
        Ok(verdict)
    }

    /// Records the versions, the flag flips and the changes of model that the files showed, and compacts the store. Files come in any order, and only some of
    /// them could show a rollback that never happened.
    pub async fn finish_import(&self, arrival: Time, total: &Stored) -> Result<()> {
        self.versions.record(&total.services).await?;
        self.flags.record_flips(arrival).await?;
        self.models.record_changes(arrival).await?;
        self.store.compact_metrics().await?;
        self.store.compact().await?;
        let store = self.store.clone();
        spawn_blocking(move || store.sync())
            .await
            .map_err(Problem::internal)?
    }
}
