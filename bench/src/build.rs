//! Building the programs, so that a benchmark never measures a stale one.

use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::Result;

pub fn release(name: &str) -> Result<PathBuf> {
    let output = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()))
        .args(["build", "--release", "--package", "millrace", "--bin", name])
        .arg("--message-format=json-render-diagnostics")
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .stderr(Stdio::inherit())
        .output()
        .map_err(|error| format!("cannot run cargo ({error}); --help says how to do without"))?;
    let program = serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<Value>()
        .find_map(|message| message.ok()?["executable"].as_str().map(PathBuf::from));
    Ok(program.filter(|_| output.status.success()).ok_or(format!("the {name} does not build"))?)
}
