//! Charts as Mermaid, which GitHub and GitLab draw, as neither shows an inline image.

use sitrep_model::format;

pub fn fenced(language: &str, code: &str) -> String {
    let longest = code
        .split(|letter| letter != '`')
        .map(str::len)
        .max()
        .unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{code}\n{fence}")
}

/// Draws a `line` or a `bar` chart.
pub fn chart(mark: &str, (x_axis, y_axis): (String, String), points: &[(String, f64)]) -> String {
    let quoted = |text: &str, limit: usize| {
        let plain = text.chars().map(|letter| {
            if letter.is_alphanumeric() || " :.,-_/%()".contains(letter) {
                letter
            } else {
                ' '
            }
        });
        format!(
            "\"{}\"",
            format::clip(&plain.collect::<String>().replace("%%", "%"), limit).trim()
        )
    };
    let (labels, values): (Vec<_>, Vec<_>) = points
        .iter()
        .map(|(label, value)| (quoted(label, 20), format!("{value:.3}")))
        .unzip();
    let (low, high) = points
        .iter()
        .fold((0.0, 0.0), |(low, high): (f64, f64), (_, value)| {
            (low.min(*value), high.max(*value))
        });
    let [x_axis, y_axis] = [x_axis, y_axis].map(|name| match name.trim() {
        "" => quoted("Value", 60),
        name => quoted(name, 60),
    });
    let high = if high > low { high * 1.1 } else { 1.0 };
    let theme = "---\nconfig:\n  xyChart: { height: 300 }\n  themeVariables: { xyChart: { plotColorPalette: \"#5661e8\" } }\n---";
    let axes = format!(
        "x-axis {x_axis} [{}]\n  y-axis {y_axis} {low:.3} --> {high:.3}",
        labels.join(", ")
    );
    fenced(
        "mermaid",
        &format!(
            "{theme}\nxychart-beta\n  {axes}\n  {mark} [{}]",
            values.join(", ")
        ),
    )
}
