//! The sections that blocks of spans and of logs share: each row's time, its template and its attributes.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sitrep_model::{Resource, Result, Time, TimeDelta};
use sitrep_otlp::conventions::Field;

use super::attribute_columns::{AttributeWriter, KeySets, RowAttributes, StoredAttributes};
use super::columns::{Dictionary, Offsets, ResourceDictionary, StringColumn};
use super::sections::{Integers, SectionWriter, Sections};
use super::service_keys::id_of;
use crate::directory::Directory;

/// What a signal keeps in a template, beside the resource, the name and the key set.
pub trait Traits:
    Copy + Eq + std::hash::Hash + Serialize + DeserializeOwned + Send + Sync + 'static
{
    /// Returns the value of a field that is among them.
    fn field(self, field: &Field) -> &'static str;
}

/// What many rows have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Template<T> {
    pub resource: u32,
    pub key_set: u32,
    /// A span's name, in the catalogue's texts.
    pub name: u32,
    pub traits: T,
}

/// A block's last section. It says what the rows can be, so a query that wants none of that reads no more.
#[derive(Serialize, Deserialize)]
pub struct Catalogue<T> {
    pub rows: usize,
    pub first_time: Time,
    pub last_time: Time,
    pub texts: StringColumn,
    /// Each resource is the texts of its service's key, of its version, and of each attribute's key and value.
    resource_ends: Offsets,
    resource_texts: Vec<u32>,
    pub templates: Vec<Template<T>>,
    pub key_sets: KeySets,
    /// The section of each row's template. That of its time follows.
    template_section: usize,
}

impl<T: Traits> Catalogue<T> {
    pub fn read(sections: &Sections) -> Result<Catalogue<T>> {
        sections.read(sections.last_number())
    }

    /// Estimates the bytes that it takes once it is decoded.
    pub fn memory(&self) -> usize {
        let resources = size_of_val(&*self.resource_texts);
        self.texts.memory() + resources + size_of_val(&*self.templates) + self.key_sets.memory()
    }

    pub fn resources(&self) -> impl Iterator<Item = u32> + use<T> {
        self.resource_ends.rows().map(|resource| resource as u32)
    }

    fn texts_of(&self, resource: u32) -> &[u32] {
        &self.resource_texts[self.resource_ends.range(resource as usize)]
    }

    pub fn service_key(&self, resource: u32) -> &str {
        self.texts.get(self.texts_of(resource)[0])
    }

    pub fn version(&self, resource: u32) -> Option<&str> {
        Some(self.texts.get(self.texts_of(resource)[1])).filter(|it| !it.is_empty())
    }

    pub fn resource_attributes(&self, resource: u32) -> impl Iterator<Item = (&str, &str)> {
        let (pairs, _) = self.texts_of(resource)[2..].as_chunks();
        pairs
            .iter()
            .map(|[key, value]| (self.texts.get(*key), self.texts.get(*value)))
    }

    pub fn resource(&self, resource: u32) -> Resource {
        let owned = |(key, value): (&str, &str)| (key.to_owned(), value.to_owned());
        Resource {
            service: self.service_key(resource).to_owned(),
            version: self.version(resource).map(str::to_owned),
            attributes: self.resource_attributes(resource).map(owned).collect(),
        }
    }

    pub fn template_of_rows(&self, sections: &Sections) -> Result<Vec<u32>> {
        let templates = sections.integers(self.template_section, self.rows)?;
        Ok(templates.to_codes())
    }

    pub fn times(&self, sections: &Sections) -> Result<Times> {
        Ok(Times {
            first: self.first_time,
            offsets: sections.integers(self.template_section + 1, self.rows)?,
        })
    }
}

/// Each row's time.
pub struct Times {
    first: Time,
    offsets: Integers,
}

impl Times {
    pub fn get(&self, row: usize) -> Time {
        self.first + TimeDelta::from_nanos(self.offsets.get(row) as i64)
    }
}

/// The part of a span or a log that both have, borrowed from a batch or from a block.
#[derive(Clone, Copy)]
pub struct Record<'a, T> {
    pub time: Time,
    pub resource: &'a Arc<Resource>,
    pub name: &'a str,
    pub traits: T,
    pub attributes: RowAttributes<'a>,
}

/// Adds the records' sections after a signal's own, and returns the block's data and its size before compression.
pub fn pack<'a, T: Traits>(
    mut sections: SectionWriter,
    records: impl ExactSizeIterator<Item = Record<'a, T>>,
) -> (Vec<u8>, usize) {
    let rows = records.len();
    let mut texts = Dictionary::default();
    let mut resources = ResourceDictionary::default();
    let mut templates = Dictionary::default();
    let mut attributes = AttributeWriter::for_rows(rows);
    let mut template_of_rows = Vec::with_capacity(rows);
    let mut times = Vec::with_capacity(rows);
    for record in records {
        template_of_rows.push(u64::from(templates.code(Template {
            resource: resources.code(record.resource),
            key_set: attributes.push(record.attributes),
            name: texts.code(record.name),
            traits: record.traits,
        })));
        times.push(record.time.nanos() as u64);
    }
    let first_time = times.iter().copied().min().unwrap_or_default();
    let last_time = times.iter().copied().max().unwrap_or_default();
    times.iter_mut().for_each(|time| *time -= first_time);

    let mut resource_ends = Offsets::default();
    let mut resource_texts = Vec::new();
    for resource in resources.into_values() {
        let version = resource.version.as_deref().unwrap_or_default();
        resource_texts.extend([texts.code(&resource.service), texts.code(version)]);
        for (key, value) in &resource.attributes {
            resource_texts.extend([texts.code(key), texts.code(value)]);
        }
        resource_ends.push(resource_texts.len());
    }
    let key_sets = attributes.finish(&mut sections);
    let template_section = sections.next_number();
    sections.add_integers(&template_of_rows);
    sections.add_integers(&times);
    sections.add(&Catalogue {
        rows,
        first_time: Time::from_nanos(first_time as i64),
        last_time: Time::from_nanos(last_time as i64),
        texts: texts.into_values(),
        resource_ends,
        resource_texts,
        templates: templates.into_values(),
        key_sets,
        template_section,
    });
    sections.finish()
}

/// All records of a block, decoded.
pub struct Records<T> {
    resources: Vec<Arc<Resource>>,
    texts: StringColumn,
    templates: Vec<Template<T>>,
    template_of_rows: Vec<u32>,
    times: Times,
    attributes: StoredAttributes,
}

impl<T: Traits> Records<T> {
    pub fn read(sections: &Sections) -> Result<Records<T>> {
        let catalogue = Catalogue::<T>::read(sections)?;
        let resources = catalogue.resources().map(|it| catalogue.resource(it));
        let resources = resources.map(Arc::new).collect();
        let template_of_rows = catalogue.template_of_rows(sections)?;
        let times = catalogue.times(sections)?;
        let templates = catalogue.templates;
        let key_set = |template: &u32| templates[*template as usize].key_set;
        let key_set_of_rows = template_of_rows.iter().map(key_set);
        Ok(Records {
            attributes: StoredAttributes::read(sections, catalogue.key_sets, key_set_of_rows)?,
            resources,
            texts: catalogue.texts,
            templates,
            template_of_rows,
            times,
        })
    }

    /// Replaces the keys in the resources with the names that the services go by.
    pub fn name_services(&mut self, directory: &Directory) {
        for resource in &mut self.resources {
            let name = directory.name_of(&id_of(&resource.service));
            Arc::make_mut(resource).service = name;
        }
    }

    pub fn rows(&self) -> usize {
        self.template_of_rows.len()
    }

    pub fn get(&self, row: usize) -> Record<'_, T> {
        let template = &self.templates[self.template_of_rows[row] as usize];
        Record {
            time: self.times.get(row),
            resource: &self.resources[template.resource as usize],
            name: self.texts.get(template.name),
            traits: template.traits,
            attributes: RowAttributes::Stored(&self.attributes, row),
        }
    }
}
