//! The console's connection. It outlives the page, so that someone can open a result's evidence and come back.

use leptos::prelude::*;
use leptos::task::spawn_local;
use serde_json::Value;

use super::client::{Client, Exchange, VERSIONS};

#[derive(Clone)]
pub enum Link {
    Closed,
    Connecting,
    Failed(String),
    Open {
        client: Client,
        server: String,
        tools: Vec<Value>,
    },
}

#[derive(Clone, Copy)]
pub struct Console {
    pub version: RwSignal<String>,
    /// What the token field holds. It is never stored.
    pub token: RwSignal<String>,
    pub link: RwSignal<Link>,
    pub chosen: RwSignal<Option<Value>>,
    pub result: RwSignal<Option<Result<Value, String>>>,
    pub wire: RwSignal<Vec<Exchange>>,
    sent: StoredValue<u32>,
    /// Counts the attempts to connect, so that a late answer to an earlier one is dropped.
    attempts: StoredValue<u32>,
}

impl Console {
    pub fn provide() {
        provide_context(Console {
            version: RwSignal::new(VERSIONS[0].to_owned()),
            token: RwSignal::new(String::new()),
            link: RwSignal::new(Link::Closed),
            chosen: RwSignal::new(None),
            result: RwSignal::new(None),
            wire: RwSignal::new(Vec::new()),
            sent: StoredValue::new(0),
            attempts: StoredValue::new(0),
        });
    }

    pub fn connect(self) {
        let mut token = self.token.get_untracked();
        token.retain(|letter| letter.is_ascii_graphic());
        let client = Client {
            version: self.version.get_untracked(),
            token: (!token.is_empty()).then_some(token),
            sent: self.sent,
            wire: self.wire,
        };
        self.disconnect();
        self.link.set(Link::Connecting);
        let attempt = self.attempts.get_value();
        spawn_local(async move {
            let answer = client.connect().await;
            if self.attempts.get_value() != attempt {
                return;
            }
            match answer {
                Ok((server, tools)) => {
                    self.choose(tools.first().cloned());
                    self.link.set(Link::Open {
                        client,
                        server,
                        tools,
                    });
                }
                Err(cause) => self.link.set(Link::Failed(cause)),
            }
        });
    }

    /// Forgets the connection, so that no call is made with a token other than the one in the field.
    pub fn disconnect(self) {
        *self.attempts.write_value() += 1;
        self.link.set(Link::Closed);
    }

    pub fn choose(self, tool: Option<Value>) {
        self.chosen.set(tool);
        self.result.set(None);
    }
}
