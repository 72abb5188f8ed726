//! Which incident a request belongs to, if it was not made on an incident's page.

use indexmap::IndexSet;
use sitrep_model::{Brief, Environment, Incident, Place, Result, Time, View};

use super::service::Gate;
use crate::incidents::Subject;
use crate::telemetry::{Deadline, tolerate_source_error};

/// Each takes a brief, so only the most severe are asked about their suspects and dependencies.
const INCIDENTS_EXAMINED: usize = 5;

/// Lists the service, all that it calls directly or through others, and the suspects that may be connected with it.
fn involved<'a>(service: &'a str, brief: &'a Brief) -> IndexSet<&'a str> {
    let mut services = IndexSet::from([service]);
    let mut visited = 0;
    while let Some(&caller) = services.get_index(visited) {
        let calls = brief.map.edges.iter().filter(|edge| edge.from == caller);
        services.extend(calls.map(|edge| edge.to.as_str()));
        visited += 1;
    }
    let suspects = brief.suspects.iter().filter(|suspect| !suspect.unrelated);
    services.extend(suspects.map(|suspect| suspect.service.as_str()));
    services
}

impl Gate {
    /// Finds the open incident whose own service is one of these, or else one that suspects or depends on one.
    pub(crate) async fn related_incident(
        &self,
        now: Time,
        environment: &Environment,
        services: &[String],
    ) -> Result<Option<Incident>> {
        let mut open = self.deps.incidents.list_open().await?;
        open.retain(|incident| environment.holds(incident));
        for service in services {
            if let Some(own) = open.iter().find(|incident| incident.service == *service) {
                return Ok(Some(own.clone()));
            }
        }
        let deadline = Deadline::for_parts();
        for incident in open.into_iter().take(INCIDENTS_EXAMINED) {
            let page = View::at(Place::Incident(incident.id.clone()));
            let subject = Subject::of_incident(now, page, environment.clone(), incident.clone());
            let brief = deadline.bound(self.deps.briefs.cached(now, &subject)).await;
            // A source that is down must not stand in the way of a rollback.
            let Ok(shared) = tolerate_source_error(brief)? else {
                continue;
            };
            let involved = involved(&incident.service, &shared.brief);
            if services
                .iter()
                .any(|service| involved.contains(service.as_str()))
            {
                return Ok(Some(incident));
            }
        }
        Ok(None)
    }
}
