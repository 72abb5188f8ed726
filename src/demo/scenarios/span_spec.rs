//! A request as a tree of spans, before it has ids and times.

use sitrep_model::Level;

/// A database query.
#[derive(Clone, Copy)]
pub struct Query {
    pub span_name: &'static str,
    pub sql: &'static str,
}

/// A span and its children, which run one after another.
#[derive(Default)]
pub struct SpanSpec {
    pub service: &'static str,
    pub name: &'static str,
    /// The time that no child covers.
    pub self_ms: f64,
    /// The SQL, if the span calls the service's database. Any other span is one side of an HTTP request.
    pub statement: Option<&'static str>,
    /// The service that is called, if this is the client's side of a request.
    pub peer: Option<&'static str>,
    pub zone: Option<&'static str>,
    /// With any, the span is the work of a model, a tool or an agent, and has only these attributes.
    pub gen_ai: Vec<(&'static str, String)>,
    /// Whether the span and its log line are lost on their way. The work still takes its time.
    pub is_dropped: bool,
    /// The status message, if the span fails.
    pub failure: Option<String>,
    /// A line that is logged as the span ends.
    pub log: Option<(Level, String)>,
    pub children: Vec<SpanSpec>,
}

impl SpanSpec {
    /// Adds a child. If the child fails, so does this span.
    pub fn add_child(&mut self, child: SpanSpec) {
        if child.failure.is_some() {
            self.failure
                .get_or_insert_with(|| "500 Internal Server Error".to_owned());
        }
        self.children.push(child);
    }

    /// Makes the span fail, and log its cause as an error.
    pub fn fail(&mut self, cause: &str) {
        self.failure = Some(cause.to_owned());
        self.log = Some((Level::Error, cause.to_owned()));
    }

    pub fn total_ms(&self) -> f64 {
        self.self_ms + self.children.iter().map(SpanSpec::total_ms).sum::<f64>()
    }
}
