//! Following a cluster for as long as the server runs.

use std::collections::BTreeMap;
use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use sitrep_executors::{ClusterSettings, ClusterWatch, WatchEvent};
use sitrep_model::{Clock, ClusterObject, ClusterUpdate, ObjectScope, Problem, Result};
use sitrep_otlp::kubernetes::read_object;
use tokio::time::{Instant, sleep};

use super::service::Clusters;

/// Changes are gathered for this long, so that a rollout of many pods is a few writes.
const WRITE_INTERVAL: Duration = Duration::from_secs(1);
/// A watch of a quiet cluster looks like one that is cut off, so the cluster is asked this often.
const PROBE_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Default)]
struct Progress {
    /// The listings that are under way.
    listings: BTreeMap<ObjectScope, Vec<ClusterObject>>,
    /// The last problem of each scope, so that it is logged once.
    problems: BTreeMap<ObjectScope, String>,
    update: ClusterUpdate,
}

impl Clusters {
    /// Stores every change in a cluster. It returns only with an error: when the cluster or the store cannot be reached.
    pub async fn follow(
        &self,
        settings: &ClusterSettings,
        clock: impl Fn() -> Clock,
    ) -> Result<()> {
        let source = settings.name();
        let unreachable =
            |cause: String| Problem::unavailable(format!("Kubernetes ({source}): {cause}"));
        let watch = ClusterWatch::connect(settings).await;
        let watch = watch.map_err(|cause| unreachable(cause.to_string()))?;
        let mut events = pin!(watch.events());
        let mut progress = Progress::default();
        let mut next_probe = Instant::now();
        loop {
            let is_probed = Instant::now() >= next_probe;
            if is_probed {
                watch.probe().await.map_err(unreachable)?;
                next_probe = Instant::now() + PROBE_INTERVAL;
            }
            let mut round = pin!(events.as_mut().take_until(sleep(WRITE_INTERVAL)));
            while let Some((scope, event)) = round.next().await {
                self.take(&mut progress, scope, event);
            }
            let Clock {
                data_time,
                wall_time,
            } = clock();
            let update = std::mem::take(&mut progress.update);
            if is_probed || update != ClusterUpdate::default() {
                let update = ClusterUpdate {
                    source: source.clone(),
                    environment: settings.environment.clone().unwrap_or_default(),
                    time: data_time,
                    ..update
                };
                self.apply(wall_time, update).await?;
            }
        }
    }

    fn take(&self, progress: &mut Progress, scope: ObjectScope, event: WatchEvent) {
        let Progress {
            listings,
            problems,
            update,
        } = progress;
        match event {
            WatchEvent::ListingBegan => drop(listings.insert(scope, Vec::new())),
            WatchEvent::Listed(object) => {
                let listing = listings.entry(scope).or_default();
                listing.extend(read_object(&object, &self.masks));
            }
            WatchEvent::ListingEnded => {
                problems.remove(&scope);
                update
                    .objects
                    .extend(listings.remove(&scope).unwrap_or_default());
                update.listed.push(scope);
            }
            WatchEvent::Changed(object) => update.objects.extend(read_object(&object, &self.masks)),
            WatchEvent::Deleted(uid) => update.deleted.push(uid),
            WatchEvent::Failed(problem) => {
                if problems.get(&scope) != Some(&problem) {
                    tracing::warn!(target: "background", kind = scope.kind, problem, "a Kubernetes watch failed");
                    problems.insert(scope, problem);
                }
            }
        }
    }
}
