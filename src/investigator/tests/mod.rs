mod driver;
mod providers;
mod rules;
mod scenarios;
