//! Takes one change out of a board, and leaves the later ones.

use sitrep_model::{Board, Problem, Result};

fn changed_since(what: &str) -> Problem {
    Problem::conflict(
        format!("That cannot be undone, as {what} has changed since"),
        "Undo the later change first.",
    )
}

fn revert_value<T: Clone + PartialEq>(
    what: &str,
    before: &T,
    after: &T,
    now: &mut T,
) -> Result<()> {
    if before != after {
        if now != after {
            return Err(changed_since(what));
        }
        *now = before.clone();
    }
    Ok(())
}

/// Lists the ids of the panels that `other` has too, in the board's order.
fn order(board: &Board, other: &Board) -> Vec<u32> {
    let ids = board.panels.iter().map(|panel| panel.id);
    ids.filter(|id| other.panel(*id).is_some()).collect()
}

fn revert_panels(before: &Board, after: &Board, board: &mut Board) -> Result<()> {
    for new in &after.panels {
        let old = before.panel(new.id);
        let Some(index) = board.position(new.id).filter(|_| old != Some(new)) else {
            continue;
        };
        let now = &mut board.panels[index];
        let name = format!("“{}”", now.title);
        match old {
            Some(old) => {
                revert_value(&name, &old.title, &new.title, &mut now.title)?;
                revert_value(&name, &old.kind, &new.kind, &mut now.kind)?;
                revert_value(&name, &old.view, &new.view, &mut now.view)?;
                revert_value(&name, &old.width, &new.width, &mut now.width)?;
                revert_value(&name, &old.origin, &new.origin, &mut now.origin)?;
            }
            None if now.shows_same(new) && now.title == new.title => {
                board.panels.remove(index);
            }
            None => return Err(changed_since(&name)),
        }
    }
    for (index, old) in before.panels.iter().enumerate() {
        if after.panel(old.id).is_none() && board.panel(old.id).is_none() {
            let mut earlier = before.panels[..index].iter().rev();
            let neighbour = earlier.find_map(|panel| board.position(panel.id));
            (board.panels).insert(neighbour.map_or(0, |it| it + 1), old.clone());
        }
    }
    Ok(())
}

/// Returns `now` without the change that led from `before` to `after`. With no `before`, that change made the board.
pub(super) fn revert(before: Option<&Board>, after: &Board, now: &Board) -> Result<Board> {
    let mut board = now.clone();
    let Some(before) = before else {
        revert_panels(&Board::default(), after, &mut board)?;
        if board.panels.is_empty() {
            // The panels stay in it, so that restoring it gives them back.
            return Ok(Board {
                is_deleted: true,
                ..now.clone()
            });
        }
        return Ok(board);
    };
    let deleted = &mut board.is_deleted;
    revert_value(
        "the dashboard",
        &before.is_deleted,
        &after.is_deleted,
        deleted,
    )?;
    revert_value("the title", &before.title, &after.title, &mut board.title)?;
    let defaults = &mut board.defaults;
    revert_value("a default", &before.defaults, &after.defaults, defaults)?;
    if order(before, after) != order(after, before) {
        if order(now, after) != order(after, now) {
            return Err(changed_since("the order"));
        }
        let rank = |id| before.position(id).unwrap_or(usize::MAX);
        board.panels.sort_by_key(|panel| rank(panel.id));
    }
    revert_panels(before, after, &mut board)?;
    Ok(board)
}
