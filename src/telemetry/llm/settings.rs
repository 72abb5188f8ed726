//! The `[llm]` section of the settings.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, de};
use sitrep_analysis::llm::{Price, Prices};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LlmSettings {
    /// Whether prompts, completions and the data of tool calls are stored.
    pub keep_content: bool,
    currency: String,
    prices: BTreeMap<String, PriceSettings>,
}

/// The price of a million tokens of each type.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct PriceSettings {
    input: Amount,
    output: Amount,
    /// Without one, cached tokens cost as much as other input.
    cached_input: Option<Amount>,
}

#[derive(Clone, Copy, Debug)]
struct Amount(f64);

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Amount, D::Error> {
        let amount = f64::deserialize(from)?;
        if (0.0..=1e12).contains(&amount) {
            Ok(Amount(amount))
        } else {
            Err(de::Error::custom("a price is a number from 0 to 1e12"))
        }
    }
}

impl Default for LlmSettings {
    fn default() -> LlmSettings {
        LlmSettings {
            keep_content: false,
            currency: "USD".to_owned(),
            prices: BTreeMap::new(),
        }
    }
}

impl LlmSettings {
    pub fn prices(&self) -> Prices {
        let price = |(model, given): (&String, &PriceSettings)| {
            let price = Price {
                input: given.input.0,
                output: given.output.0,
                cached_input: given.cached_input.unwrap_or(given.input).0,
            };
            (model.clone(), price)
        };
        let named = self.prices.iter().filter(|(model, _)| !model.is_empty());
        Prices {
            currency: self.currency.clone(),
            by_model: named.map(price).collect(),
        }
    }
}
