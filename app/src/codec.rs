//! How data reaches the browser, in a server function's reply and in a page that the server rendered.

use leptos::server::codee::{Decoder, Encoder};
use leptos::server_fn::codec::{JsonEncoding, Post};
use leptos::server_fn::{Bytes, ContentType, Decodes, Encodes, Format, FormatType};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Plain JSON, read by way of a [`Value`]. Leptos's own codecs would put a parser for every type into the wasm, twice.
pub struct JsonValue;

/// The `output` of every server function.
pub type JsonReply = Post<JsonValue>;

pub fn decode<T: DeserializeOwned>(json: &[u8]) -> Result<T, serde_json::Error> {
    T::deserialize(&serde_json::from_slice::<Value>(json)?)
}

impl<T: Serialize> Encoder<T> for JsonValue {
    type Error = serde_json::Error;
    type Encoded = String;

    fn encode(value: &T) -> Result<String, serde_json::Error> {
        serde_json::to_string(value)
    }
}

impl<T: DeserializeOwned> Decoder<T> for JsonValue {
    type Error = serde_json::Error;
    type Encoded = str;

    fn decode(json: &str) -> Result<T, serde_json::Error> {
        decode(json.as_bytes())
    }
}

impl ContentType for JsonValue {
    const CONTENT_TYPE: &'static str = JsonEncoding::CONTENT_TYPE;
}

impl FormatType for JsonValue {
    const FORMAT_TYPE: Format = JsonEncoding::FORMAT_TYPE;
}

impl<T: Serialize> Encodes<T> for JsonValue {
    type Error = serde_json::Error;

    fn encode(value: &T) -> Result<Bytes, serde_json::Error> {
        JsonEncoding::encode(value)
    }
}

impl<T: DeserializeOwned> Decodes<T> for JsonValue {
    type Error = serde_json::Error;

    fn decode(json: Bytes) -> Result<T, serde_json::Error> {
        decode(&json)
    }
}
