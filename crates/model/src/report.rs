//! An incident's report: its blocks, the entries that changed them, and the change sets that agents propose.

use serde::{Deserialize, Serialize};

use crate::{
    Actor, ChangeSetId, Citation, Claim, DAY, EvidenceId, IncidentId, Person, Point, Table, Time,
    TimeDelta, Window, format, heading,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum Section {
    Summary,
    Impact,
    Cause,
    Response,
    #[default]
    Evidence,
    Timeline,
    ActionItems,
}

impl Section {
    pub const ALL: [Section; 7] = [
        Section::Summary,
        Section::Impact,
        Section::Cause,
        Section::Response,
        Section::Evidence,
        Section::Timeline,
        Section::ActionItems,
    ];

    pub fn label(self) -> &'static str {
        match self {
            Section::Summary => "Summary",
            Section::Impact => "Impact",
            Section::Cause => "Cause",
            Section::Response => "Response",
            Section::Evidence => "Evidence",
            Section::Timeline => "Timeline",
            Section::ActionItems => "Action items",
        }
    }

    pub fn name(self) -> String {
        self.label().to_ascii_lowercase().replace(' ', "_")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plot {
    pub unit: String,
    pub axis: Window,
    pub step: TimeDelta,
    #[serde(deserialize_with = "crate::stored_points")]
    pub points: Vec<Point>,
    /// The baseline's points, moved onto this axis.
    #[serde(deserialize_with = "crate::stored_points")]
    pub baseline: Vec<Point>,
}

impl Plot {
    /// Checks whether it starts later than an `earlier` plot did on the same stretch, as after retention.
    pub fn has_lost_points_of(&self, earlier: &Plot) -> bool {
        let mut times = earlier.points.iter().map(|(time, _)| *time);
        let Some(then) = times.find(|time| *time >= self.axis.from) else {
            return false;
        };
        self.points
            .first()
            .is_none_or(|(now, _)| *now > then + self.step)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Showing {
    Chart(Plot),
    /// A table. A trace's spans and log patterns are shown as tables too.
    Table(Table),
    Bars(Table),
    /// The incident's timeline. It is read from the event log, so it is always up to date.
    Timeline,
}

/// A chart, table or timeline in a block. It holds a copy of its data, so it outlives retention.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exhibit {
    pub title: String,
    pub link: String,
    pub evidence_id: Option<EvidenceId>,
    pub sql: Option<String>,
    pub showing: Showing,
    /// The names that a person gave to a chart's axes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub x_axis: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub y_axis: Option<String>,
    /// What could make a query's result mislead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caveat: Option<String>,
}

impl Exhibit {
    pub fn new(title: String, link: String, showing: Showing) -> Exhibit {
        Exhibit {
            title,
            link,
            evidence_id: None,
            sql: None,
            showing,
            x_axis: None,
            y_axis: None,
            caveat: None,
        }
    }

    /// Names a chart's labels and its values. Returns `None` for a table or the timeline.
    pub fn axes(&self) -> Option<(String, String)> {
        let (x, y) = match &self.showing {
            Showing::Chart(plot) => {
                let unit = match plot.unit.as_str() {
                    "%" => "Percent",
                    "ms" => "Milliseconds",
                    "s" => "Seconds",
                    "By" => "Bytes",
                    other => other,
                };
                ("Time (UTC)".to_owned(), unit.to_owned())
            }
            Showing::Bars(table) => (heading(table.columns.first()?), heading(table.bars()?.0)),
            Showing::Table(_) | Showing::Timeline => return None,
        };
        Some((
            self.x_axis.clone().unwrap_or(x),
            self.y_axis.clone().unwrap_or(y),
        ))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Content {
    pub section: Section,
    /// The block's text, in Markdown.
    pub text: String,
    /// The evidence that the ids in the text refer to.
    pub evidence: Vec<Citation>,
    pub exhibit: Option<Exhibit>,
    pub annotations: Vec<(Time, String)>,
    /// Who owns an action item. Other sections use neither this nor `done`.
    pub owner: String,
    pub done: bool,
    /// Whether Sitrep is to close the action item once a later version verifies as fixed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub closes_on_fix: bool,
    /// The verdict on which Sitrep closed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub closed_by: Option<Claim>,
}

impl Content {
    pub const CLOSES_ON_FIX: &str = "Closes when a later version verifies as fixed";

    /// Formats each annotation as a line, the way that a person types it.
    pub fn annotation_lines(&self) -> Vec<String> {
        let within_a_day = self.plot().is_some_and(|plot| plot.axis.length() < DAY);
        let when = |time: Time| {
            if within_a_day {
                format::clock(time)
            } else {
                time.to_string()
            }
        };
        self.annotations
            .iter()
            .map(|(time, text)| format!("{} {text}", when(*time)))
            .collect()
    }

    pub fn shows_the_same_data(&self, other: &Content) -> bool {
        let (Some(own), Some(other)) = (&self.exhibit, &other.exhibit) else {
            return false;
        };
        own.showing == other.showing && own.evidence_id == other.evidence_id
    }

    pub fn plot(&self) -> Option<&Plot> {
        if let Some(Exhibit {
            showing: Showing::Chart(plot),
            ..
        }) = &self.exhibit
        {
            Some(plot)
        } else {
            None
        }
    }

    /// Returns the whole content as text, for comparing two versions.
    pub fn outline(&self) -> String {
        let mut lines = Vec::new();
        if !self.text.is_empty() {
            lines.push(self.text.clone());
        }
        if let Some(exhibit) = &self.exhibit {
            lines.push(format!("Shows: {}", exhibit.title));
            lines.extend(exhibit.evidence_id.iter().map(|id| format!("From: {id}")));
            lines.extend(exhibit.axes().map(|(x, y)| format!("Axes: {x}; {y}")));
        }
        if !self.owner.is_empty() {
            lines.push(format!("Owner: {}", self.owner));
        }
        if self.done {
            lines.push("Done".to_owned());
        }
        if self.closes_on_fix {
            lines.push(Content::CLOSES_ON_FIX.to_owned());
        }
        lines.extend(self.closed_by.iter().map(|proof| proof.text.clone()));
        lines.extend(self.annotation_lines());
        lines.join("\n")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Block {
    pub id: u32,
    /// The number of the entry that last changed the block.
    pub version: u32,
    pub content: Content,
    pub author: Actor,
    pub reviewer: Option<Person>,
}

impl Block {
    /// Checks whether the block is as Sitrep drafted it, and so follows the incident.
    pub fn is_drafted(&self) -> bool {
        self.author == Actor::Sitrep
    }
}

/// One step of the report's history. Its number is the version that it made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReportEntry {
    pub number: u32,
    pub time: Time,
    pub author: Actor,
    pub reviewer: Option<Person>,
    pub summary: String,
    pub undoes: Option<u32>,
    pub is_undone: bool,
}

impl ReportEntry {
    /// Checks whether Sitrep wrote the entry by itself. Undoing it would only have Sitrep write it again.
    pub fn is_draft(&self) -> bool {
        self.author == Actor::Sitrep && self.reviewer.is_none()
    }

    /// Returns whether this person's undo key applies to the entry.
    pub fn is_next_undo_of(&self, person: &Person) -> bool {
        let is_theirs =
            self.reviewer.as_ref() == Some(person) || self.author == Actor::Person(person.clone());
        is_theirs && self.undoes.is_none() && !self.is_undone
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RowOutcome {
    Applied,
    Dropped,
    /// The row's block had changed since the row was proposed.
    Conflict,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChangeRow {
    /// The block to change, or `None` to add a block.
    pub block: Option<u32>,
    /// The block's content as the proposer saw it.
    pub before: Option<Content>,
    /// The new content, or `None` to remove the block.
    pub after: Option<Content>,
    pub reason: String,
    pub outcome: Option<RowOutcome>,
}

impl ChangeRow {
    pub fn conflicts_with(&self, blocks: &[Block]) -> bool {
        let Some(id) = self.block else { return false };
        let current = blocks
            .iter()
            .find(|block| block.id == id)
            .map(|block| &block.content);
        current != self.before.as_ref()
    }

    pub fn label(&self) -> String {
        match (&self.before, &self.after) {
            (Some(before), Some(after)) if before.section != after.section => {
                format!(
                    "Move from {} to {}",
                    before.section.label(),
                    after.section.label()
                )
            }
            (Some(_), Some(after)) => format!("Change in {}", after.section.label()),
            (None, Some(after)) => format!("Add to {}", after.section.label()),
            (before, None) => format!(
                "Remove from {}",
                before.clone().unwrap_or_default().section.label()
            ),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ReviewStatus {
    Pending,
    Approved,
    Rejected,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChangeSet {
    pub id: ChangeSetId,
    pub incident_id: IncidentId,
    pub proposed_by: Actor,
    pub rows: Vec<ChangeRow>,
    pub status: ReviewStatus,
    pub reviewer: Option<Person>,
    pub note: Option<String>,
    /// The number of the report entry that applied the change set.
    pub entry: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pane {
    #[default]
    Report,
    Data,
    History,
}

impl Pane {
    pub const ALL: [Pane; 3] = [Pane::Report, Pane::Data, Pane::History];

    pub fn label(self) -> &'static str {
        match self {
            Pane::Report => "Report",
            Pane::Data => "Data",
            Pane::History => "History",
        }
    }

    pub fn name(self) -> String {
        self.label().to_ascii_lowercase()
    }
}

/// The part of a view that only the report's page uses.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReportView {
    pub pane: Pane,
    /// An earlier version of the report to show. With `edit`, it is that block's version when the editor was opened.
    pub version: Option<u32>,
    pub edit: Option<u32>,
    pub add: Option<Section>,
}

/// A line of the timeline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Milestone {
    pub time: Time,
    pub text: String,
    pub link: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Difference {
    Same,
    Removed,
    Added,
}
