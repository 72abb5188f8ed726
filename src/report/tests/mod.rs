mod editing;
mod sheets;
mod thinning;
