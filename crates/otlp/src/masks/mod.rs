//! Masks secrets in telemetry, both at intake and when it is read from another store. A secret is recognised by its
//! attribute's name, or by a pattern in any text.

mod patterns;

use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use regex::{Regex, RegexBuilder};

use crate::conventions::gen_ai::{CONTENT_EVENTS, is_content_key, is_content_key_of_call};
use patterns::Form;

/// The text that replaces a secret.
pub const MASKED: &str = "[masked]";

fn compile(pattern: &str) -> Regex {
    // With the default, the search for any form at once would keep dropping the states that it has built.
    let built = RegexBuilder::new(pattern).dfa_size_limit(8 << 20).build();
    built.expect("the built-in patterns are valid")
}

struct BuiltIn {
    secret_name: Regex,
    /// All forms in one, so that text with no secret, which is nearly all text, takes a single search.
    any_form: Regex,
    forms: Vec<Form>,
    /// Each form's pattern and what it spares, compiled once some text needs them.
    compiled: OnceLock<Vec<[Regex; 2]>>,
}

static BUILT_IN: LazyLock<BuiltIn> = LazyLock::new(|| {
    let forms = patterns::forms();
    let all: Vec<&str> = forms.iter().map(|form| form.pattern.as_str()).collect();
    BuiltIn {
        secret_name: compile(&format!("{}$", patterns::secret_name())),
        any_form: compile(&all.join("|")),
        forms,
        compiled: OnceLock::new(),
    }
});

impl BuiltIn {
    fn secrets_in(&self, text: &str) -> Vec<Range<usize>> {
        let mut secrets = Vec::new();
        if !self.any_form.is_match(text) {
            return secrets;
        }
        let compiled = self.compiled.get_or_init(|| {
            let both = |form: &Form| [compile(&form.pattern), compile(&form.spares)];
            self.forms.iter().map(both).collect()
        });
        for [pattern, spares] in compiled {
            for groups in pattern.captures_iter(text) {
                let secret = groups.get(1).filter(|it| !spares.is_match(it.as_str()));
                secrets.extend(secret.map(|secret| secret.range()));
            }
        }
        secrets
    }
}

/// One pattern of the masks, for a store that has to apply them itself.
pub struct MaskPattern<'a> {
    pub regex: &'a str,
    /// For a built-in pattern, whose secret is its capture group: a pattern for the values that stay.
    pub spares: Option<&'a str>,
}

/// The built-in masks, and the operator's.
#[derive(Clone, Debug, Default)]
pub struct Masks {
    patterns: Vec<Regex>,
    keeps_llm_content: bool,
}

impl Masks {
    /// Creates masks that hide whatever these regular expressions match, as well as the built-in patterns.
    pub fn new(patterns: &[String]) -> Result<Masks, String> {
        let compile = |pattern: &String| match Regex::new(pattern) {
            Ok(regex) if regex.is_match("") => {
                Err(format!("the pattern {pattern:?} matches empty text"))
            }
            compiled => compiled.map_err(|error| error.to_string()),
        };
        Ok(Masks {
            patterns: patterns.iter().map(compile).collect::<Result<_, _>>()?,
            keeps_llm_content: false,
        })
    }

    /// Sets whether prompts and completions stay. By default they are dropped.
    pub fn keeping_llm_content(self, keeps_llm_content: bool) -> Masks {
        Masks {
            keeps_llm_content,
            ..self
        }
    }

    pub fn keeps_llm_content(&self) -> bool {
        self.keeps_llm_content
    }

    /// Returns whether an attribute is left out altogether, as it holds a prompt or a completion.
    pub fn drops_attribute(&self, key: &str) -> bool {
        !self.keeps_llm_content && is_content_key(key)
    }

    /// Removes those of one record's attributes that hold a prompt or a completion.
    pub fn drop_content<T>(&self, attributes: &mut Vec<T>, key_of: fn(&T) -> &str) {
        if self.keeps_llm_content {
            return;
        }
        let is_of_call = attributes
            .iter()
            .any(|it| key_of(it).starts_with("gen_ai."));
        attributes.retain(|it| {
            let key = key_of(it);
            !(is_content_key(key) || is_of_call && is_content_key_of_call(key))
        });
    }

    /// Returns whether an event of this name loses its body, and all attributes but those that describe it.
    pub fn empties_event(&self, name: &str) -> bool {
        !self.keeps_llm_content && CONTENT_EVENTS.contains(&name)
    }

    /// Lists the patterns that [`Masks::apply`] uses.
    pub fn patterns(&self) -> impl Iterator<Item = MaskPattern<'_>> {
        let configured = self.patterns.iter().map(|regex| MaskPattern {
            regex: regex.as_str(),
            spares: None,
        });
        let built_in = BUILT_IN.forms.iter().map(|form| MaskPattern {
            regex: &form.pattern,
            spares: Some(&form.spares),
        });
        configured.chain(built_in)
    }

    /// Returns the pattern that [`Masks::names_a_secret`] uses.
    pub fn secret_name(&self) -> &str {
        BUILT_IN.secret_name.as_str()
    }

    /// Returns whether an attribute's key says that its value is a secret.
    pub fn names_a_secret(&self, key: &str) -> bool {
        BUILT_IN.secret_name.is_match(key)
    }

    /// Replaces each secret in the text with [`MASKED`].
    pub fn apply(&self, text: String) -> String {
        let mut secrets: Vec<Range<usize>> = self
            .patterns
            .iter()
            .flat_map(|pattern| pattern.find_iter(&text))
            .map(|found| found.range())
            .collect();
        secrets.extend(BUILT_IN.secrets_in(&text));
        if secrets.is_empty() {
            return text;
        }
        secrets.sort_by_key(|secret| secret.start);
        let mut masked = String::new();
        let mut done = 0;
        for secret in secrets {
            if secret.start >= done {
                masked.extend([&text[done..secret.start], MASKED]);
            }
            done = done.max(secret.end);
        }
        masked + &text[done..]
    }
}
