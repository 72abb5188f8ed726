//! Metric points: compressed series in chunks, and rollups of the histograms behind the standard figures.

pub mod chunks;
pub mod compaction;
pub mod counts;
mod increases;
pub mod ingested;
pub mod intake;
mod levels;
pub mod operations;
pub mod point_selection;
pub mod rollups;
pub mod series_codec;
pub mod streams;
pub mod writers;
