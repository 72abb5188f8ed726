//! What reading a file assumed or could not settle, and the person's answers.

use sitrep_model::format::{clip, count};
use sitrep_model::{Choices, DoubtfulRow};

use super::grid::Row;

/// Of a longer list of doubtful rows, this many are kept at each end.
const DOUBTFUL_ROWS_AT_EACH_END: usize = 5;

pub struct Findings<'a> {
    pub choices: &'a Choices,
    pub notes: Vec<String>,
    pub questions: Vec<String>,
    pub caveats: Vec<(String, String)>,
    doubtful_rows: Vec<DoubtfulRow>,
}

impl<'a> Findings<'a> {
    pub fn new(choices: &'a Choices) -> Findings<'a> {
        Findings {
            choices,
            notes: Vec::new(),
            questions: Vec::new(),
            caveats: Vec::new(),
            doubtful_rows: Vec::new(),
        }
    }

    /// Notes something that each query of the column should be told too.
    pub fn warn(&mut self, column: &str, text: String) {
        self.notes.push(text.clone());
        self.caveats.push((column.to_owned(), text));
    }

    /// Returns whether to skip a row that looks like `what`, such as "a total". A person can keep it.
    pub fn skips(&mut self, row: &Row, what: &str) -> bool {
        let text = clip(row.cells.join(" ").trim(), 60);
        let is_kept = self.choices.keeps(row.line).unwrap_or(false);
        let note = if is_kept {
            format!("Kept line {}, as you chose: {text}", row.line)
        } else {
            format!("Skipped line {}, as {what}: {text}", row.line)
        };
        self.doubt(row, is_kept, note);
        !is_kept
    }

    /// Returns whether to keep a row that may be no data, for the reason `why`. A person can skip it.
    pub fn keeps(&mut self, row: &Row, why: &str) -> bool {
        let is_kept = self.choices.keeps(row.line).unwrap_or(true);
        let outcome = if is_kept {
            "was kept as a row"
        } else {
            "was skipped, as you chose"
        };
        let note = format!("Line {} {why}, and {outcome}.", row.line);
        self.doubt(row, is_kept, note);
        is_kept
    }

    /// Checks whether it is settled already what becomes of this row.
    pub fn has_settled(&self, row: &Row) -> bool {
        self.doubtful_rows.iter().any(|it| it.line == row.line)
    }

    fn doubt(&mut self, row: &Row, is_kept: bool, note: String) {
        self.doubtful_rows.push(DoubtfulRow {
            line: row.line,
            is_kept,
            note,
        });
    }

    /// Returns the doubtful rows in the file's order, and adds their notes.
    pub fn take_doubtful_rows(&mut self) -> Vec<DoubtfulRow> {
        let mut rows = std::mem::take(&mut self.doubtful_rows);
        rows.sort_by_key(|row| row.line);
        let unlisted = rows.len().saturating_sub(2 * DOUBTFUL_ROWS_AT_EACH_END);
        if unlisted > 0 {
            rows.drain(DOUBTFUL_ROWS_AT_EACH_END..DOUBTFUL_ROWS_AT_EACH_END + unlisted);
            self.notes.push(format!(
                "The list leaves out {} like these.",
                count(unlisted, "more line")
            ));
        }
        self.notes
            .splice(..0, rows.iter().map(|row| row.note.clone()));
        rows
    }
}
