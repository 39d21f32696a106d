//! The operator's side: take a line, get its answer, print it.

use super::Answer;
use super::grammar::help;
use super::input::{Input, Line};
use super::parse::{Statement, parse};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ended {
    /// EXIT, or Ctrl-C at the prompt.
    Exit,
    EndOfInput,
}

/// Answers the lines of standard input. Dropping the future gives the terminal back as it was.
pub async fn interact(mut send: impl AsyncFnMut(String) -> Answer, json: bool) -> Ended {
    let mut input = Input::open();
    let mut names = Vec::new();
    loop {
        let line = match input.read(std::mem::take(&mut names)).await {
            Line::Text(line) => line,
            Line::Interrupted => return Ended::Exit,
            Line::End => return Ended::EndOfInput,
        };
        let exit = match parse(&line) {
            Ok(None) => continue,
            parsed => parsed == Ok(Some(Statement::Exit)),
        };
        let answer = match answer_here(&line) {
            Some(answer) => answer,
            None => send(line).await,
        };
        answer.print(json);
        if exit {
            return Ended::Exit;
        }
        names = answer.names();
    }
}

/// Answers one line, and says whether it succeeded.
pub async fn one(mut send: impl AsyncFnMut(String) -> Answer, line: &str, json: bool) -> bool {
    let answer = match answer_here(line) {
        Some(answer) => answer,
        None => send(line.into()).await,
    };
    answer.print(json);
    answer.is_ok()
}

/// Help, and help with a typo, must not need a leading observer.
pub(super) fn answer_here(line: &str) -> Option<Answer> {
    match parse(line) {
        Err(error) => Some(Answer::error(error)),
        Ok(None | Some(Statement::Exit)) => Some(Answer::default()),
        Ok(Some(Statement::Help)) => Some(help()),
        Ok(Some(_)) => None,
    }
}
