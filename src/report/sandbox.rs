//! Runs each query in a process of its own, and fetches the parts of Parquet files that the process asks for.

use std::path::PathBuf;
use std::process::Stdio;

use futures::StreamExt;
use sitrep_model::{Problem, Result};
use sitrep_tables::sql::{FromWorker, Job, Output, TIME_LIMIT, too_slow};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use super::parquet_tables::{OpenTable, ParquetTable};

/// The hidden command that runs a worker.
const COMMAND: &str = "sql-worker";
const CONCURRENT_QUERIES: usize = 2;

pub struct Sandbox {
    program: PathBuf,
    slots: Semaphore,
}

fn process_failed(cause: impl std::error::Error + Send + Sync + 'static) -> Problem {
    Problem::unavailable(format!("The query's process failed: {cause}")).with_source(cause)
}

impl Sandbox {
    /// `program` is Sitrep's binary. The default is the running program.
    pub fn new(program: Option<PathBuf>) -> Sandbox {
        let program = program
            .or_else(|| std::env::current_exe().ok())
            .unwrap_or_default();
        Sandbox {
            program,
            slots: Semaphore::new(CONCURRENT_QUERIES),
        }
    }

    /// Runs a job, with `tables` as its files. The time limit covers fetching them.
    pub async fn run(&self, mut job: Job, tables: &[&ParquetTable]) -> Result<Output> {
        let _slot = self.slots.acquire().await;
        let run = async {
            let mut files = Vec::new();
            for table in tables {
                let file = table.open().await?;
                job.files.push(file.spec());
                files.push(file);
            }
            self.converse(job, &files).await
        };
        tokio::time::timeout(TIME_LIMIT, run)
            .await
            .map_err(|_| too_slow())?
    }

    async fn converse(&self, job: Job, files: &[OpenTable<'_>]) -> Result<Output> {
        let mut input = spawn_blocking(move || serde_json::to_vec(&job))
            .await
            .map_err(Problem::internal)?
            .map_err(Problem::internal)?;
        input.push(b'\n');
        let mut child = Command::new(&self.program)
            .arg(COMMAND)
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(process_failed)?;
        let (Some(mut stdin), Some(stdout)) = (child.stdin.take(), child.stdout.take()) else {
            return Err(Problem::unavailable("The query's process has no pipes"));
        };
        stdin.write_all(&input).await.map_err(process_failed)?;
        drop(input);
        let mut lines = BufReader::new(stdout).lines();
        while let Some(line) = lines.next_line().await.map_err(process_failed)? {
            let (file, ranges) = match serde_json::from_str(&line).map_err(process_failed)? {
                FromWorker::Done(result) => return result,
                FromWorker::Fetch { file, ranges } => (&files[file], ranges),
            };
            let mut pieces = std::pin::pin!(file.read(&ranges)?);
            while let Some(piece) = pieces.next().await {
                // A worker that stops reading has failed, and its next line says why.
                if stdin.write_all(&piece?).await.is_err() {
                    break;
                }
            }
        }
        let status = child.wait().await.map_err(process_failed)?;
        Err(Problem::unavailable(format!(
            "The query's process ended: {status}"
        )))
    }
}
