//! A series that is cut down for a chart or a tool's result.

use sitrep_model::{MINUTE, Point, thinned};

use crate::testing::NOON;

fn series(values: impl Iterator<Item = f64>) -> Vec<Point> {
    (0..)
        .map(|minute| NOON + minute * MINUTE)
        .zip(values)
        .collect()
}

#[test]
fn thinning_keeps_the_ends_and_the_extremes_of_any_series() {
    let mut random = fastrand::Rng::with_seed(7);
    let landmarks = |points: &[Point]| {
        let values = || points.iter().map(|point| point.1);
        (
            points[0],
            points[points.len() - 1],
            values().reduce(f64::min),
            values().reduce(f64::max),
        )
    };
    for _ in 0..3_000 {
        let (length, count) = (random.usize(1..200), random.usize(4..20));
        let levels = [2, 5, 1_000][random.usize(..3)];
        let points = series((0..length).map(|_| f64::from(random.i32(-levels..levels))));
        let kept = thinned(&points, count);
        assert_eq!(kept.len(), count.min(length));
        assert_eq!(landmarks(&kept), landmarks(&points), "{points:?}");
        assert!(kept.is_sorted_by(|a, b| a.0 < b.0) && kept.iter().all(|it| points.contains(it)));
    }
}

#[test]
fn each_of_two_short_outages_shows() {
    let rate = |minute| match minute {
        50 => 80.0,
        200 => 30.0,
        _ => 0.0,
    };
    let kept = thinned(&series((0..360).map(rate)), 16);
    let raised = kept.iter().map(|point| point.1).filter(|rate| *rate > 0.0);
    assert_eq!(Vec::from_iter(raised), [80.0, 30.0]);
}
