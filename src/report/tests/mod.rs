mod editing;
mod following;
mod links;
mod thinning;
