//! `export`: an incident as a postmortem, or as one file that `open` serves.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, ensure};
use bytesize::ByteSize;
use sitrep_core::engine::Sitrep;
use sitrep_core::engine::upkeep::is_store_file;
use tempfile::NamedTempFile;

use super::credentials::served;
use crate::config::Config;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    /// A postmortem, with its charts
    Markdown,
    /// The whole incident with its telemetry, for `sitrep open`
    Bundle,
}

pub async fn export(config: &Config, incident_id: &str, format: Format, out: &Path) -> anyhow::Result<()> {
    let (folder, url) = served(config)?;
    let mut sitrep = Sitrep::open_beside(&folder).await?;
    // The demo and the lab read no other source.
    if folder == config.data_folder() {
        sitrep = sitrep.with_sources(config.sources()?);
    }
    let done = write(&sitrep, &url, incident_id, format, out).await;
    sitrep.close().await;
    done
}

/// An earlier file of that name stays whole until the new one is.
async fn write(sitrep: &Sitrep, url: &str, incident_id: &str, format: Format, out: &Path) -> anyhow::Result<()> {
    let incident = sitrep.incident(incident_id).await?;
    for source in sitrep.telemetry().look(incident.window(sitrep.moment().now).to).await {
        source.found.err().iter().for_each(|problem| eprintln!("Note: {problem}"));
    }
    ensure!(
        !is_store_file(sitrep.folder(), out) && !out.is_dir(),
        "{} is a folder or one of the stores. Name another file",
        out.display()
    );
    let beside = std::path::absolute(out)?.with_file_name("");
    let written = async {
        let file = match format {
            Format::Bundle => crate::bundle::write(sitrep, incident_id, &beside).await?,
            Format::Markdown => {
                let mut file = NamedTempFile::new_in(&beside)?;
                file.write_all(sitrep.postmortem(sitrep.moment().now, incident_id, url).await?.as_bytes())?;
                file
            }
        };
        anyhow::Ok(file.persist(out)?.metadata()?.len())
    };
    let size = written.await.with_context(|| format!("cannot write {}", out.display()))?;
    println!("Wrote {} to {}.", ByteSize(size).display().si(), out.display());
    for signal in sitrep.telemetry().elsewhere().into_iter().filter(|_| matches!(format, Format::Bundle)) {
        println!("It has no {}: they stay in {}.", signal.name(), sitrep.telemetry().name_for(signal));
    }
    Ok(())
}
