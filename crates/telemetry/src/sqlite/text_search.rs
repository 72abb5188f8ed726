//! Finds a text in the messages and the attribute values of a block of logs, in any letter case.

use memchr::memmem::Finder;
use sitrep_model::{Level, Result};

use super::attribute_columns::Origin;
use super::block_scan::BlockScan;
use super::columns::{DictionaryCodes, StringColumn};
use super::log_columns::{MESSAGE_CODES, MESSAGES};

pub struct TextSearch(Finder<'static>);

/// Folds letter case. It ends in upper case, since lower case depends on a letter's position in its
/// word (σ, ς) and keeps ß apart from SS.
fn fold_case(text: &str) -> String {
    text.to_lowercase().to_uppercase()
}

impl TextSearch {
    pub fn new(text: &str) -> TextSearch {
        TextSearch(Finder::new(&fold_case(text)).into_owned())
    }

    /// Returns for each string whether it holds the text, or `None` if none does.
    fn containing(&self, mut strings: StringColumn) -> Option<Vec<bool>> {
        let length = self.0.needle().len();
        strings.joined.make_ascii_uppercase();
        let joined = strings.joined.as_bytes();
        let mut holds = vec![length == 0; strings.len()];
        // One pass over all strings is several times as fast as a search in each.
        let mut row = 0;
        let mut from = 0;
        while length > 0
            && let Some(offset) = self.0.find(&joined[from..])
        {
            let start = from + offset;
            while strings.ends.range(row).end <= start {
                row += 1;
            }
            from = strings.ends.range(row).end;
            holds[row] = start + length <= from;
        }
        if !joined.is_ascii() {
            for (holds, string) in holds.iter_mut().zip(strings.iter()) {
                if !string.is_ascii() {
                    *holds = self.0.find(fold_case(string).as_bytes()).is_some();
                }
            }
        }
        holds.contains(&true).then_some(holds)
    }

    /// Keeps the rows that hold the text.
    pub fn retain_matching(&self, scan: &BlockScan<Level>, rows: &mut Vec<u32>) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let mut matches = vec![false; rows.len()];
        if let Some(holds) = self.containing(scan.sections.read(MESSAGES)?) {
            let DictionaryCodes(codes) = scan.sections.read(MESSAGE_CODES)?;
            for (matches, row) in matches.iter_mut().zip(rows.iter()) {
                *matches = holds[codes[*row as usize] as usize];
            }
        }
        let key_sets = &scan.catalogue.key_sets;
        for column in key_sets.columns_from(Origin::Record) {
            if let Some(holds) = self.containing(key_sets.values(&scan.sections, column)?) {
                scan.for_each_code(column, rows, |position, code| {
                    matches[position] |= holds[code as usize];
                })?;
            }
        }
        let mut matches = matches.into_iter();
        rows.retain(|_| matches.next() == Some(true));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_match_lies_within_one_string() {
        let strings = ["time", "", "out", "xtimeOUT", "timeou", "timeout é", "ſ"];
        let found = |text| TextSearch::new(text).containing(strings.into_iter().collect());
        let timeouts = [false, false, false, true, false, true, false];
        assert_eq!(found("TimeOut").unwrap(), timeouts);
        assert_eq!(found("outx"), None);
        assert!(found("s").unwrap()[6] && found("T É").unwrap()[5]);
    }
}
