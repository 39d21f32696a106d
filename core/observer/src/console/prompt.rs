//! The operator's side: take a line, get its answer, print it.

use std::future::pending;
use std::io::{IsTerminal, Write};
use std::time::Duration;

use tokio::signal::unix::Signal;
use tokio::sync::SetOnce;

use super::grammar::help;
use super::input::{Input, Line};
use super::parse::{Statement, parse};
use super::{Answer, Sink, interim};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ended {
    /// EXIT, or Ctrl-C other than during a WATCH.
    Exit,
    EndOfInput,
}

/// Answers the lines of standard input. Dropping the future gives the terminal back as it was.
pub async fn interact(
    mut send: impl AsyncFnMut(String, Sink) -> Answer,
    json: bool,
    interrupt: &mut Signal,
) -> Ended {
    let mut prompt = Prompt { input: Input::open(), interrupt, json };
    let mut names = Vec::new();
    loop {
        let line = tokio::select! {
            line = prompt.input.read(std::mem::take(&mut names)) => line,
            _ = prompt.interrupt.recv() => Line::Interrupted,
        };
        let line = match line {
            Line::Text(line) => line,
            Line::Interrupted => return Ended::Exit,
            Line::End => return Ended::EndOfInput,
        };
        let exit = match parse(&line) {
            Ok(None) => continue,
            parsed => parsed == Ok(Some(Statement::Exit)),
        };
        match prompt.answer(&mut send, &line).await {
            Some(answer) if !exit => names = answer.names(),
            _ => return Ended::Exit,
        }
    }
}

/// Answers one line, and says whether it succeeded.
pub async fn one(
    mut send: impl AsyncFnMut(String, Sink) -> Answer,
    line: &str,
    json: bool,
    interrupt: &mut Signal,
) -> bool {
    let mut prompt = Prompt { input: Input::open(), interrupt, json };
    prompt.answer(&mut send, line).await.is_some_and(|answer| answer.is_ok())
}

struct Prompt<'a> {
    input: Input,
    interrupt: &'a mut Signal,
    json: bool,
}

impl Prompt<'_> {
    /// Prints the answer too. `None` if the command was interrupted.
    async fn answer(
        &mut self,
        send: &mut impl AsyncFnMut(String, Sink) -> Answer,
        line: &str,
    ) -> Option<Answer> {
        let answer = match answer_here(line) {
            Some(answer) => Some(answer),
            None => self.converse(send, line).await,
        };
        let interrupted = Answer::error("interrupted: the command may still take effect".into());
        answer.as_ref().unwrap_or(&interrupted).print(self.json);
        answer
    }

    async fn converse(
        &mut self,
        send: &mut impl AsyncFnMut(String, Sink) -> Answer,
        line: &str,
    ) -> Option<Answer> {
        let Self { input, interrupt, json } = self;
        let watch = match parse(line) {
            Ok(Some(Statement::Watch(limit))) => Some(limit),
            _ => None,
        };
        let ((sink, mut said), has_begun) = (interim::channel(), SetOnce::new());
        let printing = async {
            while let Some(interim) = said.recv().await {
                // A reader that has stopped must not stop the observer whose console this is.
                let json = *json;
                let _ = tokio::task::spawn_blocking(move || interim.print(json)).await;
                let _ = has_begun.set(());
            }
        };
        let watching = async {
            let Some(limit) = watch else { return pending().await };
            has_begun.wait().await;
            until_enough(input, limit).await;
        };
        let running = async {
            tokio::select! {
                answer = send(line.into(), sink) => Some(answer),
                () = watching => Some(Answer::default()),
                _ = interrupt.recv() => {
                    // The terminal has echoed ^C, and the answer must begin its line.
                    if std::io::stdout().is_terminal() {
                        let _ = writeln!(std::io::stdout());
                    }
                    watch.map(|_| Answer::default())
                }
            }
        };
        tokio::join!(running, printing).0
    }
}

async fn until_enough(input: &mut Input, limit: Option<Duration>) {
    // A script's next command waits for a WATCH that ends by itself.
    let entered = input.until_enter(limit.is_none());
    match limit {
        Some(limit) => drop(tokio::time::timeout(limit, entered).await),
        None => entered.await,
    }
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
