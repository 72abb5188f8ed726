//! What a key in a filter or a grouping stands for.

use std::borrow::Cow;

use sitrep_model::{
    Attributes, DEPENDENCY_KEY, ENDPOINT_KEY, HTTP_STATUS, INSTANCE_KEY, Log, NAME_KEY,
    OPERATION_KEY, Span, SpanEvent, attribute, host_and_port,
};

use super::gen_ai::{INPUT_TOKENS, OPERATION, OUTPUT_TOKENS, PROVIDER};

/// The names that the conventions have given to one attribute. Either finds both, as a team has SDKs of many ages.
const RENAMED: [[&str; 2]; 15] = [
    HTTP_STATUS,
    ["http.request.method", "http.method"],
    ["url.full", "http.url"],
    ["user_agent.original", "http.user_agent"],
    Span::DATABASE_KEYS,
    ["db.namespace", "db.name"],
    ["db.operation.name", "db.operation"],
    ["db.query.text", "db.statement"],
    ["rpc.system.name", "rpc.system"],
    ["messaging.destination.name", "messaging.destination"],
    ["deployment.environment.name", "deployment.environment"],
    [OPERATION[0], OPERATION[1]],
    [PROVIDER[0], PROVIDER[1]],
    [INPUT_TOKENS[0], INPUT_TOKENS[1]],
    [OUTPUT_TOKENS[0], OUTPUT_TOKENS[1]],
];
/// The attributes that a span also has if one of its events does.
pub const EVENT_KEYS: [&str; 2] = ["exception.type", "exception.message"];
/// What names a process. The first that it has counts.
pub const INSTANCE_KEYS: [&str; 4] = [
    "service.instance.id",
    "k8s.pod.name",
    "container.id",
    "host.name",
];
pub const KIND_KEY: &str = "span.kind";
pub const LEVEL_KEY: &str = "level";
/// The ports that a host's name leaves out.
pub const USUAL_PORTS: [&str; 3] = ["", "80", "443"];

/// A place in a record that holds text. It is empty in a record that lacks it.
#[derive(Clone, Debug, PartialEq)]
pub enum Field {
    /// An attribute of the record, or else of its resource.
    Attribute(Cow<'static, str>),
    /// One of [`EVENT_KEYS`], in the first of a span's events that has it.
    Event(&'static str),
    SpanName,
    SpanKind,
    Level,
}

/// How a key's value follows from its inputs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Derivation {
    /// It is the only input.
    None,
    Endpoint,
    Dependency,
    /// It is all of its inputs, with [`JOINED_BY`] between them.
    Joined,
}

/// ASCII's unit separator.
pub const JOINED_BY: &str = "\u{1f}";

#[derive(Clone, Debug, PartialEq)]
pub struct Key {
    pub name: String,
    /// Each input is the first of its fields that is not empty.
    pub inputs: Vec<Vec<Field>>,
    pub derivation: Derivation,
}

pub(super) fn attributes(keys: &[&'static str]) -> Vec<Field> {
    let field = |key: &&'static str| Field::Attribute(Cow::Borrowed(*key));
    keys.iter().map(field).collect()
}

fn plain_fields(name: &str) -> Vec<Field> {
    let own = Field::Attribute(Cow::Owned(name.to_owned()));
    match name {
        NAME_KEY => return vec![Field::SpanName, own],
        OPERATION_KEY => return vec![own, Field::SpanName],
        KIND_KEY => return vec![Field::SpanKind, own],
        LEVEL_KEY => return vec![own, Field::Level],
        INSTANCE_KEY => return attributes(&INSTANCE_KEYS),
        _ => {}
    }
    let mut fields = vec![own];
    if let Some([new, old]) = RENAMED.into_iter().find(|names| names.contains(&name)) {
        fields.extend(attributes(&[if name == new { old } else { new }]));
    }
    let in_event = EVENT_KEYS.into_iter().find(|key| *key == name);
    fields.extend(in_event.map(Field::Event));
    fields
}

impl Key {
    pub fn new(name: &str) -> Key {
        let (derivation, inputs) = match name {
            ENDPOINT_KEY => (
                Derivation::Endpoint,
                vec![
                    // The last of each of these two is Micrometer's.
                    attributes(&["http.request.method", "http.method", "method"]),
                    attributes(&["http.route", "uri"]),
                    attributes(&["rpc.service"]),
                    attributes(&["rpc.method", "grpc.method"]),
                    plain_fields("messaging.destination.name"),
                    vec![Field::SpanName],
                ],
            ),
            DEPENDENCY_KEY => (
                Derivation::Dependency,
                vec![
                    plain_fields("db.system.name"),
                    plain_fields("db.namespace"),
                    plain_fields("messaging.system"),
                    plain_fields("messaging.destination.name"),
                    vec![Field::SpanKind],
                    // A model call often names its provider and no host.
                    attributes(&["server.address", "net.peer.name", PROVIDER[0], PROVIDER[1]]),
                    attributes(&["server.port", "net.peer.port"]),
                    plain_fields("url.full"),
                ],
            ),
            _ => (Derivation::None, vec![plain_fields(name)]),
        };
        Key {
            name: name.to_owned(),
            inputs,
            derivation,
        }
    }

    /// Returns the key whose value is that of the first of these attributes that a record has.
    pub fn first_of(keys: &[&'static str]) -> Key {
        Key {
            name: keys.join(" or "),
            inputs: vec![attributes(keys)],
            derivation: Derivation::None,
        }
    }

    /// Lists the attributes that the value can come from.
    pub fn attribute_names(&self) -> impl Iterator<Item = &str> {
        self.inputs
            .iter()
            .flatten()
            .filter_map(|field| match field {
                Field::Attribute(name) => Some(name.as_ref()),
                _ => None,
            })
    }

    /// Returns the key's value in a record, which is empty if the record lacks the key.
    pub fn value_in<'a>(&self, record: &'a impl Fields) -> Cow<'a, str> {
        let input = |fields: &Vec<Field>| {
            let mut values = fields.iter().map(|field| record.field(field));
            values.find(|value| !value.is_empty()).unwrap_or_default()
        };
        self.derive(|position| input(&self.inputs[position]))
    }

    /// Works out the value. `input` gives each input by its position, and is asked only for those that matter.
    pub fn derive<'a>(&self, input: impl Fn(usize) -> &'a str) -> Cow<'a, str> {
        match self.derivation {
            Derivation::None => input(0).into(),
            Derivation::Endpoint => endpoint(input),
            Derivation::Dependency => dependency(input),
            Derivation::Joined => Vec::from_iter((0..self.inputs.len()).map(input))
                .join(JOINED_BY)
                .into(),
        }
    }
}

fn joined<'a>(prefix: &str, separator: &str, text: &'a str) -> Cow<'a, str> {
    if prefix.is_empty() {
        text.into()
    } else {
        [prefix, separator, text].concat().into()
    }
}

fn endpoint<'a>(input: impl Fn(usize) -> &'a str) -> Cow<'a, str> {
    let route = input(1);
    if !route.is_empty() {
        return joined(input(0), " ", route);
    }
    let rpc_method = input(3);
    if !rpc_method.is_empty() {
        return joined(input(2), "/", rpc_method);
    }
    match input(4) {
        "" => input(5).into(),
        queue => queue.into(),
    }
}

/// Names a database or a queue as "name (system)", and a host as "host:port".
fn dependency<'a>(input: impl Fn(usize) -> &'a str) -> Cow<'a, str> {
    for (system, name) in [(input(0), input(1)), (input(2), input(3))] {
        match (system, name) {
            ("", _) => {}
            (_, "") => return system.into(),
            _ => return format!("{name} ({system})").into(),
        }
    }
    if input(4) != "client" {
        return "".into();
    }
    let (host, port) = match input(5) {
        "" => host_and_port(input(7)),
        host => (host, input(6)),
    };
    if USUAL_PORTS.contains(&port) {
        host.into()
    } else {
        format!("{host}:{port}").into()
    }
}

/// A record whose fields can be read.
pub trait Fields {
    fn field(&self, field: &Field) -> &str;
}

/// A record that is only attributes, such as a metric point.
pub struct Labelled<'a> {
    pub attributes: &'a Attributes,
    pub resource: &'a Attributes,
}

fn own_or_inherited<'a>(own: &'a Attributes, resource: &'a Attributes, key: &str) -> &'a str {
    let own = attribute(own, &[key]).filter(|value| !value.is_empty());
    own.or_else(|| attribute(resource, &[key]))
        .unwrap_or_default()
}

/// Returns the first value that any of the events has for a key.
pub fn in_events<'a>(events: &'a [SpanEvent], key: &str) -> Option<&'a str> {
    let values = events.iter().map(|it| attribute(&it.attributes, &[key]));
    values.flatten().find(|value| !value.is_empty())
}

impl Fields for Labelled<'_> {
    fn field(&self, field: &Field) -> &str {
        match field {
            Field::Attribute(key) => own_or_inherited(self.attributes, self.resource, key),
            _ => "",
        }
    }
}

impl Fields for Span {
    fn field(&self, field: &Field) -> &str {
        match field {
            Field::Attribute(key) => {
                own_or_inherited(&self.attributes, &self.resource.attributes, key)
            }
            Field::Event(key) => in_events(&self.events, key).unwrap_or_default(),
            Field::SpanName => &self.name,
            Field::SpanKind => self.kind.name(),
            Field::Level => "",
        }
    }
}

impl Fields for Log {
    fn field(&self, field: &Field) -> &str {
        match field {
            Field::Attribute(key) => {
                own_or_inherited(&self.attributes, &self.resource.attributes, key)
            }
            Field::Level => self.level.name(),
            _ => "",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::condition::attributes;
    use super::*;

    #[test]
    fn a_key_is_found_under_its_other_name_and_in_the_resource() {
        let record = Labelled {
            attributes: &attributes(&[("http.status_code", "503"), ("zone", "")]),
            resource: &attributes(&[("zone", "a"), ("k8s.pod.name", "cart-1")]),
        };
        for (key, value) in [
            ("http.response.status_code", "503"),
            ("zone", "a"),
            (INSTANCE_KEY, "cart-1"),
            ("missing", ""),
        ] {
            assert_eq!(Key::new(key).value_in(&record), value);
        }
    }

    #[test]
    fn a_dependency_is_named_alike_by_every_instrumentation() {
        let name = |inputs: [&str; 8]| {
            let key = Key::new(DEPENDENCY_KEY);
            key.derive(|position| inputs[position]).into_owned()
        };
        let host = |host, port, url| name(["", "", "", "", "client", host, port, url]);
        assert_eq!(host("pay.example", "443", ""), "pay.example");
        assert_eq!(host("", "", "https://a:b@pay.example:443?x"), "pay.example");
        assert_eq!(host("", "", "http://[::1]:8080/a:1"), "[::1]:8080");
        assert_eq!(host("", "", "http://[::1]/"), "[::1]");
        assert_eq!(name(["", "", "", "", "server", "own", "", ""]), "");
        assert_eq!(name(["redis", "", "", "", "", "h", "", ""]), "redis");
        let queue = name(["", "", "kafka", "orders", "", "", "", ""]);
        assert_eq!(queue, "orders (kafka)");
    }
}
