//! The columns of the map, each a stack of nodes and of lanes for the links that pass it.

use sitrep_model::page::PlacedNode;

/// How far the loop of a self-call rises above its node.
pub const LOOP_HEIGHT: i32 = 14;
/// How far below a node's centre a link that goes to the left meets it.
const BACKWARD_OFFSET: i32 = 14;

/// A place in a column: a node or a lane.
pub struct Slot {
    pub column: usize,
    /// The caller whose links run through this lane. Links share a lane only with those of the same caller, so that
    /// following a line never leads to a call that does not exist.
    pub lane_of: Option<usize>,
    /// How far the slot reaches above and below its centre.
    pub above: i32,
    pub below: i32,
    /// The slots that it is joined to in the columns on either side.
    pub left: Vec<usize>,
    pub right: Vec<usize>,
}

pub struct Grid {
    /// The nodes in their own order, then the lanes.
    pub slots: Vec<Slot>,
    /// The slots of each column, from the top.
    pub columns: Vec<Vec<usize>>,
    /// The slots that each call runs through, from its caller to its callee.
    pub routes: Vec<Vec<usize>>,
}

impl Grid {
    pub fn new(node_columns: &[usize], calls: &[(usize, usize)]) -> Grid {
        let column_count = node_columns.iter().max().map_or(0, |last| last + 1);
        let mut grid = Grid {
            slots: Vec::new(),
            columns: vec![Vec::new(); column_count],
            routes: Vec::new(),
        };
        for &column in node_columns {
            grid.add_slot(column, None);
        }
        for &(from, to) in calls {
            if from == to {
                grid.slots[from].above += LOOP_HEIGHT;
            }
            let route = grid.add_route(from, to);
            grid.routes.push(route);
        }
        grid
    }

    /// Returns how far below its centre a slot meets the links that go to the left. Such links keep
    /// off a node's centre, so that they do not merge with the links that go to the right.
    pub fn backward_offset(&self, slot: usize) -> i32 {
        match self.slots[slot].lane_of {
            Some(_) => 0,
            None => BACKWARD_OFFSET,
        }
    }

    /// Checks whether a slot is the lane of links that go to the left.
    pub fn is_backward_lane(&self, slot: usize) -> bool {
        let Slot {
            lane_of, column, ..
        } = self.slots[slot];
        lane_of.is_some_and(|caller| self.slots[caller].column > column)
    }

    fn add_slot(&mut self, column: usize, lane_of: Option<usize>) -> usize {
        let reach = match lane_of {
            Some(_) => 0,
            None => PlacedNode::HEIGHT / 2,
        };
        let index = self.slots.len();
        self.slots.push(Slot {
            column,
            lane_of,
            above: reach,
            below: reach,
            left: Vec::new(),
            right: Vec::new(),
        });
        self.columns[column].push(index);
        index
    }

    fn add_route(&mut self, from: usize, to: usize) -> Vec<usize> {
        let last_column = self.slots[to].column;
        let mut route = vec![from];
        let mut slot = from;
        while slot != to {
            let is_forward = self.slots[slot].column < last_column;
            let column = if is_forward {
                self.slots[slot].column + 1
            } else {
                self.slots[slot].column - 1
            };
            let next = if column == last_column {
                to
            } else {
                self.lane(column, from)
            };
            if is_forward {
                self.join(slot, next);
            } else {
                self.join(next, slot);
            }
            route.push(next);
            slot = next;
        }
        route
    }

    /// Returns the caller's lane in a column, and adds it if there is none.
    fn lane(&mut self, column: usize, caller: usize) -> usize {
        for &slot in &self.columns[column] {
            if self.slots[slot].lane_of == Some(caller) {
                return slot;
            }
        }
        self.add_slot(column, Some(caller))
    }

    fn join(&mut self, left: usize, right: usize) {
        if !self.slots[left].right.contains(&right) {
            self.slots[left].right.push(right);
            self.slots[right].left.push(left);
        }
    }
}
