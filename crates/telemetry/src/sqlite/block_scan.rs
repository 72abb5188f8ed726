//! Filters and groups the rows of one block, and reads only the columns that this takes.

use std::cell::OnceCell;
use std::sync::Arc;

use foldhash::HashMap;
use sitrep_model::{Result, Window};
use sitrep_otlp::conventions::{Derivation, Field, Key};

use super::attribute_columns::Origin;
use super::columns::StringColumn;
use super::records::{Catalogue, Template, Times, Traits};
use super::sections::Sections;
use crate::selection::KeyTest;

/// The code of empty text, which a row has if it lacks the key.
const ABSENT: u32 = 0;
/// The most inputs that any key is derived from.
const MAX_INPUTS: usize = 9;

/// A key's value for each of some rows. One text can have several codes.
pub struct Values {
    pub texts: StringColumn,
    pub codes: Vec<u32>,
}

/// One place in which a row may have a value. Its codes are into the texts of its [`Input`].
enum Layer {
    Column { number: u32, first_code: u32 },
    ByTemplate(Vec<u32>),
}

/// All values that some fields have in a block. The first layer in which a row has one counts.
struct Input {
    texts: StringColumn,
    layers: Vec<Layer>,
}

pub struct BlockScan<'a, T> {
    pub sections: Sections<'a>,
    pub catalogue: Arc<Catalogue<T>>,
    template_of_rows: OnceCell<Vec<u32>>,
    times: OnceCell<Times>,
}

fn get_or_read<T>(cell: &OnceCell<T>, read: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(known) => Ok(known),
        None => read().map(|value| cell.get_or_init(|| value)),
    }
}

fn code_of(texts: &mut StringColumn, text: &str) -> u32 {
    if text.is_empty() {
        return ABSENT;
    }
    texts.push(text);
    texts.len() as u32 - 1
}

/// Keeps the rows whose code passes.
fn retain_passing(rows: &mut Vec<u32>, codes: &[u32], passes: &[bool]) {
    let mut codes = codes.iter();
    rows.retain(|_| codes.next().is_some_and(|code| passes[*code as usize]));
}

impl<'a, T: Traits> BlockScan<'a, T> {
    pub fn new(sections: Sections<'a>, catalogue: Arc<Catalogue<T>>) -> BlockScan<'a, T> {
        BlockScan {
            sections,
            catalogue,
            template_of_rows: OnceCell::new(),
            times: OnceCell::new(),
        }
    }

    pub fn template_of_rows(&self) -> Result<&[u32]> {
        let read = || self.catalogue.template_of_rows(&self.sections);
        get_or_read(&self.template_of_rows, read).map(Vec::as_slice)
    }

    pub fn times(&self) -> Result<&Times> {
        get_or_read(&self.times, || self.catalogue.times(&self.sections))
    }

    /// Returns for each template whether both its resource and the template itself are wanted.
    pub fn templates_where(
        &self,
        wants_resource: impl Fn(u32) -> bool,
        wants: impl Fn(&Template<T>) -> bool,
    ) -> Vec<bool> {
        let resources: Vec<bool> = self.catalogue.resources().map(wants_resource).collect();
        let is_wanted = |it: &Template<T>| resources[it.resource as usize] && wants(it);
        self.catalogue.templates.iter().map(is_wanted).collect()
    }

    /// Lists, in order, the rows in the window that have one of the `wanted` templates and pass all tests.
    pub fn select(&self, wanted: &[bool], window: Window, tests: &[KeyTest]) -> Result<Vec<u32>> {
        if !wanted.contains(&true) {
            return Ok(Vec::new());
        }
        let passing = |test: &KeyTest, texts: &StringColumn| -> Vec<bool> {
            texts.iter().map(|value| test.holds(value)).collect()
        };
        let (plain, derived): (Vec<&KeyTest>, Vec<&KeyTest>) = tests
            .iter()
            .partition(|test| test.key.derivation == Derivation::None);
        // Most blocks lack a rare value, which their dictionaries show before any row is read.
        let mut inputs = Vec::new();
        for test in plain {
            let input = self.input(&test.key.inputs[0])?;
            let passes = passing(test, &input.texts);
            if !passes.contains(&true) {
                return Ok(Vec::new());
            }
            inputs.push((input, passes));
        }

        let mut rows = self.rows_of(wanted)?;
        for (input, passes) in inputs {
            let codes = self.codes(&input, &rows)?;
            retain_passing(&mut rows, &codes, &passes);
        }
        for test in derived {
            let values = self.values(&test.key, &rows)?;
            retain_passing(&mut rows, &values.codes, &passing(test, &values.texts));
        }
        let is_inside =
            window.contains(self.catalogue.first_time) && window.contains(self.catalogue.last_time);
        if !is_inside && !rows.is_empty() {
            let times = self.times()?;
            rows.retain(|row| window.contains(times.get(*row as usize)));
        }
        Ok(rows)
    }

    fn rows_of(&self, wanted: &[bool]) -> Result<Vec<u32>> {
        // Every row is written and only a wanted one is kept, as a branch here would be mispredicted too often.
        let mut rows = vec![0; self.catalogue.rows];
        let mut kept = 0;
        for (template, row) in self.template_of_rows()?.iter().zip(0..) {
            rows[kept] = row;
            kept += usize::from(wanted[*template as usize]);
        }
        rows.truncate(kept);
        Ok(rows)
    }

    /// Reads a key's value for each of the rows, which are in order.
    pub fn values(&self, key: &Key, rows: &[u32]) -> Result<Values> {
        let mut inputs = Vec::new();
        for fields in &key.inputs {
            let input = self.input(fields)?;
            inputs.push(Values {
                codes: self.codes(&input, rows)?,
                texts: input.texts,
            });
        }
        if key.derivation == Derivation::None {
            return Ok(inputs.swap_remove(0));
        }
        let mut texts = StringColumn::from_iter([""]);
        let mut known: HashMap<[u32; MAX_INPUTS], u32> = HashMap::default();
        let derive = |position: usize| {
            let mut codes = [ABSENT; MAX_INPUTS];
            for (code, input) in codes.iter_mut().zip(&inputs) {
                *code = input.codes[position];
            }
            *known.entry(codes).or_insert_with(|| {
                let value = key.derive(|input| inputs[input].texts.get(codes[input]));
                code_of(&mut texts, &value)
            })
        };
        let codes = (0..rows.len()).map(derive).collect();
        Ok(Values { texts, codes })
    }

    fn input(&self, fields: &[Field]) -> Result<Input> {
        let catalogue = &self.catalogue;
        let mut texts = StringColumn::from_iter([""]);
        let mut layers = Vec::new();
        for field in fields {
            let column = match field {
                Field::Attribute(key) => catalogue.key_sets.find(Origin::Record, key),
                Field::Event(key) => catalogue.key_sets.find(Origin::Event, key),
                _ => None,
            };
            if let Some(number) = column {
                let first_code = texts.len() as u32;
                texts.append(catalogue.key_sets.values(&self.sections, number)?);
                layers.push(Layer::Column { number, first_code });
            }
            let codes = self.codes_by_template(field, &mut texts);
            if codes.iter().any(|code| *code != ABSENT) {
                layers.push(Layer::ByTemplate(codes));
            }
        }
        Ok(Input { texts, layers })
    }

    /// Returns each template's code for a field of its resource or of its own.
    fn codes_by_template(&self, field: &Field, texts: &mut StringColumn) -> Vec<u32> {
        let catalogue = &self.catalogue;
        let templates = catalogue.templates.iter();
        let Field::Attribute(key) = field else {
            let value = |template: &Template<T>| match field {
                Field::SpanName => catalogue.texts.get(template.name),
                _ => template.traits.field(field),
            };
            return templates.map(|it| code_of(texts, value(it))).collect();
        };
        let of_resource = |resource| {
            let mut pairs = catalogue.resource_attributes(resource);
            let found = pairs.find(|(name, _)| name == key);
            found.map_or(ABSENT, |(_, value)| code_of(texts, value))
        };
        let codes: Vec<u32> = catalogue.resources().map(of_resource).collect();
        templates.map(|it| codes[it.resource as usize]).collect()
    }

    fn codes(&self, input: &Input, rows: &[u32]) -> Result<Vec<u32>> {
        let mut codes = vec![ABSENT; rows.len()];
        if rows.is_empty() {
            return Ok(codes);
        }
        // From the last layer to the first, so that the first with a value has the last word.
        for layer in input.layers.iter().rev() {
            match layer {
                Layer::ByTemplate(by_template) => {
                    let templates = self.template_of_rows()?;
                    for (code, row) in codes.iter_mut().zip(rows) {
                        let own = by_template[templates[*row as usize] as usize];
                        *code = if own == ABSENT { *code } else { own };
                    }
                }
                Layer::Column { number, first_code } => {
                    let ends = &input.texts.ends;
                    self.for_each_code(*number, rows, |position, own| {
                        if !ends.range((first_code + own) as usize).is_empty() {
                            codes[position] = first_code + own;
                        }
                    })?;
                }
            }
        }
        Ok(codes)
    }

    /// Visits those of the rows that have a column, each with its position in `rows` and its code in the column.
    pub fn for_each_code(
        &self,
        column: u32,
        rows: &[u32],
        mut visit: impl FnMut(usize, u32),
    ) -> Result<()> {
        let key_sets = &self.catalogue.key_sets;
        let by_key_set = key_sets.having(column);
        let of_template = |it: &Template<T>| u32::from(by_key_set[it.key_set as usize]);
        let has: Vec<u32> = self.catalogue.templates.iter().map(of_template).collect();
        let templates = self.template_of_rows()?;
        let has_column = |row: u32| has[templates[row as usize] as usize] == 1;
        if !rows.iter().any(|row| has_column(*row)) {
            return Ok(());
        }
        // The column has no gaps, so a row's code comes after those of all earlier rows that have one.
        let mut earlier = 0;
        let count = |template: &u32| {
            let before = earlier;
            earlier += has[*template as usize];
            before
        };
        let places: Vec<u32> = templates.iter().map(count).collect();
        let codes = key_sets.codes(&self.sections, column)?;
        for (position, row) in rows.iter().enumerate() {
            if has_column(*row) {
                visit(position, codes[places[*row as usize] as usize]);
            }
        }
        Ok(())
    }
}
