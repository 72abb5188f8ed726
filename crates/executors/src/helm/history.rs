//! A release's revisions, as `helm history` lists them.

use serde::Deserialize;
use sitrep_model::{DeploymentState, Target, Time, Window};

use crate::versions::VersionNames;

#[derive(Clone, Deserialize)]
pub struct Record {
    pub revision: u64,
    updated: Time,
    pub status: String,
    /// The chart's name and version.
    chart: String,
    #[serde(default)]
    app_version: String,
    /// It can quote values, so it is never shown as it is.
    #[serde(default)]
    pub description: String,
    /// The service's image tag, if the revision's values set one.
    #[serde(skip)]
    pub image_tag: Option<String>,
}

impl Record {
    /// Identifies the revision. Its number alone would not do, as a release that is installed again starts from one.
    pub fn id(&self) -> String {
        format!("{}@{}", self.revision, self.updated.nanos())
    }

    /// Returns the number in an [`id`](Record::id).
    pub fn revision_in(id: &str) -> Option<u64> {
        id.split_once('@')?.0.parse().ok()
    }

    pub fn is_pending(&self) -> bool {
        self.status.starts_with("pending") || self.status == "uninstalling"
    }

    /// Checks whether this is a rollback to `revision`, as far as can be told: a failure replaces the description.
    pub fn may_be_rollback_to(&self, revision: u64) -> bool {
        let is_failed_rollback =
            self.status == "failed" && !self.description.starts_with("Upgrade");
        self.rolled_back_to() == Some(revision) || is_failed_rollback
    }

    /// Returns the revision that this one went back to, if it is a rollback.
    fn rolled_back_to(&self) -> Option<u64> {
        self.description.strip_prefix("Rollback to ")?.parse().ok()
    }

    fn version(&self) -> String {
        match &self.image_tag {
            Some(tag) => tag.clone(),
            None if self.app_version.is_empty() => self.chart.clone(),
            None => self.app_version.clone(),
        }
    }
}

pub struct History {
    /// The newest revision. One that failed can still have changed the cluster.
    pub live: Record,
    /// The revisions that can be rolled back to, newest first, each with its number.
    earlier: Vec<(u64, Target)>,
}

impl History {
    /// Reads `records`, which are oldest first. Returns `None` if there are none.
    pub fn new(records: &[Record]) -> Option<History> {
        let live = records.last()?.clone();
        let mut names = VersionNames::new(&live.version());
        let mut seen = vec![origin(&live, records)];
        let mut earlier = Vec::new();
        for pair in records.windows(2).rev() {
            let record = &pair[0];
            let origin = origin(record, records);
            let has_run = matches!(record.status.as_str(), "deployed" | "superseded");
            if !has_run || seen.contains(&origin) {
                continue;
            }
            seen.push(origin);
            let target = Target {
                version: names.next(record.version(), record.revision),
                detail: format!("Revision {}: chart {}", record.revision, record.chart),
                last_run: Some(Window {
                    from: record.updated,
                    to: pair[1].updated,
                }),
            };
            earlier.push((record.revision, target));
        }
        Some(History { live, earlier })
    }

    pub fn state(&self) -> DeploymentState {
        let warning =
            "The whole release goes back, with its values and its Secrets. Its rollback hooks run.";
        DeploymentState {
            version: self.live.version(),
            id: self.live.id(),
            label: format!("Helm revision {}", self.live.revision),
            targets: self.earlier.iter().map(|(_, it)| it.clone()).collect(),
            warnings: vec![warning.to_owned()],
        }
    }

    pub fn revision_of(&self, version: &str) -> Option<u64> {
        let (revision, _) = self.earlier.iter().find(|(_, it)| it.version == version)?;
        Some(*revision)
    }
}

/// Returns the revision whose chart and values a record has, by following rollbacks.
fn origin(record: &Record, records: &[Record]) -> u64 {
    let mut origin = record.revision;
    for record in records.iter().rev() {
        if record.revision == origin {
            origin = record.rolled_back_to().unwrap_or(origin);
        }
    }
    origin
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_target_has_run_and_is_no_copy_of_a_newer_revision() {
        let revisions = [
            ("1.0", "superseded", "Install complete"),
            ("2.0", "superseded", "Upgrade complete"),
            ("2.0", "superseded", "Upgrade complete"),
            ("3.0", "failed", "Upgrade failed"),
            ("1.0", "deployed", "Rollback to 1"),
        ];
        let mut records = Vec::new();
        for (revision, (version, status, description)) in (1..).zip(revisions) {
            let record = json!({
                "revision": revision, "updated": format!("2026-03-12T1{revision}:00:00.5+01:00"), "status": status,
                "chart": "cart-0.1.0", "app_version": version, "description": description,
            });
            records.push(Record::deserialize(record).unwrap());
        }
        let targets = History::new(&records).unwrap().state().targets;
        let names: Vec<&str> = targets.iter().map(|it| it.version.as_str()).collect();
        assert_eq!(names, ["2.0", "2.0@2"]);
        let last_run = Window {
            from: records[2].updated,
            to: records[3].updated,
        };
        assert_eq!(targets[0].last_run, Some(last_run));
    }
}
