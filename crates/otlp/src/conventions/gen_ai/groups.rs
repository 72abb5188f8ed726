//! A grouping by all that tells model calls apart, so that one query gives every row of a table.

use super::calls::{FINISH_REASONS, OPERATION, PROVIDER, REQUEST_MODEL, RESPONSE_MODEL};
use crate::conventions::keys::{Derivation, Field, INSTANCE_KEYS, JOINED_BY, Key, attributes};

/// What the spans or the metric points of one group have in common. Whatever they do not state is empty.
#[derive(Clone, Debug, Default)]
pub struct CallGroup {
    pub operation: String,
    pub request_model: String,
    pub response_model: String,
    pub provider: String,
    pub error_type: String,
    pub token_type: String,
    pub finish_reasons: String,
    pub span_kind: String,
    pub instance: String,
}

impl CallGroup {
    pub fn key(by_instance: bool) -> Key {
        let mut inputs = vec![
            attributes(OPERATION),
            attributes(&[REQUEST_MODEL]),
            attributes(&[RESPONSE_MODEL]),
            attributes(PROVIDER),
            attributes(&["error.type"]),
            attributes(&["gen_ai.token.type"]),
            attributes(FINISH_REASONS),
            vec![Field::SpanKind],
        ];
        if by_instance {
            inputs.push(attributes(&INSTANCE_KEYS));
        }
        Key {
            name: "gen_ai".to_owned(),
            inputs,
            derivation: Derivation::Joined,
        }
    }

    /// Reads a value of [`CallGroup::key`]. Returns `None` for the group in which a source adds up the rest.
    pub fn parse(value: &str) -> Option<CallGroup> {
        let mut parts = value.split(JOINED_BY).map(str::to_owned);
        Some(CallGroup {
            operation: parts.next()?,
            request_model: parts.next()?,
            response_model: parts.next()?,
            provider: parts.next()?,
            error_type: parts.next()?,
            token_type: parts.next()?,
            finish_reasons: parts.next()?,
            span_kind: parts.next()?,
            instance: parts.next().unwrap_or_default(),
        })
    }
}
