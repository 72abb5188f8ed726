//! Decides which tools are offered to a caller.

use sitrep_model::{Descriptor, Permission, Place, Result, Rights, ScenarioId};

use crate::mode::ActiveMode;
use crate::sitrep::Sitrep;

/// When a tool is offered. A tool that is not offered can still be called.
#[derive(Clone, Copy, PartialEq)]
pub enum Availability {
    Always,
    /// While upstream MCP servers are configured.
    WithActions,
    /// Once an incident has a report.
    WithReport,
    /// Once a recovery has been verified.
    AfterRecovery,
    /// Once a tab has been on a page of dashboards or alerts. A caller with no page has them from the start.
    WithMonitoring,
}

/// A tool's descriptor, and the conditions on which it is offered.
pub struct Listing {
    pub descriptor: Descriptor,
    pub permission: Permission,
    pub availability: Availability,
}

/// The listings of all tools.
pub struct Listings(pub Vec<Listing>);

impl Listings {
    /// Returns the tools of one availability that `rights` allow.
    pub fn allowed(&self, availability: Availability, rights: Rights) -> Vec<Descriptor> {
        self.0
            .iter()
            .filter(|listing| {
                listing.availability == availability && rights.allow(listing.permission)
            })
            .map(|listing| listing.descriptor.clone())
            .collect()
    }

    /// Returns the allowed tools that are offered only on a condition, where it holds now.
    pub async fn conditional(&self, sitrep: &Sitrep, rights: Rights) -> Result<Vec<Descriptor>> {
        let mut offered = Vec::new();
        if offers_actions(sitrep).await? {
            offered.extend(self.allowed(Availability::WithActions, rights));
        }
        if sitrep.reports.exists(None).await? {
            offered.extend(self.allowed(Availability::WithReport, rights));
        }
        if sitrep.approvals.latest_recovered(None).await?.is_some() {
            offered.extend(self.allowed(Availability::AfterRecovery, rights));
        }
        Ok(offered)
    }

    /// Returns every allowed tool that is offered now.
    pub async fn offered(&self, sitrep: &Sitrep, rights: Rights) -> Result<Vec<Descriptor>> {
        let mut offered = self.allowed(Availability::Always, rights);
        offered.extend(self.conditional(sitrep, rights).await?);
        Ok(offered)
    }

    /// Returns the tools of a caller on that page, or on none.
    pub async fn offered_at(
        &self,
        sitrep: &Sitrep,
        rights: Rights,
        page: Option<&Place>,
    ) -> Result<Vec<Descriptor>> {
        // A client of a real server lists the tools once, and would never hear of those that become relevant later.
        if page.is_none() && matches!(sitrep.mode, ActiveMode::Live) {
            let allowed = self.0.iter().filter(|it| rights.allow(it.permission));
            return Ok(allowed.map(|it| it.descriptor.clone()).collect());
        }
        let has_monitoring = match page {
            Some(place) => place.is_of_monitoring(),
            // A demo that nobody has touched has exactly the twelve.
            None => {
                !sitrep.mode.is_demo()
                    || !sitrep.dashboards.list().await?.is_empty()
                    || !sitrep.rules.list().await?.is_empty()
            }
        };
        let mut offered = self.offered(sitrep, rights).await?;
        if has_monitoring {
            offered.extend(self.allowed(Availability::WithMonitoring, rights));
        }
        Ok(offered)
    }
}

/// Checks whether agents get the tools for actions. The checkout scenario has no use for them until someone runs an action.
pub async fn offers_actions(sitrep: &Sitrep) -> Result<bool> {
    if sitrep.mode.scenario() != Some(ScenarioId::Checkout) {
        return Ok(sitrep.upstreams.has_tools());
    }
    let open = sitrep
        .incidents
        .list_referenced()
        .await?
        .into_iter()
        .find(|incident| !incident.is_resolved());
    let calls = sitrep
        .approvals
        .tool_calls(open.as_ref().map(|incident| &incident.id), 1)
        .await?;
    Ok(!calls.is_empty())
}
