//! The kinds of column that blocks are made of. Reading one allocates a few times, not once a row.

use std::hash::Hash;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::{Equivalent, IndexSet};
use serde::{Deserialize, Serialize};

use sitrep_model::Resource;

/// A column of integers that lie close to their neighbours, stored as differences.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "Vec<i64>", into = "Vec<i64>")]
pub struct DeltaEncoded(pub Vec<i64>);

impl From<DeltaEncoded> for Vec<i64> {
    fn from(DeltaEncoded(mut values): DeltaEncoded) -> Vec<i64> {
        let mut previous = 0;
        for value in &mut values {
            let difference = value.wrapping_sub(previous);
            previous = *value;
            *value = difference;
        }
        values
    }
}

impl From<Vec<i64>> for DeltaEncoded {
    fn from(mut differences: Vec<i64>) -> DeltaEncoded {
        let mut sum = 0i64;
        for difference in &mut differences {
            sum = sum.wrapping_add(*difference);
            *difference = sum;
        }
        DeltaEncoded(differences)
    }
}

/// The offset at which each row's part of another column ends.
#[derive(Default, Serialize, Deserialize)]
pub struct Offsets(DeltaEncoded);

impl Offsets {
    pub fn of_lengths(lengths: &[u32]) -> Offsets {
        let lengths: Vec<i64> = lengths.iter().map(|it| i64::from(*it)).collect();
        Offsets(lengths.into())
    }

    pub fn push(&mut self, end: usize) {
        self.0.0.push(end as i64);
    }

    pub fn range(&self, row: usize) -> Range<usize> {
        row.checked_sub(1)
            .map_or(0, |before| self.0.0[before] as usize)..self.0.0[row] as usize
    }

    pub fn rows(&self) -> Range<usize> {
        0..self.0.0.len()
    }
}

/// A column of strings, stored as one string and the offsets into it.
#[derive(Default, Serialize, Deserialize)]
pub struct StringColumn {
    pub ends: Offsets,
    pub joined: String,
}

impl StringColumn {
    pub fn get(&self, code: u32) -> &str {
        &self.joined[self.ends.range(code as usize)]
    }

    pub fn len(&self) -> usize {
        self.ends.rows().len()
    }

    pub fn memory(&self) -> usize {
        self.joined.len() + self.len() * size_of::<i64>()
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.ends.rows().map(|code| self.get(code as u32))
    }

    pub fn push(&mut self, text: &str) {
        self.joined.push_str(text);
        self.ends.push(self.joined.len());
    }

    pub fn append(&mut self, other: StringColumn) {
        let before = self.joined.len() as i64;
        self.joined.push_str(&other.joined);
        let ends = other.ends.0.0.iter().map(|end| before + end);
        self.ends.0.0.extend(ends);
    }
}

impl<'a> FromIterator<&'a str> for StringColumn {
    fn from_iter<I: IntoIterator<Item = &'a str>>(texts: I) -> StringColumn {
        let mut all = StringColumn::default();
        texts.into_iter().for_each(|text| all.push(text));
        all
    }
}

/// Gives each distinct value a small integer code, in order of first use.
pub struct Dictionary<T>(IndexSet<T, RandomState>);

impl<T> Default for Dictionary<T> {
    fn default() -> Self {
        Dictionary(IndexSet::default())
    }
}

impl<T: Hash + Eq> Dictionary<T> {
    pub fn with_capacity(capacity: usize) -> Self {
        let hasher = RandomState::default();
        Dictionary(IndexSet::with_capacity_and_hasher(capacity, hasher))
    }

    pub fn find<Q: Hash + Equivalent<T> + ?Sized>(&self, value: &Q) -> Option<u32> {
        self.0.get_index_of(value).map(|code| code as u32)
    }

    pub fn code(&mut self, value: T) -> u32 {
        self.0.insert_full(value).0 as u32
    }

    pub fn into_values<C: FromIterator<T>>(self) -> C {
        self.0.into_iter().collect()
    }
}

/// A column of a [`Dictionary`]'s codes. A code's first use is stored as 0, since it follows from
/// the codes before it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "Vec<u32>", into = "Vec<u32>")]
pub struct DictionaryCodes(pub Vec<u32>);

impl From<DictionaryCodes> for Vec<u32> {
    fn from(DictionaryCodes(mut codes): DictionaryCodes) -> Vec<u32> {
        let mut next = 0;
        for code in &mut codes {
            if *code == next {
                *code = 0;
                next += 1;
            } else {
                *code += 1;
            }
        }
        codes
    }
}

impl From<Vec<u32>> for DictionaryCodes {
    fn from(mut stored: Vec<u32>) -> DictionaryCodes {
        let mut next = 0;
        for code in &mut stored {
            if *code == 0 {
                *code = next;
                next += 1;
            } else {
                *code -= 1;
            }
        }
        DictionaryCodes(stored)
    }
}

/// A [`Dictionary`] of resources. A resource is large and shared by many rows, so it is hashed only
/// when its address is new.
#[derive(Default)]
pub struct ResourceDictionary<'a> {
    by_address: HashMap<*const Resource, u32>,
    by_value: Dictionary<&'a Arc<Resource>>,
}

impl<'a> ResourceDictionary<'a> {
    pub fn code(&mut self, resource: &'a Arc<Resource>) -> u32 {
        *self
            .by_address
            .entry(Arc::as_ptr(resource))
            .or_insert_with(|| self.by_value.code(resource))
    }

    pub fn into_values(self) -> Vec<&'a Arc<Resource>> {
        self.by_value.into_values()
    }
}
