//! A person's edit of a block, and an agent's proposal.

use sitrep_model::format::clip;
use sitrep_model::{
    Actor, Block, ChangeRow, ChangeSet, Clock, Content, DAY, EvidenceId, Exhibit, IncidentId,
    Person, Plot, Problem, Result, Section, Showing, Time,
};

use super::exhibits::no_newer_telemetry;
use super::history::content_of;
use super::references;
use super::saving::{SeenBlock, known_at, no_such_block};
use super::service::Reports;
use crate::markdown;

const MAX_TEXT: usize = 8_000;
/// Of the text with the whole addresses of its links.
const MAX_STORED_BYTES: usize = 64 << 10;
const MAX_OWNER: usize = 60;
const MAX_TITLE: usize = 200;
const MAX_ANNOTATIONS: usize = 8;
const MAX_CITED: usize = 40;

/// What a block should become. What is left out stays as it is.
#[derive(Default)]
pub struct BlockEdit {
    pub section: Option<Section>,
    pub text: Option<String>,
    /// The evidence to show.
    pub pin: Option<EvidenceId>,
    pub as_chart: bool,
    /// Of the chart or the table.
    pub title: Option<String>,
    pub x_axis: Option<String>,
    pub y_axis: Option<String>,
    /// One annotation on each line: a time, then words.
    pub annotations: Option<String>,
    pub owner: Option<String>,
    pub done: Option<Completion>,
}

/// Whether an action item is done.
#[derive(Clone, Copy, PartialEq)]
pub enum Completion {
    No,
    Yes,
    /// Once a later version verifies as fixed.
    WhenFixed,
}

pub struct ProposedEdit {
    /// `None` adds a block.
    pub block: Option<u32>,
    /// `None` removes the block.
    pub edit: Option<BlockEdit>,
    pub reason: String,
}

fn parse_annotation(line: &str, plot: &Plot) -> Result<(Time, String)> {
    let (when, words) = line.trim().split_once(' ').unwrap_or((line, ""));
    let on_day = |day: Time| {
        format!("{}T{when:0>5}:00Z", day.utc().date_naive())
            .parse::<Time>()
            .ok()
    };
    let candidates = [
        when.parse().ok(),
        on_day(plot.axis.from),
        on_day(plot.axis.from + DAY),
    ];
    match candidates
        .into_iter()
        .flatten()
        .find(|time| (plot.axis.from..=plot.axis.to).contains(time))
    {
        Some(time) if !words.trim().is_empty() => Ok((time, clip(words.trim(), 120))),
        _ => Err(Problem::invalid(
            format!("{:?} is not an annotation of this chart", clip(line, 60)),
            format!(
                "Write a time in UTC and then words, as in \"14:15 Paged\". The chart runs from {} to {}.",
                plot.axis.from, plot.axis.to
            ),
        )),
    }
}

fn parse_annotations(text: &str, plot: Option<&Plot>) -> Result<Vec<(Time, String)>> {
    let lines: Vec<&str> = text
        .lines()
        .filter(|line| !line.trim().is_empty())
        .collect();
    if lines.is_empty() {
        return Ok(Vec::new());
    }
    let (Some(plot), ..=MAX_ANNOTATIONS) = (plot, lines.len()) else {
        return Err(Problem::invalid(
            format!("Only a metric's chart has annotations, and at most {MAX_ANNOTATIONS}"),
            "Put it in the text.",
        ));
    };
    let mut annotations = lines
        .iter()
        .map(|line| parse_annotation(line, plot))
        .collect::<Result<Vec<_>>>()?;
    annotations.sort_by_key(|(time, _)| *time);
    Ok(annotations)
}

/// Gives the exhibit the title and the names of axes that the edit has. An empty one changes nothing.
fn rename(exhibit: Option<&mut Exhibit>, edit: &BlockEdit) -> Result<()> {
    let given = |name: &Option<String>| {
        let name = name.as_deref().map(str::trim).filter(|it| !it.is_empty());
        name.map(|name| clip(name, MAX_TITLE))
    };
    let [title, x_axis, y_axis] = [&edit.title, &edit.x_axis, &edit.y_axis].map(given);
    let Some(exhibit) = exhibit else {
        return match title.or(x_axis).or(y_axis) {
            Some(_) => Err(Problem::invalid(
                "Only a chart or a table has a title or axes",
                "Put it in the text.",
            )),
            None => Ok(()),
        };
    };
    if let Some(title) = title {
        exhibit.title = title;
    }
    // The editor sends the present names back, and that is no edit.
    if let Some((x, y)) = exhibit.axes() {
        exhibit.x_axis = x_axis.filter(|name| *name != x).or(exhibit.x_axis.take());
        exhibit.y_axis = y_axis.filter(|name| *name != y).or(exhibit.y_axis.take());
    }
    Ok(())
}

fn too_long() -> Problem {
    let message = format!(
        "A block has at most {MAX_TEXT} characters and {MAX_CITED} citations, and an owner {MAX_OWNER} characters"
    );
    Problem::invalid(message, "Split it.")
}

/// Gives the text's short references and bare brackets their addresses again.
fn with_links(text: &str, before: &str, blocks: &[Block]) -> Result<String> {
    if text.len() > MAX_STORED_BYTES {
        return Err(too_long());
    }
    // A form sends each line break as two characters.
    let text = text.replace("\r\n", "\n");
    let sources = Vec::from_iter(blocks.iter().map(|block| block.content.text.as_str()));
    let expanded = references::expanded(text.trim(), &sources)?;
    Ok(references::relinked(&expanded, before))
}

impl Reports {
    /// Returns the content that `edit` makes of `before`, or `None` if there is no edit and the block is removed. Its
    /// short references are to the links in `blocks`.
    async fn edited_content(
        &self,
        now: Time,
        blocks: &[Block],
        before: Option<&Content>,
        edit: Option<BlockEdit>,
    ) -> Result<Option<Content>> {
        let Some(edit) = &edit else { return Ok(None) };
        let mut content = before.cloned().unwrap_or_default();
        content.section = edit.section.unwrap_or(content.section);
        if let Some(text) = &edit.text {
            content.text = with_links(text, &content.text, blocks)?;
        }
        if let Some(owner) = &edit.owner {
            content.owner = owner.trim().to_owned();
        }
        if let Some(done) = edit.done {
            content.done = done == Completion::Yes;
            content.closes_on_fix = done == Completion::WhenFixed;
        }
        if !content.done {
            content.closed_by = None;
        }
        let cited = markdown::evidence_ids(&content.text);
        if references::shortened(&content.text).chars().count() > MAX_TEXT
            || content.text.len() > MAX_STORED_BYTES
            || content.owner.chars().count() > MAX_OWNER
            || cited.len() > MAX_CITED
        {
            return Err(too_long());
        }
        content.evidence = self.deps.events.citations(&cited).await?;
        if let Some(id) = &edit.pin {
            content.exhibit = Some(self.exhibit(now, id, edit.as_chart, None).await?);
            content.annotations.clear();
        }
        rename(content.exhibit.as_mut(), edit)?;
        if let Some(text) = &edit.annotations {
            content.annotations = parse_annotations(text, content.plot())?;
        }
        if content.text.is_empty() && content.exhibit.is_none() {
            return Err(Problem::invalid(
                "A block needs text, or evidence to pin",
                "To take one out, remove it.",
            ));
        }
        Ok(Some(content))
    }

    /// Adds, edits or removes a block, and returns the new version. `replaces` is a later version than the one that
    /// the person saw, which they chose to overwrite.
    pub async fn edit(
        &self,
        clock: Clock,
        person: &Person,
        incident_id: &IncidentId,
        seen: Option<SeenBlock>,
        replaces: Option<u32>,
        edit: Option<BlockEdit>,
    ) -> Result<u32> {
        self.open(clock, incident_id).await?;
        let mut blocks = match seen {
            Some(seen) => self.blocks(incident_id, Some(seen.version)).await?,
            None => Vec::new(),
        };
        let before = seen.and_then(|seen| content_of(&blocks, seen.id));
        blocks.extend(self.blocks(incident_id, None).await?);
        let content = self
            .edited_content(clock.data_time, &blocks, before.as_ref(), edit)
            .await?;
        let expected = seen.map(|seen| SeenBlock {
            version: replaces.unwrap_or(seen.version),
            ..seen
        });
        self.store_edit(clock, person, incident_id, expected, content)
            .await
    }

    /// Draws a block's chart again up to the incident's end, or with `result` shows that newer result of its query. It
    /// is the person's edit, and keeps the block's words.
    pub async fn update_exhibit(
        &self,
        clock: Clock,
        person: &Person,
        incident_id: &IncidentId,
        seen: SeenBlock,
        result: Option<EvidenceId>,
    ) -> Result<u32> {
        let now = clock.data_time;
        let incident = self.open(clock, incident_id).await?;
        let blocks = self.blocks(incident_id, Some(seen.version)).await?;
        let mut content = content_of(&blocks, seen.id).ok_or_else(no_such_block)?;
        let shown_until = content.plot().map_or(Time::MAX, |plot| plot.axis.to);
        let old = content.exhibit.take().ok_or_else(no_such_block)?;
        let through = incident.ended_at.unwrap_or(now);
        let new = match result.or(old.evidence_id.clone()) {
            Some(id) => {
                let as_chart = !matches!(old.showing, Showing::Table(_));
                self.exhibit(now, &id, as_chart, Some(through)).await?
            }
            None => {
                let drafted = self
                    .current_draft(now, &incident)
                    .await?
                    .draft
                    .blocks
                    .remove(&seen.id);
                let mut marks = drafted.unwrap_or_default().annotations;
                marks.retain(|mark| mark.0 >= shown_until && !content.annotations.contains(mark));
                content.annotations.extend(marks);
                content.annotations.truncate(MAX_ANNOTATIONS);
                self.extended_chart(now, &incident, &old).await?
            }
        };
        if new.showing == old.showing && new.evidence_id == old.evidence_id {
            return Err(no_newer_telemetry());
        }
        content.exhibit = Some(Exhibit {
            title: old.title,
            x_axis: old.x_axis,
            y_axis: old.y_axis.or(new.y_axis.clone()),
            ..new
        });
        // Only a chart over time has annotations, and a query's newer result may be none.
        if content.plot().is_none() {
            content.annotations.clear();
        }
        self.store_edit(clock, person, incident_id, Some(seen), Some(content))
            .await
    }

    async fn change_row(
        &self,
        now: Time,
        blocks: &[Block],
        earlier_rows: &[ChangeRow],
        proposed: ProposedEdit,
    ) -> Result<ChangeRow> {
        let ProposedEdit {
            block,
            edit,
            reason,
        } = proposed;
        let missing = |id| {
            Problem::not_found(
                format!("There is no block {id}"),
                "Read the report for its blocks' ids.",
            )
        };
        let before = block
            .map(|id| content_of(blocks, id).ok_or_else(|| missing(id)))
            .transpose()?;
        let after = self
            .edited_content(now, blocks, before.as_ref(), edit)
            .await?;
        let is_cut = |content: &Content| content.text.ends_with('…');
        if after.as_ref().is_some_and(is_cut) && before.as_ref().is_some_and(|it| !is_cut(it)) {
            return Err(Problem::invalid(
                "The text ends in an ellipsis, as the overview's does when it is cut short",
                "Read the block whole with its block_id, and send all of its text.",
            ));
        }
        let is_duplicate = block.is_some() && earlier_rows.iter().any(|row| row.block == block);
        if before == after || is_duplicate {
            return Err(Problem::invalid(
                "It changes nothing, or another row has the same block",
                "Give each block one row.",
            ));
        }
        Ok(ChangeRow {
            block,
            before,
            after,
            reason,
            outcome: None,
        })
    }

    /// Files edits for a person to review. `version` is the one that the proposer read.
    pub async fn propose_edits(
        &self,
        clock: Clock,
        by: &Actor,
        incident_id: &IncidentId,
        version: Option<u32>,
        edits: Vec<ProposedEdit>,
    ) -> Result<ChangeSet> {
        self.open(clock, incident_id).await?;
        let read = self.blocks(incident_id, version).await?;
        let mut blocks = read.clone();
        // A draft that has moved on is no conflict. The reviewer compares the proposal with the newer one.
        for latest in self.blocks(incident_id, None).await? {
            let is_same = |it: &Block| it.id == latest.id && it.is_drafted() && latest.is_drafted();
            if let Some(position) = blocks.iter().position(is_same) {
                blocks.insert(position, latest);
            }
        }
        let mut rows = Vec::new();
        for (position, proposed) in edits.into_iter().enumerate() {
            let row = self
                .change_row(clock.data_time, &blocks, &rows, proposed)
                .await
                .map_err(|problem| {
                    Problem::new(
                        problem.code,
                        format!("edits[{position}]: {}", problem.message),
                        &problem.hint,
                    )
                    .with_source(problem)
                })?;
            rows.push(row);
        }
        // A row is as old as the draft that it was made from, and as the data that it only renames.
        let is_of_earlier = |block: &&Block| {
            let Some(row) = rows.iter().find(|row| row.block == Some(block.id)) else {
                return false;
            };
            row.before.as_ref() != Some(&block.content)
                || row
                    .after
                    .as_ref()
                    .is_some_and(|it| it.shows_the_same_data(&block.content))
        };
        let known_seq = match read.iter().filter(is_of_earlier).map(|it| it.version).min() {
            Some(version) => known_at(self.db.reader(), incident_id, version).await?,
            None => None,
        };
        self.file_change_set(clock, by, incident_id, rows, known_seq)
            .await
    }
}
