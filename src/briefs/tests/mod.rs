mod brief;
mod lead;
mod lookalikes;
mod models;
mod origins;
mod sharing;
