//! `export`: an incident as a postmortem, or as one file that `open` serves.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, ensure};
use bytesize::ByteSize;
use sitrep_core::storage::is_store_file;
use sitrep_core::{Mode, Settings, Sitrep};
use sitrep_model::IncidentId;

use super::data_folder::{ServedFolder, find_served};
use crate::config::Config;
use crate::http::standalone_styles;
use crate::scratch::StagedFile;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum ExportFormat {
    /// A postmortem, for a wiki or a repository
    Markdown,
    /// A postmortem as one web page, with the real charts
    Html,
    /// The whole incident with its telemetry, for `sitrep open`
    Bundle,
}

pub async fn export(
    config: &Config,
    incident_id: &IncidentId,
    format: ExportFormat,
    out: &Path,
) -> anyhow::Result<()> {
    let ServedFolder { folder, url } = find_served(config)?;
    let mut settings = Settings::for_mode(Mode::Command);
    // The demo and the lab read no other source.
    if folder == config.data_folder() {
        settings.sources = config.sources()?;
    }
    let sitrep = super::data_folder::open(&folder, settings).await?;
    let done = write(&sitrep, &url, incident_id, format, out).await;
    sitrep.close().await;
    done
}

/// Writes the export. An earlier file of that name stays whole until the new one is.
async fn write(
    sitrep: &Sitrep,
    url: &str,
    incident_id: &IncidentId,
    format: ExportFormat,
    out: &Path,
) -> anyhow::Result<()> {
    let incident = sitrep.incidents.get(incident_id).await?;
    for source in sitrep
        .telemetry
        .poll(incident.window(sitrep.clock().data_time).to)
        .await
    {
        if let Err(problem) = source.found {
            eprintln!("Note: {problem}");
        }
    }
    ensure!(
        !is_store_file(sitrep.storage.folder(), out) && !out.is_dir(),
        "{} is a folder or one of the stores. Name another file",
        out.display()
    );
    let destination_folder = std::path::absolute(out)?.with_file_name("");
    let written = async {
        let staged = match format {
            ExportFormat::Bundle => {
                crate::bundle::write(sitrep, incident_id, &destination_folder).await?
            }
            ExportFormat::Markdown | ExportFormat::Html => {
                let mut staged = StagedFile::new_in(&destination_folder)?;
                let postmortem = sitrep
                    .reports
                    .postmortem(sitrep.clock(), incident_id, url)
                    .await?;
                for warning in postmortem.warnings() {
                    eprintln!("Note: {warning}");
                }
                let text = match format {
                    ExportFormat::Html => app::postmortem_html(&postmortem, standalone_styles()),
                    _ => postmortem.markdown(),
                };
                staged.file.write_all(text.as_bytes())?;
                staged
            }
        };
        anyhow::Ok(staged.persist(out)?)
    };
    let size = written
        .await
        .with_context(|| format!("cannot write {}", out.display()))?;
    println!(
        "Wrote {} to {}.",
        ByteSize(size).display().si(),
        out.display()
    );
    if matches!(format, ExportFormat::Bundle) {
        for signal in sitrep.telemetry.sources().remote_signals() {
            println!(
                "It has no {}: they stay in {}.",
                signal.name(),
                sitrep.telemetry.sources().name_for(signal)
            );
        }
    }
    Ok(())
}
