//! What a deployment changed in its repository. It is part of the stored format.

use serde::{Deserialize, Serialize};

use crate::Claim;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PullRequest {
    pub number: u64,
    pub title: String,
    pub link: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Commit {
    /// The start of its hash.
    pub sha: String,
    /// The first line of its message.
    pub title: String,
    pub author: Option<String>,
    pub link: String,
    pub pull_request: Option<PullRequest>,
    /// The paths that it changed.
    pub files: Vec<String>,
}

impl Commit {
    /// Names it for a sentence, such as `commit 1a2b3c4 "Read the coupon" (#12)`.
    pub fn name(&self) -> String {
        let title = crate::format::clip(&self.title, 72);
        match self
            .pull_request
            .as_ref()
            .map(|it| format!("#{}", it.number))
        {
            Some(number) if !title.contains(&number) => {
                format!("commit {} \"{title}\" ({number})", self.sha)
            }
            _ => format!("commit {} \"{title}\"", self.sha),
        }
    }
}

/// The commits between a deployment's version and the one before.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommitRange {
    /// The comparison's page at the repository's host.
    pub link: String,
    pub total: usize,
    /// The newest few, newest first.
    pub commits: Vec<Commit>,
    /// Whether the deployment went back to an older commit, and so took these out.
    pub is_reversal: bool,
    /// Whether the host may have left changed files out.
    pub is_cut: bool,
}

/// What is known of a deployment's code, beside its diff.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CodeChange {
    /// Its commits, or why they could not be read. It is absent without a repository.
    pub range: Option<Result<CommitRange, String>>,
    /// Says which of the changed files a new exception's stack trace names.
    pub named_files: Option<Claim>,
}
