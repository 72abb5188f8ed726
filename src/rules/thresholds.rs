//! Chooses round bounds for a rule.

use sitrep_model::{Comparator, Metric, Point};

/// Below this share of failures, in percent, a rule would fire on single requests.
const LEAST_ERROR_RATE: f64 = 1.0;
const USUAL_ERROR_RATE: f64 = 5.0;

/// Rounds to so many significant digits.
fn rounded(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits - 1).parse().unwrap_or(value)
}

/// Lists round bounds between a metric's normal level and its level in an incident, the likeliest to last first.
pub(super) fn bounds_between(metric: &Metric, normal: f64, incident: f64) -> Vec<f64> {
    let is_between = |bound: &f64| (bound - normal) * (incident - bound) > 0.0;
    let mut bounds: Vec<f64> = Vec::new();
    for share in [0.35, 0.6, 0.15, 0.8] {
        let exact = normal + share * (incident - normal);
        let round = [1, 2, 3].map(|digits| rounded(exact, digits));
        let bound = round.into_iter().find(is_between);
        bounds.extend(bound.filter(|bound| !bounds.contains(bound)));
    }
    if *metric == Metric::ErrorRate {
        bounds.retain(|bound| *bound >= LEAST_ERROR_RATE);
    }
    bounds
}

/// Returns the bound that the form for a new rule starts with: well clear of the metric's usual level.
pub(crate) fn starting_bound(metric: &Metric, points: &[Point]) -> (Comparator, f64) {
    let mut values = Vec::from_iter(points.iter().map(|(_, value)| *value));
    values.sort_by(f64::total_cmp);
    let quantile = |q: f64| values.get((values.len() as f64 * q) as usize).copied();
    let usual = quantile(0.5).unwrap_or(0.0);
    let (op, bound) = match metric {
        Metric::ErrorRate => (
            Comparator::Above,
            (3.0 * usual).clamp(USUAL_ERROR_RATE, 90.0),
        ),
        Metric::RequestRate => (Comparator::Below, quantile(0.1).unwrap_or(0.0) / 2.0),
        _ => (Comparator::Above, 2.0 * usual),
    };
    let bound = rounded(bound, 1);
    let is_usable = bound > 0.0 && bound.is_finite();
    (op, if is_usable { bound } else { 1.0 })
}
