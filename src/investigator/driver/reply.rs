//! A model's reply: put together from the chunks of its stream, and written back as a message of the history.

use serde_json::{Value, json};
use sitrep_model::format::clip;

#[derive(Default)]
pub struct Reply {
    pub text: String,
    pub calls: Vec<RequestedCall>,
    /// The tokens of the request and the reply, if the endpoint counted them.
    pub tokens: Option<usize>,
    /// DeepSeek's thinking mode refuses a history without it.
    reasoning: Option<String>,
}

#[derive(Default)]
pub struct RequestedCall {
    pub id: String,
    pub name: String,
    pub arguments: String,
    /// Its index in the stream.
    index: Option<u64>,
    /// Gemini's signature of its thoughts, without which it refuses the history.
    extra_content: Option<Value>,
}

impl RequestedCall {
    fn as_message_part(&self) -> Value {
        // Endpoints refuse a history whose arguments are not JSON. The tool's error still tells the model what it got wrong.
        let arguments = match serde_json::from_str::<Value>(&self.arguments) {
            Ok(_) => self.arguments.as_str(),
            Err(_) => "{}",
        };
        let function = json!({ "name": self.name, "arguments": arguments });
        let mut part = json!({ "id": self.id, "type": "function", "function": function });
        if let Some(extra) = &self.extra_content {
            part["extra_content"] = extra.clone();
        }
        part
    }
}

impl Reply {
    pub fn bytes(&self) -> usize {
        let arguments: usize = self.calls.iter().map(|call| call.arguments.len()).sum();
        self.text.len() + self.reasoning.as_ref().map_or(0, String::len) + arguments
    }

    pub fn add(&mut self, chunk: &Value) {
        let delta = &chunk["choices"][0]["delta"];
        self.text
            .push_str(delta["content"].as_str().unwrap_or_default());
        if let Some(reasoning) = delta["reasoning_content"].as_str() {
            self.reasoning.get_or_insert_default().push_str(reasoning);
        }
        if let Some(tokens) = chunk["usage"]["total_tokens"].as_u64() {
            self.tokens = Some(tokens as usize);
        }
        for part in delta["tool_calls"].as_array().into_iter().flatten() {
            self.add_to_call(part);
        }
    }

    fn add_to_call(&mut self, part: &Value) {
        let text = |value: &Value| {
            value
                .as_str()
                .filter(|it| !it.is_empty())
                .map(|it| clip(it, 200))
        };
        let index = part["index"].as_u64();
        let id = text(&part["id"]);
        // Some endpoints leave the index out and send each call whole. Others give every call the index 0, and a new id.
        let continued = self.calls.iter().rposition(|call| {
            index.is_some()
                && call.index == index
                && id
                    .as_ref()
                    .is_none_or(|id| call.id.is_empty() || *id == call.id)
        });
        let position = continued.unwrap_or(self.calls.len());
        if continued.is_none() {
            self.calls.push(RequestedCall {
                index,
                ..RequestedCall::default()
            });
        }
        let call = &mut self.calls[position];
        if let Some(id) = id {
            call.id = id;
        }
        if let Some(name) = text(&part["function"]["name"]) {
            call.name = name;
        }
        if !part["extra_content"].is_null() {
            call.extra_content = Some(part["extra_content"].clone());
        }
        match &part["function"]["arguments"] {
            Value::String(text) => call.arguments.push_str(text),
            Value::Null => {}
            whole => call.arguments = whole.to_string(),
        }
    }

    pub fn as_message(&self) -> Value {
        let mut message = json!({ "role": "assistant", "content": self.text });
        if !self.calls.is_empty() {
            message["tool_calls"] = self
                .calls
                .iter()
                .map(RequestedCall::as_message_part)
                .collect();
        }
        if let Some(reasoning) = &self.reasoning {
            message["reasoning_content"] = reasoning.as_str().into();
        }
        message
    }
}
