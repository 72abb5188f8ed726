//! Splits a unified diff into its files.

const GIT_HEADER: &str = "diff --git ";

/// One file's part of a diff. Text before the first file has an empty path.
#[derive(Debug, PartialEq)]
pub struct FileDiff<'a> {
    pub path: &'a str,
    pub text: &'a str,
}

/// Reads the path after `+++ `, which can be followed by a tab and a time.
fn new_path(line: &str) -> Option<&str> {
    let path = line.strip_prefix("+++ ")?.split('\t').next()?.trim();
    Some(path.strip_prefix("b/").unwrap_or(path))
}

pub fn files(diff: &str) -> Vec<FileDiff<'_>> {
    let lines = Vec::from_iter(diff.split_inclusive('\n'));
    let is_from_git = lines.iter().any(|line| line.starts_with(GIT_HEADER));
    let mut starts = vec![(0, "")];
    let mut offset = 0;
    for (index, line) in lines.iter().enumerate() {
        let path = match line.strip_prefix(GIT_HEADER) {
            Some(paths) => paths.rsplit_once(" b/").map(|(_, path)| path.trim()),
            None if !is_from_git && line.starts_with("--- ") => {
                lines.get(index + 1).and_then(|next| new_path(next))
            }
            None => None,
        };
        starts.extend(path.map(|path| (offset, path)));
        offset += line.len();
    }
    let ends = starts
        .iter()
        .skip(1)
        .map(|(start, _)| *start)
        .chain([diff.len()]);
    let parts = starts
        .iter()
        .zip(ends)
        .map(|(&(start, path), end)| FileDiff {
            path,
            text: &diff[start..end],
        });
    parts.filter(|part| !part.text.is_empty()).collect()
}

/// Returns the diff with these paths first, in this order.
pub fn with_first(diff: &str, first: &[String]) -> String {
    let mut parts = files(diff);
    parts.sort_by_key(|part| {
        first
            .iter()
            .position(|path| path == part.path)
            .unwrap_or(usize::MAX)
    });
    let texts = parts
        .iter()
        .map(|part| part.text.strip_suffix('\n').unwrap_or(part.text));
    Vec::from_iter(texts).join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_found_with_and_without_gits_headers_and_keep_their_lines() {
        let git = "diff --git a/q.sql b/q.sql\n--- a/q.sql\n+++ b/q.sql\n--- old note\n+++ new\ndiff --git a/x y.py b/x y.py\n+1";
        let plain = "note\r\n--- a/q.sql\t2026\r\n+++ b/q.sql\t2026\r\n-1\r\n--- x y.py\r\n+++ x y.py\r\n+1\r\n";
        for diff in [git, plain] {
            let paths = files(diff)
                .into_iter()
                .map(|part| part.path)
                .filter(|path| !path.is_empty());
            assert_eq!(Vec::from_iter(paths), ["q.sql", "x y.py"]);
            let reordered = with_first(diff, &["x y.py".to_owned()]);
            assert_eq!(files(&reordered)[0].path, "x y.py");
            assert_eq!(reordered.lines().count(), diff.lines().count());
        }
    }
}
