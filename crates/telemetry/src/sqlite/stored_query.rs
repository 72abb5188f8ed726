//! A query for a series, in the store's own terms.

use sitrep_model::{Time, Window};

use super::{NAME, service_keys};
use crate::query::{Quantity, SeriesQuery};
use crate::selection::Selection;
use crate::series_builder::{SeriesBuilder, Statistic};
use crate::standard;

/// It owns its parts, as it goes to another thread.
pub struct StoredQuery {
    /// The keys of the service.
    pub services: Vec<String>,
    pub version: Option<String>,
    pub window: Window,
    pub now: Time,
    /// That of a derived metric.
    pub statistic: Statistic,
    pub selection: Selection,
    pub all_spans: bool,
    pub quantity: Quantity,
}

impl From<SeriesQuery<'_>> for StoredQuery {
    fn from(query: SeriesQuery) -> StoredQuery {
        let (_, statistic) = standard::definition(query.metric);
        StoredQuery {
            services: service_keys::keys_of(query.service),
            version: query.version.map(str::to_owned),
            window: query.window,
            now: query.now,
            statistic,
            selection: query.selection.clone(),
            all_spans: query.all_spans,
            quantity: query.quantity,
        }
    }
}

impl StoredQuery {
    /// Checks whether the query takes in what this version sent.
    pub fn wants(&self, version: Option<&str>) -> bool {
        self.version.is_none() || self.version.as_deref() == version
    }

    pub fn builder(&self) -> SeriesBuilder {
        SeriesBuilder::new(NAME, self.window, self.now)
    }
}
