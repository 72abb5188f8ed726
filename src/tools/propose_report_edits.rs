//! Proposes a change set for an incident's report. A person reviews it.

use schemars::JsonSchema;
use serde::Deserialize;
use sitrep_model::format::count;
use sitrep_model::results::{ChangeSetRow, ReportEditsResult};
use sitrep_model::{
    Annotations, EvidenceId, IncidentId, Permission, Place, Problem, Result, Section, View,
};

use super::answer::Answer;
use super::arguments::Text;
use super::context::Context;
use super::listing::Availability;
use super::tool::Tool;
use crate::report::{BlockEdit, ProposedEdit};

const MAX_EDITS: usize = 20;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Edit {
    /// Why, for the reviewer.
    reason: Text<500>,
    /// The block to change or remove. Leave it out to add one.
    block_id: Option<u32>,
    /// Where a new block goes. Default: evidence.
    section: Option<Section>,
    /// The block's whole Markdown. Write an evidence_id, such as ev-3, in each paragraph that it supports. [Bracketed words] keep their link.
    text: Option<String>,
    /// The evidence_id of a metric, a trace, a search or a SQL query, to show as a chart or a table.
    pin: Option<EvidenceId>,
    /// Draw a pinned SQL result as bars: its first column as labels, its first numbers as lengths.
    as_chart: Option<bool>,
    /// The title of the block's chart or table, for a reader who was not there.
    title: Option<String>,
    /// The name of a chart's labels.
    x_axis: Option<String>,
    /// The name of a chart's values, with their unit.
    y_axis: Option<String>,
    /// For a metric's chart, each a UTC time and words: "14:15 Paged".
    annotations: Option<Vec<String>>,
    /// Of an action item.
    owner: Option<String>,
    /// Take the block out.
    remove: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProposeReportEdits {
    /// Up to 20, each of which the reviewer keeps or drops.
    edits: Vec<Edit>,
    /// The version of the report that you read. A row whose block someone has edited since is flagged, and not applied.
    version: Option<u32>,
    /// Default: the page's incident, or else the most severe open one.
    incident_id: Option<IncidentId>,
}

impl Tool for ProposeReportEdits {
    type Output = ReportEditsResult;

    const NAME: &'static str = "propose_report_edits";
    const TITLE: &'static str = "Propose edits to the report";
    const DESCRIPTION: &'static str = "Proposes a change set for the incident's report, and returns pending. It changes \
        nothing by itself: a person reads it as a diff, keeps some rows and drops others. Never edit the report or \
        press Approve yourself. A paragraph that cites no evidence is marked as such.";
    const ANNOTATIONS: Annotations = Annotations {
        read_only_hint: false,
        untrusted_content_hint: false,
        consequential_hint: false,
    };
    const PERMISSION: Permission = Permission::Note;
    const TAKES_ENVIRONMENT: bool = false;
    const AVAILABILITY: Availability = Availability::WithReport;
    // Part of a link is of no use.
    const PROTECTED_FIELDS: &'static [&'static str] = &["link"];

    async fn run(self, context: &Context) -> Result<Answer<ReportEditsResult>> {
        let Context {
            sitrep,
            clock,
            caller,
            ..
        } = context;
        if !(1..=MAX_EDITS).contains(&self.edits.len()) {
            return Err(Problem::invalid(
                format!("A change set has 1 to {MAX_EDITS} edits"),
                "Propose the rest apart.",
            ));
        }
        let incident = context.incident(self.incident_id.as_ref()).await?;
        let edits = self.edits.into_iter().map(Edit::into_proposed).collect();
        let set = sitrep
            .reports
            .propose_edits(*clock, &caller.actor, &incident.id, self.version, edits)
            .await?;
        let place = Place::Report(incident.id);
        let result = ReportEditsResult {
            change_set: ChangeSetRow::from(&set),
            link: context.url_of(&place),
            next: "A person has to review it. Give get_report this change_set_id for the outcome."
                .to_owned(),
        };
        let summary = format!(
            "Waiting on a person to review {}",
            count(set.rows.len(), "edit")
        );
        Ok(Answer::new(result, summary, View::at(place)))
    }
}

impl Edit {
    /// Converts the edit. Empty values and block 0 count as absent, as models send them for what they mean to leave out.
    fn into_proposed(self) -> ProposedEdit {
        let edit = BlockEdit {
            section: self.section,
            text: self.text.filter(|text| !text.is_empty()),
            pin: self.pin.filter(|id| !id.as_str().is_empty()),
            as_chart: self.as_chart == Some(true),
            title: self.title,
            x_axis: self.x_axis,
            y_axis: self.y_axis,
            annotations: self
                .annotations
                .filter(|lines| !lines.is_empty())
                .map(|lines| lines.join("\n")),
            owner: self.owner.filter(|owner| !owner.is_empty()),
            done: None,
        };
        ProposedEdit {
            block: self.block_id.filter(|id| *id > 0),
            edit: (self.remove != Some(true)).then_some(edit),
            reason: self.reason.0,
        }
    }
}
