//! Standard input, a terminal or not, read on a thread of its own.
//!
//! The thread is not the runtime's and is never joined, so a read that is waiting cannot keep the
//! process from ending.

use std::collections::BTreeSet;
use std::io::{self, BufRead, IsTerminal, Read};
use std::time::Duration;

use rustix::io::ioctl_fionread;
use rustix::termios::{
    OptionalActions, QueueSelector, Termios, tcflush, tcgetattr, tcgetpgrp, tcsetattr,
};
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::history::DefaultHistory;
use rustyline::{CompletionType, Config, Context, Editor};
use tokio::sync::{mpsc, oneshot};

use super::grammar::complete;
use super::parse::LINE_LENGTH;

const FOREGROUND_POLL: Duration = Duration::from_millis(250);
const ENTER_POLL: Duration = Duration::from_millis(50);

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Line {
    Text(String),
    Interrupted,
    End,
}

/// Lines are read on request, so that a prompt never comes before the previous answer.
pub(super) struct Input {
    requests: mpsc::Sender<(Vec<String>, oneshot::Sender<Line>)>,
    /// The terminal's modes before the read in progress made it raw.
    modes: Option<Termios>,
    /// A read that a WATCH began, and then the line that it brought.
    pending: Option<oneshot::Receiver<Line>>,
    ahead: Option<Line>,
}

impl Input {
    pub(super) fn open() -> Self {
        let (requests, mut queue) = mpsc::channel::<(Vec<String>, oneshot::Sender<Line>)>(1);
        std::thread::spawn(move || {
            let mut editor = None;
            while let Some((names, reply)) = queue.blocking_recv() {
                if editor.is_none() && io::stdin().is_terminal() && io::stdout().is_terminal() {
                    editor = open_editor();
                }
                let _ = reply.send(match &mut editor {
                    Some(editor) => edit_line(editor, names),
                    None => read_line(&mut io::stdin().lock()),
                });
            }
        });
        Self { requests, modes: None, pending: None, ahead: None }
    }

    /// `names` are offered for completion from now on.
    pub(super) async fn read(&mut self, names: Vec<String>) -> Line {
        if let Some(line) = self.ahead.take() {
            return line;
        }
        // The kernel would stop an observer started with `&` for touching the terminal.
        while in_background() {
            tokio::time::sleep(FOREGROUND_POLL).await;
        }
        self.modes = tcgetattr(io::stdin()).ok();
        let pending = self.pending.get_or_insert_with(|| {
            let (reply, line) = oneshot::channel();
            // There is room, since one read is asked for at a time.
            let _ = self.requests.try_send((names, reply));
            line
        });
        let line = pending.await.unwrap_or(Line::End);
        (self.modes, self.pending) = (None, None);
        line
    }

    /// Resolves at an empty line, and at a script's next command if that `counts`. The command is
    /// kept for the next read. The end of the input is no Enter.
    pub(super) async fn until_enter(&mut self, counts: bool) {
        if io::stdin().is_terminal() {
            // Polled, because a read cannot be taken back, and would keep the next line from the
            // editor.
            while in_background() || !ioctl_fionread(io::stdin()).is_ok_and(|bytes| bytes > 0) {
                tokio::time::sleep(ENTER_POLL).await;
            }
            let _ = tcflush(io::stdin(), QueueSelector::IFlush);
            return;
        }
        let line = self.read(Vec::new()).await;
        let is_enter = matches!(&line, Line::Text(text) if counts || text.trim().is_empty());
        self.ahead = Some(line);
        if !is_enter {
            std::future::pending::<()>().await;
        }
    }
}

impl Drop for Input {
    fn drop(&mut self) {
        if let Some(modes) = self.modes.as_ref().filter(|_| !in_background()) {
            let _ = tcsetattr(io::stdin(), OptionalActions::Now, modes);
        }
    }
}

fn in_background() -> bool {
    tcgetpgrp(io::stdin()).is_ok_and(|foreground| foreground != rustix::process::getpgrp())
}

/// Of a line that is too long it keeps just enough for the parser to refuse it.
pub(super) fn read_line(input: &mut impl BufRead) -> Line {
    let mut line = Vec::new();
    match input.by_ref().take(LINE_LENGTH as u64 + 1).read_until(b'\n', &mut line) {
        Ok(0) | Err(_) => return Line::End,
        Ok(length) if length > LINE_LENGTH && !line.ends_with(b"\n") => {
            // An error comes again at the next read.
            let _ = input.skip_until(b'\n');
        }
        Ok(_) => {}
    }
    Line::Text(String::from_utf8_lossy(&line).into())
}

fn open_editor() -> Option<Editor<Names, DefaultHistory>> {
    let config = Config::builder().auto_add_history(true).completion_type(CompletionType::List);
    // Without it, several pasted lines are several commands.
    let mut editor = Editor::with_config(config.bracketed_paste(false).build()).ok()?;
    editor.set_helper(Some(Names::default()));
    Some(editor)
}

fn edit_line(editor: &mut Editor<Names, DefaultHistory>, names: Vec<String>) -> Line {
    if let Some(known) = editor.helper_mut() {
        known.0.extend(names);
    }
    match editor.readline("millrace> ") {
        Ok(line) => Line::Text(line),
        Err(ReadlineError::Interrupted) => Line::Interrupted,
        // A stray byte costs its line, not the console.
        Err(ReadlineError::Io(error)) if error.kind() == io::ErrorKind::InvalidData => {
            Line::Text(String::new())
        }
        Err(_) => Line::End,
    }
}

/// The ids and topic names that answers have shown.
#[derive(Default)]
struct Names(BTreeSet<String>);

impl Completer for Names {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let (start, words) = complete(&line[..cursor], self.0.iter().map(String::as_str));
        Ok((start, words.into_iter().map(|word| word + " ").collect()))
    }
}

impl rustyline::hint::Hinter for Names {
    type Hint = String;
}

impl rustyline::highlight::Highlighter for Names {}
impl rustyline::validate::Validator for Names {}
impl rustyline::Helper for Names {}
