//! Compares a block with what is proposed for it, links included.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use similar::{ChangeTag, TextDiff};
use sitrep_model::page::ProposedRow;
use sitrep_model::{Block, ChangeRow, Content, Difference};

use super::references::{addresses, shortened};
use crate::markdown::evidence_ids;

/// Two texts that share fewer of their words are shown whole, because a diff of them would be unreadable.
const MIN_SIMILARITY: f32 = 0.6;

/// The end of a link with its address, a word or a number, a run of spaces, or any other character.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\]\([^\s()]*\)|\w+(?:[-.:,']\w+)*|\s+|.").expect("a valid pattern")
});

fn tokens(text: &str) -> Vec<&str> {
    TOKEN.find_iter(text).map(|token| token.as_str()).collect()
}

fn is_rewrite(before: &[&str], after: &[&str]) -> bool {
    let is_word = |token: &&str| token.starts_with(char::is_alphanumeric);
    let [before, after] =
        [before, after].map(|it| Vec::from_iter(it.iter().copied().filter(is_word)));
    !before.is_empty()
        && !after.is_empty()
        && TextDiff::from_slices(&before, &after).ratio() < MIN_SIMILARITY
}

fn runs(before: &[&str], after: &[&str]) -> Vec<(Difference, String)> {
    let mut runs: Vec<(Difference, String)> = Vec::new();
    for change in TextDiff::from_slices(before, after).iter_all_changes() {
        let kind = match change.tag() {
            ChangeTag::Equal => Difference::Same,
            ChangeTag::Delete => Difference::Removed,
            ChangeTag::Insert => Difference::Added,
        };
        match runs.last_mut() {
            Some((last_kind, text)) if *last_kind == kind => text.push_str(change.value()),
            _ => runs.push((kind, change.value().to_owned())),
        }
    }
    runs
}

fn evidence_in(content: &Content) -> BTreeSet<String> {
    let ids = evidence_ids(&content.text).into_iter();
    let links = addresses(&content.text).map(str::to_owned);
    links.chain(ids.map(|id| id.to_string())).collect()
}

pub fn compare(row: &ChangeRow, blocks: &[Block]) -> ProposedRow {
    let outline = |content: &Option<Content>| {
        shortened(&content.as_ref().map(Content::outline).unwrap_or_default())
    };
    let (before, after) = (outline(&row.before), outline(&row.after));
    let is_rewrite = is_rewrite(&tokens(&before), &tokens(&after));
    let differences = if is_rewrite {
        vec![(Difference::Removed, before), (Difference::Added, after)]
    } else {
        runs(&tokens(&before), &tokens(&after))
    };
    let lost_links = match (&row.before, &row.after) {
        (Some(before), Some(after)) => evidence_in(before).difference(&evidence_in(after)).count(),
        _ => 0,
    };
    ProposedRow {
        differences,
        is_rewrite,
        lost_links,
        conflicts: row.conflicts_with(blocks),
    }
}
