//! What the data holds, and the questions that both engines are asked.

use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use sitrep_model::{MINUTE, SECOND, Time, TimeDelta, TraceId, Window};

const FILE: &str = "plan.json";
const LISTED: usize = 20;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Series,
    /// The window against the one of the same length just before it.
    Comparison,
    Slowest,
    Failed,
    Trace,
    TraceLogs,
    LogSearch,
    RouteLatency,
    PodErrors,
    UserTraces,
    AttributeLogs,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Question {
    pub kind: Kind,
    /// The window, in seconds since 1970.
    pub start: i64,
    pub end: i64,
    pub service: Option<String>,
    pub trace_id: Option<TraceId>,
    pub text: Option<String>,
    /// The attribute that it groups by, or whose value has to be `value`.
    pub key: Option<String>,
    pub value: Option<String>,
    pub limit: usize,
}

impl Question {
    pub fn new(kind: Kind, first_minute: i64, minutes: i64) -> Question {
        let (start, end) = (first_minute * 60, (first_minute + minutes) * 60);
        Question {
            kind,
            start,
            end,
            service: None,
            trace_id: None,
            text: None,
            key: None,
            value: None,
            limit: LISTED,
        }
    }

    pub fn window(&self) -> Window {
        Window {
            from: Time::from_nanos(self.start * SECOND.nanos()),
            to: Time::from_nanos(self.end * SECOND.nanos()),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub spans: usize,
    pub logs: usize,
    pub traces: usize,
    pub services: usize,
    pub batches: usize,
    pub minutes: i64,
    pub questions: Vec<Question>,
}

impl Plan {
    pub fn read(work: &Path) -> Result<Plan> {
        let path = work.join(FILE);
        let text = std::fs::read(&path)
            .with_context(|| format!("cannot read {}. Run generate first", path.display()));
        Ok(serde_json::from_slice(&text?)?)
    }

    pub fn write(&self, work: &Path) -> Result<()> {
        Ok(std::fs::write(
            work.join(FILE),
            serde_json::to_vec_pretty(self)?,
        )?)
    }

    /// How far a copy of the data must be moved to stay clear of it.
    pub fn period(&self) -> TimeDelta {
        self.minutes * MINUTE
    }
}
