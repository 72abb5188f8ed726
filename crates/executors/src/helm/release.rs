//! Reads one release through Helm.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use serde_json::Value;

use super::cli::HelmCli;
use super::history::{History, Record};
use crate::error::ExecutorError;
use crate::kubernetes::manager::Manager;
use crate::kubernetes::mask::Secrets;
use crate::versions::image_tag_in_values;

const MAX_REVISIONS: &str = "--max=20";

pub struct Release {
    pub cli: HelmCli,
    pub name: String,
    /// The image tag of each listed revision, by its id. A revision never changes, and each read starts a process.
    image_tags: Mutex<HashMap<String, Option<String>>>,
}

impl Release {
    pub fn new(cli: HelmCli, name: &str) -> Release {
        Release {
            cli,
            name: name.to_owned(),
            image_tags: Mutex::default(),
        }
    }

    pub async fn newest(&self) -> Result<Record, ExecutorError> {
        let newest = self.records("--max=1").await?.pop();
        newest.ok_or_else(|| self.no_revisions())
    }

    pub async fn history(&self, service: &str) -> Result<History, ExecutorError> {
        let mut records = self.records(MAX_REVISIONS).await?;
        let known = self
            .image_tags
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        let mut listed = HashMap::new();
        for record in &mut records {
            record.image_tag = match known.get(&record.id()) {
                Some(tag) => tag.clone(),
                None => {
                    let values = self.get("values", record.revision).await?;
                    image_tag_in_values(&values, service).map(|(_, tag)| tag)
                }
            };
            listed.insert(record.id(), record.image_tag.clone());
        }
        *self
            .image_tags
            .lock()
            .unwrap_or_else(PoisonError::into_inner) = listed;
        History::new(&records).ok_or_else(|| self.no_revisions())
    }

    pub async fn metadata(&self, revision: u64) -> Result<Value, ExecutorError> {
        self.get("metadata", revision).await
    }

    /// Returns what a message about a rollback must not quote: the values of every revision that Helm still has.
    pub async fn secrets(&self) -> Result<Secrets, ExecutorError> {
        let mut values = Vec::new();
        for record in self.records(MAX_REVISIONS).await? {
            values.push(self.get("values", record.revision).await?);
        }
        Ok(Secrets::of_all_strings(&values))
    }

    /// Returns the HelmRelease that deployed the newest revision, if Flux did. It labels every object of the manifest.
    pub async fn manager(&self) -> Result<Option<Manager>, ExecutorError> {
        let manifest = self.cli.read(&["get", "manifest", &self.name]).await?;
        Ok(Manager::helm_release(|key| {
            let value = manifest
                .lines()
                .find_map(|line| line.trim().strip_prefix(key)?.strip_prefix(": "))?;
            Some(value.trim_matches(['"', '\'']))
        }))
    }

    async fn records(&self, max: &str) -> Result<Vec<Record>, ExecutorError> {
        let mut records: Vec<Record> = self.cli.read_json(&["history", &self.name, max]).await?;
        records.sort_by_key(|record| record.revision);
        Ok(records)
    }

    async fn get(&self, part: &str, revision: u64) -> Result<Value, ExecutorError> {
        let revision = format!("--revision={revision}");
        self.cli
            .read_json(&["get", part, &self.name, &revision])
            .await
    }

    fn no_revisions(&self) -> ExecutorError {
        ExecutorError::new(format!("The Helm release {} has no revisions", self.name))
    }
}
