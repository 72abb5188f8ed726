//! The record that follows the report, for the engineers among its readers. It is written as Markdown.

use sitrep_model::{
    Approval, CheckResult, Deployment, Event, EventBody, Hypothesis, HypothesisStatus, NoteId,
    Place, Time, format,
};

use crate::markdown::{grid, link, literal};

pub struct Appendix<'a> {
    pub origin: &'a str,
    pub opened_at: Time,
    pub changes: Vec<Deployment>,
    pub hypotheses: Vec<Hypothesis>,
    pub approvals: Vec<Approval>,
    pub notes: Vec<Event>,
}

impl Appendix<'_> {
    fn at(&self, time: Time) -> String {
        format::near(time, self.opened_at)
    }

    fn link(&self, text: &str, path: &str) -> String {
        link(text, &format!("{}{path}", self.origin))
    }

    fn changes(&self) -> Option<String> {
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

    fn hypotheses(&self) -> Option<String> {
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

    fn approvals(&self) -> Option<String> {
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

    fn verification(&self) -> Option<String> {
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
            Some([Some(verdict), grid(&["Check", "Before", "After"], rows)])
        };
        let parts = self.approvals.iter().filter_map(parts).flatten().flatten();
        parts.reduce(|all, next| format!("{all}\n\n{next}"))
    }

    fn notes(&self) -> Option<String> {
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
        (!lines.is_empty()).then(|| lines.join("\n"))
    }

    /// Returns each part that is not empty, with its heading.
    pub fn parts(&self) -> Vec<(&'static str, String)> {
        let parts = [
            ("Changes", self.changes()),
            ("Hypotheses", self.hypotheses()),
            ("Approvals", self.approvals()),
            ("Verification", self.verification()),
            ("Notes", self.notes()),
        ];
        let filled = parts
            .into_iter()
            .filter_map(|(heading, text)| Some((heading, text?)));
        filled.collect()
    }
}
