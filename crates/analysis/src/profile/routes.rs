//! Works out which service a client span calls.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;

use sitrep_model::{Span, SpanKind, SuspectKind, attribute};

use sitrep_otlp::conventions::gen_ai::ModelCall;

use super::traces::Traces;
use super::tree::{self, Role, SpanNode, service};

const PEER_NAMES: [&str; 2] = ["service.peer.name", "peer.service"];

/// The services that answer each kind of call, so that an unanswered call can still be attributed to its callee.
pub struct Routes<'a> {
    callees: HashMap<Route<'a>, BTreeSet<&'a str>>,
    services: BTreeSet<&'a str>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Route<'a> {
    /// A call that names its peer. Pods differ in what `localhost` means, so the caller is a part of it.
    Peer { caller: &'a str, peer: Peer<'a> },
    /// A call by anyone to an address.
    Address(Peer<'a>),
    /// A call that has only its span's name.
    Name { caller: &'a str, name: &'a str },
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Peer<'a> {
    host: &'a str,
    port: &'a str,
}

impl<'a> Peer<'a> {
    fn of(span: &'a Span) -> Option<Peer<'a>> {
        let stated = |keys: &[&str]| attribute(&span.attributes, keys);
        if let Some(host) = stated(&PEER_NAMES) {
            return Some(Peer { host, port: "" });
        }
        let (host, port) = match stated(&["server.address", "net.peer.name"]) {
            Some(host) => (
                host,
                stated(&["server.port", "net.peer.port"]).unwrap_or_default(),
            ),
            None => match stated(&["url.full", "http.url"]) {
                Some(url) => sitrep_model::host_and_port(url),
                None => (ModelCall::of(span)?.provider?, ""),
            },
        };
        (!host.is_empty()).then_some(Peer { host, port })
    }
}

fn routes_of(span: &Span) -> Vec<Route<'_>> {
    let caller = service(span);
    match Peer::of(span) {
        Some(peer) => vec![Route::Peer { caller, peer }, Route::Address(peer)],
        None => vec![Route::Name {
            caller,
            name: &span.name,
        }],
    }
}

fn is_bare_address(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
}

/// Returns the service that a host's name stands for within a cluster, as in `cart` and `cart.shop.svc.cluster.local`.
pub fn service_in_host(host: &str) -> Option<&str> {
    let (name, domain) = host.split_once('.').unwrap_or((host, ""));
    let is_internal = domain.is_empty() || domain.split('.').any(|label| label == "svc");
    (is_internal && !is_bare_address(host)).then_some(name)
}

/// Tells a team's own service from an outside host, for a callee that sends no spans.
pub fn kind_of_callee(name: &str) -> SuspectKind {
    if name.contains(['.', ':']) {
        SuspectKind::External
    } else {
        SuspectKind::Service
    }
}

impl<'a> Routes<'a> {
    /// Learns the routes from the answered calls in the samples.
    pub fn learn<const N: usize>(samples: [&'a Traces; N]) -> Routes<'a> {
        let mut callees: HashMap<_, BTreeSet<_>> = HashMap::new();
        let mut services = BTreeSet::new();
        for trace in samples.into_iter().flat_map(|sample| &sample.traces) {
            for node in tree::nodes(trace) {
                services.insert(service(node.span()));
                if let Role::Call(answers) = &node.role
                    && let Some(answer) = answers.first()
                {
                    for route in routes_of(node.span()) {
                        callees.entry(route).or_default().insert(service(answer));
                    }
                }
            }
        }
        Routes { callees, services }
    }

    /// Returns the service or the host that a span calls, or `None` if it is no call or does not say.
    pub(super) fn callee(&self, node: &SpanNode<'a>) -> Option<String> {
        let Role::Call(answers) = &node.role else {
            return None;
        };
        if let Some(answer) = answers.first() {
            return Some(service(answer).to_owned());
        }
        let span = node.span();
        let known = routes_of(span)
            .into_iter()
            .find_map(|route| self.callees.get(&route));
        if let Some(callees) = known.filter(|callees| callees.len() == 1) {
            return callees.first().map(|name| (*name).to_owned());
        }
        // A callee that sends no spans of its own is known only by the name that its callers give it.
        let Peer { host, port } = Peer::of(span).filter(|_| span.kind == SpanKind::Client)?;
        Some(match service_in_host(host) {
            _ if self.services.contains(host) => host.to_owned(),
            Some(name) => name.to_owned(),
            None if is_bare_address(host) && !port.is_empty() => format!("{host}:{port}"),
            None => host.to_owned(),
        })
    }
}
