//! Decides whether a database or a queue is at fault for the calls to it that got worse, or the service that makes them.

use std::collections::{BTreeMap, BTreeSet};

use sitrep_model::{Claim, Metric, Span, SuspectKind, TimeDelta};

use super::context::Context;
use super::regression::{has_worsened, is_affected};
use super::{changes, explanations};

/// The calls that another client needs to show that a backend is fine.
const MIN_WITNESS_CALLS: usize = 20;
/// The calls that a statement needs to show that it is unaffected.
const MIN_STATEMENT_CALLS: usize = 10;
const MAX_COMPARED_CALLS: usize = 200;
const MIN_EXPECTED_OVERLAPS: f64 = 5.0;

/// A database or a queue that is itself at fault.
pub struct Backend {
    pub kind: SuspectKind,
    /// Why it is not the caller.
    pub reason: Claim,
}

/// One service's calls to one backend.
struct Client<'a> {
    service: &'a str,
    during: &'a [&'a Span],
    before: &'a [&'a Span],
}

/// Finds the backends at fault, by name.
pub fn at_fault(context: &Context) -> BTreeMap<String, Backend> {
    let mut clients: BTreeMap<&String, Vec<Client>> = BTreeMap::new();
    for (edge @ (service, name), during) in &context.during.queries {
        if let Some(before) = context.before.queries.get(edge) {
            clients.entry(name).or_default().push(Client {
                service,
                during,
                before,
            });
        }
    }
    let judge = |(name, clients): (&String, Vec<Client>)| {
        Some((name.clone(), judge(context, name, &clients)?))
    };
    clients.into_iter().filter_map(judge).collect()
}

fn judge(context: &Context, name: &str, clients: &[Client]) -> Option<Backend> {
    let worst = clients
        .iter()
        .find(|it| has_worsened(context, it.service, it.during, it.before))?;
    let service = worst.service;
    let mut others = clients.iter().filter(|it| it.service != service);
    let text = match others.clone().find(|it| is_affected(it.during, it.before)) {
        Some(other) => format!(
            "Calls to {name} got worse from both {service} and {}.",
            other.service
        ),
        None if others.any(|it| is_witness(context, it, worst)) => return None,
        None if is_clients_doing(context, worst) => return None,
        None => format!("{service}'s calls to {name} got worse, and nothing changed in {service}."),
    };
    let links = &context.observed.links;
    let is_database = worst.during[0].database().is_some();
    Some(if is_database {
        Backend {
            kind: SuspectKind::Database,
            reason: Claim::new(text, links.metric(service, &Metric::DbLatency)),
        }
    } else {
        Backend {
            kind: SuspectKind::Queue,
            reason: Claim::new(text, links.dependency(name)),
        }
    })
}

/// Checks for anything that points at the only client: a change, a surge, a lack of CPU, one bad pod or one bad statement.
fn is_clients_doing(context: &Context, client: &Client) -> bool {
    let service = client.service;
    let onset = context.onset(service);
    let mut gauges = context.observed.gauges.iter();
    changes::came_lately(context, service, onset)
        || explanations::surge(context, service, onset).is_some()
        || gauges.any(|gauge| gauge.service == service && gauge.is_short_of_cpu())
        || explanations::location(&explanations::outliers(context, service, onset)).is_some()
        || spares_other_statements(client)
}

fn spares_other_statements(client: &Client) -> bool {
    let names = BTreeSet::from_iter(client.during.iter().map(|span| &span.name));
    let mut affected = Vec::new();
    let mut spared = 0;
    for name in names {
        let [during, before] = [client.during, client.before]
            .map(|spans| Vec::from_iter(spans.iter().copied().filter(|span| span.name == *name)));
        if before.is_empty() || is_affected(&during, &before) {
            affected.push(during);
        } else if during.len() >= MIN_STATEMENT_CALLS {
            spared += 1;
        }
    }
    let [only] = &affected[..] else {
        return false;
    };
    let others = client.during.iter().filter(|it| it.name != only[0].name);
    spared > 0 && !Overlap::of(only, others.copied()).were_held_up()
}

/// How other calls fared while the slowest ones waited. A stall holds up the first call of each request, and is over by
/// the next, so calls that are fast at other moments do not clear the backend.
struct Overlap {
    waited: usize,
    passed: usize,
    /// The time in which another call could have shown either.
    exposure: TimeDelta,
}

impl Overlap {
    fn of<'a>(slow: &[&Span], others: impl Iterator<Item = &'a Span>) -> Overlap {
        let mut longest = slow.to_vec();
        longest.sort_by_key(|span| std::cmp::Reverse(span.duration));
        longest.truncate(MAX_COMPARED_CALLS.min(slow.len() / 4));
        // A call that starts as the stall ends says nothing, so only the first half counts.
        let halves = longest.iter().map(|span| span.duration / 2);
        let mut overlap = Overlap {
            waited: 0,
            passed: 0,
            exposure: halves.fold(TimeDelta::ZERO, |sum, half| sum + half),
        };
        for other in others {
            let is_amid =
                |it: &&&Span| it.start < other.start && other.start - it.start < it.duration / 2;
            match longest.iter().find(is_amid) {
                Some(held) if 2 * other.duration >= held.end() - other.start => overlap.waited += 1,
                Some(_) => overlap.passed += 1,
                None => {}
            }
        }
        overlap
    }

    fn were_held_up(&self) -> bool {
        self.waited > self.passed
    }
}

/// Checks whether another client's calls, which are fine, show that the backend is.
fn is_witness(context: &Context, other: &Client, worst: &Client) -> bool {
    let overlap = Overlap::of(worst.during, other.during.iter().copied());
    let episode = context.observed.episode.window;
    let expected = other.during.len() as f64 * overlap.exposure.ratio(episode.to - episode.from);
    let came_only_between = overlap.passed == 0 && expected >= MIN_EXPECTED_OVERLAPS;
    other.during.len() >= MIN_WITNESS_CALLS && !overlap.were_held_up() && !came_only_between
}
