//! The part of GitHub's REST API that says what lies between two commits.

use futures::{StreamExt, stream};
use reqwest::header::{ACCEPT, RETRY_AFTER};
use reqwest::{Client, StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use sitrep_http::{Secret, joined};
use sitrep_model::format::clip;
use sitrep_model::{Commit, CommitRange, PullRequest, Time, TimeDelta};

use super::service::SHORT_SHA;
use super::settings::GitHubSettings;

const PUBLIC_SITE: &str = "https://github.com";
/// Each takes two more requests.
const COMMITS_READ: usize = 20;
const REQUESTS_AT_ONCE: usize = 4;
/// GitHub lists no more files than this, and does not say that it left any out.
const MAX_FILES: usize = 300;
const MAX_PATCH: usize = 20_000;
const MAX_DIFF_BYTES: usize = 400_000;
const RETRY_DELAY: TimeDelta = TimeDelta::minutes(1);
/// Someone has to change a token or a permission first.
const REFUSAL_DELAY: TimeDelta = TimeDelta::minutes(15);

pub(super) enum Failure {
    /// The repository or one of the two revisions is unknown. A private repository looks the same without access.
    NotFound,
    Unreadable,
    Unavailable {
        cause: String,
        retry_at: Time,
    },
}

#[derive(Deserialize)]
struct Comparison {
    status: String,
    total_commits: usize,
    /// Oldest first.
    commits: Vec<ListedCommit>,
    #[serde(default)]
    files: Vec<ChangedFile>,
}

#[derive(Deserialize)]
struct ListedCommit {
    sha: String,
    commit: GitCommit,
    #[serde(default)]
    parents: Vec<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
struct GitCommit {
    message: String,
    author: Option<GitAuthor>,
}

#[derive(Deserialize)]
struct GitAuthor {
    name: Option<String>,
}

#[derive(Default, Deserialize)]
struct CommitFiles {
    #[serde(default)]
    files: Vec<ChangedFile>,
}

#[derive(Deserialize)]
struct ChangedFile {
    filename: String,
    /// A binary or very large file has none.
    patch: Option<String>,
}

#[derive(Deserialize)]
struct ListedPullRequest {
    number: u64,
    title: String,
    merged_at: Option<String>,
}

/// Writes the files as one diff. Every file keeps its header, so that a stack trace can still be matched with it.
fn unified(files: &[ChangedFile]) -> String {
    let mut diff = String::new();
    for ChangedFile { filename, patch } in files {
        let has_room = diff.len() < MAX_DIFF_BYTES;
        let patch = patch
            .as_deref()
            .filter(|_| has_room)
            .map(|text| clip(text, MAX_PATCH));
        let patch = patch
            .as_deref()
            .unwrap_or("(The change is binary, or too large to show.)");
        diff += &format!("diff --git a/{filename} b/{filename}\n{patch}\n");
    }
    diff
}

#[derive(Clone)]
pub struct GitHub {
    client: Client,
    site: Url,
    api: Url,
    token: Option<String>,
    secret: Option<String>,
}

impl GitHub {
    pub fn new(settings: &GitHubSettings) -> Result<GitHub, String> {
        let site = sitrep_http::address(settings.url.as_deref().unwrap_or(PUBLIC_SITE))
            .map_err(|cause| format!("url: {cause}"))?;
        let api = match site.host_str() {
            // GitHub's own sites have their API on a host of its own.
            Some(host) if host == "github.com" || host.ends_with(".ghe.com") => {
                sitrep_http::address(&format!("https://api.{host}"))?
            }
            _ => joined(&site, &["api", "v3"]),
        };
        let reveal = |key: &str, secret: &Option<Secret>| {
            secret
                .as_ref()
                .map(Secret::reveal)
                .transpose()
                .map_err(|cause| format!("{key}: {cause}"))
        };
        let client = sitrep_http::client_builder()
            .timeout(sitrep_http::DEFAULT_TIMEOUT)
            .user_agent("Sitrep");
        Ok(GitHub {
            client: client.build().map_err(sitrep_http::cause)?,
            token: reveal("token", &settings.token)?,
            secret: reveal("secret", &settings.secret)?,
            site,
            api,
        })
    }

    pub fn webhook_secret(&self) -> Option<&str> {
        self.secret.as_deref()
    }

    /// Returns `owner/name`, if the web address is that of a repository on this site. The token goes to no other.
    pub fn name_of(&self, repository: &str) -> Option<String> {
        let url = Url::parse(repository)
            .ok()
            .filter(|url| url.origin() == self.site.origin())?;
        let name = url.path().trim_matches('/');
        (name.split('/').count() == 2).then(|| name.to_owned())
    }

    fn page(&self, repository: &str, rest: &[&str]) -> String {
        joined(
            &joined(&self.site, &Vec::from_iter(repository.split('/'))),
            rest,
        )
        .into()
    }

    async fn get<T: DeserializeOwned>(
        &self,
        now: Time,
        repository: &str,
        rest: &[&str],
    ) -> Result<T, Failure> {
        let segments = ["repos"]
            .into_iter()
            .chain(repository.split('/'))
            .chain(rest.iter().copied());
        let mut request = self
            .client
            .get(joined(&self.api, &Vec::from_iter(segments)));
        request = request
            .header(ACCEPT, "application/vnd.github+json")
            .header("x-github-api-version", "2022-11-28");
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        let unreachable = |error| Failure::Unavailable {
            cause: sitrep_http::cause(error),
            retry_at: now + RETRY_DELAY,
        };
        let response = request.send().await.map_err(unreachable)?;
        let status = response.status();
        tracing::debug!(target: "outbound", host = self.api.host_str(), status = status.as_u16(), "read from GitHub");
        if status.is_success() {
            let text = sitrep_http::text_of(response).await.map_err(unreachable)?;
            return serde_json::from_str(&text).map_err(|_| Failure::Unreadable);
        }
        let number = |name: &str| {
            response
                .headers()
                .get(name)?
                .to_str()
                .ok()?
                .parse::<i64>()
                .ok()
        };
        let reset =
            number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
        let reset = reset.map(|seconds| Time::MIN + TimeDelta::seconds(seconds));
        let limited_until = number(RETRY_AFTER.as_str())
            .map(|seconds| now + TimeDelta::seconds(seconds))
            .or(reset);
        let (cause, retry_at) = match (status, limited_until) {
            (StatusCode::NOT_FOUND, _) => return Err(Failure::NotFound),
            (_, Some(time)) => (
                "its rate limit was reached".to_owned(),
                time.max(now + RETRY_DELAY),
            ),
            (StatusCode::MOVED_PERMANENTLY, _) => (
                "the repository has been renamed or moved".to_owned(),
                now + REFUSAL_DELAY,
            ),
            _ if status.is_server_error() => (format!("it answered {status}"), now + RETRY_DELAY),
            _ => (
                format!("it answered {status}. Check github.token"),
                now + REFUSAL_DELAY,
            ),
        };
        Err(Failure::Unavailable { cause, retry_at })
    }

    /// Checks that a repository's commits can be read.
    pub async fn check(&self, now: Time, repository: &str) -> Result<(), String> {
        match self
            .get::<serde::de::IgnoredAny>(now, repository, &["commits"])
            .await
        {
            Ok(_) => Ok(()),
            Err(Failure::Unavailable { cause, .. }) => Err(cause),
            Err(Failure::NotFound | Failure::Unreadable) => {
                Err("it is unknown, or github.token has no access to it".to_owned())
            }
        }
    }

    /// Adds a commit's files and its pull request. A token may lack the right to read those, and the commit still counts.
    async fn describe(&self, now: Time, repository: &str, listed: ListedCommit) -> Commit {
        let ListedCommit {
            sha,
            commit,
            parents,
        } = listed;
        let mut changed = CommitFiles::default();
        // A merge has all the files of its branch, whose own commits say more.
        if parents.len() < 2 {
            changed = self
                .get(now, repository, &["commits", &sha])
                .await
                .unwrap_or_default();
        }
        let pulls: Vec<ListedPullRequest> = self
            .get(now, repository, &["commits", &sha, "pulls"])
            .await
            .unwrap_or_default();
        let pull_request = pulls
            .into_iter()
            .min_by_key(|it| it.merged_at.is_none())
            .map(|pull| PullRequest {
                link: self.page(repository, &["pull", &pull.number.to_string()]),
                number: pull.number,
                title: clip(&pull.title, 200),
            });
        Commit {
            link: self.page(repository, &["commit", &sha]),
            sha: sha.chars().take(SHORT_SHA).collect(),
            title: clip(commit.message.lines().next().unwrap_or_default(), 200),
            author: commit
                .author
                .and_then(|author| author.name)
                .map(|name| clip(&name, 100)),
            pull_request,
            files: changed
                .files
                .into_iter()
                .map(|file| file.filename)
                .collect(),
        }
    }

    /// Reads the commits and the diff from `base` to `head`.
    pub(super) async fn compare(
        &self,
        now: Time,
        repository: &str,
        base: &str,
        head: &str,
    ) -> Result<(CommitRange, String), Failure> {
        let mut pair = format!("{base}...{head}");
        let mut comparison: Comparison = self.get(now, repository, &["compare", &pair]).await?;
        // GitHub compares from the two commits' common ancestor, so going back shows nothing.
        let is_reversal = comparison.status == "behind";
        if is_reversal {
            pair = format!("{head}...{base}");
            comparison = self.get(now, repository, &["compare", &pair]).await?;
        }
        let newest = comparison.commits.into_iter().rev().take(COMMITS_READ);
        let described = Vec::from_iter(newest.map(|listed| self.describe(now, repository, listed)));
        let range = CommitRange {
            link: self.page(repository, &["compare", &pair]),
            total: comparison.total_commits,
            commits: stream::iter(described)
                .buffered(REQUESTS_AT_ONCE)
                .collect()
                .await,
            is_reversal,
            is_cut: comparison.files.len() >= MAX_FILES,
        };
        Ok((range, unified(&comparison.files)))
    }
}
