//! Looks after a rollback for the harm that its forecast warned of, which no check of errors would show.

use sitrep_model::format::count;
use sitrep_model::{Approval, MINUTE, PlanStep, Result, RiskKind, Time, View, Window};

use super::in_time;
use super::reader::{Reader, Scope};
use crate::gate::criteria::Recoveries;

const STATUS_KEY: &str = "http.response.status_code";
/// Every service answers a few stray requests with 404.
const STRAY_REQUESTS: f64 = 3.0;

fn warned_of_endpoints(step: &PlanStep) -> bool {
    let mut risks = step.forecast.iter().flat_map(|forecast| &forecast.risks);
    risks.any(|risk| risk.kind == RiskKind::EndpointMissing)
}

impl Recoveries {
    /// Says in a sentence each which services now answer 404 far more often, after a warning of a missing endpoint.
    pub(in crate::gate) async fn risks_come_true(
        &self,
        now: Time,
        approval: &Approval,
        began_at: Time,
    ) -> Result<Vec<String>> {
        let reader = Reader {
            telemetry: &self.telemetry,
            now,
            page: &View::default(),
        };
        let after = Window {
            from: began_at,
            to: now,
        }
        .aligned(MINUTE);
        let mut sentences = Vec::new();
        for step in approval.steps().iter().filter(|it| warned_of_endpoints(it)) {
            let service = self.targets.service_of(&step.command.rollback).await?;
            let mut not_found = Vec::new();
            for window in [after.earlier(after.length()), after] {
                let read = reader.requests_by(Scope::of(&service.ids, window), STATUS_KEY);
                if let Ok(statuses) = in_time(read).await? {
                    not_found.push(statuses.row("404").map_or(0.0, |row| row.requests));
                }
            }
            if let [before, after] = not_found[..]
                && after >= 2.0 * before + STRAY_REQUESTS
            {
                sentences.push(format!(
                    "But {} has since answered {} with 404: the plan warned of a missing endpoint.",
                    service.name,
                    count(after.round() as usize, "request")
                ));
            }
        }
        Ok(sentences)
    }
}
