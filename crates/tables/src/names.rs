//! Names for tables and columns.

use indexmap::IndexSet;

const MAX_IDENTIFIER_CHARS: usize = 60;

/// Turns text into a name that SQL needs no quotes for: lower case, with `_` between words.
pub fn identifier(text: &str) -> String {
    let lower = text.to_lowercase();
    let words: Vec<&str> = lower
        .split(|letter: char| !letter.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    let name: String = words.join("_").chars().take(MAX_IDENTIFIER_CHARS).collect();
    if name.starts_with(char::is_numeric) {
        format!("_{name}")
    } else {
        name
    }
}

/// Gives each heading a distinct identifier. An empty heading is named by its position, and a repeated one is numbered.
pub fn column_names<'a>(headings: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut names = IndexSet::new();
    for (index, heading) in headings.enumerate() {
        let mut base = identifier(heading);
        if base.is_empty() {
            base = format!("column_{}", index + 1);
        }
        let mut name = base.clone();
        let mut number = 1;
        while !names.insert(name) {
            number += 1;
            name = format!("{base}_{number}");
        }
    }
    names.into_iter().collect()
}
