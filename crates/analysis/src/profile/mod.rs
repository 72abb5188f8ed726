//! Aggregates a sample of traces by service, by operation and by call between services.

mod failures;
mod models;
mod routes;
mod traces;
mod tree;

use std::collections::{BTreeMap, BTreeSet};

use sitrep_model::{Level, Log, Span, Time, TimeDelta, Trace, shape};

use sitrep_otlp::conventions::gen_ai::ModelCall;

pub(crate) use models::{AgentRun, ModelUse, SampledCall};
pub use routes::service_in_host;
pub(crate) use routes::{Routes, kind_of_callee};
pub use traces::Traces;
use tree::{Role, SpanNode, service};

/// The leading words that identify a log statement without a call site. Later ones tend to be data.
const STATEMENT_KEY_WORDS: usize = 12;
/// Bounds the edges to hosts and to databases, as a crawler or a sender of webhooks calls any number of hosts.
const MAX_EDGES: usize = 300;

/// What a failure or a delay counts for if the user's request did not fail or did not wait for it.
const UNFELT_SHARE: f64 = 0.2;

/// A span, with what its outcome means to the user whose request it is a part of.
#[derive(Clone, Copy)]
pub(crate) struct Sampled<'a> {
    pub span: &'a Span,
    pub self_time: TimeDelta,
    /// How long the user's request took.
    pub trace_duration: TimeDelta,
    /// How much of a delay in this span the user feels, from 0 to 1.
    pub delay_felt: f64,
    /// The same for a failure.
    pub failure_felt: f64,
}

/// Something that an operation does.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Step<'a> {
    /// Runs a child span of this name.
    Runs(&'a str),
    /// Calls this service.
    Calls(String),
    /// Logs the statement with this key in [`Profile::statements`].
    Logs(String),
}

/// The spans of one name in one service.
#[derive(Default)]
pub(crate) struct Operation<'a> {
    pub spans: Vec<Sampled<'a>>,
    /// How many of the spans are of a request that failed.
    pub failed: usize,
    pub steps: BTreeMap<Step<'a>, StepCount>,
}

#[derive(Default)]
pub(crate) struct StepCount {
    /// How many of the operation's spans took the step.
    pub count: usize,
    /// How many spans in a row took the step, from the first on.
    leading: usize,
}

impl<'a> Operation<'a> {
    /// Returns the first span that did not take the step, or the last span if they all did.
    pub fn span_without(&self, step: &Step<'a>) -> &'a Span {
        let index = self.steps.get(step).map_or(0, |taken| taken.leading);
        self.spans[index.min(self.spans.len() - 1)].span
    }
}

/// One call from a service to another.
pub(crate) struct Call<'a> {
    /// The caller's client span, or the callee's span if there is none.
    pub sampled: Sampled<'a>,
    /// The time that the callee's span does not account for: the network, a proxy or a queue. It is the whole
    /// duration of an unanswered call, and `None` without a client span.
    pub wait: Option<TimeDelta>,
    /// Whether the trace has the callee's span.
    pub is_answered: bool,
    /// Whether the call failed although the callee neither failed, nor rejected the request, nor ran out of time.
    pub is_lost: bool,
}

#[derive(Default)]
pub(crate) struct ServiceProfile<'a> {
    /// The spans at which requests entered the service.
    pub requests: Vec<&'a Span>,
    /// One span for each request whose failure starts in the service, or in a database or a queue that it calls.
    pub failure_origins: Vec<Sampled<'a>>,
    /// The duration, in nanoseconds, of each whole trace in which the service took part.
    pub trace_durations: Vec<f64>,
    pub has_logs: bool,
}

/// What the services did in one sample of traces.
#[derive(Default)]
pub(crate) struct Profile<'a> {
    pub traces: usize,
    /// When each trace started, in order.
    pub starts: Vec<Time>,
    pub services: BTreeMap<&'a str, ServiceProfile<'a>>,
    /// Operations by service and span name. A span that only stands for a call is in `calls` instead.
    pub operations: BTreeMap<(&'a str, &'a str), Operation<'a>>,
    /// Calls by caller and callee.
    pub calls: BTreeMap<(&'a str, String), Vec<Call<'a>>>,
    /// The calls to databases and queues, by service and by the name of what it calls.
    pub queries: BTreeMap<(&'a str, String), Vec<&'a Span>>,
    /// The whole shape of each log statement, by the start of that shape.
    pub statements: BTreeMap<String, String>,
    /// Each service's calls to language models.
    pub models: BTreeMap<&'a str, ModelUse<'a>>,
}

impl<'a> Profile<'a> {
    pub fn of(sample: &'a Traces, routes: &Routes<'a>) -> Profile<'a> {
        let mut profile = Profile {
            traces: sample.traces.len(),
            ..Profile::default()
        };
        for trace in &sample.traces {
            profile.starts.push(trace.summary.start);
            profile.add_trace(trace, sample, routes);
        }
        profile.starts.sort();
        profile
    }

    pub fn requests(&self, service: &str) -> &[&'a Span] {
        self.services
            .get(service)
            .map_or(&[], |profile| &profile.requests)
    }

    fn add_trace(&mut self, trace: &'a Trace, sample: &'a Traces, routes: &Routes<'a>) {
        let services: BTreeSet<&str> = trace
            .spans
            .iter()
            .map(|placed| service(&placed.span))
            .collect();
        for name in services {
            self.services
                .entry(name)
                .or_default()
                .trace_durations
                .push(trace.summary.duration.nanos() as f64);
        }
        let nodes = tree::nodes(trace);
        let callees = Vec::from_iter(nodes.iter().map(|node| routes.callee(node)));
        let sampled = |node: &SpanNode<'a>| {
            let felt = |is_felt: bool| if is_felt { 1.0 } else { UNFELT_SHARE };
            Sampled {
                span: node.span(),
                self_time: node.placed.self_time,
                trace_duration: nodes[0].span().duration,
                delay_felt: felt(node.placed.critical_time > TimeDelta::ZERO),
                failure_felt: felt(nodes[0].span().failed),
            }
        };
        models::add_trace(&mut self.models, (trace, sample), &nodes, &callees, sampled);
        for index in failures::origins(&nodes, |index| callees[index].is_some()) {
            let profile = self.services.entry(service(nodes[index].span()));
            profile
                .or_default()
                .failure_origins
                .push(sampled(&nodes[index]));
        }
        for (node, callee) in nodes.iter().zip(&callees) {
            let span = node.span();
            let owner = service(span);
            let profile = self.services.entry(owner).or_default();
            if node.is_entry() {
                profile.requests.push(span);
            }
            let logs = sample.logs_of(span);
            profile.has_logs |= !logs.is_empty();
            match (&node.role, callee) {
                (Role::PartOfCall, _) => continue,
                (Role::Call(answers), Some(callee)) => {
                    self.add_call(sampled(node), callee.clone(), answers);
                    continue;
                }
                (Role::Backend(name), _) => self.add_query(span, name.clone()),
                _ => {}
            }

            let mut steps = BTreeSet::new();
            for index in &node.children {
                let child = &nodes[*index];
                let name = service(child.span());
                // Another model, or another provider, is still the same step.
                if name == owner && ModelCall::of(child.span()).is_some() {
                    steps.insert(Step::Runs("that calls a model"));
                    continue;
                }
                if name == owner {
                    let callee = callees[*index].clone();
                    steps.insert(callee.map_or(Step::Runs(&child.span().name), Step::Calls));
                    continue;
                }
                let call = Call {
                    sampled: sampled(child),
                    wait: None,
                    is_answered: true,
                    is_lost: false,
                };
                let edge = (owner, name.to_owned());
                self.calls.entry(edge).or_default().push(call);
                steps.insert(Step::Calls(name.to_owned()));
            }
            // Warnings are no steps, as one that stops is good news.
            steps.extend(
                logs.iter()
                    .filter(|log| log.level < Level::Warn)
                    .map(|log| self.add_statement(log)),
            );
            let has_failed = span.failed || nodes[node.request].span().failed;
            self.add_operation(sampled(node), has_failed, steps);
        }
    }

    fn add_call(&mut self, sampled: Sampled<'a>, callee: String, answers: &[&Span]) {
        let span = sampled.span;
        let is_answered = !answers.is_empty();
        let mut edge = (service(span), callee);
        if !is_answered && self.calls.len() >= MAX_EDGES && !self.calls.contains_key(&edge) {
            edge.1 = "(other hosts)".to_owned();
        }
        let wait = answers
            .iter()
            .fold(span.duration, |rest, answer| rest - answer.duration);
        self.calls.entry(edge).or_default().push(Call {
            sampled,
            wait: Some(wait.max(TimeDelta::ZERO)),
            is_answered,
            is_lost: failures::is_lost(span, answers),
        });
    }

    fn add_query(&mut self, span: &'a Span, database: String) {
        let mut edge = (service(span), database);
        if self.queries.len() >= MAX_EDGES && !self.queries.contains_key(&edge) {
            edge.1 = "(other databases)".to_owned();
        }
        self.queries.entry(edge).or_default().push(span);
    }

    fn add_operation(&mut self, sampled: Sampled<'a>, has_failed: bool, steps: BTreeSet<Step<'a>>) {
        let span = sampled.span;
        let operation = self
            .operations
            .entry((service(span), &span.name))
            .or_default();
        for step in steps {
            let taken = operation.steps.entry(step).or_default();
            taken.count += 1;
            taken.leading += usize::from(taken.leading == operation.spans.len());
        }
        operation.spans.push(sampled);
        operation.failed += usize::from(has_failed);
    }

    /// Records the statement that wrote a log line, and returns it as a step.
    fn add_statement(&mut self, log: &Log) -> Step<'a> {
        let shape = shape(&log.message);
        let first_words_end = || {
            shape
                .text
                .match_indices(' ')
                .nth(STATEMENT_KEY_WORDS - 1)
                .map(|(end, _)| end)
        };
        let key = shape.text[..shape
            .call_site_end
            .or_else(first_words_end)
            .unwrap_or(shape.text.len())]
            .to_owned();
        self.statements.entry(key.clone()).or_insert(shape.text);
        Step::Logs(key)
    }
}
