//! Describes what the caller's page shows.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sitrep_model::results::{ActionRow, InvestigationContextResult, PageKind, RollbackSummary};
use sitrep_model::{Annotations, Permission, Place, Result, format};

use super::answer::Answer;
use super::context::Context;
use super::dashboard_context;
use super::figures::whole_seconds;
use super::list_actions::usable_actions;
use super::listing::offers_actions;
use super::tool::{READ_ONLY, Tool};

const ACTIONS_SHOWN: usize = 12;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetInvestigationContext {}

impl Tool for GetInvestigationContext {
    type Output = InvestigationContextResult;

    const NAME: &'static str = "get_investigation_context";
    const TITLE: &'static str = "See what the engineer sees";
    const DESCRIPTION: &'static str = "Start here. Returns what the on-call engineer is looking at: the incident, the \
        service, the current time, the selected time range, the open tab and what is selected in it, the state of any \
        rollback request, the names of all services and tools, and the services that nobody has examined.";
    const ANNOTATIONS: Annotations = READ_ONLY;
    const PERMISSION: Permission = Permission::Read;

    async fn run(self, context: &Context) -> Result<Answer<InvestigationContextResult>> {
        let Context {
            sitrep,
            subject,
            clock,
            caller,
            ..
        } = context;
        let service = subject.shown_service().or(subject.service.as_deref());
        let mut selection = subject.view.parameters();
        selection
            .retain(|(key, _)| !matches!(*key, "tab" | "environment" | "from" | "to" | "last"));
        let mut unexamined = match &subject.incident {
            Some(incident) => sitrep.hypotheses.coverage(incident).await?,
            None => Vec::new(),
        };
        unexamined.retain(|row| row.examined_by.iter().all(Vec::is_empty));
        let approval = sitrep
            .approvals
            .latest_rollback(context.environment(), context.incident_id())
            .await?;
        let tools = context.offered_tools().await?;
        let services = sitrep.telemetry.services(context.environment()).await?;
        let stored = sitrep.telemetry.stored_dates(context.environment()).await?;
        let mut environments = sitrep.telemetry.environments().await?.all();
        if environments.len() == 1 {
            environments.clear();
        }
        let report_page = caller
            .page
            .as_ref()
            .filter(|page| matches!(page.place, Place::Report(_)));
        // Looking at these pages does not take the person away from them.
        let own_page = (caller.page.as_ref()).filter(|page| page.place.is_of_monitoring());
        let mut result = InvestigationContextResult {
            incident_id: context.incident_id().cloned(),
            service: service.map(str::to_owned),
            now: clock.data_time,
            range: subject.window(),
            tab: subject.view.tab,
            selection: selection
                .into_iter()
                .map(|(key, value)| (key.to_owned(), value.into()))
                .collect(),
            approval: approval.as_ref().and_then(RollbackSummary::of),
            tools: tools.into_iter().map(|tool| tool.name).collect(),
            services: services.into_iter().map(|service| service.name).collect(),
            environments: environments
                .iter()
                .map(|it| it.label().to_owned())
                .collect(),
            unexamined: unexamined.into_iter().map(|row| row.service).collect(),
            stored: stored.map(whole_seconds),
            actions: None,
            actions_total: None,
            page: report_page.is_some().then_some(PageKind::Report),
            dashboards: dashboard_context::boards(context).await?,
            dashboard_proposals: dashboard_context::own_proposals(context).await?,
            more_tools: context.way_to_monitoring(),
        };
        for (name, value) in own_page.iter().flat_map(|page| &page.board.variables.0) {
            (result.selection).insert(format!("${name}"), value.as_str().into());
        }
        if caller.rights.allow(Permission::Propose) && offers_actions(sitrep).await? {
            let servers = sitrep.upstreams.states(clock.wall_time).await?;
            let actions = usable_actions(&servers);
            result.actions = Some(
                actions
                    .iter()
                    .take(ACTIONS_SHOWN)
                    .map(|action| ActionRow::new(action.server, action.tool))
                    .collect(),
            );
            result.actions_total = Some(actions.len());
        }
        let summary = format!(
            "Viewing {}, {}",
            service.unwrap_or("all services"),
            format::window(subject.window(), clock.data_time)
        );
        Ok(Answer::new(
            result,
            summary,
            report_page.or(own_page).unwrap_or(&subject.view).clone(),
        ))
    }
}
