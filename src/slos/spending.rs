//! How much of each error budget an incident spent.

use sitrep_model::alerting::{BudgetSpend, Slo};
use sitrep_model::{Brief, Incident, MINUTE, Result, Time, Window, format};

use super::service::Slos;
use crate::checks::settled_until;

impl Slos {
    async fn spent_in(&self, slo: &Slo, window: Window) -> Result<Option<BudgetSpend>> {
        let counts = self.counts(&slo.id, window).await?;
        let budget = self.budget_until(slo, window.to).await?;
        let Some(budget) = budget.filter(|_| counts.total > 0.0) else {
            return Ok(None);
        };
        let spent_percent = budget.percent_for(counts.bad);
        let mut text = format!(
            "Spent {} of the {}-day budget of “{}” ({})",
            format::value(spent_percent, "%"),
            slo.target.period_days,
            slo.name(),
            budget.left_text()
        );
        if budget.is_estimated {
            let length = format::duration(budget.with_traffic);
            text += &format!(", estimated from {length} of traffic");
        }
        Ok(Some(BudgetSpend {
            slo_id: slo.id.clone(),
            spent_percent: (spent_percent * 100.0).round() / 100.0,
            left_percent: (budget.left_percent() * 100.0).round() / 100.0,
            text: text + ".",
        }))
    }

    /// Lists the objectives of an incident's environment.
    async fn around(&self, incident: &Incident) -> Result<Vec<Slo>> {
        let mut slos = self.list().await?;
        if !slos.is_empty() {
            let environments = self.telemetry.environments().await?;
            let own = incident.environment.as_deref();
            slos.retain(|slo| environments.is_same(slo.indicator.environment.as_deref(), own));
        }
        Ok(slos)
    }

    /// Measures the objectives of the incident's service, of those that alerted in it, and of those with a symptom in
    /// its brief. The time runs from the first symptom to the incident's end. The largest spend comes first.
    pub(crate) async fn spent_by(
        &self,
        now: Time,
        incident: &Incident,
        brief: Option<&Brief>,
    ) -> Result<Vec<BudgetSpend>> {
        let slos = self.around(incident).await?;
        if slos.is_empty() {
            return Ok(Vec::new());
        }
        let end = incident.ended_at.map_or(now, |end| end.ceil(MINUTE));
        let mut window = Window {
            from: incident.opened_at.floor(MINUTE),
            to: end.min(settled_until(now)),
        };
        let alerting = self.alerts.services_of(&incident.id).await?;
        let mut services = Vec::from_iter(alerting.into_iter().map(|it| it.name));
        services.push(incident.service.clone());
        for symptom in brief.iter().flat_map(|brief| brief.symptoms_of(incident)) {
            services.push(symptom.service.clone());
            window.from = window.from.min(symptom.since);
        }
        let mut spends = Vec::new();
        for slo in &slos {
            if slo.is_backfilled && services.contains(&slo.indicator.service) {
                spends.extend(self.spent_in(slo, window).await?);
            }
        }
        spends.sort_by(|a, b| b.spent_percent.total_cmp(&a.spent_percent));
        Ok(spends)
    }
}
