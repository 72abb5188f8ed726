//! Counts the failing requests whose failure starts in one service.

use std::collections::BTreeSet;

use sitrep_model::{Share, TraceId};

use crate::profile::{Profile, Routes, Traces};

/// Of the sampled requests to `affected` that failed, counts those whose failure starts in `service` or in a database
/// or queue that it calls. A failure under the version `spared` does not count, as the rollback keeps that one.
pub fn failures_starting_in(
    sample: &Traces,
    affected: &str,
    service: &str,
    spared: Option<&str>,
) -> Share {
    let profile = Profile::of(sample, &Routes::learn([sample]));
    let origins = profile.services.get(service);
    let starts_there: BTreeSet<TraceId> = origins
        .into_iter()
        .flat_map(|own| &own.failure_origins)
        .filter(|origin| spared.is_none() || origin.span.resource.version.as_deref() != spared)
        .map(|origin| origin.span.trace_id)
        .collect();
    let mut share = Share::default();
    for request in profile.requests(affected).iter().filter(|it| it.failed) {
        share.count(starts_there.contains(&request.trace_id));
    }
    share
}
