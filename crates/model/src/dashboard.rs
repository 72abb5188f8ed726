//! Boards of saved queries, and their variables.

use serde::{Deserialize, Serialize};

use crate::{Actor, Filter, Matcher, Tab, View};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum PanelKind {
    Chart,
    Figure,
    Table,
    Logs,
}

impl PanelKind {
    pub const ALL: [PanelKind; 4] = [
        PanelKind::Chart,
        PanelKind::Figure,
        PanelKind::Table,
        PanelKind::Logs,
    ];

    pub fn name(self) -> String {
        ["chart", "figure", "table", "logs"][self as usize].to_owned()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum PanelWidth {
    Quarter,
    Third,
    Half,
    Full,
}

impl PanelWidth {
    pub const ALL: [PanelWidth; 4] = [
        PanelWidth::Quarter,
        PanelWidth::Third,
        PanelWidth::Half,
        PanelWidth::Full,
    ];

    pub fn name(self) -> &'static str {
        ["quarter", "third", "half", "full"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum PanelSignal {
    Metrics,
    Logs,
    Traces,
}

impl PanelSignal {
    pub fn tab(self) -> Tab {
        [Tab::Metrics, Tab::Logs, Tab::Traces][self as usize]
    }

    pub fn of(tab: Tab) -> PanelSignal {
        match tab {
            Tab::Logs => PanelSignal::Logs,
            Tab::Traces => PanelSignal::Traces,
            _ => PanelSignal::Metrics,
        }
    }
}

/// A panel as a form, a file or an agent gives it. Nothing in it has been checked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PanelFields {
    pub title: Option<String>,
    pub kind: Option<PanelKind>,
    pub width: Option<PanelWidth>,
    pub signal: Option<PanelSignal>,
    pub service: Option<String>,
    pub metric: Option<String>,
    pub filter: Option<String>,
    pub group_by: Option<String>,
    pub query: Option<String>,
    pub level: Option<String>,
    /// The keys that each log line shows, joined by commas.
    pub columns: Option<String>,
    pub status: Option<crate::TraceStatus>,
    pub min_duration_ms: Option<f64>,
    pub max_duration_ms: Option<f64>,
    pub sort: Option<crate::TraceOrder>,
}

/// A saved query, and how it is drawn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Panel {
    /// Unique in its board, and never used again.
    pub id: u32,
    pub title: String,
    pub kind: PanelKind,
    pub width: PanelWidth,
    /// A view of the explorer with no window or environment. Its service and its filter's values can be variables.
    pub view: View,
    /// Who proposed its query, and why.
    pub origin: Option<PanelOrigin>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PanelOrigin {
    pub proposed_by: Actor,
    pub reason: String,
}

/// The value of a variable that narrows nothing.
pub const ANY_VALUE: &str = "*";
const MAX_VARIABLE_NAME: usize = 32;

/// Returns the name in `$name`. Any other text, such as a pattern that ends in `$`, is no variable.
pub fn variable_in(text: &str) -> Option<&str> {
    let name = text.strip_prefix('$')?;
    let is_name = name.len() <= MAX_VARIABLE_NAME
        && name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name
            .chars()
            .all(|it| it.is_ascii_alphanumeric() || it == '_');
    is_name.then_some(name)
}

/// Checks whether text is a variable behind any number of further dollar signs.
fn looks_like_variable(text: &str) -> bool {
    let signs = text.len() - text.trim_start_matches('$').len();
    signs > 0 && variable_in(&text[signs - 1..]).is_some()
}

/// Writes a value so that a panel reads it as itself, and not as a variable.
pub fn literal(text: &str) -> String {
    let sign = if looks_like_variable(text) { "$" } else { "" };
    format!("{sign}{text}")
}

/// The values of variables, by name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Variables(pub Vec<(String, String)>);

impl Variables {
    pub const MAX: usize = 8;

    pub fn get(&self, name: &str) -> Option<&str> {
        let found = self.0.iter().find(|(known, _)| known == name);
        found.map(|(_, value)| value.as_str())
    }

    /// Adds the values of the variables that have none yet.
    pub fn fill_from(&mut self, other: &Variables) {
        for (name, value) in &other.0 {
            if self.get(name).is_none() {
                self.0.push((name.clone(), value.clone()));
            }
        }
    }

    /// Returns what a panel's text stands for, or `None` for a variable that narrows nothing.
    pub fn resolve(&self, text: &str) -> Option<String> {
        match variable_in(text) {
            Some(name) => self.get(name).filter(|it| *it != ANY_VALUE).map(Into::into),
            None if looks_like_variable(text) => Some(text[1..].to_owned()),
            None => Some(text.to_owned()),
        }
    }
}

impl Panel {
    /// Lists the variables that it uses, each with its filter's key, or with none for the service.
    pub fn variables(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        let service = self.view.service.as_deref().and_then(variable_in);
        let matchers = self.view.filter.0.iter();
        let values = matchers.filter_map(|it| Some((variable_in(&it.value)?, Some(&*it.key))));
        service.map(|name| (name, None)).into_iter().chain(values)
    }

    /// Returns its query with the variables filled in.
    pub fn resolved(&self, values: &Variables) -> View {
        let matcher = |it: &Matcher| {
            let value = values.resolve(&it.value)?;
            Some(Matcher::new(&it.key, it.operator, &value))
        };
        View {
            service: (self.view.service.as_ref()).and_then(|it| values.resolve(it)),
            filter: Filter(self.view.filter.0.iter().filter_map(matcher).collect()),
            ..self.view.clone()
        }
    }

    /// Checks whether both draw the same thing, whatever their titles and widths.
    pub fn shows_same(&self, other: &Panel) -> bool {
        self.kind == other.kind && self.view == other.view
    }
}

/// One version of a dashboard.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Board {
    pub title: String,
    pub panels: Vec<Panel>,
    /// The values of the variables that the address leaves out.
    pub defaults: Variables,
    /// The highest id that a panel has had.
    pub last_panel: u32,
    pub is_deleted: bool,
}

impl Board {
    pub const MAX_PANELS: usize = 40;

    pub fn panel(&self, id: u32) -> Option<&Panel> {
        self.panels.iter().find(|panel| panel.id == id)
    }

    pub fn position(&self, id: u32) -> Option<usize> {
        self.panels.iter().position(|panel| panel.id == id)
    }

    /// Adds a panel at the end, under a new id.
    pub fn add(&mut self, panel: Panel) {
        self.last_panel += 1;
        let id = self.last_panel;
        self.panels.push(Panel { id, ..panel });
    }

    /// Lists the variables that its panels use, as [`Panel::variables`] does, in the order of their first use.
    pub fn variables(&self) -> Vec<(&str, Option<&str>)> {
        let mut all: Vec<(&str, Option<&str>)> = Vec::new();
        for used in self.panels.iter().flat_map(Panel::variables) {
            match all.iter_mut().find(|known| known.0 == used.0) {
                Some(known) => known.1 = known.1.filter(|_| used.1.is_some()),
                None => all.push(used),
            }
        }
        all
    }
}

/// What the address says of a board, beside its range and environment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BoardView {
    pub variables: Variables,
    /// The panel whose editor is open, or [`BoardView::NEW_PANEL`].
    pub panel: Option<u32>,
    /// How to draw the view that is being added to a board.
    pub kind: Option<PanelKind>,
}

impl BoardView {
    pub const NEW_PANEL: u32 = 0;
    /// Starts the name of a variable's parameter, as in `var-service=cart`.
    pub const VARIABLE_PREFIX: &str = "var-";
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_literal_value_is_never_read_as_a_variable() {
        let values = Variables(vec![("route".into(), "/cart".into())]);
        for text in ["$route", "$$route", "$", "$$", "$5", "a$", "$é", ""] {
            assert_eq!(values.resolve(&literal(text)).as_deref(), Some(text));
        }
        assert_eq!(values.resolve("$route").as_deref(), Some("/cart"));
        assert_eq!(values.resolve("$other"), None);
    }
}
