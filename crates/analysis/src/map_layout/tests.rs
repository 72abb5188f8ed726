use super::*;

const WIDTH: f64 = PlacedNode::WIDTH as f64;
const HEIGHT: f64 = PlacedNode::HEIGHT as f64;

/// A shop of twelve services, and its four databases from 12 on.
#[rustfmt::skip]
const SHOP: [(usize, usize); 23] = [
    (0, 1), (1, 2), (1, 3), (1, 4), (1, 5), (1, 6), (1, 7), (2, 3), (2, 4), (2, 6), (2, 8), (2, 9),
    (2, 10), (5, 4), (10, 11), (3, 12), (4, 13), (2, 14), (8, 14), (11, 13), (7, 15), (9, 14), (5, 12),
];

struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0 % limit as u64) as usize
    }
}

/// Returns points along a path, without its arrowhead.
fn points(path: &str) -> Vec<(f64, f64)> {
    let (line, _arrowhead) = path.split_once('m').unwrap();
    let mut points: Vec<(f64, f64)> = Vec::new();
    let commands = line.matches(char::is_alphabetic);
    for (command, arguments) in commands.zip(line.split(char::is_alphabetic).skip(1)) {
        let numbers: Vec<f64> = arguments
            .split(' ')
            .map(|number| number.parse().unwrap())
            .collect();
        let (x, y) = points.last().copied().unwrap_or_default();
        let (xs, ys) = match (command, &numbers[..]) {
            ("M", &[x, y]) => ([x; 4], [y; 4]),
            ("H", &[end]) => ([x, x, end, end], [y; 4]),
            ("C", &[x1, y1, x2, y2, x3, y3]) => ([x, x1, x2, x3], [y, y1, y2, y3]),
            _ => panic!("unexpected command in {path}"),
        };
        for step in 0..=32 {
            let t = f64::from(step) / 32.0;
            points.push((bezier(xs, t), bezier(ys, t)));
        }
    }
    points
}

fn bezier([a, b, c, d]: [f64; 4], t: f64) -> f64 {
    let s = 1.0 - t;
    s * s * s * a + 3.0 * s * s * t * b + 3.0 * s * t * t * c + t * t * t * d
}

/// Returns how far a point is outside a node's box. It is negative inside.
fn distance((x, y): (f64, f64), (left, top): (i32, i32)) -> f64 {
    let x = x - f64::from(left);
    let y = y - f64::from(top);
    (-x).max(x - WIDTH).max(-y).max(y - HEIGHT)
}

fn checked_layout(nodes: usize, links: &[(usize, usize)]) -> MapLayout {
    let layout = MapLayout::new(nodes, links);
    assert_eq!(layout.corners.len(), nodes);
    assert_eq!(layout.paths.len(), links.len());
    for (node, &(x, y)) in layout.corners.iter().enumerate() {
        assert!(x > 0 && x + PlacedNode::WIDTH < layout.width, "{links:?}");
        assert!(y > 0 && y + PlacedNode::HEIGHT < layout.height, "{links:?}");
        for &(other_x, other_y) in &layout.corners[..node] {
            let is_beside = (x - other_x).abs() > PlacedNode::WIDTH;
            let is_stacked = (y - other_y).abs() > PlacedNode::HEIGHT;
            assert!(is_beside || is_stacked, "{node} overlaps in {links:?}");
        }
    }
    for (&(from, to), path) in links.iter().zip(&layout.paths) {
        let points = points(path);
        assert_eq!(distance(points[0], layout.corners[from]), 0.0);
        assert_eq!(distance(points[points.len() - 1], layout.corners[to]), 0.0);
        for point in points {
            assert!(point.0 > 0.0 && point.0 < f64::from(layout.width));
            assert!(point.1 > 0.0 && point.1 < f64::from(layout.height));
            for (node, &corner) in layout.corners.iter().enumerate() {
                let clearance = if node == from || node == to { 0.0 } else { 5.0 };
                assert!(
                    distance(point, corner) >= clearance,
                    "{from} to {to} touches {node} in {links:?}"
                );
            }
        }
    }
    layout
}

fn crossings(nodes: usize, links: &[(usize, usize)]) -> i32 {
    let mut grid = Grid::new(&columns::assign(nodes, links), links);
    order::reduce_crossings(&mut grid);
    order::crossings(&grid)
}

#[test]
fn no_link_passes_through_a_node_and_no_nodes_overlap() {
    let mut random = Random(0x5eed);
    for _ in 0..200 {
        let nodes = 1 + random.below(24);
        let links: Vec<_> = (0..random.below(3 * nodes))
            .map(|_| (random.below(nodes), random.below(nodes)))
            .collect();
        checked_layout(nodes, &links);
    }
}

#[test]
fn every_node_may_call_every_node() {
    let links: Vec<_> = (0..24 * 24).map(|index| (index / 24, index % 24)).collect();
    checked_layout(24, &links);
}

#[test]
fn a_shop_is_compact_and_its_callers_are_on_the_left() {
    let layout = checked_layout(16, &SHOP);
    for (from, to) in SHOP {
        assert!(layout.corners[from].0 < layout.corners[to].0);
    }
    assert!(layout.width <= 1_250 && layout.height <= 450, "{layout:?}");
}

#[test]
fn a_chain_is_straight_and_a_cycle_is_cut_where_it_leads_back() {
    let chain = checked_layout(3, &[(2, 0), (0, 1)]);
    assert_eq!(chain.height, PlacedNode::HEIGHT + 2 * MARGIN);

    let cycle = checked_layout(4, &[(0, 1), (1, 2), (2, 0), (3, 1)]);
    let lefts = [3, 1, 2, 0].map(|node| cycle.corners[node].0);
    assert!(lefts.is_sorted(), "{lefts:?}");
}

#[test]
fn a_tree_has_no_crossings() {
    let mut random = Random(0x7ee);
    for _ in 0..100 {
        let links: Vec<_> = (1..24).map(|node| (random.below(node), node)).collect();
        assert_eq!(crossings(24, &links), 0, "{links:?}");
    }
}

#[test]
fn an_empty_map_and_a_link_to_no_node_draw_nothing() {
    let layout = MapLayout::new(0, &[(0, 1)]);
    assert_eq!((layout.width, layout.height), (0, 0));
    assert_eq!(layout.paths, [""]);
}
