//! Orders the slots of each column so that few links cross.

use super::grid::Grid;

const SWEEPS: usize = 12;

/// Sweeps across the columns in both directions, and keeps the order with the fewest crossings.
pub fn reduce_crossings(grid: &mut Grid) {
    let mut best = grid.columns.clone();
    let mut fewest = crossings(grid);
    let count = grid.columns.len();
    for sweep in 0..SWEEPS {
        if fewest == 0 {
            break;
        }
        let is_rightwards = sweep % 2 == 0;
        for step in 0..count {
            let column = if is_rightwards {
                step
            } else {
                count - 1 - step
            };
            sift(grid, column, is_rightwards, !is_rightwards);
        }
        for column in 0..count {
            sift(grid, column, true, true);
        }
        let found = crossings(grid);
        if found < fewest {
            fewest = found;
            best = grid.columns.clone();
        }
    }
    grid.columns = best;
}

/// Returns each slot's position in its column.
fn rows(grid: &Grid) -> Vec<usize> {
    let mut rows = vec![0; grid.slots.len()];
    for column in &grid.columns {
        for (row, &slot) in column.iter().enumerate() {
            rows[slot] = row;
        }
    }
    rows
}

/// Counts the crossings between the links of an upper and a lower slot, given where those links end.
fn pair_crossings(rows: &[usize], upper_ends: &[usize], lower_ends: &[usize]) -> i32 {
    let mut count = 0;
    for &upper in upper_ends {
        for &lower in lower_ends {
            count += i32::from(rows[upper] > rows[lower]);
        }
    }
    count
}

pub fn crossings(grid: &Grid) -> i32 {
    let rows = rows(grid);
    let mut count = 0;
    for column in &grid.columns {
        for (row, &upper) in column.iter().enumerate() {
            for &lower in &column[row + 1..] {
                count += pair_crossings(&rows, &grid.slots[upper].right, &grid.slots[lower].right);
            }
        }
    }
    count
}

/// Moves each slot of a column in turn to the row where its links on the given sides cross the fewest others.
fn sift(grid: &mut Grid, column: usize, counts_left: bool, counts_right: bool) {
    let rows = rows(grid);
    let slots = &grid.slots;
    let cost = |upper: usize, lower: usize| {
        let mut count = 0;
        if counts_left {
            count += pair_crossings(&rows, &slots[upper].left, &slots[lower].left);
        }
        if counts_right {
            count += pair_crossings(&rows, &slots[upper].right, &slots[lower].right);
        }
        count
    };
    let order = &mut grid.columns[column];
    for slot in order.clone() {
        order.retain(|other| *other != slot);
        let mut best_row = 0;
        let mut best_change = 0;
        let mut change = 0;
        for (row, &other) in order.iter().enumerate() {
            change += cost(other, slot) - cost(slot, other);
            // Taking the last of equal rows keeps the order of slots between which there is nothing to choose.
            if change <= best_change {
                best_change = change;
                best_row = row + 1;
            }
        }
        order.insert(best_row, slot);
    }
}
