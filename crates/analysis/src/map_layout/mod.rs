//! The geometry of the service map: callers on the left, what they call on the right.
//!
//! The layout is layered. Each node gets a column, and a link that passes a column gets a lane in it. Each column is
//! ordered for few crossings, and spaced for straight links. A link bends only between columns, where no node is.

mod columns;
mod grid;
mod order;
mod spacing;
#[cfg(test)]
mod tests;

use grid::Grid;
use sitrep_model::page::PlacedNode;

/// Leaves room for the outline of a node at the edge of the drawing.
const MARGIN: i32 = 2;
const MIN_COLUMN_GAP: i32 = 48;
const MAX_COLUMN_GAP: i32 = 88;
/// The straight end of a link, which carries its arrowhead.
const ARROW_LENGTH: i32 = 7;

#[derive(Clone, Debug, PartialEq)]
pub struct MapLayout {
    pub width: i32,
    pub height: i32,
    /// The top left corner of each node.
    pub corners: Vec<(i32, i32)>,
    /// The SVG path data of each link, with its arrowhead. It is to be stroked, not filled.
    pub paths: Vec<String>,
}

impl MapLayout {
    /// Lays out the nodes `0..nodes`. A link is a caller and its callee; one that names no node gets an empty path.
    pub fn new(nodes: usize, links: &[(usize, usize)]) -> MapLayout {
        let mut calls = Vec::new();
        for &(from, to) in links {
            if from < nodes && to < nodes && !calls.contains(&(from, to)) {
                calls.push((from, to));
            }
        }
        let mut grid = Grid::new(&columns::assign(nodes, &calls), &calls);
        order::reduce_crossings(&mut grid);
        let drawing = Drawing::new(&grid, spacing::centres(&grid));

        let mut layout = MapLayout {
            width: 0,
            height: 0,
            corners: (0..nodes).map(|node| drawing.corner(node)).collect(),
            paths: Vec::new(),
        };
        for (index, slot) in grid.slots.iter().enumerate() {
            let right = drawing.left(index) + PlacedNode::WIDTH;
            let bottom = drawing.centres[index] + slot.below;
            layout.width = layout.width.max(right + MARGIN);
            layout.height = layout.height.max(bottom + MARGIN);
        }
        for link in links {
            let path = match calls.iter().position(|call| call == link) {
                None => String::new(),
                Some(_) if link.0 == link.1 => drawing.self_call(link.0),
                Some(index) => drawing.link(&grid.routes[index]),
            };
            layout.paths.push(path);
        }
        layout
    }
}

/// A grid with its positions in pixels.
struct Drawing<'a> {
    grid: &'a Grid,
    /// The left edge of each column.
    lefts: Vec<i32>,
    /// The vertical centre of each slot.
    centres: Vec<i32>,
}

impl Drawing<'_> {
    fn new(grid: &Grid, mut centres: Vec<i32>) -> Drawing<'_> {
        let mut top = i32::MAX;
        for (slot, centre) in grid.slots.iter().zip(&centres) {
            top = top.min(centre - slot.above);
        }
        for centre in &mut centres {
            *centre += MARGIN - top;
        }
        let mut lefts = Vec::new();
        let mut left = MARGIN;
        for column in &grid.columns {
            lefts.push(left);
            // Steep links need a wider gap to be told apart.
            let mut steepest = 0;
            for &slot in column {
                for &next in &grid.slots[slot].right {
                    steepest = steepest.max((centres[slot] - centres[next]).abs());
                }
            }
            left += PlacedNode::WIDTH + (MIN_COLUMN_GAP + steepest / 8).min(MAX_COLUMN_GAP);
        }
        Drawing {
            grid,
            lefts,
            centres,
        }
    }

    fn left(&self, slot: usize) -> i32 {
        self.lefts[self.grid.slots[slot].column]
    }

    fn corner(&self, node: usize) -> (i32, i32) {
        (self.left(node), self.centres[node] - PlacedNode::HEIGHT / 2)
    }

    /// Draws a loop on top of a node.
    fn self_call(&self, node: usize) -> String {
        let (left, top) = self.corner(node);
        let start = left + PlacedNode::WIDTH - 42;
        let end = start + 22;
        let peak = top - grid::LOOP_HEIGHT * 4 / 3;
        format!("M{start} {top}C{start} {peak} {end} {peak} {end} {top}m-4 -4.5l4 4.5l3 -5")
    }

    /// Draws a link through the slots of its route.
    fn link(&self, route: &[usize]) -> String {
        let is_backward = self.left(route[1]) < self.left(route[0]);
        let direction = if is_backward { -1 } else { 1 };
        let half_width = direction * PlacedNode::WIDTH / 2;
        let middle = |slot: usize| self.left(slot) + PlacedNode::WIDTH / 2;
        let height = |slot: usize| {
            if is_backward {
                self.centres[slot] + self.grid.backward_offset(slot)
            } else {
                self.centres[slot]
            }
        };
        let mut x = middle(route[0]) + half_width;
        let mut y = height(route[0]);
        let mut path = format!("M{x} {y}");
        for &slot in &route[1..] {
            let entry = middle(slot) - half_width;
            let curve_end = entry - direction * ARROW_LENGTH;
            let next_y = height(slot);
            let mut bend = (x + curve_end) / 2;
            // Where two nodes call each other, this keeps the link back below the link forward all the way.
            if is_backward && next_y < y {
                bend -= 2 * ARROW_LENGTH;
            }
            let is_lane = self.grid.slots[slot].lane_of.is_some();
            x = if is_lane {
                middle(slot) + half_width
            } else {
                entry
            };
            path += &format!("C{bend} {y} {bend} {next_y} {curve_end} {next_y}H{x}");
            y = next_y;
        }
        if is_backward {
            path + "m5 -3.5l-5 3.5l5 3.5"
        } else {
            path + "m-5 -3.5l5 3.5l-5 3.5"
        }
    }
}
