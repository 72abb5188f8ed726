mod deriving;
mod editing;
mod shop;
mod verifying;
