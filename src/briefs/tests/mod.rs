mod brief;
mod lead;
mod lookalikes;
mod origins;
mod sharing;
