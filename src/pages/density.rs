//! Draws how a search's matches are spread over time: logs as bars by level, and traces as a heat map of durations.

use std::collections::BTreeMap;
use std::fmt::Write;

use sitrep_model::page::{Density, DensityLayer};
use sitrep_model::{DAY, HOUR, Level, MINUTE, SECOND, Time, TimeDelta, Window, format};
use sitrep_telemetry::{Histogram, band_start_ms};

const MAX_COLUMNS: i64 = 90;
/// The share of a column's width that stays empty.
const GAP: f64 = 0.14;
const SHADES: usize = 4;
const MIN_ROWS: u8 = 8;
/// A bar is at least this high in percent, so that one error shows among thousands of lines.
const MIN_HEIGHT: f64 = 2.5;

/// Returns the shortest round step that covers the window in few enough columns.
pub fn step_for(window: Window) -> TimeDelta {
    let short = [1, 2, 5, 10, 15, 30].into_iter();
    let steps = (short.clone().map(|count| count * SECOND))
        .chain(short.map(|count| count * MINUTE))
        .chain([1, 2, 3, 6, 12].map(|count| count * HOUR));
    let least = window.length() / MAX_COLUMNS;
    let mut long_enough = steps.filter(|step| *step >= least);
    long_enough.next().unwrap_or((least / DAY + 1) * DAY)
}

#[derive(Clone, Copy)]
struct Columns {
    axis: Window,
    step: TimeDelta,
}

impl Columns {
    fn over(window: Window, step: TimeDelta) -> Columns {
        let axis = window.aligned(step);
        Columns { axis, step }
    }

    /// Adds a rectangle in the column that starts at `start`. Heights are in percent, from the top.
    fn draw(self, path: &mut String, start: Time, top: f64, height: f64) {
        let width = 100.0 * self.step.ratio(self.axis.length());
        let x = 100.0 * (start - self.axis.from).ratio(self.axis.length()) + width * GAP / 2.0;
        let width = width * (1.0 - GAP);
        let _ = write!(path, "M{x:.2} {top:.1}h{width:.2}v{height:.1}h-{width:.2}z");
    }
}

/// Returns the smallest of 2, 4, 6, 10, 20, 40 and so on that is at least `count`, so that its half is whole too.
fn round_up(count: usize) -> usize {
    let scales = std::iter::successors(Some(1usize), |scale| scale.checked_mul(10));
    let mut round =
        scales.flat_map(|scale| [2, 4, 6, 10].map(|it: usize| it.saturating_mul(scale)));
    round.find(|it| *it >= count).unwrap_or(count)
}

pub fn log_volume(histogram: &Histogram, window: Window, step: TimeDelta) -> Density {
    let columns = Columns::over(window, step);
    let mut totals: BTreeMap<Time, usize> = BTreeMap::new();
    for ((start, _), tally) in histogram {
        *totals.entry(*start).or_default() += tally.total;
    }
    let highest = round_up(totals.into_values().max().unwrap_or(0));
    // The most severe are at the foot, where their heights can be compared.
    let mut heights: BTreeMap<Time, f64> = BTreeMap::new();
    let mut layers = Vec::new();
    for level in Level::STATED.into_iter().rev().chain([Level::Unset]) {
        let mut path = String::new();
        let mut lines = 0;
        let own = histogram
            .iter()
            .filter(|((_, band), _)| *band == level as u8);
        for ((start, _), tally) in own {
            let below = heights.entry(*start).or_default();
            let height = (100.0 * tally.total as f64 / highest as f64).max(MIN_HEIGHT);
            *below += height;
            columns.draw(&mut path, *start, 100.0 - *below, height);
            lines += tally.total;
        }
        if lines > 0 {
            layers.push(DensityLayer {
                class: level.name().to_owned(),
                path,
                label: format!("{} {}", level.name(), format::number(lines as f64)),
            });
        }
    }
    let tick = |y: f64, lines: usize| (y, format::number(lines as f64));
    Density {
        axis: columns.axis,
        description: format!("Lines by level, every {}", format::duration(step)),
        layers,
        ticks: vec![tick(0.0, highest), tick(50.0, highest / 2), tick(100.0, 0)],
        edges_ms: Vec::new(),
    }
}

/// Returns the start of a band to three digits, as it goes into an address and a form.
fn edge_ms(band: u8) -> f64 {
    let exact = band_start_ms(band);
    format!("{exact:.2e}").parse().unwrap_or(exact)
}

pub fn heat_map(histogram: &Histogram, window: Window, step: TimeDelta) -> Density {
    let columns = Columns::over(window, step);
    let bands = histogram.keys().map(|(_, band)| *band);
    let top = bands.clone().max().unwrap_or(0).max(MIN_ROWS - 1) + 1;
    let bottom = bands.min().unwrap_or(0).min(top - MIN_ROWS);
    let row_height = 100.0 / f64::from(top - bottom);
    let busiest = histogram.values().map(|it| it.total).max().unwrap_or(1);
    let mut paths: BTreeMap<(bool, usize), String> = BTreeMap::new();
    for ((start, band), tally) in histogram {
        // By the logarithm, as the rare slow requests are what people look for.
        let share = (tally.total as f64).ln_1p() / (busiest as f64).ln_1p();
        let shade = ((share * SHADES as f64).ceil() as usize).clamp(1, SHADES);
        let is_failing = 10 * tally.errors >= tally.total;
        let path = paths.entry((is_failing, shade)).or_default();
        let y = f64::from(top - 1 - band) * row_height;
        columns.draw(path, *start, y + 0.05 * row_height, 0.9 * row_height);
    }
    let mut labelled = None;
    let layer = |((is_failing, shade), path): ((bool, usize), String)| {
        let (class, label) = match is_failing {
            true => ("error", "A tenth or more failed"),
            false => ("traces", "A stronger colour is more traces"),
        };
        let is_first = labelled.replace(is_failing) != Some(is_failing);
        DensityLayer {
            class: format!("{class} shade-{shade}"),
            path,
            label: if is_first { label } else { "" }.to_owned(),
        }
    };
    let span = f64::from(top - bottom) / 2.0;
    let factors: &[f64] = if span > 8.0 { &[1.0] } else { &[1.0, 3.0] };
    let round = (-3..9).flat_map(|power| factors.iter().map(move |it| it * 10f64.powi(power)));
    let tick = |ms: f64| {
        let y = 100.0 * (band_start_ms(top) / ms).log2() / span;
        (0.0..=100.0)
            .contains(&y)
            .then(|| (y, format::value(ms, "ms")))
    };
    Density {
        axis: columns.axis,
        description: format!("Traces by duration, every {}", format::duration(step)),
        layers: paths.into_iter().rev().map(layer).collect(),
        ticks: round.filter_map(tick).collect(),
        edges_ms: (bottom..=top).rev().map(edge_ms).collect(),
    }
}
