//! Writes each target's seeds into a directory of its name, under the one given.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let root = env::args_os().nth(1).ok_or(io::Error::other("usage: corpus DIRECTORY"))?;
    for target in millrace_fuzz::TARGETS {
        let directory = PathBuf::from(&root).join(target.name);
        fs::create_dir_all(&directory)?;
        for (number, seed) in (target.seeds)().iter().enumerate() {
            fs::write(directory.join(format!("seed-{number}")), seed)?;
        }
    }
    Ok(())
}
