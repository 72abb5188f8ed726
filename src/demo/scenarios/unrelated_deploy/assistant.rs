//! A shopping assistant, which is an agent with one tool. Nobody reports its change of model, so only the spans show it.
//!
//! The new model writes longer replies, which reach the limit on output tokens. Those that are cut within their JSON fail.

use sitrep_analysis::llm::{Price, Prices};
use sitrep_model::{MINUTE, SECOND, Time, TimeDelta};

use super::parameters::Parameters;
use crate::demo::scenarios::cast::ZONES;
use crate::demo::scenarios::otlp::OtlpWriter;
use crate::demo::scenarios::rng::Rng;
use crate::demo::scenarios::span_spec::SpanSpec;

const PROVIDER: &str = "synthetic-ai";
const HOST: &str = "api.synthetic-ai.example";
const MAX_TOKENS: f64 = 256.0;
const CACHED_TOKENS: f64 = 1_024.0;
const UNREADABLE_PERCENT: f64 = 70.0;

#[derive(Clone, Copy)]
struct Model {
    name: &'static str,
    span_name: &'static str,
    ms_per_token: f64,
}

const OLD: Model = Model {
    name: "synthetic-chat-1",
    span_name: "chat synthetic-chat-1",
    ms_per_token: 9.0,
};
const NEW: Model = Model {
    name: "synthetic-chat-2",
    span_name: "chat synthetic-chat-2",
    ms_per_token: 6.0,
};

pub fn prices() -> Prices {
    let price = |model: Model, input: f64| {
        let price = Price {
            input,
            output: 4.0 * input,
            cached_input: input / 4.0,
        };
        (model.name.to_owned(), price)
    };
    Prices {
        currency: "USD".to_owned(),
        by_model: [price(OLD, 2.0), price(NEW, 1.2)].into(),
    }
}

struct Conversation<'a> {
    parameters: &'a Parameters,
    has_new_model: bool,
    zone: &'static str,
    rng: &'a mut Rng,
}

pub fn write(writer: &mut OtlpWriter, parameters: &Parameters, start: Time, is_fixed: bool) {
    let mut rng = Rng::new(start, &["assistant", &parameters.seed]);
    for _ in 0..(parameters.requests_per_minute * rng.between(0.85, 1.15)) as usize {
        let request = Conversation {
            parameters,
            has_new_model: start >= parameters.fault_at && !is_fixed,
            zone: ZONES[rng.next_u64() as usize % ZONES.len()],
            rng: &mut rng,
        }
        .request();
        let offset = rng.between(0.0, (MINUTE - 5 * SECOND).nanos() as f64) as i64;
        writer.trace(start + TimeDelta::from_nanos(offset), &request, &mut rng);
    }
}

impl Conversation<'_> {
    fn span(&mut self, service: &'static str, name: &'static str, typical_ms: f64) -> SpanSpec {
        SpanSpec {
            service,
            name,
            self_ms: typical_ms * self.rng.between(0.7, 1.5),
            zone: Some(self.zone),
            ..SpanSpec::default()
        }
    }

    fn call(&mut self, caller: &'static str, callee: SpanSpec) -> SpanSpec {
        let mut client = self.span(caller, callee.name, 1.5);
        client.peer = Some(callee.service);
        client.add_child(callee);
        client
    }

    /// Builds a model call whose whole reply would have `wanted` tokens.
    fn chat(&mut self, input: f64, wanted: f64, reason: &str) -> SpanSpec {
        let model = if self.has_new_model { NEW } else { OLD };
        let output = wanted.min(MAX_TOKENS).round();
        let reason = if wanted > MAX_TOKENS {
            "length"
        } else {
            reason
        };
        let first_chunk_ms = self.rng.between(180.0, 420.0);
        let mut span = self.span(self.parameters.cast.api, model.span_name, 0.0);
        span.self_ms = first_chunk_ms + output * model.ms_per_token;
        span.peer = Some(HOST);
        span.gen_ai = vec![
            ("gen_ai.operation.name", "chat".to_owned()),
            ("gen_ai.provider.name", PROVIDER.to_owned()),
            ("gen_ai.request.model", model.name.to_owned()),
            ("gen_ai.request.max_tokens", MAX_TOKENS.to_string()),
            ("gen_ai.response.model", model.name.to_owned()),
            ("gen_ai.response.finish_reasons", format!("[\"{reason}\"]")),
            (
                "gen_ai.response.time_to_first_chunk",
                format!("{:.3}", first_chunk_ms / 1e3),
            ),
            ("gen_ai.usage.input_tokens", input.round().to_string()),
            (
                "gen_ai.usage.cache_read.input_tokens",
                CACHED_TOKENS.to_string(),
            ),
            ("gen_ai.usage.output_tokens", output.to_string()),
            ("server.address", HOST.to_owned()),
        ];
        span
    }

    fn tool(&mut self) -> SpanSpec {
        let cast = self.parameters.cast;
        let mut tool = self.span(cast.api, "execute_tool check_stock", 2.0);
        tool.gen_ai = vec![
            ("gen_ai.operation.name", "execute_tool".to_owned()),
            ("gen_ai.tool.name", "check_stock".to_owned()),
        ];
        let lookup = self.span(cast.stock, "GET /stock/{sku}", 14.0);
        tool.add_child(self.call(cast.api, lookup));
        tool
    }

    fn request(mut self) -> SpanSpec {
        let cast = self.parameters.cast;
        let mut agent = self.span(cast.api, "invoke_agent shopping-assistant", 4.0);
        agent.gen_ai = vec![
            ("gen_ai.operation.name", "invoke_agent".to_owned()),
            ("gen_ai.agent.name", "shopping-assistant".to_owned()),
        ];
        let mut input = self.rng.between(1_200.0, 1_700.0);
        for _ in 0..1 + usize::from(self.rng.chance(25.0)) {
            let wanted = self.rng.between(18.0, 40.0);
            agent.add_child(self.chat(input, wanted, "tool_calls"));
            agent.add_child(self.tool());
            input += self.rng.between(120.0, 260.0);
        }
        let longest = if self.has_new_model {
            400.0 + 200.0 * self.parameters.severity
        } else {
            MAX_TOKENS + 1.0
        };
        let wanted = self.rng.between(60.0, longest);
        agent.add_child(self.chat(input, wanted, "stop"));

        let mut handler = self.span(cast.api, "POST /api/assistant", 6.0);
        handler.add_child(agent);
        if wanted > MAX_TOKENS && self.rng.chance(UNREADABLE_PERCENT) {
            handler.fail("The assistant's reply is not valid JSON: unexpected end of input");
        }
        let mut page = self.span(cast.web, "POST /assistant", 8.0);
        page.add_child(self.call(cast.web, handler));
        page
    }
}
