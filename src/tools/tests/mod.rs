mod contract;
mod queries;
