//! Short references that stand for the long addresses of Sitrep's views while a text is edited or compared.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use sha2::{Digest, Sha256};
use sitrep_model::{Problem, Result};

/// Brackets take the link of words that are at least this similar.
const MIN_SIMILARITY: f64 = 0.6;

/// A link's words, in which a bracket is escaped.
const WORDS: &str = r"\[(?<words>(?:\\.|[^\[\]\\])+)\]";
const OWN_ADDRESS: &str = r"\((?<address>/[\w%.-][^\s()]*)\)";

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

static ADDRESS: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r"\]{OWN_ADDRESS}")));
static LINK: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("{WORDS}{OWN_ADDRESS}")));
static BRACKETS: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r"{WORDS}(?<open>\()?")));
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\]\((?<reference>#[0-9a-f]{5})\)"));

/// It depends on the address alone, so a sentence keeps its link when it is moved to another block.
fn reference_of(address: &str) -> String {
    format!("#{}", &hex::encode(Sha256::digest(address))[..5])
}

/// Lists the addresses of a text's links to Sitrep's views.
pub fn addresses(text: &str) -> impl Iterator<Item = &str> {
    let links = ADDRESS.captures_iter(text);
    links.filter_map(|link| Some(link.name("address")?.as_str()))
}

/// Writes each link to one of Sitrep's views as `[its words](#3fa2c)`.
pub fn shortened(text: &str) -> String {
    let short = |link: &Captures| format!("]({})", reference_of(&link["address"]));
    ADDRESS.replace_all(text, short).into_owned()
}

/// Writes each link to one of Sitrep's views as `[its words]`.
pub fn without_addresses(text: &str) -> String {
    ADDRESS.replace_all(text, "]").into_owned()
}

/// Gives each short reference its address again, from the links in `sources`.
pub fn expanded(text: &str, sources: &[&str]) -> Result<String> {
    let mut unknown = None;
    let long = |link: &Captures| {
        let mut known = sources.iter().flat_map(|source| addresses(source));
        match known.find(|address| reference_of(address) == link["reference"]) {
            Some(address) => format!("]({address})"),
            None => {
                unknown = Some(link["reference"].to_owned());
                link[0].to_owned()
            }
        }
    };
    let text = REFERENCE.replace_all(text, long).into_owned();
    match unknown {
        Some(reference) => Err(Problem::invalid(
            format!("No link in this report is called {reference}"),
            "Correct it, or cite evidence by its id, such as ev-3.",
        )),
        None => Ok(text),
    }
}

/// Gives `[words]` without an address the link that the same or similar words had in `before`.
pub fn relinked(text: &str, before: &str) -> String {
    let mut unused = Vec::from_iter(LINK.captures_iter(before));
    let relink = |brackets: &Captures| {
        if brackets.name("open").is_some() {
            return brackets[0].to_owned();
        }
        let similarity =
            |link: &Captures| strsim::sorensen_dice(&link["words"], &brackets["words"]);
        // Reversed, so that the first of equal links wins.
        let best = unused.iter().map(similarity).enumerate().rev();
        match best.max_by(|a, b| a.1.total_cmp(&b.1)) {
            Some((index, ratio)) if ratio >= MIN_SIMILARITY => {
                format!("{}({})", &brackets[0], &unused.remove(index)["address"])
            }
            _ => brackets[0].to_owned(),
        }
    };
    BRACKETS.replace_all(text, relink).into_owned()
}
