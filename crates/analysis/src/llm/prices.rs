//! What tokens cost, by the operator's prices.

use std::collections::BTreeMap;

/// The price of a million tokens of each type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    pub cached_input: f64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Tokens {
    /// It includes the cached ones.
    pub input: f64,
    pub output: f64,
    pub cached: f64,
}

impl Price {
    pub fn cost(self, tokens: Tokens) -> f64 {
        let cached = tokens.cached.min(tokens.input);
        let of_input = (tokens.input - cached) * self.input + cached * self.cached_input;
        (of_input + tokens.output * self.output) / 1e6
    }
}

#[derive(Clone, Debug, Default)]
pub struct Prices {
    pub currency: String,
    pub by_model: BTreeMap<String, Price>,
}

/// Checks whether `name` is `alias` with a date or a revision's number, as in `gpt-4o-2024-08-06`.
fn is_snapshot_of(name: &str, alias: &str) -> bool {
    let suffix = name.strip_prefix(alias);
    let Some(suffix) = suffix.and_then(|rest| rest.strip_prefix(['-', '@'])) else {
        return false;
    };
    let shape = suffix.replace(|letter: char| letter.is_ascii_digit(), "0");
    ["0000-00-00", "00000000", "0000", "000"].contains(&shape.as_str())
}

impl Prices {
    /// Returns the price of the model that answered. That of the model asked for stands in only if the provider
    /// resolved it to a snapshot of itself, or did not say what answered. Either name may be empty.
    pub fn of(&self, requested: &str, answered: &str) -> Option<Price> {
        if let Some(price) = self.by_model.get(answered) {
            return Some(*price);
        }
        if answered.is_empty() || is_snapshot_of(answered, requested) {
            return self.by_model.get(requested).copied();
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_model_takes_the_price_of_another() {
        let priced = [("gpt-4", 30.0), ("gpt-4o", 2.5), ("gpt-4o-2024-11-20", 2.0)];
        let price = |(name, input): (&str, f64)| {
            let price = Price {
                input,
                output: 0.0,
                cached_input: 0.0,
            };
            (name.to_owned(), price)
        };
        let prices = Prices {
            by_model: priced.map(price).into(),
            ..Prices::default()
        };
        for (requested, answered, input) in [
            ("gpt-4o", "gpt-4o-2024-08-06", Some(2.5)),
            ("gpt-4o", "gpt-4o-2024-11-20", Some(2.0)),
            ("gpt-4o", "", Some(2.5)),
            ("gpt-4", "gpt-4-0613", Some(30.0)),
            ("my-deployment", "gpt-4o", Some(2.5)),
            // A snapshot that is asked for by name can cost more than the alias.
            ("gpt-4o-2024-05-13", "gpt-4o-2024-05-13", None),
            ("gpt-4o-mini", "gpt-4o-mini-2024-07-18", None),
            ("gpt-4o", "gpt-4o-mini-2024-07-18", None),
            ("gpt-4", "gpt-4-32k", None),
            ("", "gpt-4o-2024-08-06", None),
        ] {
            let found = prices.of(requested, answered).map(|price| price.input);
            assert_eq!(found, input, "{requested} {answered}");
        }
    }
}
