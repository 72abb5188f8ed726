//! The changes that people make to a board. Each says what it means to do, so that it can follow others' changes.

use sitrep_model::{Board, Panel, PanelWidth, Problem, Result, Variables};

use super::fields::{text, title};

#[derive(Clone, Copy, Debug)]
pub enum Move {
    Earlier,
    Later,
    /// To the position that this other panel has.
    Onto(u32),
}

#[derive(Clone, Debug)]
pub enum Edit {
    Rename(String),
    Delete,
    SetDefaults(Variables),
    Add(Panel),
    /// Replaces a panel's title, kind and query.
    Replace(u32, Panel),
    Resize(u32, PanelWidth),
    Move(u32, Move),
    Remove(u32),
}

pub(super) fn ensure_within_limits(board: &Board) -> Result<()> {
    if board.panels.len() > Board::MAX_PANELS {
        let message = format!("A dashboard has at most {} panels", Board::MAX_PANELS);
        return Err(Problem::invalid(
            message,
            "Put the rest on another dashboard.",
        ));
    }
    if board.variables().len() > Variables::MAX {
        let message = format!("A dashboard has at most {} variables", Variables::MAX);
        return Err(Problem::invalid(message, "Use one of those that it has."));
    }
    Ok(())
}

/// Checks values for the board's variables, and puts them in the board's order.
pub(super) fn defaults_for(board: &Board, given: Variables) -> Result<Variables> {
    let used = board.variables();
    let is_unused = |name: &str| used.iter().all(|(known, _)| *known != name);
    if let Some((name, _)) = given.0.iter().find(|(name, _)| is_unused(name)) {
        return Err(Problem::invalid(
            format!("variables: no panel uses ${name}"),
            "Write it as a panel's service or as a filter's value, or leave it out.",
        ));
    }
    let mut defaults = Variables::default();
    for (name, _) in used {
        let value = text(&format!("${name}"), given.get(name).map(str::to_owned))?;
        defaults
            .0
            .extend(value.map(|value| (name.to_owned(), value)));
    }
    Ok(defaults)
}

fn position(board: &Board, id: u32) -> Result<usize> {
    board.position(id).ok_or_else(|| {
        Problem::conflict(
            "That panel is no longer on the dashboard",
            "History shows who removed it, and can undo that.",
        )
    })
}

fn changed_meanwhile(what: &str) -> Problem {
    Problem::conflict(
        format!("Someone else has changed {what} since you saw it, so nothing was saved"),
        "Reload the page to see their version, and try again. What you typed stays.",
    )
}

/// Fails if a panel's title or query is no longer what the editor saw.
fn ensure_unchanged(panel: &Panel, seen: Option<&Board>) -> Result<()> {
    match seen.and_then(|board| board.panel(panel.id)) {
        Some(seen) if seen.shows_same(panel) && seen.title == panel.title => Ok(()),
        _ => Err(changed_meanwhile(&format!("“{}”", panel.title))),
    }
}

fn replace(panel: &mut Panel, new: Panel) -> String {
    let is_same_query = panel.shows_same(&new);
    let summary = match is_same_query {
        true => format!("Renamed “{}” to “{}”", panel.title, new.title),
        false => format!("Edited “{}”", new.title),
    };
    *panel = Panel {
        id: panel.id,
        width: if panel.kind == new.kind {
            panel.width
        } else {
            new.width
        },
        // The proposer's reason was for another query.
        origin: panel.origin.take().filter(|_| is_same_query),
        ..new
    };
    summary
}

fn shift(board: &mut Board, id: u32, how: Move) -> Result<String> {
    let from = position(board, id)?;
    let count = board.panels.len();
    let to = match how {
        Move::Earlier => from.saturating_sub(1),
        Move::Later => (from + 1).min(count - 1),
        Move::Onto(other) => position(board, other)?,
    };
    let panel = board.panels.remove(from);
    let summary = match from == to {
        true => format!("“{}” stays at position {} of {count}", panel.title, to + 1),
        false => format!("Moved “{}” to position {} of {count}", panel.title, to + 1),
    };
    board.panels.insert(to, panel);
    Ok(summary)
}

impl Edit {
    /// Changes the board, and says what was done. `seen` is the version that the person saw, if that is still kept.
    pub(super) fn apply(self, board: &mut Board, seen: Option<&Board>) -> Result<String> {
        let summary = match self {
            Edit::Rename(given) => {
                if seen.is_none_or(|seen| seen.title != board.title) {
                    return Err(changed_meanwhile("the title"));
                }
                let was = std::mem::replace(&mut board.title, title(&given)?);
                format!("Renamed the dashboard from “{was}”")
            }
            Edit::Delete => {
                board.is_deleted = true;
                "Deleted the dashboard".to_owned()
            }
            Edit::SetDefaults(mut values) => {
                values.fill_from(&board.defaults);
                let used = board.variables();
                (values.0).retain(|(name, _)| used.iter().any(|(known, _)| known == name));
                board.defaults = defaults_for(board, values)?;
                "Saved the variables' values as the defaults".to_owned()
            }
            Edit::Add(panel) => {
                let summary = format!("Added “{}”", panel.title);
                board.add(panel);
                summary
            }
            Edit::Replace(id, new) => {
                let index = position(board, id)?;
                ensure_unchanged(&board.panels[index], seen)?;
                replace(&mut board.panels[index], new)
            }
            Edit::Resize(id, width) => {
                let index = position(board, id)?;
                let panel = &mut board.panels[index];
                panel.width = width;
                format!("Set “{}” to {} width", panel.title, width.name())
            }
            Edit::Move(id, how) => shift(board, id, how)?,
            Edit::Remove(id) => {
                let index = position(board, id)?;
                ensure_unchanged(&board.panels[index], seen)?;
                format!("Removed “{}”", board.panels.remove(index).title)
            }
        };
        Ok(summary)
    }
}
