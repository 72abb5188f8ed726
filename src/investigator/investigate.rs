//! The rules of an investigation: start from the brief, open its evidence, test the competing explanations, and propose a
//! rollback only if the evidence points at a deployment.

use std::slice;

use sitrep_analysis::outliers::place_name;
use sitrep_model::results::{DeploymentRow, SymptomRow, TraceResult};
use sitrep_model::{
    ApprovalId, ApprovalStatus, Cause, CitedId, CompareTarget, Conclusion, DeploymentId,
    EvidenceId, IncidentStatus, Level, Metric, ModelChange, ModelUsage, NoteId, Problem,
    RecoveryState, Remedy, Result, Suspect, SuspectKind, Time, TraceStatus, Trend, format,
};

use super::briefing::{Briefing, is_of_cluster, main_claim};
use super::hypotheses;
use super::session::Session;
use crate::tools::add_incident_note::AddIncidentNote;
use crate::tools::arguments::{CitedIds, EvidenceIds, MinLevel, Text};
use crate::tools::get_deployments::GetDeployments;
use crate::tools::get_service::GetService;
use crate::tools::get_trace::GetTrace;
use crate::tools::propose_remediation_options::ProposeRemediationOptions;
use crate::tools::propose_rollback::ProposeRollback;
use crate::tools::query_metrics::QueryMetrics;
use crate::tools::search_logs::SearchLogs;
use crate::tools::search_traces::SearchTraces;

/// What the investigation has established so far.
#[derive(Default)]
struct Findings {
    sentences: Vec<String>,
    evidence_ids: Vec<EvidenceId>,
}

impl Findings {
    /// Says a finding on the timeline, and keeps it for the closing note or the proposal.
    async fn add(
        &mut self,
        session: &Session,
        sentence: String,
        evidence_id: EvidenceId,
    ) -> Result<()> {
        session
            .say(&sentence, slice::from_ref(&evidence_id))
            .await?;
        self.sentences.push(sentence);
        self.evidence_ids.push(evidence_id);
        Ok(())
    }

    /// Ends the investigation without a rollback, and writes its findings into a note.
    async fn conclude(self, session: &mut Session, conclusion: &str) -> Result<()> {
        let note = AddIncidentNote {
            text: Text::clipped(&format!("{} {conclusion}", self.sentences.join(" "))),
            evidence_ids: Some(EvidenceIds(self.evidence_ids)),
            checks: None,
            challenges: None,
            incident_id: None,
        };
        session.call(note).await?;
        session
            .say(format!("{conclusion} I am not proposing a rollback."), &[])
            .await
    }
}

pub async fn run(session: &mut Session) -> Result<()> {
    session
        .say("I follow fixed rules. Starting with the brief.", &[])
        .await?;
    let briefing = Briefing::read(session).await?;
    let mut findings = Findings::default();
    findings
        .add(
            session,
            briefing.incident.brief.summary.clone(),
            briefing.evidence_id.clone(),
        )
        .await?;
    if let Some(SymptomRow {
        service, metric, ..
    }) = briefing.main_symptom()
    {
        let comparison = briefing.compare(session, service, metric).await?;
        let sentence = format!(
            "{} of {service} is {}.",
            metric.label(),
            comparison.figures()
        );
        findings
            .add(session, sentence, comparison.evidence_id)
            .await?;
    }
    let Some(suspect) = briefing.first_suspect() else {
        return conclude_without_suspect(session, &briefing, findings).await;
    };
    open_trace(session, &briefing, suspect, &mut findings).await?;
    if suspect.kind == SuspectKind::Service {
        count_error_logs(session, &suspect.service).await?;
        read_pods(session, suspect, &mut findings).await?;
    }
    let hypothesis = hypotheses::record(session, &briefing, &findings.evidence_ids).await?;

    let service = &suspect.service;
    let conclusion = match &suspect.cause {
        Cause::Deploy { id } => {
            return propose_rollback(session, &briefing, suspect, id, hypothesis, findings).await;
        }
        Cause::Flag { id } | Cause::Config { id } => {
            let change = session.query(GetDeployments::by_id(id)).await?;
            findings
                .add(session, main_claim(suspect).to_owned(), change.evidence_id)
                .await?;
            let row = change.output.changes.first();
            match row.and_then(|row| ModelChange::parse(row.version.as_ref()?)) {
                Some(ModelChange { from, to }) => {
                    compare_models(session, &briefing, service, [from, to], &mut findings).await?;
                    format!(
                        "Likely cause: the change of model to {to}. Switch {service} back to {from}."
                    )
                }
                None => {
                    format!("Likely cause: that change to {service}. Revert it where it was made.")
                }
            }
        }
        Cause::Location { key, value } => {
            let outliers = session.query(SearchTraces::outliers_of(service)).await?;
            findings
                .add(
                    session,
                    main_claim(suspect).to_owned(),
                    outliers.evidence_id,
                )
                .await?;
            format!(
                "Likely cause: a fault in {}. Shift {service}'s traffic away from it.",
                place_name(key, value)
            )
        }
        Cause::Traffic => {
            let traffic = briefing
                .compare(session, service, &Metric::RequestRate)
                .await?;
            let sentence = format!("Traffic to {service} is {}.", traffic.figures());
            findings.add(session, sentence, traffic.evidence_id).await?;
            format!("Likely cause: a traffic surge. Scale up {service}, or shed load.")
        }
        Cause::Kubernetes => {
            let lead = &briefing.incident.brief.lead;
            format!("Likely cause: {} {}", lead.cause, lead.next_step)
        }
        Cause::Unreachable => {
            format!("Likely cause: an outage of {service}. Check that it is running and reachable.")
        }
        Cause::Service if suspect.kind == SuspectKind::External => {
            let lead = &briefing.incident.brief.lead;
            format!("Likely cause: {} {}", lead.cause, lead.next_step)
        }
        Cause::Service => {
            format!("The problem starts in {service}, and no deployment clearly explains it.")
        }
    };
    rule_out_changes(session, &briefing, &mut findings).await?;
    let conclusion = match recovery(&briefing) {
        // What would have ended the trouble is no longer called for.
        Some(recovery) if suspect.cause != Cause::Service => {
            format!("{} {recovery}", suspect.summary)
        }
        _ => conclusion,
    };
    findings.conclude(session, &conclusion).await
}

/// Says that the symptoms have ended, if all of them have and the cluster shows no fault.
fn recovery(briefing: &Briefing) -> Option<String> {
    let brief = &briefing.incident.brief;
    let degradations = brief
        .symptoms
        .iter()
        .filter(|it| it.metric != Metric::RequestRate);
    let ends: Option<Vec<Time>> = degradations.map(|it| it.until).collect();
    let end = format::near(ends?.into_iter().max()?, briefing.incident.opened_at);
    let has_fault = briefing
        .first_suspect()
        .is_some_and(|it| it.cause == Cause::Kubernetes);
    (!has_fault).then(|| format!("The symptoms ended at {end} UTC, so watch for a recurrence."))
}

/// Says how the calls to two models have fared since the baseline began.
async fn compare_models(
    session: &mut Session,
    briefing: &Briefing,
    service: &str,
    models: [&str; 2],
    findings: &mut Findings,
) -> Result<()> {
    let query = GetService {
        from: Some(briefing.incident.brief.baseline.from.into()),
        ..GetService::named(service)
    };
    let found = session.query(query).await?;
    let rows = found.output.llm.map(|it| it.models).unwrap_or_default();
    let describe = |row: &ModelUsage| {
        let cut_off = row.cut_off_percent.map(|percent| {
            format!(
                ", and {} of the replies are cut off",
                format::value(percent, "%")
            )
        });
        Some(format!(
            "Of {} calls to {}, {} fail{}.",
            row.calls?,
            row.model,
            row.errors?,
            cut_off.unwrap_or_default()
        ))
    };
    let compared = rows
        .iter()
        .filter(|row| models.contains(&row.model.as_str()));
    let sentences = Vec::from_iter(compared.filter_map(describe));
    if sentences.is_empty() {
        return Ok(());
    }
    findings
        .add(session, sentences.join(" "), found.evidence_id)
        .await
}

/// Says how many of the suspect's pods are ready, if its evidence comes from a cluster.
async fn read_pods(
    session: &mut Session,
    suspect: &Suspect,
    findings: &mut Findings,
) -> Result<()> {
    if !is_of_cluster(suspect) {
        return Ok(());
    }
    let found = session.query(GetService::named(&suspect.service)).await?;
    let Some(summary) = found.output.kubernetes else {
        return Ok(());
    };
    let worst = found.output.pods.iter().find(|pod| !pod.ready);
    let worst = worst.map(|pod| format!(" {} is in {}.", pod.name, pod.status));
    let sentence = format!(
        "{} of {}'s {} pods are ready.{}",
        summary.ready,
        suspect.service,
        summary.desired,
        worst.unwrap_or_default()
    );
    findings.add(session, sentence, found.evidence_id).await
}

async fn conclude_without_suspect(
    session: &mut Session,
    briefing: &Briefing,
    mut findings: Findings,
) -> Result<()> {
    let service = &briefing.incident.service;
    let traffic = QueryMetrics {
        service: service.clone(),
        metric: Metric::RequestRate,
        filter: None,
        group_by: None,
        from: None,
        to: None,
    };
    findings
        .evidence_ids
        .push(session.query(traffic).await?.evidence_id);
    count_error_logs(session, service).await?;
    hypotheses::record(session, briefing, &findings.evidence_ids).await?;
    rule_out_changes(session, briefing, &mut findings).await?;
    let conclusion = match briefing.incident.brief.verdict {
        Conclusion::NoChange => "Nothing that I checked is significantly worse.",
        _ => "The telemetry does not show the cause.",
    };
    findings.conclude(session, conclusion).await
}

/// Says why the brief does not blame the recent changes.
async fn rule_out_changes(
    session: &Session,
    briefing: &Briefing,
    findings: &mut Findings,
) -> Result<()> {
    for change in &briefing.incident.brief.changes {
        if let Some(reason) = &change.reason {
            findings
                .add(session, reason.clone(), briefing.evidence_id.clone())
                .await?;
        }
    }
    Ok(())
}

/// Opens the slowest trace of the trouble, and compares it with a healthy one if there is one.
async fn open_trace(
    session: &mut Session,
    briefing: &Briefing,
    suspect: &Suspect,
    findings: &mut Findings,
) -> Result<()> {
    let is_failing = briefing
        .main_symptom()
        .is_some_and(|symptom| symptom.metric == Metric::ErrorRate);
    // A service that does not answer has no spans, so the traces of the incident's service are searched.
    let has_spans = suspect.kind == SuspectKind::Service
        && briefing.worst_symptom_of(&suspect.service).is_some();
    let service =
        if suspect.cause == Cause::Unreachable || !has_spans && briefing.main_symptom().is_some() {
            &briefing.incident.service
        } else {
            &suspect.service
        };
    let search = SearchTraces {
        service: Some(service.clone()),
        status: is_failing.then_some(TraceStatus::Error),
        ..SearchTraces::default()
    };
    let Some(trace_id) = session
        .call(search)
        .await?
        .traces
        .first()
        .map(|trace| trace.trace_id)
    else {
        return session
            .say(format!("I found no matching trace of {service}."), &[])
            .await;
    };
    let trace = match session
        .query(GetTrace {
            trace_id,
            span_id: None,
            compare_to: Some(CompareTarget::Typical),
        })
        .await
    {
        Ok(compared) => compared,
        Err(_) => {
            session
                .query(GetTrace {
                    trace_id,
                    span_id: None,
                    compare_to: None,
                })
                .await?
        }
    };
    findings
        .add(
            session,
            describe_trace(&trace.output, suspect, is_failing)?,
            trace.evidence_id,
        )
        .await
}

fn describe_trace(trace: &TraceResult, suspect: &Suspect, is_failing: bool) -> Result<String> {
    let slowest = trace
        .bottleneck
        .as_ref()
        .ok_or_else(|| Problem::internal("a trace has no spans"))?;
    // A request that fails quickly is explained by where it failed, not by where its few milliseconds went.
    let deepest_failure = trace
        .spans
        .iter()
        .filter(|span| span.error.is_some())
        .max_by_key(|span| span.depth);
    let has_no_span = trace
        .spans
        .iter()
        .all(|span| span.service != suspect.service);
    if let Some(span) = deepest_failure.filter(|_| has_no_span) {
        return Ok(format!(
            "In the slowest failed trace, {}'s call {} fails, and {} has no span.",
            span.service, span.name, suspect.service
        ));
    }
    if let Some(span) =
        deepest_failure.filter(|span| span.name != slowest.name || span.service != slowest.service)
    {
        return Ok(format!(
            "In the slowest failed trace, the error originates in {} ({}).",
            span.name, span.service
        ));
    }
    let healthy = trace.comparison.as_ref().map(|other| {
        format!(
            " A healthy one takes {}.",
            format::value(other.duration_ms, "ms")
        )
    });
    Ok(format!(
        "The slowest {}trace takes {}, {}% of it in {} ({}).{}",
        if is_failing { "failed " } else { "" },
        format::value(trace.duration_ms, "ms"),
        slowest.percent_of_trace,
        slowest.name,
        slowest.service,
        healthy.unwrap_or_default(),
    ))
}

/// Says how many errors the service logged. Log text is untrusted, so no rule acts on what the lines say.
async fn count_error_logs(session: &mut Session, service: &str) -> Result<()> {
    let search = SearchLogs {
        service: Some(service.to_owned()),
        level: Some(MinLevel(Level::Error)),
        group: Some(true),
        ..SearchLogs::default()
    };
    // The search fails for a service that is known only from its callers' spans.
    let Ok(logs) = session.query(search).await else {
        return Ok(());
    };
    let patterns = logs
        .output
        .grouped
        .map(|grouped| grouped.patterns)
        .unwrap_or_default();
    let new_patterns = format::count(
        patterns
            .iter()
            .filter(|pattern| pattern.trend == Trend::New)
            .count(),
        "new pattern",
    );
    let errors = format::count(logs.output.total, "error");
    session
        .say(
            format!("{service} logged {errors} in the window, with {new_patterns}."),
            &[logs.evidence_id],
        )
        .await
}

/// Proposes to roll back the suspect's deployment if it is still live, and follows the request to its end.
async fn propose_rollback(
    session: &mut Session,
    briefing: &Briefing,
    suspect: &Suspect,
    deployment_id: &DeploymentId,
    hypothesis: Option<NoteId>,
    mut findings: Findings,
) -> Result<()> {
    let found = session.query(GetDeployments::by_id(deployment_id)).await?;
    let Some(DeploymentRow {
        version,
        previous_version,
        live,
        ..
    }) = found.output.deployments.into_iter().next()
    else {
        return Err(Problem::internal(format!(
            "{deployment_id} is not a deployment"
        )));
    };
    // The summary, which opens the findings, can be the start of the main claim.
    let mut claims = suspect.evidence.iter().map(|claim| claim.text.as_str());
    let claim = claims.find(|text| !text.starts_with(&suspect.summary));
    let claim = claim.unwrap_or(main_claim(suspect)).to_owned();
    findings.add(session, claim, found.evidence_id).await?;
    let under_way = briefing.incident.approval.as_ref().filter(|request| {
        request.service == suspect.service && request.approved && request.status.is_open()
    });
    let obstacle = if !live {
        Some("it has since been replaced.".to_owned())
    } else if briefing.incident.status == IncidentStatus::Resolved {
        Some("the incident is resolved.".to_owned())
    } else if under_way.is_some() {
        Some("its rollback is already under way.".to_owned())
    } else {
        recovery(briefing).map(|recovery| recovery.replacen("The", "the", 1))
    };
    let to_version = match (previous_version, obstacle) {
        (Some(previous), None) => previous,
        (_, obstacle) => {
            let why = obstacle.unwrap_or("no earlier version is known.".to_owned());
            let conclusion = format!("Likely cause: deployment {version}, but {why}");
            return findings.conclude(session, &conclusion).await;
        }
    };

    let service = &suspect.service;
    let reason = Text::clipped(&findings.sentences.join(" "));
    let diagnosis = reason.0.clone();
    let cited = findings
        .evidence_ids
        .into_iter()
        .map(CitedId::Evidence)
        .chain(hypothesis.map(CitedId::Hypothesis));
    let proposal = ProposeRollback {
        service: service.clone(),
        to_version: to_version.clone(),
        reason,
        evidence_ids: Some(CitedIds(cited.collect())),
        scope: None,
        wait_seconds: None,
    };
    let approval_id = session.call(proposal).await?.approval_id;
    session
        .say(
            format!("I proposed rolling back {service} to {to_version}. Waiting for approval."),
            &[],
        )
        .await?;
    match session.wait_for_outcome(&approval_id).await?.status() {
        ApprovalStatus::Executed => follow_recovery(session, &approval_id, diagnosis).await,
        other => {
            session
                .say(
                    format!("The request is {}, so I stop here.", other.name()),
                    &[],
                )
                .await
        }
    }
}

/// Waits for the verdict on a rollback that ran, and recommends a remedy if the service recovered.
async fn follow_recovery(
    session: &mut Session,
    approval_id: &ApprovalId,
    diagnosis: String,
) -> Result<()> {
    session
        .say(
            "The rollback is done. Sitrep is checking for recovery.",
            &[],
        )
        .await?;
    let Some(recovery) = session.wait_for_recovery(approval_id).await? else {
        return Ok(());
    };
    if recovery.state != RecoveryState::Recovered {
        return session
            .say(format!("Recovery is not confirmed. {}", recovery.why), &[])
            .await;
    }
    session
        .call(ProposeRemediationOptions {
            diagnosis: Text(diagnosis),
            recommendation: Remedy::FixForward,
            wait_seconds: None,
        })
        .await?;
    session
        .say(
            "Recovery is verified. Choose a follow-up, and resolve the incident when you are ready.",
            &[],
        )
        .await
}
