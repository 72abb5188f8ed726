//! Runs read-only SQL over an incident's attached tables and views.

use schemars::JsonSchema;
use serde::Deserialize;
use sitrep_model::format::{clip_middle, count};
use sitrep_model::results::SqlResult;
use sitrep_model::{Annotations, IncidentId, Pane, Permission, Place, ReportView, Result, View};

use super::answer::Answer;
use super::arguments::{Between, Text};
use super::context::Context;
use super::listing::Availability;
use super::tool::{READ_ONLY, Tool};
use crate::report::QueryOutput;

const DEFAULT_LIMIT: usize = 30;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct QueryData {
    /// One SELECT, in SQLite's SQL. Times are text in UTC, such as 2026-03-12 14:15:00.
    sql: Text<2000>,
    /// The most rows to return. Default: 30.
    limit: Option<Between<1, 500>>,
    /// Default: the page's incident, or else the most severe open one.
    incident_id: Option<IncidentId>,
}

impl Tool for QueryData {
    type Output = SqlResult;

    const NAME: &'static str = "query_data";
    const TITLE: &'static str = "Ask in SQL";
    const DESCRIPTION: &'static str = "Runs read-only SQL over the business tables that people attached or configured, such \
        as orders or customers, and these views of the incident and the hour before it: incident, metrics, requests, \
        logs and changes. Use it for impact in business terms: who was hit, and how much revenue. requests has only \
        what was traced, and a caveat says if a view holds just a part of that.";
    const ANNOTATIONS: Annotations = READ_ONLY;
    const PERMISSION: Permission = Permission::Read;
    const AVAILABILITY: Availability = Availability::WithReport;
    // The rows mean nothing without the whole query and all of the column names.
    const PROTECTED_FIELDS: &'static [&'static str] = &["sql", "columns"];

    async fn run(self, context: &Context) -> Result<Answer<SqlResult>> {
        let Context { sitrep, clock, .. } = context;
        let incident = context.incident(self.incident_id.as_ref()).await?;
        let sql = self.sql.0;
        let limit = self.limit.map_or(DEFAULT_LIMIT, |limit| limit.0 as usize);
        let QueryOutput {
            table,
            window,
            caveats,
        } = sitrep
            .reports
            .query_data(clock.data_time, &incident, &sql, limit)
            .await?;
        let truncated = table.total > table.rows.len();
        let caveat = (!caveats.is_empty()).then(|| caveats.join(" "));
        let mut sentences = vec![format!(
            "{} of {}",
            count(table.total, "row"),
            clip_middle(&table.columns.join(", "), 120)
        )];
        sentences.extend(caveats);
        let report = ReportView {
            pane: Pane::Data,
            ..ReportView::default()
        };
        let focus = View {
            report,
            ..View::at(Place::Report(incident.id))
        };
        Ok(Answer::new(
            SqlResult { table, sql, caveat },
            sentences.join(". "),
            focus,
        )
        .with_query(window, truncated)
        .with_budget_raised(self.limit.is_some()))
    }
}
