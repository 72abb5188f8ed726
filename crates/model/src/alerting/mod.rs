//! Alert rules, their backtests, silences and service level objectives.
