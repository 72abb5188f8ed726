//! Builds the browser code and says where it is, so that `cargo build` alone gives the whole product.

#[cfg(feature = "embed")]
mod frontend;

use std::env;
use std::path::PathBuf;

fn main() -> anyhow::Result<()> {
    println!("cargo::rerun-if-changed=build");
    let folder = PathBuf::from(env::var("OUT_DIR")?).join("pkg");
    #[cfg(feature = "embed")]
    frontend::build(&folder)?;
    // cargo-leptos builds the browser code itself.
    let folder = if cfg!(feature = "watch") && !cfg!(feature = "embed") {
        PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("../target/site/pkg")
    } else {
        folder
    };
    std::fs::create_dir_all(&folder)?;
    println!("cargo::rustc-env=SITREP_PKG_DIR={}", folder.display());
    // These are embedded too, and the compiler does not notice a new file by itself.
    if cfg!(feature = "embed") {
        println!("cargo::rerun-if-changed=../style\ncargo::rerun-if-changed=../public");
    }
    Ok(())
}
