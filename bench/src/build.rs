//! Building the broker, so that the gate never measures a stale one.

use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::Result;

pub(crate) fn release_broker() -> Result<PathBuf> {
    let output = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()))
        .args(["build", "--release", "--package", "millrace", "--bin", "broker"])
        .arg("--message-format=json-render-diagnostics")
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .stderr(Stdio::inherit())
        .output()
        .map_err(|error| format!("cannot run cargo ({error}); name a broker with --broker"))?;
    let program = serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<Value>()
        .find_map(|message| message.ok()?["executable"].as_str().map(PathBuf::from));
    Ok(program.filter(|_| output.status.success()).ok_or("the broker does not build")?)
}
