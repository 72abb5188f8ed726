mod flags;
mod import;
mod intake;
mod jaeger;
mod limits;
mod llm_content;
mod masks;
mod versions;
