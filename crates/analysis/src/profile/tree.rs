//! The spans of a trace, each with its place and its part in a request.

use sitrep_model::{PlacedSpan, Span, SpanKind, Trace};

pub struct SpanNode<'a> {
    pub placed: &'a PlacedSpan,
    pub parent: Option<&'a Span>,
    /// Indexes into the trace's spans, and so into [`nodes`].
    pub children: Vec<usize>,
    /// The index of the span at which its request entered its service.
    pub request: usize,
    pub role: Role<'a>,
}

pub enum Role<'a> {
    /// The service's own work.
    Work,
    /// A call that only waits for another service. It has that service's spans, several if it was retried.
    Call(Vec<&'a Span>),
    /// A call to a database or a queue, with that one's name.
    Backend(String),
    /// A part of a call, such as a DNS lookup or the opening of a connection.
    PartOfCall,
}

pub fn service(span: &Span) -> &str {
    &span.resource.service
}

/// Returns a node for each span, in the trace's order.
pub fn nodes(trace: &Trace) -> Vec<SpanNode<'_>> {
    let mut nodes: Vec<SpanNode> = Vec::with_capacity(trace.spans.len());
    let mut ancestors: Vec<usize> = Vec::new();
    for (index, placed) in trace.spans.iter().enumerate() {
        ancestors.truncate(placed.depth);
        let mut node = SpanNode {
            placed,
            parent: None,
            children: Vec::new(),
            request: index,
            role: Role::Work,
        };
        if let Some(parent) = ancestors.last().map(|parent| &mut nodes[*parent]) {
            parent.children.push(index);
            node.parent = Some(parent.span());
            if !node.is_entry() {
                node.request = parent.request;
            }
        }
        nodes.push(node);
        ancestors.push(index);
    }
    for index in 0..nodes.len() {
        if matches!(nodes[index].role, Role::Work) {
            assign_role(&mut nodes, index);
        }
    }
    nodes
}

fn assign_role(nodes: &mut [SpanNode], index: usize) {
    let node = &nodes[index];
    let span = node.span();
    if let Some(name) = span.database_name().or_else(|| span.queue_name()) {
        nodes[index].role = Role::Backend(name);
        return;
    }
    let is_client = span.kind == SpanKind::Client;
    // A span of no kind may be a call, unless it does anything else.
    let may_be_client =
        span.kind == SpanKind::Unspecified && !node.is_entry() && node.children.len() <= 1;
    if !is_client && !may_be_client {
        return;
    }
    let mut parts = Vec::new();
    let mut answers: Vec<&Span> = Vec::new();
    let mut open = node.children.clone();
    while let Some(next) = open.pop() {
        let inner = nodes[next].span();
        if service(inner) != service(span) {
            answers.push(inner);
        } else if !is_client || inner.database().is_some() || inner.kind == SpanKind::Server {
            return;
        } else {
            parts.push(next);
            open.extend(&nodes[next].children);
        }
    }
    if answers
        .iter()
        .all(|answer| service(answer) == service(answers[0]))
    {
        nodes[index].role = Role::Call(answers);
        for part in parts {
            nodes[part].role = Role::PartOfCall;
        }
    }
}

impl<'a> SpanNode<'a> {
    pub fn span(&self) -> &'a Span {
        &self.placed.span
    }

    /// Returns whether a request enters the span's service at this span.
    pub fn is_entry(&self) -> bool {
        self.parent.map_or(self.span().entry, |parent| {
            service(parent) != service(self.span())
        })
    }
}
