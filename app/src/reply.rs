//! What server functions take and answer with. A program that calls a documented route uses the same JSON.

use leptos::server_fn::codec::JsonEncoding;
use leptos::server_fn::error::{FromServerFnError, ServerFnErrorErr};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sitrep_model::{ErrorCode, Problem};

pub type Answer<T> = Result<T, Failure>;

/// The answer to a read. "Not found" or "the source is down" is a state for the page to show, and no failed request.
pub type ReadAnswer<T> = Answer<Result<T, Problem>>;

pub fn flatten<T>(read: ReadAnswer<T>) -> Result<T, Problem> {
    read.map_err(Failure::into_problem)?
}

/// A [`Problem`] as the error of a server function.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    error: Problem,
}

impl Failure {
    pub fn into_problem(self) -> Problem {
        self.error
    }
}

impl From<Problem> for Failure {
    fn from(error: Problem) -> Failure {
        Failure { error }
    }
}

impl FromServerFnError for Failure {
    type Encoder = JsonEncoding;

    fn from_server_fn_error(error: ServerFnErrorErr) -> Failure {
        Failure::from(match error {
            ServerFnErrorErr::Request(_) => unreachable_server(),
            ServerFnErrorErr::Args(cause)
            | ServerFnErrorErr::MissingArg(cause)
            | ServerFnErrorErr::Serialization(cause) => Problem::invalid(
                format!("The form could not be read: {cause}"),
                "Correct it and try again.",
            ),
            // Such as a proxy's error page, or the reply of a newer version.
            _ => Problem::new(
                ErrorCode::Unavailable,
                "Sitrep's reply could not be read",
                "Try again. If Sitrep has been upgraded, reload the page.",
            ),
        })
    }
}

pub fn unreachable_server() -> Problem {
    Problem::new(
        ErrorCode::Unavailable,
        "Sitrep could not be reached",
        "Check your connection, then try again.",
    )
}

/// What a page does after a form has been answered.
pub enum Next {
    Stay,
    Open(String),
    /// Loads the address as a new document, for a change to what holds for the whole page.
    Reload(String),
    /// Shows this passkey prompt, and sends the form again with the answer.
    Passkey(Value),
}

/// The result of a server function that a form calls.
pub trait Reply {
    fn next(&self) -> Next {
        Next::Stay
    }
}

/// The reply of a write that has nothing to say.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Done {}

impl Reply for Done {}

/// The reply of a write whose result is on another view.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Redirect {
    pub next: String,
    #[serde(default)]
    pub reload: bool,
}

impl Reply for Redirect {
    fn next(&self) -> Next {
        if self.reload {
            Next::Reload(self.next.clone())
        } else {
            Next::Open(self.next.clone())
        }
    }
}

/// The reply of a write that may first need a passkey.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Step<T> {
    Prompt { passkey: Value },
    Done(T),
}

impl<T: Reply> Reply for Step<T> {
    fn next(&self) -> Next {
        match self {
            Step::Prompt { passkey } => Next::Passkey(passkey.clone()),
            Step::Done(reply) => reply.next(),
        }
    }
}

#[cfg(feature = "ssr")]
impl<T> From<sitrep_core::access::PasskeyStep<T>> for Step<T> {
    fn from(step: sitrep_core::access::PasskeyStep<T>) -> Step<T> {
        use sitrep_core::access::PasskeyStep;
        match step {
            PasskeyStep::Prompt(passkey) => Step::Prompt { passkey },
            PasskeyStep::Done(reply) => Step::Done(reply),
        }
    }
}

/// A text argument that may be left out. Unlike an `Option` in a form, it tells an emptied field from a missing one.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(transparent)]
pub struct Given(pub Option<String>);

impl<'de> Deserialize<'de> for Given {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Given, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::Null => Ok(Given(None)),
            Value::String(text) => Ok(Given(Some(text))),
            other => Err(serde::de::Error::custom(format!("{other} is not text"))),
        }
    }
}
