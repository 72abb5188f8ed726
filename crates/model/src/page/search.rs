//! What the Traces and Logs tabs show of a search, and the tables of requests.

use serde::{Deserialize, Serialize};

use crate::{Attributes, Group, Level, SpanId, Time, TraceId, Window};

/// What a search shows beside its rows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SearchSummary {
    pub groups: Vec<Group>,
    pub distinct_values: usize,
    pub density: Option<Density>,
    /// The address of the next page, if there is one.
    pub next_page: Option<String>,
}

/// A chart of how the matches are spread over time: the volume of logs, or the heat map of traces.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Density {
    pub axis: Window,
    /// What the chart shows, in words.
    pub description: String,
    pub layers: Vec<DensityLayer>,
    /// The labels of the vertical axis, each with its distance from the top in percent.
    pub ticks: Vec<(f64, String)>,
    /// For a heat map, the milliseconds at the edges of its rows, from the top down.
    pub edges_ms: Vec<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DensityLayer {
    pub class: String,
    /// SVG path data, in percent of the plot.
    pub path: String,
    /// What the legend says of it. It is empty for a layer that the legend leaves out.
    pub label: String,
}

/// A log, cut down to what its row shows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogLine {
    /// Tells it from the search's other logs.
    pub id: String,
    pub time: Time,
    pub level: Level,
    pub service: String,
    /// The first line of the message.
    pub headline: String,
    /// The type and the message of its exception, unless the headline has them.
    pub exception: Option<String>,
    /// The message, if it is more than the headline.
    pub message: Option<String>,
    pub folded_lines: usize,
    pub attributes: Attributes,
    /// Whether any text was shortened, or any attribute left out.
    pub is_cut: bool,
    /// Its value for each of the view's columns.
    pub columns: Vec<String>,
    pub trace_id: Option<TraceId>,
    pub span_id: Option<SpanId>,
    /// The address of the lines around it.
    pub around: String,
}

/// The rate, the errors and the latency of requests, for each value of a key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RequestTable {
    pub title: String,
    pub columns: Vec<TableColumn>,
    pub rows: Vec<TableRow>,
    /// What the figures are computed from and compared with, or why there are none.
    pub note: String,
    /// The address that shows more rows, if there are more.
    pub more: Option<String>,
    /// The key of its rows, if a dashboard's panel can show the same table.
    pub group_by: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableColumn {
    pub label: String,
    /// The address that sorts by it.
    pub href: String,
    /// The value of `aria-sort`, if the rows are sorted by it.
    pub sorted: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableRow {
    pub name: String,
    pub href: String,
    /// Such as an instance's version.
    pub detail: String,
    /// When an instance last reported, if that was before the window's end.
    pub last_seen: Option<Time>,
    pub cells: Vec<TableCell>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableCell {
    pub figure: String,
    /// How it compares with the baseline.
    pub change: String,
    pub status: crate::HealthStatus,
    /// The address of the traces behind it.
    pub href: String,
}

/// One way to go on with what is typed in a filter bar.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Completion {
    pub label: String,
    pub detail: String,
    /// The whole text of the field, once it is chosen.
    pub text: String,
    /// Whether the text is then ready to be applied.
    pub is_complete: bool,
}
