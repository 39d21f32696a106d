//! Reading a program's settings: flags first, then the environment, then a TOML file.
//!
//! All three go through the flag's own parser, so they accept the same values.

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};

use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, Command, Parser};
use clap_complete::Shell;

const CONFIG: &str = "config";
const COMPLETIONS: &str = "completions";

/// The program's settings. It prints and exits for `--help` and `--version`; any other problem is
/// one line that names where the bad value came from. Its environment variables start with `prefix`.
pub fn parse<T: Parser>(prefix: &str) -> Result<T, String> {
    let variable = |flag: &str| format!("{prefix}_{}", flag.to_uppercase().replace('-', "_"));
    let config = Arg::new(CONFIG)
        .long(CONFIG)
        .value_name("FILE")
        .value_parser(clap::value_parser!(PathBuf))
        .help("A TOML file with any of these settings, as in `data-dir = \"/srv/millrace\"`");
    let plain = T::command().arg(config).args_override_self(true).allow_negative_numbers(true);
    let completions = Arg::new(COMPLETIONS)
        .long(COMPLETIONS)
        .value_name("SHELL")
        .value_parser(clap::value_parser!(Shell))
        .help("Print a shell's completion script, and exit");
    let given = plain.clone().arg(completions).try_get_matches().map_err(|it| one_line(&it))?;
    if let Some(shell) = given.get_one::<Shell>(COMPLETIONS) {
        print_completions(*shell, plain);
    }

    let from_environment =
        |flag: &str| std::env::var_os(variable(flag)).filter(|value| !value.is_empty());
    let file = given
        .get_one::<PathBuf>(CONFIG)
        .cloned()
        .or_else(|| from_environment(CONFIG).map(Into::into));
    let mut fallbacks = file.map_or(Ok(Vec::new()), |path| read_file(&path, &plain))?;
    for flag in plain.get_arguments().filter_map(Arg::get_long) {
        fallbacks
            .extend(from_environment(flag).map(|value| (flag.to_owned(), value, variable(flag))));
    }

    let mut arguments = std::env::args_os();
    let program: Vec<_> = arguments.next().into_iter().collect();
    let mut merged = program.clone();
    for (flag, value, source) in fallbacks {
        let argument = OsString::from_iter([format!("--{flag}=").into(), value]);
        let alone = plain.clone().try_get_matches_from(program.iter().chain([&argument]));
        alone.map_err(|error| format!("{source}: {}", one_line(&error)))?;
        merged.push(argument);
    }
    let matches = plain.try_get_matches_from(merged.into_iter().chain(arguments));
    matches.and_then(|matches| T::from_arg_matches(&matches)).map_err(|error| one_line(&error))
}

/// For the name that the program was called by, since packages give it another.
fn print_completions(shell: Shell, mut command: Command) -> ! {
    let called = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    let name = called.file_name().and_then(|name| name.to_str()).unwrap_or(command.get_name());
    // The generator panics when a write fails.
    let (name, mut script) = (name.to_owned(), Vec::new());
    clap_complete::generate(shell, &mut command, name, &mut script);
    std::process::exit(std::io::stdout().write_all(&script).is_err().into())
}

fn one_line(error: &clap::Error) -> String {
    if matches!(error.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayVersion) {
        error.exit();
    }
    let text = error.to_string();
    let cause = text.lines().next().unwrap_or_default().trim_start_matches("error: ");
    match error.get(ContextKind::SuggestedArg) {
        Some(similar) => format!("{cause}; did you mean {similar}?"),
        None if error.kind() == ErrorKind::ValueValidation => cause.to_owned(),
        None => format!("{cause}; --help lists the settings"),
    }
}

/// Windows programs save text as UTF-16, or put a mark before UTF-8.
fn decode(bytes: &[u8]) -> Option<String> {
    let wide = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<_> = rest.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16(&units).ok()
    };
    match bytes {
        [0xFF, 0xFE, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => wide(rest, u16::from_be_bytes),
        [0xEF, 0xBB, 0xBF, rest @ ..] | rest => String::from_utf8(rest.to_vec()).ok(),
    }
}

/// Each setting in the file as its flag, its value and where it came from.
fn read_file(path: &Path, command: &Command) -> Result<Vec<(String, OsString, String)>, String> {
    let name = path.display();
    let bytes = std::fs::read(path)
        .map_err(|error| format!("cannot read {name}: {error}; check --config"))?;
    let text =
        decode(&bytes).ok_or_else(|| format!("{name} is not valid text: save it as UTF-8"))?;
    let table: toml::Table = text.parse().map_err(|error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let (line, cause) = (before.matches('\n').count() + 1, error.message().replace('\n', ", "));
        format!("{name}, line {line}: {cause}; write each setting as `key = \"value\"`")
    })?;

    let flags: Vec<_> =
        command.get_arguments().filter_map(Arg::get_long).filter(|f| *f != CONFIG).collect();
    let mut settings: Vec<(String, OsString, String)> = Vec::new();
    for (key, value) in table {
        let flag = key.to_lowercase().replace('_', "-");
        if !flags.contains(&flag.as_str()) {
            return Err(format!(
                "{name}: there is no setting {key:?}; the settings are {}",
                flags.join(", ")
            ));
        }
        if settings.iter().any(|(known, ..)| *known == flag) {
            return Err(format!("{name}: {flag} is set twice; remove one"));
        }
        let items = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
        let words = items.iter().map(|item| match item {
            toml::Value::String(text) => Ok(text.clone()),
            toml::Value::Integer(number) => Ok(number.to_string()),
            toml::Value::Boolean(truth) => Ok(truth.to_string()),
            other => Err(format!(
                "{name}: {key} is a {}; give a string, a whole number, true or false",
                other.type_str()
            )),
        });
        settings.push((
            flag,
            words.collect::<Result<Vec<_>, _>>()?.join(",").into(),
            name.to_string(),
        ));
    }
    Ok(settings)
}
