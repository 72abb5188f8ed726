mod flags;
mod import;
mod intake;
mod jaeger;
mod limits;
mod masks;
mod versions;
