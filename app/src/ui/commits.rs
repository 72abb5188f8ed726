//! A deployment's commits and pull requests.

use leptos::prelude::*;
use sitrep_model::{CodeChange, Commit, CommitRange, format};

use super::outside_link;

fn commit(commit: &Commit) -> AnyView {
    let pull_request = commit.pull_request.as_ref();
    view! {
        <li>
            {outside_link("sha", commit.link.clone(), &commit.sha)}
            <span class="what">{commit.title.clone()}</span>
            <span class="muted">{commit.author.clone()}</span>
            {pull_request
                .map(|it| {
                    outside_link("", it.link.clone(), format!("#{}", it.number))
                        .attr("title", it.title.clone())
                })}
        </li>
    }
    .into_any()
}

fn list(range: &CommitRange, limit: usize) -> AnyView {
    let shown = &range.commits[..range.commits.len().min(limit)];
    let all = format::count(range.total, "commit");
    let mut tally = match range.is_reversal {
        true => format!("It goes back, and takes out {all}"),
        false => all,
    };
    if shown.len() < range.total {
        tally += &format!(", of which {} are shown", shown.len());
    }
    if range.is_cut {
        tally += ". GitHub lists only 300 of the changed files";
    }
    view! {
        <ul aria-label="Commits">{shown.iter().map(commit).collect_view()}</ul>
        <p class="muted">{tally}". "{outside_link("", range.link.clone(), "Compare on GitHub")}</p>
    }
    .into_any()
}

/// Shows the files that a new exception names, and then up to `limit` commits.
pub fn code_change(code: &CodeChange, limit: usize) -> Option<AnyView> {
    let named = code
        .named_files
        .as_ref()
        .map(|claim| view! { <p class="notice">{claim.text.clone()}</p> });
    let commits = code.range.as_ref().map(|range| match range {
        Ok(range) => list(range, limit),
        Err(why) => view! { <p class="muted">{why.clone()}</p> }.into_any(),
    });
    (named.is_some() || commits.is_some())
        .then(|| view! { <div class="commits">{named}{commits}</div> }.into_any())
}
