//! The pages for alert rules, silences and objectives.
