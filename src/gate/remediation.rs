//! After recovery: an agent may recommend what to do next, a person chooses, and the result is the draft of an issue.

use sitrep_model::format::{clip, value_or_none};
use sitrep_model::{
    Actor, Approval, ApprovalId, CheckResult, Clock, IssueDraft, Person, Place, Plan, Problem,
    Remediation, Remedy, Result,
};

use super::service::Gate;
use super::store::follow_up::already_chosen;
use crate::markdown::literal;
use crate::signatures::verify_command;

/// Servers refuse URLs of more than about 8 kB.
const MAX_URL_BYTES: usize = 7_000;

fn tasks(remedy: Remedy) -> [&'static str; 3] {
    match remedy {
        Remedy::FixForward => [
            "Write a test that fails as the incident did",
            "Fix it in a pull request, and have that reviewed",
            "Deploy, and watch the checks above",
        ],
        Remedy::KeepInvestigating => [
            "Keep the rolled-back version from being deployed again",
            "Reproduce the failure outside production",
            "Confirm the cause, then decide on a fix",
        ],
        Remedy::EmergencyHotfix => [
            "Make the smallest change that fixes it",
            "Deploy, and watch the checks above",
            "Have it reviewed afterwards, and add a test",
        ],
    }
}

fn new_issue_url(repository: &str, title: &str, markdown: &str) -> String {
    let is_gitlab = repository
        .split('/')
        .nth(2)
        .is_some_and(|host| host.contains("gitlab"));
    let (path, title_key, body_key) = if is_gitlab {
        ("-/issues/new", "issue[title]", "issue[description]")
    } else {
        ("issues/new", "title", "body")
    };
    let with_body = |body: &str| {
        let query =
            serde_urlencoded::to_string([(title_key, title), (body_key, body)]).unwrap_or_default();
        format!("{repository}/{path}?{query}")
    };
    let url = with_body(markdown);
    if url.len() <= MAX_URL_BYTES {
        url
    } else {
        with_body("Paste the draft from Sitrep here: it is too long for a link.")
    }
}

impl Gate {
    /// Stores an agent's recommendation. Once a person has chosen, it only returns their choice.
    pub async fn propose_remediation(
        &self,
        clock: Clock,
        approval: &Approval,
        proposed: Remediation,
    ) -> Result<Remediation> {
        if let Some(known) = approval.state.remediation()
            && (known.draft.is_some() || *known == proposed)
        {
            return Ok(known.clone());
        }
        let actor = proposed.proposed_by.clone();
        let text = match proposed.recommendation {
            Some(remedy) => format!("Recommends: {}", remedy.label()),
            None => "Gave a diagnosis".to_owned(),
        };
        self.store
            .record_remediation(clock, &actor, approval, proposed, text)
            .await
    }

    /// Stores a person's choice with the draft of an issue. Without an agent's diagnosis, it takes the plan's reason.
    pub async fn choose_remedy(
        &self,
        clock: Clock,
        person: &Person,
        id: &ApprovalId,
        remedy: Remedy,
    ) -> Result<Remediation> {
        let approval = self.deps.approvals.get(id).await?;
        let proposed = approval.state.remediation();
        if proposed.is_some_and(|remediation| remediation.draft.is_some()) {
            return Err(already_chosen());
        }
        let (Some(plan), true) = (approval.plan(), approval.awaits_remedy()) else {
            return Err(Problem::conflict(
                format!("The request {id} is not a rollback with a verified recovery"),
                "A remedy can be chosen once a rollback has recovered.",
            ));
        };
        let remediation = proposed.cloned().unwrap_or_else(|| Remediation {
            proposed_by: approval.proposed_by.clone(),
            diagnosis: approval.reason.clone(),
            recommendation: None,
            draft: None,
        });
        let rollback = plan.first();
        let title = clip(
            &format!(
                "{}: {} {}",
                remedy.label(),
                rollback.service,
                rollback.from_version
            ),
            120,
        );
        let markdown = self
            .issue_markdown(&approval, plan, &remediation, person, remedy)
            .await?;
        let service = self.deps.targets.service_of(rollback).await?;
        let repository = self
            .deps
            .targets
            .managed(&service)
            .ok()
            .and_then(|managed| managed.repository.as_ref());
        let new_issue_url =
            repository.map(|repository| new_issue_url(repository, &title, &markdown));
        let draft = IssueDraft {
            remedy,
            chosen_by: person.clone(),
            title,
            markdown,
            new_issue_url,
        };
        let chosen = Remediation {
            draft: Some(draft),
            ..remediation
        };
        let text = format!("Chose: {}", remedy.label());
        self.store
            .record_remediation(
                clock,
                &Actor::Person(person.clone()),
                &approval,
                chosen,
                text,
            )
            .await
    }

    async fn issue_markdown(
        &self,
        approval: &Approval,
        plan: &Plan,
        remediation: &Remediation,
        person: &Person,
        remedy: Remedy,
    ) -> Result<String> {
        let link = |text: &str, place: Place| {
            format!("[{}]({}{})", literal(text), self.deps.origin, place.path())
        };
        let figure = |result: &CheckResult| {
            literal(&value_or_none(result.measured.clone().ok(), &result.unit))
        };
        let mut lines = vec![
            "> **Draft** from Sitrep. Check it before you file it.".to_owned(),
            "\n## What happened\n".to_owned(),
        ];
        if let Some(id) = &approval.incident_id {
            let incident = self.deps.incidents.get_referenced(id).await?;
            lines.push(format!(
                "- {}: {}",
                incident.severity.name(),
                link(&incident.title, Place::Incident(incident.id))
            ));
        }
        lines.push(format!(
            "- Rolled back {}",
            link(&plan.summary(), Place::Approval(approval.id.clone()))
        ));
        lines.push("\n| Check | Before | After |\n| --- | --- | --- |".to_owned());
        if let Some(recovery) = approval.recovery() {
            for (before, after) in recovery.before.iter().zip(&recovery.after) {
                lines.push(format!(
                    "| {} | {} | {} |",
                    literal(&before.subject()),
                    figure(before),
                    figure(after)
                ));
            }
        }
        let author = literal(&remediation.proposed_by.to_string());
        let diagnosis = literal(&remediation.diagnosis);
        let source = if approval.state.remediation().is_some() {
            format!("By {author}")
        } else {
            format!("The reason for the rollback, proposed by {author}")
        };
        lines.push(format!(
            "\n## Diagnosis\n\n{source}, and not checked by Sitrep: {diagnosis}"
        ));
        lines.push(format!(
            "\n## {}\n\n{}. Chosen by {}.\n",
            remedy.label(),
            remedy.meaning(),
            literal(&person.name)
        ));
        lines.extend(tasks(remedy).map(|task| format!("- [ ] {task}")));
        if let Some(id) = &approval.incident_id
            && remedy != Remedy::KeepInvestigating
        {
            let checks = link("the incident's checks", Place::Incident(id.clone()));
            lines.push(format!(
                "- [ ] Once the fix has had traffic, judge it by {checks}. The exit status is 0 for fixed, 2 for back and 3 for not exercised"
            ));
            lines.push(format!("\n```sh\n{}\n```", verify_command(id)));
        }
        Ok(lines.join("\n"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diagnosis_stays_text_and_a_link_stays_short() {
        assert_eq!(
            literal("![x](http://a)\n# @all <b>"),
            "\\!\\[x\\](http:\u{2060}//a) #\u{2060} @\u{2060}all \\<b\\>"
        );
        assert_eq!(
            new_issue_url("https://forge.test/a/b", "A & B", "x#y"),
            "https://forge.test/a/b/issues/new?title=A+%26+B&body=x%23y"
        );
        assert!(
            new_issue_url("https://gitlab.test/a/b", "T", &"é".repeat(2_000))
                .contains("/-/issues/new?issue%5Btitle%5D=T&issue%5Bdescription%5D=Paste")
        );
    }
}
