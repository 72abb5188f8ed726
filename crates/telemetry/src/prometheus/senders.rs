//! Finds out what a service's series are like: which processes sent them, and which labels they have.

use sitrep_model::{Attributes, MINUTE, Metric, Result, ServiceId, Window};

use super::client::Prometheus;
use super::exports::Exports;
use super::identity::{TARGET_INFO, describes, target_of};
use super::operations::count_names;
use super::promql::SeriesSet;
use super::selection::masked;
use crate::endpoint::CachePolicy;
use crate::query::{RECORDS_SAMPLED, SeriesQuery, step_for};
use crate::source::SenderSeen;

pub async fn senders(
    source: &Prometheus,
    service: &[ServiceId],
    window: Window,
) -> Result<Vec<SenderSeen>> {
    let catalogue = source.catalogue(service).await?;
    let mut preferred = [TARGET_INFO, "up"].into_iter();
    let found = preferred.find_map(|name| catalogue.names.get_key_value(name));
    let Some((name, selectors)) = found.or(catalogue.names.first_key_value()) else {
        return Ok(Vec::new());
    };
    let minutes = window.aligned(MINUTE);
    let query = SeriesQuery::new(service, &Metric::RequestRate, minutes, minutes.to);
    let mut seen = Vec::new();
    for selector in selectors {
        let series = (name.as_str(), selector.as_str());
        let exports = Exports::read(source, query, &catalogue, series, step_for(minutes)).await?;
        for sender in exports.senders.values() {
            let mut newest_first = sender.newest.iter().rev();
            let Some((at, last_seen)) = newest_first.find(|(_, it)| window.contains(**it)) else {
                continue;
            };
            seen.extend(sender.wanted_at(*at).map(|wanted| SenderSeen {
                attributes: wanted.resource.clone(),
                last_seen: *last_seen,
            }));
        }
    }
    Ok(seen)
}

/// Returns the labels of some of the series behind a metric, each with those of its `target_info`.
pub async fn stream_attributes(
    source: &Prometheus,
    query: SeriesQuery<'_>,
) -> Result<Vec<Attributes>> {
    let catalogue = source.catalogue(query.service).await?;
    let names = match query.metric {
        Metric::Ingested(name) => vec![name.clone(), format!("{name}_count")],
        derived => count_names(&catalogue, derived),
    };
    let window = query.window;
    let some_of = |series: &SeriesSet| {
        let last = series.over("last_over_time", window.length());
        format!("topk({RECORDS_SAMPLED}, {last})")
    };
    let infos = some_of(&catalogue.info);
    let infos = source.query(&infos, window.to, CachePolicy::Long).await?;
    let mut all = Vec::new();
    for name in &names {
        for selector in catalogue.names.get(name).into_iter().flatten() {
            let series = some_of(&SeriesSet::named(name).and(&SeriesSet::matching(selector)));
            let found = source.query(&series, window.to, CachePolicy::Long).await?;
            for own in found.into_keys() {
                let mut own_infos = infos.keys().filter(|it| target_of(it) == target_of(&own));
                let info = own_infos.find(|info| describes(info, &own));
                let identity = source.labels.identify(&own, info);
                if identity.is_some_and(|it| query.service.contains(&it.service)) {
                    let mut labels = info.cloned().unwrap_or_default();
                    labels.extend(own);
                    labels.remove("__name__");
                    all.push(masked(&source.masks, &labels).into_iter().collect());
                }
            }
        }
    }
    Ok(all)
}
