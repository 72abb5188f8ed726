//! Components that several pages use.

mod card;
mod chart;
mod commits;
mod confirm;
mod copyable;
mod fields;
mod filter_form;
mod form;
mod icons;
mod labels;
mod lists;
mod menu;
mod page;
mod scale;
mod schema_fields;
mod status_table;
mod submission;

pub use card::{Card, Empty, PageHead};
pub use chart::{Cursor, MetricChart, Sparkline, grid, line_class, time_axis};
pub use commits::code_change;
pub use confirm::{Confirm, ConfirmButton, close_confirmations};
pub use copyable::Copyable;
pub use fields::{Hidden, PasskeyField, Select, TabField, TimeField, apply, escaped, options};
pub use filter_form::FilterForm;
pub use form::{Form, FormAction, ProblemText, RouteForm};
pub use icons::Icon;
pub use labels::*;
pub use lists::{Rows, WhenSome, keyed, memo, page_links};
pub use menu::{Choice, Menu};
pub use page::{LoadFailure, Page, PageTitle, use_page};
pub use scale::{Scale, percent};
pub use schema_fields::SchemaFields;
pub use sitrep_model::shell_word;
pub use status_table::status_tables;
pub use submission::clear_when_online;
