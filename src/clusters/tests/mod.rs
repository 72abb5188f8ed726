mod faults;
mod intake;
mod objects;
