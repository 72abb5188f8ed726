//! A person's changes to a signature. Each takes a [`Person`], so that no agent can loosen the test of its own fix.

use sitrep_analysis::signature::calibrate;
use sitrep_model::format::count;
use sitrep_model::{
    Actor, CheckKind, CheckSubject, Clock, Incident, IncidentId, IncidentSignature, Person,
    Problem, Result, SignatureCheck, Time,
};

use super::deriving::Periods;
use super::following::tests_the_same;
use super::service::Signatures;
use super::{store, wording};

const MAX_CHECKS: usize = 16;
const MAX_TEXT: usize = 200;

pub struct CheckEdit {
    /// The key of the check to replace, or `None` to add one.
    pub replaces: Option<String>,
    pub subject: CheckSubject,
    /// Without one, it is set between the incident's figure and the calm's.
    pub threshold: Option<f64>,
}

fn validated(mut subject: CheckSubject, threshold: Option<f64>) -> Result<CheckSubject> {
    let has_text = matches!(subject.kind, CheckKind::Exception | CheckKind::Log);
    subject.text = if has_text { subject.text.trim() } else { "" }.to_owned();
    if has_text && !(1..=MAX_TEXT).contains(&subject.text.chars().count()) {
        return Err(Problem::invalid(
            format!("This check needs a text of 1 to {MAX_TEXT} characters"),
            "Give the exception's type, or a part of the log line.",
        ));
    }
    let limit = if subject.kind == CheckKind::Latency {
        f64::MAX
    } else {
        100.0
    };
    if threshold.is_some_and(|value| !(0.0 < value && value < limit)) {
        return Err(Problem::invalid(
            "A threshold is above 0, and a percentage is under 100",
            "Leave it empty to have it set from the incident.",
        ));
    }
    Ok(subject)
}

fn position_of(signature: &IncidentSignature, key: &str) -> Result<usize> {
    let mut checks = signature.checks.iter();
    checks
        .position(|it| wording::key(&it.subject) == key)
        .ok_or_else(|| {
            Problem::conflict(
                "That check has been changed or removed",
                "Read the checks again.",
            )
        })
}

fn changed_meanwhile() -> Problem {
    Problem::conflict("The signature was derived again meanwhile", "Try again.")
}

impl Signatures {
    /// Applies a change to the stored signature. `change` returns the words for the log.
    async fn edit(
        &self,
        clock: Clock,
        person: &Person,
        incident: &Incident,
        change: impl FnOnce(&mut IncidentSignature) -> Result<String>,
    ) -> Result<()> {
        let mut tx = self.db.write().await?;
        let stored = store::find(&mut *tx, &incident.id).await?;
        let mut signature = stored.ok_or_else(|| wording::no_signature(incident))?;
        let text = change(&mut signature)?;
        signature.edited_by = Some(person.clone());
        store::save(&mut tx, clock.data_time, incident, Some(&signature)).await?;
        store::keep_verdicts(&mut tx, &incident.id, 0).await?;
        store::announce(
            &mut tx,
            clock,
            &Actor::Person(person.clone()),
            &incident.id,
            text,
        )
        .await?;
        self.db.commit(tx).await
    }

    async fn measured_check(
        &self,
        now: Time,
        incident: &Incident,
        signature: &IncidentSignature,
        subject: CheckSubject,
        threshold: Option<f64>,
    ) -> Result<SignatureCheck> {
        // The stored figures outlive the telemetry, so a new threshold can still be held against them.
        let is_known = |it: &&SignatureCheck| it.subject == subject && it.incident.requests > 0;
        if let Some(known) = signature.checks.iter().find(is_known) {
            return Ok(calibrate(subject, known.incident, known.calm, threshold));
        }
        let service = self.service_of(incident, &signature.service).await?;
        let periods = Periods::of(now, signature, &service);
        let during = self.evaluator.figures(periods.incident, &subject).await?;
        let calm = self.evaluator.figures(periods.calm, &subject).await?;
        if during.requests == 0 && threshold.is_none() {
            return Err(Problem::invalid(
                format!(
                    "No stored request to {} in the incident matches this check",
                    service.name
                ),
                "Correct the filter. If the telemetry has expired, give a threshold.",
            ));
        }
        Ok(calibrate(subject, during, calm, threshold))
    }

    /// Adds or replaces a check, with its figures from the incident and the calm before it.
    pub async fn save_check(
        &self,
        clock: Clock,
        person: &Person,
        id: &IncidentId,
        edit: CheckEdit,
    ) -> Result<()> {
        let now = clock.data_time;
        let subject = validated(edit.subject, edit.threshold)?;
        let incident = self.owner(id).await?;
        let seen = self.current(now, &incident).await?;
        let check = self
            .measured_check(now, &incident, &seen, subject, edit.threshold)
            .await?;
        let change = |signature: &mut IncidentSignature| {
            if signature.service != seen.service {
                return Err(changed_meanwhile());
            }
            let replaced = edit
                .replaces
                .map(|key| position_of(signature, &key))
                .transpose()?;
            let same = signature
                .checks
                .iter()
                .position(|it| it.subject == check.subject);
            if same.is_some() && same != replaced {
                return Err(Problem::conflict(
                    "The signature has that check already",
                    "Edit that one.",
                ));
            }
            let described = wording::described(&check);
            match replaced {
                Some(position) => {
                    let was = wording::described(&signature.checks[position]);
                    signature.checks[position] = check;
                    Ok(format!(
                        "Changed a check of the signature: {described}. It was: {was}"
                    ))
                }
                None if signature.checks.len() >= MAX_CHECKS => Err(Problem::conflict(
                    format!("A signature has at most {MAX_CHECKS} checks"),
                    "Remove one first.",
                )),
                None => {
                    signature.checks.push(check);
                    Ok(format!("Added a check to the signature: {described}"))
                }
            }
        };
        self.edit(clock, person, &incident, change).await
    }

    pub async fn remove_check(
        &self,
        clock: Clock,
        person: &Person,
        id: &IncidentId,
        key: &str,
    ) -> Result<()> {
        let change = |signature: &mut IncidentSignature| {
            let removed = signature.checks.remove(position_of(signature, key)?);
            Ok(format!(
                "Removed a check from the signature: {}",
                wording::described(&removed)
            ))
        };
        self.edit(clock, person, &self.owner(id).await?, change)
            .await
    }

    /// Replaces the checks with derived ones. Choosing their service counts as an edit.
    pub async fn derive_again(
        &self,
        clock: Clock,
        person: &Person,
        id: &IncidentId,
        service: Option<&str>,
    ) -> Result<()> {
        let incident = self.owner(id).await?;
        let mut chosen = None;
        if let Some(name) = service {
            let telemetry = &self.deps.telemetry;
            let environment = telemetry
                .environment_of(incident.environment.as_deref())
                .await?;
            chosen = Some(telemetry.service(&environment, name).await?.name);
        }
        let mut derived = self
            .derive(clock.data_time, &incident, chosen.as_deref())
            .await?;
        derived.edited_by = chosen.map(|_| person.clone());

        let mut tx = self.db.write().await?;
        if let Some(stored) = store::find(&mut *tx, &incident.id).await? {
            if derived.checks.is_empty() && !stored.checks.is_empty() {
                return Err(Problem::conflict(
                    format!(
                        "Nothing in the stored telemetry of {} sets the incident apart",
                        derived.service
                    ),
                    "The checks are left as they are.",
                ));
            }
            if stored.edited_by.is_some() || !tests_the_same(&stored, &derived) {
                store::keep_verdicts(&mut tx, &incident.id, 0).await?;
            }
        }
        store::save(&mut tx, clock.data_time, &incident, Some(&derived)).await?;
        let checks = count(derived.checks.len(), "check");
        let text = format!(
            "Derived the signature again: {checks} of {}",
            derived.service
        );
        store::announce(
            &mut tx,
            clock,
            &Actor::Person(person.clone()),
            &incident.id,
            text,
        )
        .await?;
        self.db.commit(tx).await
    }
}
