//! Which environments there are, which is the default, and what each service is called.

mod board_renames;
mod names;
mod old_incidents;
mod renames;
mod resolution;
mod store;

#[cfg(test)]
mod tests;

pub(crate) use names::{
    LABELS as ENVIRONMENT_LABELS, MAX_NAME as MAX_ENVIRONMENT_NAME, validate_name,
};
pub(crate) use old_incidents::place_old_incidents;
pub use resolution::Environments;
pub(crate) use store::{
    ConfiguredEnvironments, KnownServices, register, save_settings, stored, update_known_services,
};
