//! The incident as one Markdown file. Charts are Mermaid, which GitHub and GitLab draw, as neither shows an inline image.

use std::fmt::Write;

use sitrep_model::{
    Approval, Block, CheckResult, Content, Deployment, Event, EventBody, Exhibit, Hypothesis,
    HypothesisStatus, Incident, Milestone, NoteId, Place, Section, Showing, Table, Time, cell_text,
    format,
};

use crate::markdown::{link, literal, portable};

/// Mermaid labels every point, and more would overlap.
const POINTS_DRAWN: usize = 16;
const BARS_DRAWN: usize = 12;

pub struct Postmortem {
    pub origin: String,
    pub is_synthetic: bool,
    pub now: Time,
    pub incident: Incident,
    pub blocks: Vec<Block>,
    pub timeline: Vec<Milestone>,
    pub changes: Vec<Deployment>,
    pub hypotheses: Vec<Hypothesis>,
    pub approvals: Vec<Approval>,
    pub notes: Vec<Event>,
}

/// Writes a Markdown table. The cells are Markdown already.
fn grid(head: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let rows: String = rows
        .into_iter()
        .map(|row| format!("| {} |\n", row.join(" | ")))
        .collect();
    if rows.is_empty() {
        "None.".to_owned()
    } else {
        format!(
            "| {} |\n|{}\n{}",
            head.join(" | "),
            " --- |".repeat(head.len()),
            rows.trim_end()
        )
    }
}

fn table(table: &Table) -> String {
    let head: Vec<String> = table.columns.iter().map(|name| literal(name)).collect();
    let rows = table
        .rows
        .iter()
        .map(|row| row.iter().map(|cell| literal(&cell_text(cell))).collect());
    let cut = (table.total > table.rows.len())
        .then(|| format!("\n\n{} of {} rows.", table.rows.len(), table.total));
    grid(&head.iter().map(String::as_str).collect::<Vec<_>>(), rows) + &cut.unwrap_or_default()
}

fn fenced(language: &str, code: &str) -> String {
    let longest = code
        .split(|letter| letter != '`')
        .map(str::len)
        .max()
        .unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{code}\n{fence}")
}

fn mermaid(mark: &str, unit: &str, points: &[(String, f64)]) -> String {
    let quoted = |text: &str| {
        let plain = text.chars().map(|letter| {
            if letter.is_alphanumeric() || " :.-_/%".contains(letter) {
                letter
            } else {
                ' '
            }
        });
        format!(
            "\"{}\"",
            format::clip(&plain.collect::<String>().replace("%%", "%"), 20).trim()
        )
    };
    let (labels, values): (Vec<_>, Vec<_>) = points
        .iter()
        .map(|(label, value)| (quoted(label), format!("{value:.3}")))
        .unzip();
    let (low, high) = points
        .iter()
        .fold((0.0, 0.0), |(low, high): (f64, f64), (_, value)| {
            (low.min(*value), high.max(*value))
        });
    let unit = quoted(if unit.trim().is_empty() {
        "value"
    } else {
        unit
    });
    let high = if high > low { high * 1.1 } else { 1.0 };
    let theme = "---\nconfig:\n  xyChart: { height: 300 }\n  themeVariables: { xyChart: { plotColorPalette: \"#5661e8\" } }\n---";
    let axes = format!(
        "x-axis [{}]\n  y-axis {unit} {low:.3} --> {high:.3}",
        labels.join(", ")
    );
    fenced(
        "mermaid",
        &format!(
            "{theme}\nxychart-beta\n  {axes}\n  {mark} [{}]",
            values.join(", ")
        ),
    )
}

impl Postmortem {
    fn at(&self, time: Time) -> String {
        format::near(time, self.incident.opened_at)
    }

    fn link(&self, text: &str, path: &str) -> String {
        link(text, &format!("{}{path}", self.origin))
    }

    fn exhibit(
        &self,
        content: &Content,
        Exhibit {
            title,
            link,
            sql,
            showing,
            ..
        }: &Exhibit,
    ) -> Vec<String> {
        let mut parts = vec![format!("**{}**", self.link(title, link))];
        match showing {
            Showing::Chart(plot) if plot.points.is_empty() => {
                parts.push("Nothing reported this.".to_owned())
            }
            Showing::Chart(plot) => {
                let points = sitrep_model::thinned(&plot.points, POINTS_DRAWN).into_iter();
                parts.push(mermaid(
                    "line",
                    &plot.unit,
                    &points
                        .map(|(time, value)| (self.at(time), value))
                        .collect::<Vec<_>>(),
                ));
                parts.extend(
                    content
                        .annotations
                        .iter()
                        .map(|(time, text)| format!("- {} {}", self.at(*time), literal(text)))
                        .reduce(|all, next| format!("{all}\n{next}")),
                );
            }
            Showing::Table(rows) => parts.push(table(rows)),
            Showing::Bars(rows) => {
                parts.extend(
                    rows.bars().map(|(name, bars)| {
                        mermaid("bar", name, &bars[..bars.len().min(BARS_DRAWN)])
                    }),
                );
                parts.extend(
                    (rows.total > BARS_DRAWN)
                        .then(|| format!("The chart has the first {BARS_DRAWN} rows.")),
                );
                parts.push(table(rows));
            }
            Showing::Timeline => return Vec::new(),
        }
        parts.extend(sql.as_ref().map(|sql| fenced("sql", sql)));
        parts
    }

    fn section(&self, section: Section) -> Vec<String> {
        let contents = self
            .blocks
            .iter()
            .map(|block| &block.content)
            .filter(|content| content.section == section);
        let parts = |content: &Content| {
            let text = portable(content, &self.origin);
            let text = match section {
                Section::ActionItems => {
                    let owner = if content.owner.is_empty() {
                        "no owner".to_owned()
                    } else {
                        literal(&content.owner)
                    };
                    format!(
                        "- [{}] **{owner}:** {}",
                        if content.done { 'x' } else { ' ' },
                        text.replace('\n', "\n  ")
                    )
                }
                _ => text,
            };
            let mut parts = if text.is_empty() {
                Vec::new()
            } else {
                vec![text]
            };
            if let Some(exhibit) = &content.exhibit {
                parts.extend(self.exhibit(content, exhibit));
            }
            parts
        };
        contents.flat_map(parts).collect()
    }

    fn changes(&self) -> String {
        let row = |Deployment { kind, release, .. }: &Deployment| {
            [
                &self.at(release.time),
                kind.label(),
                &release.service,
                &release.version,
                &release.message,
            ]
            .map(literal)
            .to_vec()
        };
        grid(
            &["Time", "Kind", "Service", "Version", "Message"],
            self.changes.iter().rev().map(row),
        )
    }

    fn hypotheses(&self) -> String {
        let with = |status| {
            self.hypotheses
                .iter()
                .filter(move |hypothesis| hypothesis.status == status)
        };
        let row = |hypothesis: &Hypothesis| {
            let figures = hypothesis
                .results
                .iter()
                .map(CheckResult::sentence)
                .collect::<Vec<_>>()
                .join(" ");
            [
                hypothesis.status.label(),
                &hypothesis.text,
                &hypothesis.author.to_string(),
                &figures,
            ]
            .map(literal)
            .to_vec()
        };
        let all = [
            HypothesisStatus::Supported,
            HypothesisStatus::Refuted,
            HypothesisStatus::Untestable,
        ]
        .into_iter()
        .flat_map(with);
        grid(
            &["At its last test", "Hypothesis", "By", "Figures"],
            all.map(row),
        )
    }

    fn approvals(&self) -> String {
        let row = |approval: &Approval| {
            let what = format!(
                "{} {}",
                format::capitalised(&approval.verb_phrase()),
                approval.action().map_or("", |call| &call.arguments)
            );
            let decided = approval
                .decided_by()
                .map_or(String::new(), |by| by.name.clone())
                + &approval
                    .note
                    .as_ref()
                    .map_or(String::new(), |note| format!(": {note}"));
            let outcome = format!(
                "{}. {}",
                approval.status().name(),
                format::clip(approval.state.outcome().unwrap_or_default(), 300)
            );
            let rest = [
                &format!("{}: {}", approval.proposed_by, approval.reason),
                &decided,
                &outcome,
            ]
            .map(|cell| literal(cell));
            [self.link(&what, &Place::Approval(approval.id.clone()).path())]
                .into_iter()
                .chain(rest)
                .collect()
        };
        grid(
            &["Request", "Asked by", "Decided by", "Outcome"],
            self.approvals.iter().map(row),
        )
    }

    fn verification(&self) -> Vec<String> {
        let figure = |result: Option<&CheckResult>| {
            result.map_or(String::new(), |result| {
                format::value_or_none(result.measured.clone().ok(), &result.unit)
            })
        };
        let parts = |approval: &Approval| {
            let recovery = approval.recovery()?;
            let checks = recovery.before.iter().enumerate().map(|(index, was)| {
                [
                    format!("{} {}", was.subject(), was.bound()),
                    figure(Some(was)),
                    figure(recovery.after.get(index)),
                ]
            });
            let probes = recovery.probes.iter().map(|probe| {
                [
                    probe.request.clone(),
                    probe.before.text.clone(),
                    probe
                        .after
                        .clone()
                        .map(|answer| answer.text)
                        .unwrap_or_default(),
                ]
            });
            let rows = probes
                .chain(checks)
                .map(|row| row.map(|cell| literal(&cell)).to_vec());
            let verdict = format!(
                "**{}** after {}. {}",
                recovery.state.label(),
                literal(&approval.noun_phrase()),
                literal(&recovery.why)
            );
            Some([verdict, grid(&["Check", "Before", "After"], rows)])
        };
        self.approvals.iter().filter_map(parts).flatten().collect()
    }

    fn notes(&self) -> Vec<String> {
        let note = |event: &Event| {
            let EventBody::NoteAdded { text, evidence, .. } = &event.body else {
                return None;
            };
            let cited: String = evidence
                .iter()
                .map(|cited| format!(" {}", self.link(cited.id.as_str(), &cited.link)))
                .collect();
            Some(format!(
                "- {}, **{}:** {}{cited}",
                self.at(event.time),
                literal(&event.actor.to_string()),
                literal(text)
            ))
        };
        let is_plain = |event: &&Event| {
            self.hypotheses
                .iter()
                .all(|hypothesis| hypothesis.id != NoteId::of_event(event.seq))
        };
        let lines: Vec<String> = self
            .notes
            .iter()
            .filter(is_plain)
            .filter_map(note)
            .collect();
        if lines.is_empty() {
            Vec::new()
        } else {
            vec![lines.join("\n")]
        }
    }

    pub fn write(&self) -> String {
        let Incident {
            id,
            title,
            severity,
            service,
            opened_at,
            status,
            ..
        } = &self.incident;
        let lasted = format::duration(self.incident.duration(self.now));
        let opened = format!("{} UTC", opened_at.utc().format("%Y-%m-%d %H:%M"));
        let facts = [
            severity.name(),
            service,
            status.label(),
            &opened,
            &lasted,
            self.incident.commander_name(),
        ]
        .map(literal);
        let mut text = format!(
            "# {}\n\n{}\n\n",
            literal(title),
            grid(
                &[
                    "Severity",
                    "Service",
                    "Status",
                    "Opened",
                    "Length",
                    "Commander"
                ],
                [facts.to_vec()]
            )
        );
        let synthetic = if self.is_synthetic {
            " **All of its data is synthetic.**"
        } else {
            ""
        };
        let _ = writeln!(
            text,
            "Times are in UTC. Links open {}.{synthetic}",
            self.link("the incident in Sitrep", &Place::Report(id.clone()).path())
        );
        let timeline = grid(
            &["Time", "What happened"],
            self.timeline
                .iter()
                .map(|entry| vec![self.at(entry.time), self.link(&entry.text, &entry.link)]),
        );
        let written = |section: Section| (section.label(), self.section(section));
        let sections = [
            written(Section::Summary),
            written(Section::Impact),
            written(Section::Cause),
            written(Section::Evidence),
            (
                "Timeline",
                [self.section(Section::Timeline), vec![timeline]].concat(),
            ),
            ("Changes", vec![self.changes()]),
            ("Hypotheses", vec![self.hypotheses()]),
            ("Approvals", vec![self.approvals()]),
            ("Verification", self.verification()),
            ("Notes", self.notes()),
            written(Section::ActionItems),
        ];
        for (heading, parts) in sections {
            let _ = writeln!(
                text,
                "\n## {heading}\n\n{}",
                if parts.is_empty() {
                    "None.".to_owned()
                } else {
                    parts.join("\n\n")
                }
            );
        }
        text
    }
}
