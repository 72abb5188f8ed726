//! Cuts records into batches, and writes them.

use std::path::Path;

use anyhow::Result;
use sitrep_otlp::wire::{LogRecord, Resource, Span};

use crate::batches::{Batch, MAX_RECORDS, Writer};
use crate::survey::Survey;

/// Where batches go, in the order of their arrival.
pub struct Output {
    pub writer: Writer,
    pub survey: Survey,
}

impl Output {
    pub fn create(work: &Path, file: &str, seed: u64) -> Result<Output> {
        std::fs::create_dir_all(work)?;
        Ok(Output {
            writer: Writer::create(&work.join(file))?,
            survey: Survey::new(seed),
        })
    }

    pub fn spans(&mut self, resource: &Resource, spans: Vec<Span>) -> Result<()> {
        in_batches(spans).try_for_each(|spans| {
            self.survey.add_spans(service_of(resource), &spans);
            self.writer.add(&Batch::of_spans(resource, spans))
        })
    }

    pub fn logs(&mut self, resource: &Resource, logs: Vec<LogRecord>) -> Result<()> {
        in_batches(logs).try_for_each(|logs| {
            self.survey.add_logs(&logs);
            self.writer.add(&Batch::of_logs(resource, logs))
        })
    }
}

fn in_batches<T>(records: Vec<T>) -> impl Iterator<Item = Vec<T>> {
    let mut records = records.into_iter();
    std::iter::from_fn(move || {
        (records.len() > 0).then(|| records.by_ref().take(MAX_RECORDS).collect())
    })
}

pub fn service_of(resource: &Resource) -> &str {
    let name = resource
        .attributes
        .iter()
        .find(|pair| pair.key == "service.name");
    name.and_then(|pair| pair.value.as_ref()?.string_value.as_deref())
        .unwrap_or("unknown_service")
}
