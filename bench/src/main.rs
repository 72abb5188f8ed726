//! The Rust half of `scripts/bench`: makes the data and times Sitrep. Each subcommand prints one JSON document.

#![allow(clippy::needless_update, reason = "the OTLP messages gain fields")]

mod approvals;
mod batches;
mod dashboard;
mod data;
mod load;
mod plan;
mod queries;
mod replay;
mod rows;
mod survey;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, Subcommand};
use serde_json::Value;
use sitrep_core::allocator;

use plan::{Kind, Plan};

#[global_allocator]
static ALLOCATOR: allocator::Allocator = allocator::Allocator;

#[derive(Parser)]
struct Cli {
    /// The folder for the data and the stores
    #[arg(
        long,
        global = true,
        value_name = "DIR",
        default_value = "target/bench"
    )]
    work: PathBuf,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write the OTLP batches, and the questions to ask about them
    Generate(data::Source),
    /// Write the batches as ClickHouse rows
    Rows,
    /// Load the batches into an empty store, named "store" or "store-spans"
    Load {
        #[arg(long)]
        spans_only: bool,
    },
    /// Load nine earlier copies of the batches and then the batches into an empty store, named "store-history"
    History,
    /// Load 24 hours of copies of every tenth batch into an empty store, named "store-day"
    Day,
    /// Time a dashboard of twenty panels over the last 24 hours
    Dashboard {
        #[arg(long, default_value = "store-day")]
        store: String,
    },
    /// Time the questions
    Queries {
        #[arg(long, default_value = "store")]
        store: String,
        /// Only this kind of question
        #[arg(long)]
        only: Option<Kind>,
        /// How often each question is timed
        #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
        runs: u32,
    },
    /// Time the brief for the last 15 minutes
    Brief {
        #[arg(long, default_value = "store")]
        store: String,
    },
    /// Time approvals, idle and while intake runs flat out
    Approvals,
    /// Write the batches of one trace of 50,000 spans
    LargeTrace,
}

#[tokio::main]
async fn main() -> Result<()> {
    allocator::keep_small();
    let Cli { work, command } = Cli::parse();
    let result: Value = match command {
        Command::Generate(source) => data::generate(&work, &source)?,
        Command::Rows => rows::write(&work)?,
        Command::Load { spans_only } => load::once(&work, spans_only).await?,
        Command::History => load::history(&work, &Plan::read(&work)?).await?,
        Command::Queries { store, only, runs } => {
            queries::time(&work.join(store), &Plan::read(&work)?, only, runs).await?
        }
        Command::Day => load::day(&work, &Plan::read(&work)?).await?,
        Command::Dashboard { store } => {
            dashboard::time(&work.join(store), &Plan::read(&work)?).await?
        }
        Command::Brief { store } => queries::time_brief(&work.join(store)).await?,
        Command::Approvals => approvals::time(&work, &Plan::read(&work)?).await?,
        Command::LargeTrace => data::large_trace(&work)?,
    };
    println!("{result}");
    Ok(())
}
