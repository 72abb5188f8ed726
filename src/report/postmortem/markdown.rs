//! The postmortem as one Markdown file.

use sitrep_model::page::ShownBlock;
use sitrep_model::{
    Content, Exhibit, Place, Section, Showing, Table, Time, format, heading, thinned,
};

use super::Postmortem;
use super::mermaid::{chart, fenced};
use crate::markdown::{grid, link, literal, portable};

/// Mermaid labels every point, and more would overlap.
const POINTS_DRAWN: usize = 16;
const BARS_DRAWN: usize = 12;

fn table(table: &Table) -> String {
    let head = Vec::from_iter(table.columns.iter().map(|name| literal(&heading(name))));
    let rows = table.formatted_rows().into_iter();
    let rows = rows.map(|row| row.iter().map(|cell| literal(cell)).collect());
    let head = Vec::from_iter(head.iter().map(String::as_str));
    let mut text = grid(&head, rows).unwrap_or_else(|| "No rows.".to_owned());
    if table.total > table.rows.len() {
        text += &format!("\n\n{} of {} rows.", table.rows.len(), table.total);
    }
    text
}

fn action_item(content: &Content, text: &str, origin: &str) -> String {
    let owner = match content.owner.as_str() {
        "" => "no owner".to_owned(),
        name => literal(name),
    };
    let tick = if content.done { 'x' } else { ' ' };
    let proof = content.closed_by.as_ref().map(|proof| {
        let address = format!("{origin}{}", proof.link);
        format!("\n\n{}.", link(&proof.text, &address))
    });
    let text = text.to_owned() + &proof.unwrap_or_default();
    format!("- [{tick}] **{owner}:** {}", text.replace('\n', "\n  "))
}

impl Postmortem {
    fn at(&self, time: Time) -> String {
        format::near(time, self.incident.opened_at)
    }

    fn link(&self, text: &str, path: &str) -> String {
        link(text, &format!("{}{path}", self.origin))
    }

    fn exhibit(&self, content: &Content, exhibit: &Exhibit) -> Vec<String> {
        let mut parts = vec![format!("**{}**", self.link(&exhibit.title, &exhibit.link))];
        let axes = exhibit.axes().unwrap_or_default();
        match &exhibit.showing {
            Showing::Chart(plot) if plot.points.is_empty() => {
                parts.push("Nothing reported this.".to_owned())
            }
            Showing::Chart(plot) => {
                let points = thinned(&plot.points, POINTS_DRAWN).into_iter();
                let points = Vec::from_iter(points.map(|(time, value)| (self.at(time), value)));
                parts.push(chart("line", axes, &points));
                let note = |(time, text): &(Time, String)| {
                    format!("- {} {}", self.at(*time), literal(text))
                };
                let notes = Vec::from_iter(content.annotations.iter().map(note));
                parts.extend((!notes.is_empty()).then(|| notes.join("\n")));
            }
            Showing::Table(rows) => parts.push(table(rows)),
            Showing::Bars(rows) => {
                let (_, bars) = rows.bars().unwrap_or_default();
                parts.push(chart("bar", axes, &bars[..bars.len().min(BARS_DRAWN)]));
                if rows.total > BARS_DRAWN {
                    parts.push(format!("The chart has the first {BARS_DRAWN} rows."));
                }
                parts.push(table(rows));
            }
            Showing::Timeline => {
                let rows = self.timeline.iter();
                let rows = rows.map(|it| vec![self.at(it.time), self.link(&it.text, &it.link)]);
                return Vec::from_iter(grid(&["Time", "What happened"], rows));
            }
        }
        parts.extend(exhibit.caveat.as_deref().map(literal));
        parts.extend(exhibit.sql.as_ref().map(|sql| fenced("sql", sql)));
        parts
    }

    fn block(&self, shown: &ShownBlock) -> Vec<String> {
        let content = &shown.block.content;
        let mut parts = Vec::new();
        parts.extend(
            shown
                .outdated
                .as_ref()
                .map(|why| format!("> **This may be out of date.** {why}")),
        );
        match portable(content, &self.origin) {
            text if content.section == Section::ActionItems => {
                parts.push(action_item(content, &text, &self.origin))
            }
            text if text.is_empty() => {}
            text => parts.push(text),
        }
        if let Some(exhibit) = &content.exhibit {
            parts.extend(self.exhibit(content, exhibit));
        }
        parts
    }

    pub fn markdown(&self) -> String {
        let (names, facts): (Vec<&str>, Vec<String>) = self.facts().into_iter().unzip();
        let mut parts = vec![format!("# {}", literal(&self.incident.title))];
        parts.extend(grid(
            &names,
            [facts.iter().map(|fact| literal(fact)).collect()],
        ));
        let report = Place::Report(self.incident.id.clone()).path();
        let mut opening = format!(
            "Times are in UTC. Links open {}.",
            self.link("the incident in Sitrep", &report)
        );
        if self.is_synthetic {
            opening += " **All of its data is synthetic.**";
        }
        parts.push(opening);
        for (section, blocks) in self.sections() {
            parts.push(format!("## {}", section.label()));
            parts.extend(blocks.iter().flat_map(|block| self.block(block)));
        }
        for (heading, text) in &self.appendix {
            parts.push(format!("## {heading}\n\n{text}"));
        }
        parts.join("\n\n") + "\n"
    }
}
