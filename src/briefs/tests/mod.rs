mod brief;
mod lead;
mod lookalikes;
