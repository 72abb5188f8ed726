//! `verify`: judges a version by an incident's signature. Its exit status is the verdict.

use std::io::{self, Write};
use std::process::ExitCode;

use sitrep_core::storage::holds_stores;
use sitrep_core::{Mode, Settings};
use sitrep_model::{Actor, FixVerdict, IncidentId, Verification};

use super::data_folder::{self, ServedFolder, find_served};
use super::terminal::printable;
use crate::config::Config;

pub async fn verify(
    config: &Config,
    incident_id: &IncidentId,
    version: &str,
    environment: Option<&str>,
    as_json: bool,
) -> anyhow::Result<ExitCode> {
    let ServedFolder { folder, url } = match find_served(config) {
        // A restored backup has incidents, although no server has used it.
        Err(_) if holds_stores(&config.data_folder()) => ServedFolder {
            folder: config.data_folder(),
            url: config.public_url.clone().unwrap_or_default(),
        },
        found => found?,
    };
    let mut settings = Settings::for_mode(Mode::Command);
    // The demo and the lab read no other source.
    if folder == config.data_folder() {
        settings.sources = config.sources()?;
        settings.default_environment = config.default_environment.clone();
    }
    let sitrep = data_folder::open(&folder, settings).await?;
    let clock = sitrep.clock();
    sitrep.telemetry.poll(clock.data_time).await;
    let signatures = &sitrep.signatures;
    let verified = signatures
        .verify(clock, &Actor::Terminal, incident_id, version, environment)
        .await;
    sitrep.close().await;

    let verification = verified?.with_origin(&url);
    let text = if as_json {
        serde_json::to_string(&verification)?
    } else {
        in_words(&verification)
    };
    match writeln!(io::stdout(), "{text}") {
        // A reader such as `head` has all that it wants, and the verdict stands.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => return Err(error.into()),
        _ => {}
    }
    Ok(ExitCode::from(match verification.verdict {
        FixVerdict::Fixed => 0,
        FixVerdict::Back => 2,
        FixVerdict::NotExercised => 3,
    }))
}

fn in_words(verification: &Verification) -> String {
    let mut lines = vec![verification.claim.text.clone()];
    if verification.checks.len() > 1 {
        lines.push(String::new());
        for check in &verification.checks {
            let label = check.verdict.label();
            lines.push(format!(
                "  {label:<14} {}: {}",
                check.title, check.claim.text
            ));
        }
    }
    lines.extend([
        String::new(),
        format!("Evidence: {}", verification.claim.link),
    ]);
    Vec::from_iter(lines.iter().map(|line| printable(line))).join("\n")
}
