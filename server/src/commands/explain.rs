//! `explain`: the brief for a window, on a terminal or as JSON.

use std::io::{self, Write};

use anyhow::ensure;
use sitrep_core::storage::holds_stores;
use sitrep_core::{Mode, Settings};
use sitrep_model::{Brief, Claim, GivenTime, Time, Window, format};

use super::terminal::printable;
use crate::config::Config;
use crate::scratch::ScratchFolder;

pub async fn explain(
    config: &Config,
    from: GivenTime,
    to: GivenTime,
    environment: Option<&str>,
    as_json: bool,
) -> anyhow::Result<()> {
    let folder = config.data_folder();
    let scratch = ScratchFolder::new()?;
    ensure!(
        holds_stores(&folder) || config.sources.has_remote(),
        "{} holds no data. Give the --data of your `sitrep serve` or `sitrep import`",
        folder.display()
    );
    let folder = if holds_stores(&folder) {
        &folder
    } else {
        scratch.path()
    };
    let sitrep = super::data_folder::open(
        folder,
        Settings {
            sources: config.sources()?,
            default_environment: config.default_environment.clone(),
            ..Settings::for_mode(Mode::Command)
        },
    )
    .await?;
    let now = sitrep.clock().data_time;
    let [from, to] = [from, to].map(|time| time.resolve(now));
    let read = async {
        ensure!(from < to, "--from must be before --to");
        sitrep.telemetry.poll(to.min(now)).await;
        let environment = sitrep.telemetry.environments().await?.find(environment)?;
        let brief = sitrep
            .briefs
            .explain(now, &environment, Window { from, to })
            .await?;
        let stored = sitrep.telemetry.stored_dates(&environment).await?;
        anyhow::Ok((environment, brief, stored))
    }
    .await;
    sitrep.close().await;
    let (environment, brief, stored) = read?;
    let mut lines = Vec::new();
    if as_json {
        let mut json = serde_json::to_value(&brief)?;
        if let Some(name) = environment.name {
            json["environment"] = name.into();
        }
        lines.push(json.to_string());
    } else {
        let named = environment.name.iter();
        lines.extend(named.map(|name| format!("Environment:   {}", printable(name))));
        lines.extend(in_words(&brief));
        if let Some(Window { from, to }) = stored.filter(|it| !it.overlaps(brief.window)) {
            lines.push(format!("\nThe stored telemetry runs from {from} to {to}."));
        }
    }
    match writeln!(io::stdout(), "{}", lines.join("\n")) {
        // A reader such as `head` has all that it wants.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

fn section<'a>(heading: &str, claims: impl Iterator<Item = &'a Claim>) -> Vec<String> {
    let mut lines = Vec::from_iter(claims.map(|claim| format!("  - {}", printable(&claim.text))));
    if !lines.is_empty() {
        lines.insert(0, format!("\n{}", printable(heading)));
    }
    lines
}

fn in_words(brief: &Brief) -> Vec<String> {
    let mut lines = vec![
        format!("Impact:        {}", printable(&brief.lead.impact.text)),
        format!("Likely cause:  {}", printable(&brief.lead.cause.text)),
        format!("Next step:     {}", printable(&brief.lead.next_step.text)),
        format!(
            "\n{}. Window: {}. Baseline: {}.",
            brief.verdict.label(),
            format::window(brief.window, Time::MIN),
            format::window(brief.baseline, brief.window.to)
        ),
    ];
    let symptoms = brief.symptoms.iter().map(|symptom| &symptom.claim);
    lines.extend(section("Symptoms, earliest first", symptoms));
    for (suspect, rank) in brief.suspects.iter().zip(1..) {
        let heading = format!("Suspect {rank}: {}", suspect.summary);
        lines.extend(section(&heading, suspect.evidence.iter()));
        let against = suspect.against.iter();
        lines.extend(against.map(|claim| format!("  - Against: {}", printable(&claim.text))));
    }
    let changes = brief.changes.iter().map(|change| &change.reason);
    lines.extend(section("Recent changes", changes));
    lines.extend(section("Not checked", brief.unchecked.iter()));
    lines
}
