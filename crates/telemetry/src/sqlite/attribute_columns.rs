//! A block's attributes: one column for each key, as its distinct values and a code for each row that has the key.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use sitrep_model::{Attributes, Result, SpanEvent};
use sitrep_otlp::conventions::{EVENT_KEYS, in_events};

use super::columns::{Dictionary, DictionaryCodes, Offsets, StringColumn};
use super::sections::{SectionWriter, Sections};

/// What an attribute weighs beside its value. It bounds the columns of a block in which every key is new.
const ATTRIBUTE_BYTES: usize = 6;
const UNSEEN: u32 = u32::MAX;

/// Where a column's values come from. Those of events are copies, by which spans are searched.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Origin {
    Record,
    Event,
}

/// The columns, and the lists of them that rows have. Most rows have one of a few such key sets.
#[derive(Default, Serialize, Deserialize)]
pub struct KeySets {
    /// The key and the origin of each column. A key that a record repeats has several.
    names: StringColumn,
    origins: Vec<Origin>,
    ends: Offsets,
    columns: Vec<u32>,
    /// The section of the first column's values. Its codes follow, and then the next column.
    first_section: usize,
}

impl KeySets {
    pub fn memory(&self) -> usize {
        self.names.memory() + size_of_val(&*self.columns)
    }

    fn columns_of(&self, key_set: u32) -> &[u32] {
        &self.columns[self.ends.range(key_set as usize)]
    }

    pub fn find(&self, origin: Origin, key: &str) -> Option<u32> {
        self.columns_from(origin)
            .find(|column| self.names.get(*column) == key)
    }

    pub fn columns_from(&self, origin: Origin) -> impl Iterator<Item = u32> {
        let all = 0..self.origins.len() as u32;
        all.filter(move |column| self.origins[*column as usize] == origin)
    }

    /// Returns for each key set whether it has the column.
    pub fn having(&self, column: u32) -> Vec<bool> {
        let has = |key_set| self.columns_of(key_set as u32).contains(&column);
        self.ends.rows().map(has).collect()
    }

    pub fn values(&self, sections: &Sections, column: u32) -> Result<StringColumn> {
        sections.read(self.first_section + 2 * column as usize)
    }

    pub fn codes(&self, sections: &Sections, column: u32) -> Result<Vec<u32>> {
        let DictionaryCodes(codes) = sections.read(self.first_section + 2 * column as usize + 1)?;
        Ok(codes)
    }
}

/// All attributes of a block, row by row.
pub struct StoredAttributes {
    key_sets: KeySets,
    /// The values of all columns.
    values: StringColumn,
    /// Each row's key set, and the position of its first code.
    rows: Vec<(u32, u32)>,
    codes: Vec<u32>,
}

impl StoredAttributes {
    pub fn read(
        sections: &Sections,
        key_sets: KeySets,
        key_set_of_rows: impl Iterator<Item = u32>,
    ) -> Result<StoredAttributes> {
        let mut values = StringColumn::default();
        let mut columns = Vec::new();
        for column in 0..key_sets.origins.len() as u32 {
            let first = values.len() as u32;
            values.append(key_sets.values(sections, column)?);
            columns.push((first, key_sets.codes(sections, column)?.into_iter()));
        }
        let mut rows = Vec::new();
        let mut codes = Vec::with_capacity(columns.iter().map(|(_, it)| it.len()).sum());
        for key_set in key_set_of_rows {
            rows.push((key_set, codes.len() as u32));
            codes.extend(key_sets.columns_of(key_set).iter().map(|column| {
                let (first, codes) = &mut columns[*column as usize];
                *first + codes.next().unwrap_or_default()
            }));
        }
        Ok(StoredAttributes {
            key_sets,
            values,
            rows,
            codes,
        })
    }

    /// Returns a row's columns, and its code in each.
    fn row(&self, row: usize) -> (&[u32], &[u32]) {
        let (key_set, first) = self.rows[row];
        let columns = self.key_sets.columns_of(key_set);
        (columns, &self.codes[first as usize..][..columns.len()])
    }
}

/// One record's attributes, borrowed from an incoming batch or from a stored block.
#[derive(Clone, Copy)]
pub enum RowAttributes<'a> {
    Incoming(&'a Attributes, &'a [SpanEvent]),
    Stored(&'a StoredAttributes, usize),
}

impl<'a> RowAttributes<'a> {
    pub fn for_each(self, mut visit: impl FnMut(Origin, &'a str, &'a str)) {
        match self {
            RowAttributes::Incoming(pairs, events) => {
                for (key, value) in pairs {
                    visit(Origin::Record, key, value);
                }
                for key in EVENT_KEYS {
                    if let Some(value) = in_events(events, key) {
                        visit(Origin::Event, key, value);
                    }
                }
            }
            RowAttributes::Stored(stored, row) => {
                let KeySets { names, origins, .. } = &stored.key_sets;
                let (columns, codes) = stored.row(row);
                for (column, code) in columns.iter().zip(codes) {
                    let origin = origins[*column as usize];
                    visit(origin, names.get(*column), stored.values.get(*code));
                }
            }
        }
    }

    pub fn bytes(self) -> usize {
        let RowAttributes::Stored(stored, row) = self else {
            let mut bytes = 0;
            self.for_each(|_, _, value| bytes += value.len() + ATTRIBUTE_BYTES);
            return bytes;
        };
        let (_, codes) = stored.row(row);
        let bytes = |code: &u32| stored.values.ends.range(*code as usize).len() + ATTRIBUTE_BYTES;
        codes.iter().map(bytes).sum()
    }

    pub fn to_attributes(self) -> Attributes {
        let mut attributes = Vec::new();
        self.for_each(|origin, key, value| {
            if origin == Origin::Record {
                attributes.push((key.to_owned(), value.to_owned()));
            }
        });
        attributes
    }
}

#[derive(Default)]
struct Column<'a> {
    values: Vec<&'a str>,
    codes: Vec<u32>,
    /// The last key set in which its key came up, and how often it did.
    repeats: (u32, u32),
}

/// What the key sets and the values of a stored block have become in the new one.
struct Recoding {
    key_sets: Vec<u32>,
    values: Vec<u32>,
}

#[derive(Default)]
struct Columns<'a> {
    all: Vec<Column<'a>>,
    /// Each column's origin and key, and how many columns of that key come before it.
    names: Dictionary<(Origin, &'a str, u32)>,
    codes: HashMap<(u32, &'a str), u32>,
    key_sets: Dictionary<Vec<(Origin, &'a str)>>,
    columns_of_key_set: Vec<Vec<u32>>,
}

impl<'a> Columns<'a> {
    fn column(&mut self, origin: Origin, key: &'a str, repeat: u32) -> u32 {
        let column = self.names.code((origin, key, repeat));
        if column as usize == self.all.len() {
            self.all.push(Column::default());
        }
        column
    }

    fn key_set(&mut self, keys: &[(Origin, &'a str)]) -> u32 {
        if let Some(known) = self.key_sets.find(keys) {
            return known;
        }
        let key_set = self.key_sets.code(keys.to_vec());
        let mut columns = Vec::with_capacity(keys.len());
        for (origin, key) in keys {
            let first = self.column(*origin, key, 0);
            let repeats = &mut self.all[first as usize].repeats;
            let repeat = if repeats.0 == key_set { repeats.1 } else { 0 };
            *repeats = (key_set, repeat + 1);
            columns.push(match repeat {
                0 => first,
                _ => self.column(*origin, key, repeat),
            });
        }
        self.columns_of_key_set.push(columns);
        key_set
    }
}

impl<'a> Column<'a> {
    fn code(
        &mut self,
        number: u32,
        value: &'a str,
        codes: &mut HashMap<(u32, &'a str), u32>,
    ) -> u32 {
        // Many keys keep their value from row to row, and comparing is quicker than hashing.
        if let Some(last) = self.codes.last()
            && self.values[*last as usize] == value
        {
            return *last;
        }
        *codes.entry((number, value)).or_insert_with(|| {
            self.values.push(value);
            self.values.len() as u32 - 1
        })
    }
}

#[derive(Default)]
pub struct AttributeWriter<'a> {
    columns: Columns<'a>,
    recodings: HashMap<*const StoredAttributes, Recoding>,
    /// The keys and the values of the row that is being added.
    keys: Vec<(Origin, &'a str)>,
    values: Vec<&'a str>,
}

impl<'a> AttributeWriter<'a> {
    pub fn for_rows(rows: usize) -> AttributeWriter<'a> {
        let mut writer = AttributeWriter::default();
        writer.columns.codes.reserve(2 * rows);
        writer
    }

    /// Adds a row, and returns its key set.
    pub fn push(&mut self, attributes: RowAttributes<'a>) -> u32 {
        if let RowAttributes::Stored(stored, row) = attributes {
            return self.push_stored(stored, row);
        }
        self.keys.clear();
        self.values.clear();
        attributes.for_each(|origin, key, value| {
            self.keys.push((origin, key));
            self.values.push(value);
        });
        let columns = &mut self.columns;
        let key_set = columns.key_set(&self.keys);
        let numbers = &columns.columns_of_key_set[key_set as usize];
        for (number, value) in numbers.iter().zip(&self.values) {
            let column = &mut columns.all[*number as usize];
            let code = column.code(*number, value, &mut columns.codes);
            column.codes.push(code);
        }
        key_set
    }

    /// Hashes each key set and each value of a stored block only once.
    fn push_stored(&mut self, stored: &'a StoredAttributes, row: usize) -> u32 {
        let recoding = self.recodings.entry(stored).or_insert_with(|| Recoding {
            key_sets: vec![UNSEEN; stored.key_sets.ends.rows().len()],
            values: vec![UNSEEN; stored.values.len()],
        });
        let columns = &mut self.columns;
        let key_set = &mut recoding.key_sets[stored.rows[row].0 as usize];
        if *key_set == UNSEEN {
            self.keys.clear();
            RowAttributes::Stored(stored, row)
                .for_each(|origin, key, _| self.keys.push((origin, key)));
            *key_set = columns.key_set(&self.keys);
        }
        let (_, old_codes) = stored.row(row);
        let numbers = &columns.columns_of_key_set[*key_set as usize];
        for (number, old) in numbers.iter().zip(old_codes) {
            let column = &mut columns.all[*number as usize];
            let code = &mut recoding.values[*old as usize];
            if *code == UNSEEN {
                *code = column.code(*number, stored.values.get(*old), &mut columns.codes);
            }
            column.codes.push(*code);
        }
        *key_set
    }

    pub fn finish(self, sections: &mut SectionWriter) -> KeySets {
        let names: Vec<(Origin, &str, u32)> = self.columns.names.into_values();
        let mut key_sets = KeySets {
            names: names.iter().map(|(_, key, _)| *key).collect(),
            origins: names.iter().map(|(origin, ..)| *origin).collect(),
            first_section: sections.next_number(),
            ..KeySets::default()
        };
        for columns in self.columns.columns_of_key_set {
            key_sets.columns.extend(columns);
            key_sets.ends.push(key_sets.columns.len());
        }
        for column in self.columns.all {
            sections.add(&StringColumn::from_iter(column.values));
            sections.add(&DictionaryCodes(column.codes));
        }
        key_sets
    }
}
