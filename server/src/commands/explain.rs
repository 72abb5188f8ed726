//! `explain`: the brief for a window, on a terminal or as JSON.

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
    if as_json {
        let mut json = serde_json::to_value(&brief)?;
        if let Some(name) = environment.name {
            json["environment"] = name.into();
        }
        println!("{json}");
        return Ok(());
    }
    if let Some(name) = &environment.name {
        println!("Environment:   {}", printable(name));
    }
    print(&brief);
    if let Some(stored) = stored.filter(|stored| !stored.overlaps(brief.window)) {
        println!(
            "\nThe stored telemetry runs from {} to {}.",
            stored.from, stored.to
        );
    }
    Ok(())
}

fn print(brief: &Brief) {
    let section = |heading: &str, claims: Vec<&Claim>| {
        if !claims.is_empty() {
            println!("\n{}", printable(heading));
            for claim in claims {
                println!("  - {}", printable(&claim.text));
            }
        }
    };
    println!("Impact:        {}", printable(&brief.lead.impact.text));
    println!("Likely cause:  {}", printable(&brief.lead.cause.text));
    println!("Next step:     {}", printable(&brief.lead.next_step.text));
    println!(
        "\n{}. Window: {}. Baseline: {}.",
        brief.verdict.label(),
        format::window(brief.window, Time::MIN),
        format::window(brief.baseline, brief.window.to)
    );
    section(
        "Symptoms, earliest first",
        brief
            .symptoms
            .iter()
            .map(|symptom| &symptom.claim)
            .collect(),
    );
    for (suspect, rank) in brief.suspects.iter().zip(1..) {
        section(
            &format!("Suspect {rank}: {}", suspect.summary),
            suspect.evidence.iter().collect(),
        );
        for claim in &suspect.against {
            println!("  - Against: {}", printable(&claim.text));
        }
    }
    section(
        "Recent changes",
        brief.changes.iter().map(|change| &change.reason).collect(),
    );
    section("Not checked", brief.unchecked.iter().collect());
}
