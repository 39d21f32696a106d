//! A new password, from a pipe or from the keyboard.

use std::io::{self, BufRead, IsTerminal, Read, Write};
use std::mem::MaybeUninit;

use millrace_security::Secret;

use crate::cli::Failure;

/// As for a password's file.
const MAX_BYTES: usize = 4096;

/// The first line of standard input. A terminal is asked twice, and shows neither answer.
pub(super) async fn read() -> Result<Secret, Failure> {
    if !io::stdin().is_terminal() {
        return line().await;
    }
    let _silence = Silence::begin()?;
    let ask = async |prompt: &str| {
        io::stderr().write_all(prompt.as_bytes())?;
        line().await
    };
    let password = ask("New password: ").await?;
    if ask("Again: ").await? != password {
        return Err(Failure::new("the two passwords differ; nothing was changed"));
    }
    Ok(password)
}

async fn line() -> Result<Secret, Failure> {
    let read = tokio::task::spawn_blocking(|| {
        let mut line = Vec::new();
        io::stdin().lock().take(MAX_BYTES as u64 + 1).read_until(b'\n', &mut line).map(|_| line)
    });
    let line = read.await.map_err(Failure::new)??;
    // What is dropped here is dropped from a password's file too, so one file serves for both.
    let mut password = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
    while let [rest @ .., b'\r' | b'\n'] = password {
        password = rest;
    }
    match password.len() {
        0 => {
            Err(Failure::new("no new password came on standard input; or give --new-password-file"))
        }
        1..=MAX_BYTES => Ok(Secret::new(password)),
        _ => Err(Failure::new(format!("the new password is over {MAX_BYTES} bytes long"))),
    }
}

/// Turns the terminal's echo off until it is dropped.
struct Silence(libc::termios);

impl Silence {
    fn begin() -> io::Result<Self> {
        let mut settings = MaybeUninit::uninit();
        // SAFETY: the pointer is to room for the settings.
        if unsafe { libc::tcgetattr(libc::STDIN_FILENO, settings.as_mut_ptr()) } != 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the call has filled them in.
        let before: libc::termios = unsafe { settings.assume_init() };
        apply(&libc::termios { c_lflag: (before.c_lflag & !libc::ECHO) | libc::ECHONL, ..before })?;
        Ok(Self(before))
    }
}

impl Drop for Silence {
    fn drop(&mut self) {
        let _ = apply(&self.0);
    }
}

fn apply(settings: &libc::termios) -> io::Result<()> {
    // SAFETY: the settings outlive the call.
    match unsafe { libc::tcsetattr(libc::STDIN_FILENO, libc::TCSANOW, settings) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
