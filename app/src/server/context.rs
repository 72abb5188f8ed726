//! The services, and the caller whom the server's guard let through.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use leptos::prelude::expect_context;
use serde_json::Value;
use sitrep_core::Sitrep;
use sitrep_core::investigator::Investigator;
use sitrep_core::pages::within_time_limit;
use sitrep_core::tools::{Caller, dispatch, is_a_tool};
use sitrep_model::{Actor, Clock, ErrorCode, Member, Person, Principal, Problem, Result, View};

use crate::reply::ReadAnswer;
use crate::state::Addresses;

/// The name of the agent that a tab's WebMCP host runs.
pub const BROWSER_AGENT: &str = "Browser agent";
const MAX_NOTE_LENGTH: usize = 1_000;

/// Sends a test to each target of notices, and gives a sentence on how each took it.
pub type TestNotices = Arc<
    dyn Fn() -> Pin<Box<dyn Future<Output = Vec<Result<String, String>>> + Send>> + Send + Sync,
>;

#[derive(Clone)]
pub struct Backend {
    pub sitrep: Arc<Sitrep>,
    pub investigator: Arc<Investigator>,
    pub addresses: Addresses,
    /// `None` if the settings name no target.
    pub test_notices: Option<TestNotices>,
}

#[derive(Clone)]
pub struct RequestContext {
    pub(crate) sitrep: Arc<Sitrep>,
    pub(crate) investigator: Arc<Investigator>,
    pub(crate) addresses: Addresses,
    pub(crate) test_notices: Option<TestNotices>,
    pub(crate) principal: Principal,
    /// The page that sent the request.
    pub(crate) page: Option<View>,
    /// The version of the data before a whole page began to be rendered.
    pub data_version: Option<String>,
    is_recorded: Arc<AtomicBool>,
}

pub fn request() -> RequestContext {
    expect_context()
}

impl RequestContext {
    pub fn new(backend: Backend, principal: Principal, page: Option<View>) -> RequestContext {
        RequestContext {
            sitrep: backend.sitrep,
            investigator: backend.investigator,
            addresses: backend.addresses,
            test_notices: backend.test_notices,
            principal,
            page,
            data_version: None,
            is_recorded: Arc::default(),
        }
    }

    /// Checks whether the request reached the dispatcher, which records its own refusals.
    pub fn is_recorded(&self) -> bool {
        self.is_recorded.load(Ordering::Relaxed)
    }

    pub(crate) fn clock(&self) -> Clock {
        self.sitrep.clock()
    }

    pub(crate) fn member(&self) -> Result<&Member> {
        self.principal
            .member()
            .ok_or_else(|| Problem::forbidden("Only a signed-in person can do this", "Sign in."))
    }

    pub(crate) fn person(&self) -> Result<&Person> {
        Ok(&self.member()?.person)
    }

    pub(crate) fn actor(&self) -> Actor {
        self.principal.actor()
    }

    /// Parses a page's address, and checks that the caller may open it. Rendering on the server passes no guard.
    pub(crate) fn view(&self, url: &str) -> Result<View> {
        let view = View::parse(url)?;
        self.principal.rights().require(view.place.permission())?;
        Ok(view)
    }

    /// Runs a page's read within the time limit. An internal fault is logged here, since its source is not sent.
    pub(crate) async fn read<T>(&self, read: impl Future<Output = Result<T>>) -> ReadAnswer<T> {
        let outcome = within_time_limit(read).await;
        if let Err(problem) = &outcome
            && problem.code == ErrorCode::Internal
        {
            let error: &dyn std::error::Error = problem;
            tracing::error!(error, "a page could not be read");
        }
        Ok(outcome)
    }

    /// Calls a tool as the person.
    pub(crate) async fn call_tool(&self, tool: &str, arguments: Value) -> Result<Value> {
        let caller = Caller {
            page: self.page.clone(),
            ..Caller::new(self.actor(), self.principal.rights())
        };
        self.is_recorded.store(true, Ordering::Relaxed);
        let arguments = arguments.to_string();
        let result = dispatch(&self.sitrep, self.clock(), caller, tool, arguments).await;
        match Problem::in_result(&result) {
            Some(problem) => Err(for_a_person(problem)),
            None => Ok(result),
        }
    }

    /// Calls a query tool, and returns the address of the evidence that it leaves.
    pub(crate) async fn evidence_of(&self, tool: &str, arguments: Value) -> Result<String> {
        let result = self.call_tool(tool, arguments).await?;
        let Some(id) = result["evidence_id"].as_str() else {
            return Ok(self.page.clone().unwrap_or_default().href());
        };
        Ok(self.sitrep.events.evidence(&id.into()).await?.citation.link)
    }
}

/// Replaces a hint that tells an agent which tool to call, as a person has a form and no tools.
fn for_a_person(mut problem: Problem) -> Problem {
    let mut words = problem
        .hint
        .split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    if words.any(is_a_tool) {
        problem.hint = "Correct that and try again.".to_owned();
    }
    problem
}

/// Reads the note that goes with a decision. A blank one is none.
pub fn note_from(field: Option<String>) -> Result<Option<String>> {
    let note = field.unwrap_or_default().trim().replace("\r\n", "\n");
    if note.chars().count() > MAX_NOTE_LENGTH {
        return Err(Problem::invalid(
            format!("A note has at most {MAX_NOTE_LENGTH} characters"),
            "Shorten it.",
        ));
    }
    Ok((!note.is_empty()).then_some(note))
}
