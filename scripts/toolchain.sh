# shellcheck shell=bash
# Sourced by the other scripts: moves to the project's root, and sees that Rust can build for wasm.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
SITREP_TOOLS="${SITREP_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/sitrep}"
WASM_TARGET=wasm32-unknown-unknown

have() { command -v "$1" >/dev/null; }

fail() {
  echo "$*" >&2
  exit 1
}

# Installs conda-forge packages into a folder of their own, and puts them first on PATH.
from_conda_forge() {
  local folder="$SITREP_TOOLS/$1" installer
  shift
  if [ ! -d "$folder/bin" ]; then
    installer=$(command -v micromamba || command -v mamba || command -v conda) || return
    "$installer" create --yes --quiet --prefix "$folder" --channel conda-forge "$@" >&2 || return
  fi
  export PATH="$folder/bin:$PATH"
}

have cargo || fail "Sitrep needs Rust 1.100 or newer: https://rustup.rs"
if [ ! -d "$(rustc --print target-libdir --target $WASM_TARGET)" ]; then
  { have rustup && rustup target add $WASM_TARGET; } ||
    fail "Rust's $WASM_TARGET target is missing. Install Rust with https://rustup.rs, and run this again."
fi
