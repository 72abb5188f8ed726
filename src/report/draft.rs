//! Writes the draft's text for a reader who was not there. Each paragraph links to what shows it.

use sitrep_model::alerting::BudgetSpend;
use sitrep_model::format::{capitalised, clip, duration, grouped, near, value};
use sitrep_model::{
    Attempt, Cause, ChangeKind, Claim, Conclusion, Deployment, Metric, Milestone, Origin, Place,
    RecoveryState, Symptom, Tab, Time, View, Window,
};

use super::course::{Course, Detection};
use super::impact::{Failures, Impact, Periods, Slowness};
use super::timeline::change_link;
use crate::markdown::{grid, link, literal};

const CLAIMS_SHOWN: usize = 4;
const ENDPOINTS_SHOWN: usize = 5;

fn claims(claims: &[Claim]) -> String {
    let item = |claim: &Claim| format!("- {}", link(&claim.text, &claim.link));
    Vec::from_iter(claims.iter().take(CLAIMS_SHOWN).map(item)).join("\n")
}

/// Rounds a count that was computed from rates, so that it claims no more than three digits.
fn about(count: f64) -> String {
    let unit = 10f64.powf((count.max(1.0).log10().floor() - 2.0).max(0.0));
    grouped((count / unit).round() * unit, 0)
}

fn failed_share(failures: &Failures) -> String {
    value(100.0 * failures.failed / failures.requests.max(1.0), "%")
}

/// Names an attempt for the middle of a sentence.
fn attempt_name(attempt: &Attempt) -> String {
    match attempt.what.split_once(" of ") {
        Some((kind, rest)) if kind == attempt.kind => {
            format!("the {} of {rest}", kind.to_lowercase())
        }
        _ => attempt.what.clone(),
    }
}

fn change_name(Deployment { kind, release, .. }: &Deployment) -> String {
    let (service, version) = (&release.service, clip(&release.version, 40));
    match kind {
        ChangeKind::Deploy => format!("the deployment of {service} {version}"),
        ChangeKind::Flag => format!("a change of a feature flag on {service}"),
        ChangeKind::Config => format!("a change of {service}'s configuration"),
    }
}

impl Course {
    fn at(&self, time: Time) -> String {
        near(time, self.incident.opened_at)
    }

    fn workspace(&self) -> View {
        View::at(Place::Incident(self.incident.id.clone()))
    }

    fn chart_of(&self, impact: &Impact) -> String {
        let metric = match (&impact.failures, &impact.slowness) {
            (None, Some(slowness)) => slowness.metric.clone(),
            _ => Metric::ErrorRate,
        };
        let view = View {
            service: (impact.service != self.incident.service).then(|| impact.service.clone()),
            metric: Some(metric),
            window: Some(impact.periods.span()),
            ..self.workspace().on_tab(Tab::Metrics)
        };
        view.href()
    }

    fn period(&self, Window { from, to }: Window) -> String {
        format!("{} to {}", self.at(from), near(to, from))
    }

    fn periods(&self, periods: &Periods) -> String {
        let span = self.period(periods.span());
        match periods.count() {
            1 => format!("from {span}"),
            count => format!("in {count} periods from {span}"),
        }
    }

    fn what_happened(&self) -> String {
        let day = self.onset().unwrap_or(self.incident.opened_at);
        let day = day.utc().format("%-d %B %Y");
        let Some(impact) = self.impacts.first() else {
            let opening = format!(
                "An incident on {} opened on {day} at {} UTC.",
                self.incident.affected(),
                self.at(self.incident.opened_at)
            );
            return link(&opening, &self.workspace().href());
        };
        let length = duration(impact.periods.length());
        let service = &impact.service;
        let trouble = match (&impact.failures, &impact.slowness) {
            (Some(_), Some(_)) => format!("{service} was degraded"),
            (Some(_), None) => format!("{service} failed requests"),
            _ => format!("{service} was slow"),
        };
        let trouble = link(&trouble, &self.chart_of(impact));
        let period = self.periods(&impact.periods);
        let mut text = format!("On {day}, {trouble} for {length}, {period} UTC");
        text += match (impact.is_over, self.incident.ended_at) {
            (true, _) => ".",
            (false, None) => ", and it had not recovered by then.",
            (false, Some(_)) => ". The telemetry up to then shows no recovery.",
        };
        if let Some(failures) = &impact.failures {
            text += &format!(" About {} requests failed", about(failures.failed));
            let since = failures.periods.span().from;
            if since > impact.periods.span().from {
                text += &format!(", starting at {}", self.at(since));
            }
            text += &format!(
                ". At the worst point, {} were failing.",
                value(failures.worst, "%")
            );
        }
        text
    }

    fn likely_cause(&self) -> String {
        let Some(suspect) = self.suspect() else {
            let summary = &self.brief.summary;
            return match self.brief.verdict {
                Conclusion::NoChange => {
                    link("The telemetry does not point at a cause.", &summary.link)
                }
                _ => link(&summary.text, &summary.link),
            };
        };
        if let Some(change) = self.blamed_change() {
            let name = link(&change_name(change), &change_link(&self.incident, change));
            return format!(
                "The likely cause was {name} at {}.",
                self.at(change.release.time)
            );
        }
        let name = &suspect.service;
        let cause = match &suspect.cause {
            Cause::Traffic => format!("a surge of traffic to {name}"),
            Cause::Location { value, .. } => format!("a fault of {name} in {value}"),
            Cause::Unreachable => format!("that {name} could not be reached"),
            Cause::Kubernetes => format!("a fault of {name} in Kubernetes"),
            _ => format!("a fault in {name}"),
        };
        let address = suspect.evidence.first().unwrap_or(&self.brief.summary);
        format!("The likely cause was {}.", link(&cause, &address.link))
    }

    fn what_fixed_it(&self) -> Option<String> {
        if let Some(attempt) = self.mitigation() {
            let what = link(&attempt_name(attempt), &attempt.link);
            return Some(format!(
                "It recovered after {what} at {}.",
                self.at(attempt.time)
            ));
        }
        let impact = self.impacts.first().filter(|impact| impact.is_over)?;
        let text = "No change that Sitrep knows of explains the recovery.";
        Some(link(text, &self.chart_of(impact)))
    }

    pub fn summary(&self) -> String {
        let mut sentences = vec![self.what_happened(), self.likely_cause()];
        sentences.extend(self.what_fixed_it());
        let incident = &self.incident;
        match incident.ended_at {
            Some(end) if incident.is_resolved() => {
                sentences.push(format!("The incident was resolved at {}.", self.at(end)));
            }
            // It was declared on a window in the past.
            Some(_) => {}
            None => sentences.push("The incident is still open.".to_owned()),
        }
        sentences.join(" ")
    }

    fn impact_of_first(&self, impact: &Impact) -> String {
        let service = literal(&impact.service);
        let chart = self.chart_of(impact);
        let mut sentences = Vec::new();
        if let Some(failures) = &impact.failures {
            let failed = format!("about {} of them failed", about(failures.failed));
            sentences.push(format!(
                "{}, {service} got about {} requests, and {}. That is {}, where {} is normal.",
                capitalised(&self.periods(&failures.periods)),
                about(failures.requests),
                link(&failed, &chart),
                failed_share(failures),
                value(failures.normal, "%")
            ));
        }
        if let Some(slowness) = &impact.slowness {
            let which = match slowness.metric {
                Metric::P50Latency => "half",
                _ => "the slowest 5%",
            };
            let took = format!("took {} or more", value(slowness.value, "ms"));
            sentences.push(format!(
                "From {}, {which} of the requests to {service} {}, where {} is normal.",
                self.period(slowness.window),
                link(&took, &chart),
                value(slowness.normal, "ms")
            ));
        }
        sentences.push(match &impact.failures {
            Some(failures) => format!(
                "The requests were counted from {}.",
                literal(&failures.basis)
            ),
            None => "Failures did not rise significantly.".to_owned(),
        });
        sentences.join(" ")
    }

    fn endpoint_table(&self) -> Option<String> {
        let mut rows = Vec::new();
        for endpoint in self.endpoints.iter().take(ENDPOINTS_SHOWN) {
            let rate = endpoint.error_rate.unwrap_or(0.0);
            let failed = endpoint.requests * rate / 100.0;
            if failed >= 0.5 && !endpoint.value.is_empty() {
                let name = literal(&clip(&endpoint.value, 80));
                rows.push(vec![name, about(failed), value(rate, "%")]);
            }
        }
        grid(
            &["Endpoint", "Failed requests", "Share of its requests"],
            rows,
        )
    }

    fn other_services_table(&self) -> Option<String> {
        let row = |impact: &Impact| {
            let failed = |it: &Failures| format!("{} ({})", about(it.failed), failed_share(it));
            let slow = |it: &Slowness| {
                format!(
                    "{}, normally {}",
                    value(it.value, "ms"),
                    value(it.normal, "ms")
                )
            };
            let figures = [
                impact.failures.as_ref().map(failed),
                impact.slowness.as_ref().map(slow),
            ];
            let [failed, latency] = figures.map(|it| it.unwrap_or_else(|| "No rise".to_owned()));
            let service = link(&impact.service, &self.chart_of(impact));
            vec![service, self.period(impact.periods.span()), failed, latency]
        };
        let head = ["Service", "When", "Failed requests", "Latency"];
        let table = grid(&head, self.impacts.iter().skip(1).map(row))?;
        Some(format!(
            "Other services were affected too, and one failure can count in several of them:\n\n{table}"
        ))
    }

    fn budgets_spent(&self) -> Option<String> {
        let claim =
            |spend: &BudgetSpend| Claim::new(&spend.text, Place::Slo(spend.slo_id.clone()).path());
        let spends = Vec::from_iter(self.budgets.iter().map(claim));
        (!spends.is_empty()).then(|| format!("Error budgets:\n\n{}", claims(&spends)))
    }

    pub fn impact(&self) -> String {
        let mut parts = Vec::new();
        if let Some(first) = self.impacts.first() {
            parts.push(self.impact_of_first(first));
            parts.extend(self.endpoint_table());
            parts.extend(self.other_services_table());
        } else {
            let impact = &self.brief.lead.impact;
            let as_of = self.at(self.brief.window.to);
            parts.push(format!(
                "As of {as_of}: {}",
                link(&impact.text, &impact.link)
            ));
        }
        parts.extend(self.budgets_spent());
        parts.join("\n\n")
    }

    pub fn cause(&self) -> String {
        let mut text = self.likely_cause();
        let Some(suspect) = self.suspect() else {
            if self.brief.verdict != Conclusion::NoChange && !self.brief.unchecked.is_empty() {
                text += &format!("\n\nNot checked:\n\n{}", claims(&self.brief.unchecked));
            }
            return text;
        };
        match self.blamed_change().map(|change| &change.release) {
            Some(release)
                if release.origin == Origin::Telemetry || release.message.trim().is_empty() => {}
            Some(release) => {
                let message = literal(&clip(release.message.trim(), 200));
                text += &format!(" Its description is “{message}”.");
            }
            None => text += " No recorded change explains it.",
        }
        // The brief is of how it began, and says "is" of what may be over by now.
        let as_of = self.at(self.brief.window.to);
        text += &format!(
            "\n\nThe evidence, as of {as_of}:\n\n{}",
            claims(&suspect.evidence)
        );
        if !suspect.against.is_empty() {
            text += &format!("\n\nAgainst it:\n\n{}", claims(&suspect.against));
        }
        text
    }

    fn attempt_line(&self, attempt: &Attempt) -> String {
        let approval = self
            .approvals
            .iter()
            .find(|it| it.id == attempt.id.as_str());
        let approved = approval
            .and_then(|approval| approval.decided_by())
            .map(|person| format!(", approved by {}", literal(&person.name)));
        let is_mitigation = self.mitigation().is_some_and(|it| it.id == attempt.id);
        let outcome = match attempt.then {
            RecoveryState::Recovered if is_mitigation => "Recovery followed.",
            RecoveryState::Recovered => "The service was healthy afterwards.",
            RecoveryState::NotRecovered => "No recovery followed.",
            RecoveryState::Verifying => "Its effect is still being checked.",
            RecoveryState::Unverified => "Its effect could not be verified.",
        };
        format!(
            "- {}: {}{}. {outcome}",
            self.at(attempt.time),
            link(&attempt.what, &attempt.link),
            approved.unwrap_or_default()
        )
    }

    /// Lists what was tried. Returns `None` if nothing was.
    pub fn response(&self) -> Option<String> {
        let lines = Vec::from_iter(self.attempts.iter().map(|it| self.attempt_line(it)));
        (!lines.is_empty()).then(|| lines.join("\n"))
    }

    /// Gives the times from the onset to detection, mitigation and recovery. Returns `None` without an onset.
    pub fn response_times(&self) -> Option<String> {
        let impact = self.impacts.first()?;
        let onset = impact.periods.span().from;
        let stage = |name: String, time: Time| {
            let after = if time < onset {
                "Before it".to_owned()
            } else {
                duration(time - onset)
            };
            vec![name, self.at(time), after]
        };
        let absent = |name: &str, why: &str| vec![name.to_owned(), why.to_owned(), String::new()];
        let not_yet = match self.incident.ended_at {
            Some(_) => "None seen",
            None => "Not yet",
        };
        let detection = match &self.detection {
            Detection::Alert(time) => stage("Detection, by an alert".to_owned(), *time),
            Detection::Declared(time, _)
                if self.incident.ended_at.is_some_and(|end| *time > end) =>
            {
                absent("Detection", "Declared afterwards")
            }
            Detection::Declared(time, by) => {
                stage(format!("Detection, by {}", literal(&by.to_string())), *time)
            }
        };
        let mitigation = match self.mitigation() {
            Some(attempt) => stage(link("Mitigation", &attempt.link), attempt.time),
            None if impact.is_over || self.incident.ended_at.is_some() => {
                absent("Mitigation", "None recorded")
            }
            None => absent("Mitigation", not_yet),
        };
        let recovery = match self.recovered_at() {
            Some(time) => stage(link("Recovery", &self.chart_of(impact)), time),
            None => absent("Recovery", not_yet),
        };
        let onset = absent(&link("Onset", &self.chart_of(impact)), &self.at(onset));
        grid(
            &["Stage", "Time (UTC)", "After the onset"],
            [onset, detection, mitigation, recovery],
        )
    }

    /// Lists the lines of the timeline that come from telemetry and changes, and so are in no event.
    pub fn milestones(&self) -> Vec<Milestone> {
        let mut milestones = Vec::new();
        let mut add = |time, text: String, link| milestones.push(Milestone { time, text, link });
        if let Some(change) = self.blamed_change() {
            let name = change_name(change);
            let text = format!(
                "{}, the likely cause",
                capitalised(name.trim_start_matches("the "))
            );
            add(
                change.release.time,
                text,
                change_link(&self.incident, change),
            );
        }
        if let Some(impact) = self.impacts.first() {
            let service = &impact.service;
            let onset = impact.periods.span().from;
            let is_first_sign = |it: &&Symptom| it.service == *service && it.since < onset;
            if let Some(sign) = self.brief.symptoms.iter().find(is_first_sign) {
                let metric = sign.metric.label().to_lowercase();
                add(
                    sign.since,
                    format!("First sign: the {metric} of {service} began to rise"),
                    sign.claim.link.clone(),
                );
            }
            let failing_since = impact.failures.as_ref().map(|it| it.periods.span().from);
            if failing_since == Some(onset) {
                add(
                    onset,
                    format!("Onset: requests to {service} began to fail"),
                    self.chart_of(impact),
                );
            } else {
                add(
                    onset,
                    format!("Onset: {service} became slow"),
                    self.chart_of(impact),
                );
                if let Some(since) = failing_since {
                    add(
                        since,
                        format!("Requests to {service} began to fail"),
                        self.chart_of(impact),
                    );
                }
            }
            if impact.is_over {
                add(
                    impact.periods.span().to,
                    format!("{service} was back to normal"),
                    self.chart_of(impact),
                );
            }
        }
        for attempt in &self.attempts {
            if self.approvals.iter().all(|it| it.id != attempt.id.as_str()) {
                add(attempt.time, attempt.what.clone(), attempt.link.clone());
            }
        }
        milestones
    }
}
