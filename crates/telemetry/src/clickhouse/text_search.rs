//! Searches text as a result shows it, with its secrets masked. A match in the stored text would confirm a guess at a
//! secret, if only through a count.
//!
//! ClickHouse masks a row itself, as [`Masks::apply`] does, so that totals stay exact however many rows match.

use regex_syntax::hir::{Hir, HirKind};
use sitrep_otlp::{MASKED, MaskPattern, Masks};

use super::re2::{Text, literal, translate};
use super::schema::TableSchema;

/// A value that is no secret, whatever its name.
pub const NUMBER_OR_FLAG: &str = r"^(true|false|-?\d+(\.\d+)?)$";

/// One of the masks' patterns, split into what comes before the secret, the secret, and what follows it.
struct Pattern {
    parts: [Hir; 3],
    /// SQL for a pattern of the values that stay.
    spares: Option<String>,
}

impl Pattern {
    fn parse(pattern: MaskPattern<'_>) -> Result<Pattern, String> {
        let whole = regex_syntax::parse(pattern.regex).map_err(|error| error.to_string())?;
        let around_group = if pattern.spares.is_some() {
            split_at_group(&whole)
        } else {
            None
        };
        Ok(Pattern {
            parts: around_group.unwrap_or_else(|| [Hir::empty(), whole, Hir::empty()]),
            spares: pattern.spares.map(literal),
        })
    }

    fn translated(&self, text: Text) -> [String; 3] {
        self.parts.each_ref().map(|part| translate(part, text))
    }

    /// Returns SQL for each secret that this pattern finds, with the offset of its end.
    fn secrets(&self, valid: &str) -> String {
        let is_spared = match &self.spares {
            Some(spares) => format!("match(found.1, {spares})"),
            None => "0".to_owned(),
        };
        format!(
            "arrayMap(pieces -> arrayFilter((found, nth) -> nth % 2 = 0 AND NOT {is_spared},
                 arrayZip(pieces, arrayCumSum(arrayMap(piece -> toInt64(length(piece)), pieces))), arrayEnumerate(pieces)),
             [{}])[1]",
            self.pieces(valid)
        )
    }

    /// Returns SQL that splits the text into pieces, of which every second is a secret. Valid UTF-8 has no byte 0xFF.
    fn pieces(&self, valid: &str) -> String {
        let marked = |text| {
            let [before, secret, after] = self.translated(text);
            let regex = literal(&format!("({before})({secret})({after})"));
            format!(r"replaceRegexpAll({valid}, {regex}, '\\1\xFF\\2\xFF\\3')")
        };
        let ascii = marked(Text::Ascii);
        let any = marked(Text::Any);
        if ascii == any {
            format!(r"splitByChar('\xFF', {any})")
        } else {
            format!(
                r"splitByChar('\xFF', if(length({valid}) = lengthUTF8({valid}), {ascii}, {any}))"
            )
        }
    }
}

fn split_at_group(whole: &Hir) -> Option<[Hir; 3]> {
    let HirKind::Concat(parts) = whole.kind() else {
        return None;
    };
    let group = parts
        .iter()
        .position(|part| matches!(part.kind(), HirKind::Capture(_)))?;
    Some([
        Hir::concat(parts[..group].to_vec()),
        parts[group].clone(),
        Hir::concat(parts[group + 1..].to_vec()),
    ])
}

/// Returns whether a match of the text could include some of [`MASKED`], which the stored text lacks.
fn may_overlap_marker(text: &str) -> bool {
    let text = text.to_uppercase().to_lowercase();
    MASKED.contains(&text)
        || text.contains(MASKED)
        || (1..MASKED.len())
            .any(|cut| text.ends_with(&MASKED[..cut]) || text.starts_with(&MASKED[cut..]))
}

pub struct TextSearch {
    patterns: Vec<Pattern>,
    /// SQL for a pattern of the keys whose values are secrets.
    secret_name: String,
}

impl TextSearch {
    pub fn new(masks: &Masks) -> Result<TextSearch, String> {
        let patterns = masks
            .patterns()
            .map(Pattern::parse)
            .collect::<Result<_, _>>()?;
        let secret_name =
            regex_syntax::parse(masks.secret_name()).map_err(|error| error.to_string())?;
        Ok(TextSearch {
            patterns,
            secret_name: literal(&translate(&secret_name, Text::Any)),
        })
    }

    /// Returns the condition that a log's message or the value of one of its attributes, once masked, holds `text` in
    /// any letter case. The caller binds `text` under that name.
    pub fn condition(&self, logs: &TableSchema, message: &str, text: &str) -> String {
        let position = if text.is_ascii() {
            "positionCaseInsensitive"
        } else {
            "positionCaseInsensitiveUTF8"
        };
        let holds_text = |sql: &str| format!("{position}({sql}, {{text:String}}) > 0");
        let valid = "toValidUTF8(stored)";
        let in_shown = format!(
            "if({}, {}, {})",
            self.has_secret(valid),
            holds_text(&self.masked(valid)),
            holds_text("stored")
        );
        let pairs = logs.attribute_pairs("LogAttributes");
        let may_match = |sql: &str| {
            if may_overlap_marker(text) {
                "1".to_owned()
            } else {
                holds_text(sql)
            }
        };
        let values = format!(
            "arrayMap(pair -> if(match(pair.1, {}) AND NOT match(pair.2, {}), '{MASKED}', pair.2),
                       arrayFilter(pair -> {}, {pairs}))",
            self.secret_name,
            literal(NUMBER_OR_FLAG),
            may_match("pair.2")
        );
        // `if` evaluates a branch only for the rows that take it, so few rows are masked.
        format!(
            "if({} OR arrayExists(pair -> {}, {pairs}), arrayExists(stored -> {in_shown}, arrayPushFront({values}, {message})), 0)",
            may_match(message),
            may_match("pair.2"),
        )
    }

    /// Returns SQL for a value once it is masked.
    pub fn shown(&self, value: &str) -> String {
        format!(
            "arrayMap(valid -> if({}, {}, valid), [toValidUTF8({value})])[1]",
            self.has_secret("valid"),
            self.masked("valid")
        )
    }

    /// Returns the condition that any of the masks' patterns is found in a text.
    pub fn has_secret(&self, valid: &str) -> String {
        let all: Vec<String> = self
            .patterns
            .iter()
            .map(|pattern| pattern.translated(Text::Any).concat())
            .collect();
        format!("match({valid}, {})", literal(&all.join("|")))
    }

    /// Returns SQL for the masked text. Every pattern is matched against the original, as one secret can hold what
    /// identifies the next.
    fn masked(&self, valid: &str) -> String {
        let secrets: Vec<String> = self
            .patterns
            .iter()
            .map(|pattern| pattern.secrets(valid))
            .collect();
        let secrets = format!("arrayConcat({})", secrets.join(", "));
        // With starts and ends each sorted, the text from one end to the next start is in no secret.
        format!(
            "arrayMap(secrets -> arrayStringConcat(arrayMap(gap -> substring({valid}, gap.1 + 1, gap.2 - gap.1), arrayFilter(
                 gap -> gap.1 <= gap.2,
                 arrayZip(arrayPushFront(arraySort(arrayMap(secret -> secret.2, secrets)), 0),
                          arrayPushBack(arraySort(arrayMap(secret -> secret.2 - toInt64(length(secret.1)), secrets)), toInt64(length({valid})))))),
             '{MASKED}'), [{secrets}])[1]"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_text_that_could_match_the_marker_skips_the_stored_text() {
        for text in ["a", "MASK", "token=[m", "ed] again", "x[masked]y"] {
            assert!(may_overlap_marker(text), "{text}");
        }
        for text in ["timeout", "[main]", "unmasked"] {
            assert!(!may_overlap_marker(text), "{text}");
        }
    }
}
