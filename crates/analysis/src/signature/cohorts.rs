//! Finds the values of an attribute that the failing or slow requests have, and that a later version can meet again.

use sitrep_model::{CheckKind, OTHER_VALUES, Share};

use super::choosing::{MIN_RATE_FACTOR, MIN_TIMED_REQUESTS, Slice};
use crate::health::is_slower;
use crate::outliers::is_place;
use crate::stats::{SIGNIFICANT, surprise};

/// A key with more values than this is taken for an id.
pub const MAX_COHORT_KEY_VALUES: usize = 30;
const MAX_VALUES: usize = 3;
const MAX_VALUE_LENGTH: usize = 60;
/// The share of the failures that a cohort has to have.
const MIN_COVERAGE: f64 = 0.8;
/// A value with this many digits is an id, an address or a time.
const ID_DIGITS: usize = 5;

/// The first words of the keys that describe a process, a connection, or the operation itself.
const NAMESPACES: &str = "aws azure client cloud code container db faas gcp k8s messaging net network os otel peer \
    process rpc server service sitrep span telemetry thread url";
/// Words in the keys that say which build served a request, or where it ran.
const BUILD_WORDS: &str = "branch build canary commit deployment env environment image release revision rollout sha stage track version";
/// Words in the keys that name one request, person or thing.
const ID_WORDS: &str =
    "address agent email guid id ids ip key port session time timestamp token uid uuid";
/// Words in the keys that say how a request ended, or repeat its operation.
const OUTCOME_WORDS: &str = "duration error exception failed flavor host length outcome reason response result route \
    scheme size status success target uri url";

/// Splits a key at its punctuation and its capitals, so that `user_id` and `userId` read alike.
fn words(key: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut follows_lower_case = false;
    for letter in key.chars() {
        if letter.is_uppercase() && follows_lower_case {
            spaced.push(' ');
        }
        follows_lower_case = letter.is_lowercase();
        spaced.extend(letter.to_lowercase());
    }
    let parts = spaced.split(|letter: char| !letter.is_alphanumeric());
    parts.map(str::to_owned).collect()
}

/// Checks whether a key says what kind of request came in, which a later version can meet again.
pub fn is_cohort_key(key: &str) -> bool {
    let words = words(key);
    let is_in = |list: &str, word: &String| list.split(' ').any(|listed| listed == word);
    let is_barred = |word| {
        [BUILD_WORDS, ID_WORDS, OUTCOME_WORDS]
            .iter()
            .any(|list| is_in(list, word))
    };
    let is_of_protocol = words[0] == "http" && !words.iter().any(|word| word == "header");
    !is_place(key)
        && !is_of_protocol
        && !is_in(NAMESPACES, &words[0])
        && !words.iter().any(is_barred)
}

fn can_recur(value: &str) -> bool {
    let digits = value.chars().filter(char::is_ascii_digit).count();
    value != OTHER_VALUES
        && value.len() <= MAX_VALUE_LENGTH
        && digits < ID_DIGITS
        && !value.contains('@')
}

#[derive(Clone, Debug, PartialEq)]
pub struct Cohort {
    /// The empty value stands for the requests that lack the key.
    pub values: Vec<String>,
    pub requests: usize,
}

fn total(slices: &[Slice]) -> Share {
    let shares = slices.iter().map(|it| it.figures.share());
    shares.fold(Share::default(), |sum, share| sum + share)
}

/// Checks whether the trouble is confined to the `chosen` slices.
fn is_confined(kind: CheckKind, chosen: &[Slice], rest: &[Slice]) -> bool {
    if kind == CheckKind::Latency {
        let is_timed = |it: &&Slice| it.figures.requests >= MIN_TIMED_REQUESTS;
        let others = rest.iter().filter(is_timed).map(|it| it.figures.value);
        let Some(slowest_other) = others.reduce(f64::max) else {
            return false;
        };
        let is_slow = |it: &Slice| is_timed(&it) && is_slower(it.figures.value, slowest_other);
        return chosen.iter().all(is_slow);
    }
    let with = total(chosen);
    let without = total(rest);
    // A Bonferroni correction: among many values, one will have bad luck.
    let significant = SIGNIFICANT + ((chosen.len() + rest.len()) as f64).log10();
    let fails_more = |it: &Slice| it.figures.share().rate() >= MIN_RATE_FACTOR * without.rate();
    with.bad as f64 >= MIN_COVERAGE * (with.bad + without.bad) as f64
        && chosen.iter().all(fails_more)
        && surprise(with, without) >= significant
}

/// Finds the fewest of one key's values to which the trouble is confined.
pub fn cohort(kind: CheckKind, mut slices: Vec<Slice>) -> Option<Cohort> {
    if slices.len() > MAX_COHORT_KEY_VALUES {
        return None;
    }
    let harm = |slice: &Slice| match kind {
        CheckKind::Latency => slice.figures.value,
        _ => slice.figures.share().bad as f64,
    };
    slices.sort_by(|a, b| harm(b).total_cmp(&harm(a)));
    let mut splits = (1..slices.len().min(MAX_VALUES + 1)).map(|count| slices.split_at(count));
    let (chosen, _) = splits.find(|(chosen, rest)| is_confined(kind, chosen, rest))?;
    if !chosen.iter().all(|it| can_recur(&it.value)) {
        return None;
    }
    Some(Cohort {
        values: chosen.iter().map(|it| it.value.clone()).collect(),
        requests: chosen.iter().map(|it| it.figures.requests).sum(),
    })
}
