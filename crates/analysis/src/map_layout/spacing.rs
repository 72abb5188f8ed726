//! Spaces the slots of each column so that links run straight, within little more than the tallest column's height.

use super::grid::Grid;

/// Every centre is a multiple of this, as are the sizes of slots and the gap between them.
const STEP: i32 = 7;
const GAP: i32 = 2 * STEP;
/// The height that the map may take beyond what its tallest column needs.
const SLACK: i32 = 8 * STEP;
const SWEEPS: usize = 8;

/// Returns the vertical centre of each slot.
pub fn centres(grid: &Grid) -> Vec<i32> {
    let mut centres = vec![0; grid.slots.len()];
    let mut heights = Vec::new();
    for column in &grid.columns {
        let mut top = 0;
        for &slot in column {
            centres[slot] = top + grid.slots[slot].above;
            top = centres[slot] + grid.slots[slot].below + GAP;
        }
        heights.push(top - GAP);
    }
    let height = heights.iter().max().unwrap_or(&0) + SLACK;
    for (slot, centre) in grid.slots.iter().zip(&mut centres) {
        *centre += (height - heights[slot.column]) / 2 / STEP * STEP;
    }

    let count = grid.columns.len();
    for sweep in 0..SWEEPS {
        let is_rightwards = sweep % 2 == 0;
        // A run of slots that are in line holds each of them in place, so the first sweeps look only behind them.
        let pull_ahead = i64::from(sweep >= 3);
        let pull = if is_rightwards {
            Pull {
                left: 1,
                right: pull_ahead,
            }
        } else {
            Pull {
                left: pull_ahead,
                right: 1,
            }
        };
        for step in 0..count {
            let column = if is_rightwards {
                step
            } else {
                count - 1 - step
            };
            place(grid, &grid.columns[column], height, pull, &mut centres);
        }
    }
    centres
}

/// How much the links on each side of a column count.
#[derive(Clone, Copy)]
struct Pull {
    left: i64,
    right: i64,
}

/// Rates a centre for a slot. Any bend costs something, a steep one more, and a bend in a long link the most.
fn cost(grid: &Grid, slot: usize, centre: i32, pull: Pull, centres: &[i32]) -> i64 {
    let own = &grid.slots[slot];
    // Of places that are equally good, the nearest wins.
    let mut total = i64::from((centre - centres[slot]).abs() / STEP);
    for (neighbours, weight) in [(&own.left, pull.left), (&own.right, pull.right)] {
        for &other in neighbours {
            let mut rise = centre - centres[other];
            if grid.is_backward_lane(slot) || grid.is_backward_lane(other) {
                rise += grid.backward_offset(slot) - grid.backward_offset(other);
            }
            let rise = i64::from(rise.abs());
            let is_long = own.lane_of.is_some() && grid.slots[other].lane_of.is_some();
            let weight = if is_long { 3 * weight } else { weight };
            if rise > 0 {
                total += weight * (4_000 + 60 * rise + rise * rise / 4);
            }
        }
    }
    total
}

/// Gives a column's slots the centres with the lowest total cost that keep their order, by dynamic programming.
fn place(grid: &Grid, column: &[usize], height: i32, pull: Pull, centres: &mut [i32]) {
    const IMPOSSIBLE: i64 = i64::MAX / 2;
    let levels = (height / STEP) as usize + 1;
    let level_count = |length: i32| (length / STEP) as usize;
    // `lowest[row][level]` is the lowest cost of the slots down to `row`, with that one at `level` or higher up.
    let mut lowest = vec![vec![IMPOSSIBLE; levels]; column.len()];
    // `clearances[row]` is the least number of levels between that slot's centre and the one above, or the top.
    let mut clearances = Vec::new();
    for (row, &slot) in column.iter().enumerate() {
        let mut clearance = grid.slots[slot].above;
        if row > 0 {
            clearance += GAP + grid.slots[column[row - 1]].below;
        }
        let clearance = level_count(clearance);
        clearances.push(clearance);
        let mut best = IMPOSSIBLE;
        for level in clearance..levels - level_count(grid.slots[slot].below) {
            let above = if row == 0 {
                0
            } else {
                lowest[row - 1][level - clearance]
            };
            best = best.min(above + cost(grid, slot, level as i32 * STEP, pull, centres));
            lowest[row][level] = best;
        }
    }

    let mut limit = levels - 1;
    for (row, &slot) in column.iter().enumerate().rev() {
        let mut level = limit.min(levels - 1 - level_count(grid.slots[slot].below));
        while level > 0 && lowest[row][level - 1] == lowest[row][level] {
            level -= 1;
        }
        centres[slot] = level as i32 * STEP;
        limit = level - clearances[row];
    }
}
