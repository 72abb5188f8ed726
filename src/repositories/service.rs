//! Looks up the commits of each new deployment.

use std::collections::BTreeMap;
use std::sync::Arc;

use sitrep_model::format::clip;
use sitrep_model::{ChangeKind, Clock, Deployment, Environment, Result, Time, TimeDelta};
use sitrep_otlp::Masks;

use super::github::{Failure, GitHub};
use crate::changes::{Changes, Lookup};
use crate::telemetry::Telemetry;

/// Older deployments are not looked up, so that adding a repository does not use up GitHub's rate limit.
const MAX_AGE: TimeDelta = TimeDelta::days(7);
pub(super) const SHORT_SHA: usize = 7;

pub struct Repositories {
    pub(super) github: Option<GitHub>,
    /// Each service's repository on that site, as `owner/name`.
    pub(super) names: BTreeMap<String, String>,
    masks: Arc<Masks>,
    pub(super) changes: Arc<Changes>,
    pub(super) telemetry: Arc<Telemetry>,
}

/// Returns the hash in a version such as `3f9c2ab`, `main-3f9c2ab` or `1.4.0-12-g3f9c2ab`. Digits alone are a date or a
/// build's number, unless they are the whole version.
pub(super) fn sha_in(version: &str) -> Option<&str> {
    let words = version.split(|letter: char| !letter.is_ascii_alphanumeric());
    let mut words = words.map(|word| word.strip_prefix('g').unwrap_or(word));
    words.rfind(|word| {
        (SHORT_SHA..=40).contains(&word.len())
            && word.bytes().all(|it| it.is_ascii_hexdigit())
            && (*word == version || word.bytes().any(|it| it.is_ascii_alphabetic()))
    })
}

/// Lists what a version may be called in Git: the hash in it, or else a tag without and with a `v`.
fn revisions_of(version: &str) -> Vec<String> {
    if let Some(sha) = sha_in(version) {
        return vec![sha.to_owned()];
    }
    // In a comparison, a colon would name another owner's fork.
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "._+-/@".contains(letter);
    if !version.chars().all(is_allowed) || version.contains("..") {
        return Vec::new();
    }
    let other = version
        .strip_prefix('v')
        .map_or(format!("v{version}"), str::to_owned);
    vec![version.to_owned(), other]
}

fn failed(why: String, retry_at: Option<Time>) -> Lookup {
    Lookup {
        range: Err(why),
        diff: None,
        retry_at,
    }
}

impl Repositories {
    /// `addresses` has the web address of each service's repository.
    pub(crate) fn new(
        github: Option<GitHub>,
        addresses: &BTreeMap<String, String>,
        masks: Arc<Masks>,
        changes: Arc<Changes>,
        telemetry: Arc<Telemetry>,
    ) -> Repositories {
        let named = |(service, address): (&String, &String)| {
            Some((service.clone(), github.as_ref()?.name_of(address)?))
        };
        Repositories {
            names: addresses.iter().filter_map(named).collect(),
            github,
            masks,
            changes,
            telemetry,
        }
    }

    pub fn github(&self) -> Option<&GitHub> {
        self.github.as_ref()
    }

    /// Lists the pairs of revisions that may be the one before a change and its own.
    async fn revisions(
        &self,
        environment: &Environment,
        change: &Deployment,
    ) -> Result<Vec<(String, String)>> {
        let release = &change.release;
        let deployed = self
            .changes
            .deployed_commits(environment, &release.service)
            .await?;
        let own = deployed.iter().position(|(id, _)| *id == change.id);
        let heads = own.map_or_else(
            || revisions_of(&release.version),
            |index| vec![deployed[index].1.clone()],
        );

        let service = self
            .telemetry
            .recorded_service(environment.name.as_deref(), &release.service)
            .await?;
        let history = self.changes.history(&service).await?;
        // A rollback has no report of its own, and runs the commit of its version's earlier deployment.
        let is_previous =
            |it: &&Deployment| Some(&it.release.version) == change.previous_version.as_ref();
        let mut previous = history.iter().filter(is_previous);
        let reported = match change.kind {
            ChangeKind::Deploy => {
                previous.find_map(|it| deployed.iter().find(|(id, _)| *id == it.id))
            }
            _ => own.and_then(|index| deployed.get(index + 1)),
        };
        let bases = match (reported, &change.previous_version) {
            (Some((_, sha)), _) => vec![sha.clone()],
            (None, Some(version)) => revisions_of(version),
            (None, None) => Vec::new(),
        };
        let tries = heads.len().max(bases.len());
        Ok(bases
            .into_iter()
            .cycle()
            .zip(heads.into_iter().cycle())
            .take(tries)
            .collect())
    }

    async fn look_up(
        &self,
        github: &GitHub,
        wall_time: Time,
        environment: &Environment,
        change: &Deployment,
    ) -> Result<Lookup> {
        let repository = &self.names[&change.release.service];
        let pairs = self.revisions(environment, change).await?;
        for (base, head) in &pairs {
            match github.compare(wall_time, repository, base, head).await {
                Err(Failure::NotFound) => {}
                Err(Failure::Unreadable) => {
                    return Ok(failed(
                        "GitHub's comparison is too large to read.".to_owned(),
                        None,
                    ));
                }
                Err(Failure::Unavailable { cause, retry_at }) => {
                    let why = format!(
                        "The commits could not be read from GitHub: {cause}. Sitrep will try again."
                    );
                    return Ok(failed(why, Some(retry_at)));
                }
                Ok((mut range, diff)) => {
                    for commit in &mut range.commits {
                        commit.title = self.masks.apply(std::mem::take(&mut commit.title));
                    }
                    // A file's header stays as it is, so that a stack trace can be matched with it.
                    let lines = diff
                        .lines()
                        .map(|line| match line.starts_with("diff --git ") {
                            true => line.to_owned(),
                            false => self.masks.apply(line.to_owned()),
                        });
                    // A reversal's diff would read the wrong way round.
                    let diff = (!range.is_reversal && !diff.is_empty())
                        .then(|| Vec::from_iter(lines).join("\n"));
                    return Ok(Lookup {
                        range: Ok(range),
                        diff,
                        retry_at: None,
                    });
                }
            }
        }
        let why = match pairs.first() {
            Some((base, head)) => format!(
                "GitHub has no {} or no {} in {repository}, or the token cannot read it.",
                clip(base, 40),
                clip(head, 40)
            ),
            None => "No earlier commit is known to compare this one with.".to_owned(),
        };
        Ok(failed(why, None))
    }

    /// Gives reported commits their changes, and reads the commits of new deployments. Returns whether it read any.
    pub async fn catch_up(&self, clock: Clock) -> Result<bool> {
        let Some(github) = &self.github else {
            return Ok(false);
        };
        for commit in self.changes.commits_without_change().await? {
            self.place(clock, &commit, None).await?;
        }
        let services = Vec::from_iter(self.names.keys());
        let due = self
            .changes
            .due_for_lookup(&services, clock.data_time - MAX_AGE, clock.wall_time)
            .await?;
        for (id, environment) in &due {
            let environment = self.telemetry.environment_of(Some(environment)).await?;
            let change = self.changes.get(&environment, id).await?;
            let lookup = self
                .look_up(github, clock.wall_time, &environment, &change)
                .await?;
            self.changes.save_lookup(id, &lookup).await?;
        }
        Ok(!due.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_names_its_hash_or_its_tag_and_nothing_else() {
        let known = [
            ("3f9c2ab", "3f9c2ab"),
            ("1234567", "1234567"),
            ("1.4.0-12-g3f9c2ab", "3f9c2ab"),
            ("main-3f9c2abd-20260312", "3f9c2abd"),
            ("v1.4.0", "v1.4.0 1.4.0"),
            ("20260312.4", "20260312.4 v20260312.4"),
            ("other:main", ""),
            ("../../user", ""),
        ];
        for (version, revisions) in known {
            assert_eq!(revisions_of(version).join(" "), revisions);
        }
    }
}
