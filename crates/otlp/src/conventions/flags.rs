//! Feature flags' evaluations, which SDKs write as log records or as span events.

use sitrep_model::{Attributes, attribute};

const VARIANT_KEYS: [&str; 2] = ["feature_flag.result.variant", "feature_flag.variant"];
const VALUE_KEYS: [&str; 2] = ["feature_flag.result.value", "feature_flag.value"];
const CONTEXT_KEYS: [&str; 2] = ["feature_flag.context.id", "feature_flag.context.key"];

pub struct FlagEvaluation<'a> {
    pub key: &'a str,
    pub variant: &'a str,
    /// Whom it was evaluated for.
    pub context: Option<&'a str>,
}

/// Reads an evaluation that succeeded. A value stands in for the variant only if it is a boolean or a number, as any other
/// may be large or private.
pub fn flag_evaluation(attributes: &Attributes) -> Option<FlagEvaluation<'_>> {
    let key = attribute(attributes, &["feature_flag.key"])?;
    if attribute(attributes, &["error.type"]).is_some() {
        return None;
    }
    let is_plain = |value: &&str| value.parse::<bool>().is_ok() || value.parse::<f64>().is_ok();
    let variant = attribute(attributes, &VARIANT_KEYS).filter(|variant| !variant.is_empty());
    Some(FlagEvaluation {
        key,
        variant: variant.or_else(|| attribute(attributes, &VALUE_KEYS).filter(is_plain))?,
        context: attribute(attributes, &CONTEXT_KEYS).filter(|id| !id.is_empty()),
    })
}
