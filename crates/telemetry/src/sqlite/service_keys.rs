//! The key under which a service's records are stored. In the store, it stands wherever a service's name would.

use std::sync::Arc;

use sitrep_model::{Resource, ServiceId};
use sitrep_otlp::conventions::service_id;

use crate::directory::Directory;

/// ASCII's unit separator.
const SEPARATOR: char = '\u{1f}';

/// Joins the name, the namespace and the environment. A service that states only its name is stored under that.
pub fn key_of(id: &ServiceId) -> String {
    let parts = [&id.name, &id.namespace, &id.environment].map(|part| part.replace(SEPARATOR, " "));
    let joined = parts.join(&SEPARATOR.to_string());
    joined.trim_end_matches(SEPARATOR).to_owned()
}

pub fn id_of(key: &str) -> ServiceId {
    let mut parts = key.split(SEPARATOR);
    let mut next = || parts.next().unwrap_or_default().to_owned();
    ServiceId {
        name: next(),
        namespace: next(),
        environment: next(),
    }
}

pub fn keys_of(ids: &[ServiceId]) -> Vec<String> {
    ids.iter().map(key_of).collect()
}

/// Returns the identity of a resource as it was sent.
pub fn sent_id(resource: &Resource) -> ServiceId {
    ServiceId {
        name: resource.service.clone(),
        ..service_id(&resource.attributes)
    }
}

/// Selects the stored services that a search is for: one service, or all of an environment.
#[derive(Clone)]
pub struct ServiceFilter {
    pub directory: Arc<Directory>,
    /// `None` stands for the whole environment.
    keys: Option<Vec<String>>,
}

impl ServiceFilter {
    pub fn new(directory: &Directory, service: Option<&str>) -> ServiceFilter {
        ServiceFilter {
            keys: service.map(|name| keys_of(directory.ids_of(name))),
            directory: Arc::new(directory.clone()),
        }
    }

    /// Returns the service's keys, if the filter is for one service.
    pub fn keys(&self) -> Option<&[String]> {
        self.keys.as_deref()
    }

    pub fn is_in_environment(&self, key: &str) -> bool {
        let environment = key.split(SEPARATOR).nth(2).unwrap_or_default();
        self.directory.environment.includes(environment)
    }

    pub fn is_named_service(&self, key: &str) -> bool {
        self.keys.iter().flatten().any(|wanted| wanted == key)
    }

    pub fn matches(&self, key: &str) -> bool {
        match self.keys {
            Some(_) => self.is_named_service(key),
            None => self.is_in_environment(key),
        }
    }

    pub fn name_of(&self, key: &str) -> String {
        self.directory.name_of(&id_of(key))
    }
}
