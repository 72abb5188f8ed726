//! Writes a filter and a grouping in SQL. Keys and values are bound, and patterns are written from their parsed form.
//!
//! A test is of the value as a result shows it. One of the stored value would confirm a guess at a masked secret.

use std::collections::BTreeMap;

use serde::Deserialize;
use sitrep_model::{Level, OTHER_VALUES, Operator, Result};
use sitrep_otlp::MASKED;
use sitrep_otlp::conventions::{Derivation, Field, JOINED_BY, Key, USUAL_PORTS};

use super::client::ClickHouse;
use super::levels::level;
use super::query::{Query, all, any, literals};
use super::re2::{Text, literal, translate};
use super::schema::{Table, TableSchema};
use super::text_search::NUMBER_OR_FLAG;
use crate::endpoint::CachePolicy;
use crate::matches::{GroupCounts, Tally};
use crate::selection::{KeyTest, Selection, ValueTest};

/// What [`sitrep_model::decimal`] takes for a number.
const DECIMAL: &str = r"^-?[0-9]+(\.[0-9]*)?([eE][+-]?[0-9]+)?$";
/// The most groups of a search that are read one by one.
const MAX_GROUPS: usize = 1_000;

/// A selection for the rows of one table.
pub struct SelectionSql {
    pub condition: String,
    /// A row's group, before the masks' patterns are applied.
    pub group: String,
    /// An array that says for each of the selection's keys whether a row has it.
    pub has_keys: String,
    pub parameters: Query,
}

struct Compiler<'a> {
    source: &'a ClickHouse,
    table: &'a TableSchema,
    /// The number of each text's parameter.
    texts: BTreeMap<String, usize>,
}

fn first_set(values: Vec<String>) -> String {
    let branches = values.iter().map(|value| format!("{value} != '', {value}"));
    match values.as_slice() {
        [] => "''".to_owned(),
        [only] => only.clone(),
        _ => format!("multiIf({}, '')", Vec::from_iter(branches).join(", ")),
    }
}

impl Compiler<'_> {
    fn parameter(&mut self, text: &str, data_type: &str) -> String {
        let next = self.texts.len();
        let number = self.texts.entry(text.to_owned()).or_insert(next);
        format!("{{selected{number}:{data_type}}}")
    }

    fn attribute(&mut self, column: &str, key: &str) -> String {
        if self.source.masks.drops_attribute(key) {
            return "''".to_owned();
        }
        let stored = if self.table.is_json(column) {
            let path = self.parameter(key, "Identifier");
            format!("ifNull(toString({column}.{path}), '')")
        } else {
            format!("{column}[{}]", self.parameter(key, "String"))
        };
        if !self.source.masks.names_a_secret(key) {
            return stored;
        }
        let harmless = literal(NUMBER_OR_FLAG);
        format!("if({stored} = '' OR match({stored}, {harmless}), {stored}, '{MASKED}')")
    }

    /// Lists the places in which a row can have a field. The first that is set counts.
    fn places(&mut self, field: &Field) -> Vec<String> {
        let table = self.table;
        let place = match (field, table.table) {
            (Field::Attribute(key), _) => {
                let columns = [table.attributes_column(), "ResourceAttributes"];
                return columns.map(|column| self.attribute(column, key)).to_vec();
            }
            (Field::Event(key), Table::Traces) if table.has("Events.Attributes") => {
                table.event_attribute(key)
            }
            (Field::SpanName, Table::Traces) => "toString(SpanName)".to_owned(),
            (Field::SpanKind, Table::Traces) => {
                "replaceRegexpAll(lower(toString(SpanKind)), 'span_kind_|unspecified', '')"
                    .to_owned()
            }
            (Field::Level, Table::Logs) => {
                let names = [Level::Unset].into_iter().chain(Level::STATED);
                let names = Vec::from_iter(names.map(Level::name));
                format!("{}[{} + 1]", literals(&names), level(table))
            }
            _ => return Vec::new(),
        };
        vec![place]
    }

    fn places_of(&mut self, fields: &[Field]) -> Vec<String> {
        fields.iter().flat_map(|it| self.places(it)).collect()
    }

    /// Does what [`Key::derive`] does.
    fn value(&mut self, key: &Key) -> String {
        let inputs = key.inputs.iter().map(|it| first_set(self.places_of(it)));
        let inputs: Vec<String> = inputs.collect();
        let derived = match key.derivation {
            Derivation::None => return inputs.concat(),
            Derivation::Joined => return format!("concat({})", inputs.join(&format!(", {}, ", literal(JOINED_BY)))),
            Derivation::Endpoint => {
                "multiIf(it.2 != '', concat(it.1, if(it.1 = '', '', ' '), it.2),
                         it.4 != '', concat(it.3, if(it.3 = '', '', '/'), it.4), it.5 != '', it.5, it.6)"
                    .to_owned()
            }
            Derivation::Dependency => {
                let address = "extract(extract(it.8, '://([^/?#]*)'), '([^@]*)$')";
                let host = format!("if(it.6 != '', it.6, replaceRegexpOne({address}, ':[0-9]*$', ''))");
                let port = format!("if(it.6 != '', it.7, extract({address}, ':([0-9]*)$'))");
                format!(
                    "multiIf(it.1 != '', if(it.2 = '', it.1, concat(it.2, ' (', it.1, ')')),
                             it.3 != '', if(it.4 = '', it.3, concat(it.4, ' (', it.3, ')')), it.5 != 'client', '',
                             has({}, {port}), {host}, concat({host}, ':', {port}))",
                    literals(&USUAL_PORTS)
                )
            }
        };
        format!("arrayMap(it -> {derived}, [({})])[1]", inputs.join(", "))
    }

    fn equals(&mut self, key: &Key, wanted: &str) -> String {
        let value = self.value(key);
        let parameter = self.parameter(wanted, "String");
        if wanted.contains(MASKED) {
            return format!("{} = {parameter}", self.source.text_search.shown(&value));
        }
        if self.source.masks.apply(wanted.to_owned()) != wanted {
            return "0".to_owned();
        }
        let exact = format!("{value} = {parameter}");
        if key.derivation != Derivation::None || wanted.is_empty() {
            return exact;
        }
        // The tables' Bloom filters can answer this part.
        let places = self.places_of(&key.inputs[0]).into_iter();
        all([any(places.map(|it| format!("{it} = {parameter}"))), exact])
    }

    fn compares(&mut self, key: &Key, operator: Operator, bound: f64) -> String {
        // Both sides are parsed alike, as ClickHouse's quick parser can be off in the last digit.
        let bound = self.parameter(&bound.to_string(), "String");
        format!(
            "arrayExists(stored -> if(toFloat64OrZero(stored) {} toFloat64OrZero({bound}) AND match(stored, {}),
                                      NOT {}, 0), [{}])",
            operator.symbol(),
            literal(DECIMAL),
            self.source.text_search.has_secret("stored"),
            self.value(key),
        )
    }

    fn test(
        &mut self,
        KeyTest {
            key,
            test,
            is_negated,
        }: &KeyTest,
    ) -> String {
        let holds = match test {
            ValueTest::Equals(wanted) => self.equals(key, wanted),
            ValueTest::Compares(operator, bound) => self.compares(key, *operator, *bound),
            ValueTest::Matches(_, pattern) => {
                let value = self.value(key);
                let shown = self.source.text_search.shown(&value);
                format!(
                    "match({shown}, {})",
                    literal(&translate(pattern, Text::Ascii))
                )
            }
        };
        if *is_negated {
            format!("NOT ({holds})")
        } else {
            holds
        }
    }
}

impl ClickHouse {
    pub fn compile(&self, table: &TableSchema, selection: &Selection) -> SelectionSql {
        let mut compiler = Compiler {
            source: self,
            table,
            texts: BTreeMap::new(),
        };
        let tests = Vec::from_iter(selection.tests.iter().map(|it| compiler.test(it)));
        let group = selection.group_by.as_ref().map(|it| compiler.value(it));
        let has_key = |key| format!("toUInt8({} != '')", compiler.value(key));
        // An array cannot be empty and have a type.
        let has_keys = Vec::from_iter(selection.keys().map(has_key).chain(["0".to_owned()]));
        let bind = |query: Query, (text, number)| query.bind(&format!("selected{number}"), text);
        SelectionSql {
            condition: all(tests),
            group: group.unwrap_or_else(|| "''".to_owned()),
            has_keys: format!("[{}]", has_keys.join(", ")),
            parameters: compiler.texts.into_iter().fold(Query::default(), bind),
        }
    }

    /// Counts the rows of a subquery with the columns `label` and `is_error`, by their label.
    pub async fn count_groups(&self, rows: Query) -> Result<GroupCounts> {
        #[derive(Deserialize)]
        struct Row(String, usize, usize);

        let sql = format!(
            "SELECT if(place <= {MAX_GROUPS}, masked, '{OTHER_VALUES}') AS shown, sum(matches), sum(errors) FROM (
                 SELECT {} AS masked, sum(own) AS matches, sum(own_errors) AS errors,
                        row_number() OVER (ORDER BY sum(own) DESC, masked) AS place
                 FROM (SELECT label, count() AS own, countIf(is_error) AS own_errors FROM ({}) GROUP BY label)
                 GROUP BY masked)
             GROUP BY shown",
            self.text_search.shown("label"),
            rows.sql
        );
        let mut groups = GroupCounts::default();
        for Row(value, total, errors) in self.rows(rows.with_sql(sql), CachePolicy::Short).await? {
            groups.add(&self.masks.apply(value), Tally { total, errors });
        }
        Ok(groups)
    }
}

/// Lists the names of the keys that an aggregate of [`SelectionSql::has_keys`] marks.
pub fn keys_marked(selection: &Selection, marks: &[u8]) -> impl Iterator<Item = String> {
    let marked = selection.keys().zip(marks).filter(|(_, mark)| **mark == 1);
    marked.map(|(key, _)| key.name.clone())
}
