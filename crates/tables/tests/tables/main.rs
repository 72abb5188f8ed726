mod choices;
mod csv;
mod parquet;
mod sql;
mod workbooks;
