//! Starts other programs without handing them Sitrep's secrets.

use std::ffi::OsStr;

use tokio::process::Command;

/// The only variables that every child process inherits. The rest of Sitrep's environment holds other secrets.
const INHERITED_VARIABLES: [&str; 7] =
    ["PATH", "HOME", "USER", "LANG", "TZ", "TMPDIR", "SYSTEMROOT"];

/// Creates a command whose environment holds only what any program needs.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let inherited = INHERITED_VARIABLES
        .into_iter()
        .filter_map(|name| Some((name, std::env::var_os(name)?)));
    let mut command = Command::new(program);
    command.env_clear().envs(inherited);
    command
}
