mod backtests;
mod editing;
mod evaluation;
mod suggestions;
mod support;
