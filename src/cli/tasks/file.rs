//! A worker's configuration file, the only place that a command line comes from.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use millrace::values;
use millrace_loadgen::Access;
use millrace_security::sasl::Mechanism;
use serde::{Deserialize, Deserializer, de};

use crate::cli::Failure;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct WorkerFile {
    pub(super) name: Option<String>,
    #[serde(default, deserialize_with = "duration")]
    pub(super) lease: Option<Duration>,
    #[serde(default, deserialize_with = "duration", alias = "stop_timeout")]
    pub(super) stop_timeout: Option<Duration>,
    #[serde(default)]
    tls: bool,
    tls_ca: Option<PathBuf>,
    tls_cert: Option<PathBuf>,
    tls_key: Option<PathBuf>,
    user: Option<String>,
    #[serde(default, deserialize_with = "mechanism")]
    mechanism: Option<Mechanism>,
    password_file: Option<PathBuf>,
    #[serde(default)]
    pub(super) tasks: BTreeMap<String, Program>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with a `command`")]
pub(super) struct Program {
    /// The program and its arguments. It is never empty.
    #[serde(deserialize_with = "command")]
    pub(super) command: Vec<String>,
    #[serde(default)]
    pub(super) directory: PathBuf,
    #[serde(default)]
    pub(super) environment: BTreeMap<String, String>,
}

impl WorkerFile {
    pub(super) fn read(path: &Path) -> Result<Self, Failure> {
        let fail = |problem: String| Failure::new(format_args!("{}: {problem}", path.display()));
        let text = std::fs::read_to_string(path).map_err(|error| match error.kind() {
            std::io::ErrorKind::InvalidData => fail("it is not UTF-8; save it as that".into()),
            _ => fail(error.to_string()),
        })?;
        let mut file: Self = toml::from_str(&text).map_err(|error| {
            let before = text.bytes().take(error.span().map_or(0, |span| span.start));
            let line = 1 + before.filter(|byte| *byte == b'\n').count();
            fail(format!("line {line}: {}", error.message()))
        })?;
        if file.tasks.is_empty() {
            return Err(fail("it has no task; add a [tasks.NAME] table with a `command`".into()));
        }
        let home = std::path::absolute(path)?.with_file_name("");
        let Self { tls_ca, tls_cert, tls_key, password_file, .. } = &mut file;
        for path in [tls_ca, tls_cert, tls_key, password_file].into_iter().flatten() {
            *path = home.join(&path);
        }
        for (name, program) in &mut file.tasks {
            program.directory = home.join(&program.directory);
            if !program.directory.is_dir() {
                let directory = program.directory.display();
                return Err(fail(format!("task {name}: {directory} is not a directory")));
            }
        }
        Ok(file)
    }

    /// Supplies what no flag or variable has.
    pub(super) fn fill_in(&self, access: &mut Access) {
        access.tls |= self.tls;
        access.tls_ca = access.tls_ca.take().or(self.tls_ca.clone());
        access.tls_cert = access.tls_cert.take().or(self.tls_cert.clone());
        access.tls_key = access.tls_key.take().or(self.tls_key.clone());
        access.mechanism = access.mechanism.or(self.mechanism);
        // The file's password is its user's, and no one else's.
        if access.user.is_none() || self.user.is_none() || access.user == self.user {
            access.user = access.user.take().or(self.user.clone());
            access.password_file = access.password_file.take().or(self.password_file.clone());
        }
    }
}

fn mechanism<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Mechanism>, D::Error> {
    String::deserialize(input)?.parse().map(Some).map_err(de::Error::custom)
}

fn duration<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Duration>, D::Error> {
    let value = toml::Value::deserialize(input)?;
    values::duration(value.as_str().unwrap_or_default()).map(Some).map_err(de::Error::custom)
}

fn command<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    let words = match toml::Value::deserialize(input)? {
        // A script of several lines keeps the file's line ends, and a shell knows only one kind.
        toml::Value::String(line) if !line.trim().is_empty() => {
            Some(vec!["/bin/sh".into(), "-c".into(), line.replace("\r\n", "\n")])
        }
        other => Vec::<String>::deserialize(other).ok(),
    };
    words.filter(|words| words.first().is_some_and(|program| !program.is_empty())).ok_or_else(
        || {
            de::Error::custom(
                "expected a line for the shell, or a list such as [\"sleep\", \"60\"]",
            )
        },
    )
}
