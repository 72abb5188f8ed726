//! The worker's end: reads one job from stdin, asks for the parts of files that it needs, and writes its result.

use std::io::{self, BufRead, Read, StdinLock, Write};
use std::ops::Range;

use super::protocol::FromWorker;
use super::query::{Files, run};
use crate::parquet::RangeSource;

fn send(message: &FromWorker) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    let mut stdout = io::stdout();
    stdout.write_all(&line)?;
    stdout.flush()
}

/// The server, as the source of one file at a time.
struct Server {
    stdin: StdinLock<'static>,
    file: usize,
}

impl Read for Server {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stdin.read(buffer)
    }
}

impl RangeSource for Server {
    fn request(&mut self, ranges: &[Range<u64>]) -> io::Result<()> {
        send(&FromWorker::Fetch {
            file: self.file,
            ranges: ranges.to_vec(),
        })
    }
}

impl Files for Server {
    fn source(&mut self, file: usize) -> &mut dyn RangeSource {
        self.file = file;
        self
    }
}

/// Runs the one job on stdin.
pub fn work() -> io::Result<()> {
    let mut stdin = io::stdin().lock();
    let mut line = String::new();
    stdin.read_line(&mut line)?;
    let job = serde_json::from_str(&std::mem::take(&mut line))?;
    let result = run(job, &mut Server { stdin, file: 0 });
    send(&FromWorker::Done(result))
}
