//! Compiles the browser code and compresses it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use brotli::enc::BrotliEncoderParams;

const TARGET: &str = "wasm32-unknown-unknown";
const INPUTS: [&str; 6] = [
    "app",
    "frontend",
    "crates/model",
    "crates/leptos-webmcp",
    "Cargo.toml",
    "Cargo.lock",
];
/// Set it to put the release's wasm into a debug build, as the browser tests do.
const RELEASE_WASM_VARIABLE: &str = "SITREP_RELEASE_WASM";

/// Writes the browser code into the folder `out`.
pub fn build(out: &Path) -> Result<()> {
    for input in INPUTS {
        println!("cargo::rerun-if-changed=../{input}");
    }
    println!("cargo::rerun-if-env-changed={RELEASE_WASM_VARIABLE}");
    let is_release =
        env::var("PROFILE")? == "release" || env::var_os(RELEASE_WASM_VARIABLE).is_some();
    let wasm = fs::read(compile(out, is_release)?)?;

    // Cargo also runs this script for a change to the CSS, which leaves the wasm as it was.
    let stamp_file = out.with_file_name("built-from");
    let build_script = fs::read(env::current_exe()?)?;
    let stamp = format!("{} {}", hash(&wasm), hash(&build_script));
    if fs::read_to_string(&stamp_file).is_ok_and(|built_from| built_from == stamp) {
        return Ok(());
    }
    fs::write(&stamp_file, "")?;
    if out.exists() {
        fs::remove_dir_all(out)?;
    }
    fs::create_dir_all(out)?;
    wasm_bindgen_cli_support::Bindgen::new()
        .input_bytes("sitrep", wasm)
        .web(true)?
        .typescript(false)
        .remove_name_section(true)
        .generate(out)?;
    if is_release {
        compress(out)?;
    }
    Ok(fs::write(stamp_file, stamp)?)
}

fn hash(bytes: &[u8]) -> String {
    let mut hasher = DefaultHasher::new();
    bytes.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

fn compile(out: &Path, is_release: bool) -> Result<PathBuf> {
    let profile = if is_release {
        "wasm-release"
    } else {
        "wasm-dev"
    };
    // The outer cargo holds the lock on its profile's folder. This one is beside it, and serves all profiles.
    let target_folder = out
        .ancestors()
        .skip_while(|folder| !folder.ends_with("build"))
        .nth(2)
        .context("OUT_DIR is not inside a target folder")?
        .join("frontend");
    // The page hydrates only if both sides erase components or neither does. `cargo install --git` ignores
    // `.cargo/config.toml` for the server, so the wasm takes the flag from the server's build and not from that file.
    let erases_components = env::var_os("CARGO_CFG_ERASE_COMPONENTS").is_some();
    let flags = if erases_components {
        "--cfg=erase_components"
    } else {
        ""
    };
    let status = Command::new(env::var("CARGO")?)
        .args(["build", "--locked", "--package", "frontend"])
        .args(["--target", TARGET, "--profile", profile, "--target-dir"])
        .arg(&target_folder)
        .env("CARGO_ENCODED_RUSTFLAGS", flags)
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()?;
    ensure!(
        status.success(),
        "The browser code did not build. If the target is missing: rustup target add {TARGET}"
    );
    Ok(target_folder
        .join(TARGET)
        .join(profile)
        .join("frontend.wasm"))
}

/// Adds a Brotli copy of each file, which is too slow to make for each request.
fn compress(folder: &Path) -> Result<()> {
    // The largest window that browsers take, as the wasm repeats itself over megabytes.
    let params = BrotliEncoderParams {
        lgwin: 24,
        ..BrotliEncoderParams::default()
    };
    for name in ["sitrep.js", "sitrep_bg.wasm"] {
        let path = folder.join(name);
        let mut compressed = Vec::new();
        brotli::BrotliCompress(&mut &fs::read(&path)?[..], &mut compressed, &params)?;
        fs::write(path.with_added_extension("br"), compressed)?;
    }
    Ok(())
}
