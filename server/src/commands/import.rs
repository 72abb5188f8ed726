//! `import`: finds the files, shows progress, and says what came of each.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use sitrep_core::ingest::Stored;
use sitrep_core::storage::is_store_file;
use sitrep_core::{Mode, Settings, Sitrep};
use sitrep_model::format::count;
use sitrep_model::{SECOND, Window};
use sitrep_otlp::files::{Fault, Verdict};
use walkdir::{DirEntry, WalkDir};

use super::terminal::printable;
use crate::config::Config;

const STDIN: &str = "-";
const BAR: &str = "{bar:24} {bytes}/{total_bytes}, {eta} left  {wide_msg}";
const SPINNER: &str = "{spinner} {bytes}, {bytes_per_sec}  {wide_msg}";

struct Input {
    path: PathBuf,
    /// `None` for a pipe.
    size: Option<u64>,
    /// Whether it was asked for by name, and so must be telemetry. A folder may hold anything.
    is_named: bool,
}

#[derive(Default)]
struct Report {
    stored: Stored,
    skipped: Vec<String>,
    errors: Vec<String>,
    failed_files: usize,
}

pub async fn import(config: &Config, files: &[PathBuf]) -> anyhow::Result<()> {
    let mut report = Report::default();
    let mut inputs = Vec::new();
    for path in files {
        find_inputs(path, &mut inputs, &mut report)?;
    }
    let folder = config.data_folder();
    let sitrep = super::data_folder::open(
        &folder,
        Settings {
            masks: config.masks(),
            ..Settings::for_mode(Mode::Command)
        },
    )
    .await?;
    let progress = progress_bar(&inputs)?;
    let loaded = load(&sitrep, &folder, &inputs, &progress, &mut report).await;
    let finished = sitrep
        .ingest
        .finish_import(sitrep.clock().data_time, &report.stored)
        .await;
    sitrep.close().await;
    progress.finish_and_clear();

    report.print();
    loaded?;
    finished?;
    let Report {
        failed_files,
        stored,
        ..
    } = report;
    ensure!(
        failed_files == 0,
        "{} could not be read in full. Everything else is loaded, and importing again doubles nothing",
        count(failed_files, "file")
    );
    ensure!(
        stored.dates.is_some(),
        "found no spans, logs, metric points or Kubernetes objects to load"
    );
    Ok(())
}

/// Adds the files under `path` to `inputs`. A missing path stops the import before anything is stored, as
/// it is most likely mistyped.
fn find_inputs(path: &Path, inputs: &mut Vec<Input>, report: &mut Report) -> anyhow::Result<()> {
    if path == STDIN {
        inputs.push(Input {
            path: path.to_owned(),
            size: None,
            is_named: true,
        });
        return Ok(());
    }
    let metadata = path
        .metadata()
        .with_context(|| format!("cannot read {}", path.display()))?;
    if !metadata.is_dir() {
        inputs.push(Input {
            path: path.to_owned(),
            size: metadata.is_file().then_some(metadata.len()),
            is_named: true,
        });
        return Ok(());
    }
    let is_hidden = |entry: &DirEntry| entry.file_name().as_encoded_bytes().starts_with(b".");
    // By name, the Collector's rotated files come oldest first and before the one that it is writing.
    let mut entries = WalkDir::new(path)
        .min_depth(1)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter();
    while let Some(entry) = entries.next() {
        match entry {
            Ok(entry) if entry.file_type().is_dir() && is_hidden(&entry) => {
                report.skip(entry.path(), "it is a hidden folder");
                entries.skip_current_dir();
            }
            Ok(entry) if entry.file_type().is_dir() => {}
            Ok(entry) if entry.file_type().is_file() => {
                let size = entry.metadata().ok().map(|metadata| metadata.len());
                inputs.push(Input {
                    path: entry.into_path(),
                    size,
                    is_named: false,
                });
            }
            Ok(entry) => report.skip(entry.path(), "it is not a regular file"),
            Err(error) => match error.io_error() {
                Some(cause) => report.fail(
                    error.path().unwrap_or(path),
                    &format!("cannot read it: {cause}"),
                ),
                None => report.skip(
                    error.path().unwrap_or(path),
                    "it links to a folder that holds it",
                ),
            },
        }
    }
    Ok(())
}

/// Makes a progress bar, which is drawn only where stderr is a terminal.
fn progress_bar(inputs: &[Input]) -> anyhow::Result<ProgressBar> {
    let (bar, template) = match inputs.iter().map(|input| input.size).sum() {
        Some(bytes) => (ProgressBar::new(bytes), BAR),
        None => (ProgressBar::no_length(), SPINNER),
    };
    bar.set_style(ProgressStyle::with_template(template)?);
    bar.enable_steady_tick(Duration::from_millis(200));
    Ok(bar)
}

/// Stores each input. Only a failing store ends it early.
async fn load(
    sitrep: &Sitrep,
    folder: &Path,
    inputs: &[Input],
    progress: &ProgressBar,
    report: &mut Report,
) -> anyhow::Result<()> {
    let mut bytes_done = 0;
    for Input {
        path,
        size,
        is_named,
    } in inputs
    {
        progress.set_message(display_name(path));
        progress.set_position(bytes_done);
        bytes_done += size.unwrap_or(0);
        // Not even opened: closing any handle to a file drops all of this process's locks on it, SQLite's too.
        if is_store_file(folder, path) {
            report.skip(path, "it is Sitrep's own database");
            continue;
        }
        let file = match open(path) {
            Ok(file) => progress.wrap_read(file),
            Err(cause) => {
                report.fail(path, &format!("cannot read it: {cause}"));
                continue;
            }
        };
        let verdict = sitrep
            .ingest
            .import(sitrep.clock().wall_time, file, &mut report.stored)
            .await;
        match verdict.with_context(|| format!("cannot store {}", display_name(path)))? {
            Verdict::Telemetry {
                faults,
                fault_count,
            } => report.add_faults(path, &faults, fault_count),
            Verdict::Empty => report.skip(path, "it is empty"),
            Verdict::NotTelemetry(reason) if *is_named => report.fail(path, &reason),
            Verdict::NotTelemetry(reason) => report.skip(path, &reason),
        }
    }
    Ok(())
}

fn open(path: &Path) -> io::Result<Box<dyn Read + Send>> {
    Ok(if path == STDIN {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path)?)
    })
}

fn display_name(path: &Path) -> String {
    if path == STDIN {
        "stdin".to_owned()
    } else {
        printable(&path.to_string_lossy())
    }
}

impl Report {
    fn skip(&mut self, path: &Path, reason: &str) {
        self.skipped
            .push(format!("{}: {}", display_name(path), printable(reason)));
    }

    fn fail(&mut self, path: &Path, cause: &str) {
        self.add_faults(
            path,
            &[Fault {
                line: None,
                cause: cause.to_owned(),
            }],
            1,
        );
    }

    fn add_faults(&mut self, path: &Path, faults: &[Fault], fault_count: usize) {
        self.failed_files += usize::from(fault_count > 0);
        for Fault { line, cause } in faults {
            let line = line.map(|line| format!(":{line}")).unwrap_or_default();
            self.errors.push(format!(
                "{}{line}: {}",
                display_name(path),
                printable(cause)
            ));
        }
        if fault_count > faults.len() {
            self.errors.push(format!(
                "{}: and {}",
                display_name(path),
                count(fault_count - faults.len(), "more fault")
            ));
        }
    }

    fn print(&self) {
        let Stored {
            spans,
            logs,
            points,
            objects,
            repeated,
            rejected,
            services,
            dates,
            ..
        } = &self.stored;
        let has_only_objects = services.is_empty() && dates.is_some();
        if !has_only_objects {
            println!(
                "Loaded {}, {} and {}.",
                count(*spans, "span"),
                count(*logs, "log"),
                count(*points, "metric point")
            );
        }
        if has_only_objects || *objects > 0 {
            println!("Loaded {}.", count(*objects, "Kubernetes object"));
        }
        if *repeated > 0 {
            println!(
                "Skipped {} that had been stored before.",
                count(*repeated, "record")
            );
        }
        for skipped in &self.skipped {
            println!("Skipped {skipped}.");
        }
        if !rejected.is_empty() {
            println!("{rejected}");
        }
        if let Some(dates) = dates {
            let Window { from, to } = dates.aligned(SECOND);
            if has_only_objects {
                println!("They show the cluster as of {}.", to - SECOND);
            } else {
                let services = count(services.len(), "service");
                println!("The data covers {services}, from {from} to {to}.");
            }
        }
        for error in &self.errors {
            eprintln!("sitrep: {error}");
        }
    }
}
