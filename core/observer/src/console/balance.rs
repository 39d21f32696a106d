//! BALANCE and its variants.

use std::time::Duration;

use millrace_balancer::Registry;
use millrace_metadata::{Balancing, Command};

use super::answer::Cell;
use super::execute::counted;
use super::grammar::suggestion;
use super::{Answer, Host};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Order<'a> {
    Trigger,
    Plan,
    History,
    Pause,
    Resume,
    Policy(&'a str),
}

/// One of the balancer's moves, in words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    pub partition: String,
    pub change: String,
    pub reason: String,
}

/// The error lists the policies that there are.
pub fn known_policy(name: &str) -> Result<String, String> {
    let registry = Registry::default();
    let names = registry.names();
    if let Some(known) = names.iter().find(|known| known.eq_ignore_ascii_case(name)) {
        return Ok(known.to_string());
    }
    let advice = suggestion(name, names.iter().copied()).unwrap_or_default();
    Err(format!("there is no policy {name:?} among {}{advice}", names.join(", ")))
}

pub(super) async fn balance(host: &impl Host, order: Order<'_>) -> Result<Answer, String> {
    let now = host.cluster().balancing().clone();
    let answer = Answer::default();
    match order {
        Order::Trigger | Order::Plan => {
            let (moves, verb) = match order {
                Order::Plan => (host.plan().await?, "Would make"),
                _ => (host.balance().await?, "Began"),
            };
            let summary = format!("{verb} {}.", counted(moves.len(), "move"));
            let rows =
                moves.into_iter().map(|it| [it.partition, it.change, it.reason].map(Cell::Text));
            let answer = answer.table("moves", ["id", "move", "reason"], rows).note(summary);
            Ok(match now.is_paused {
                true => answer.note("The balancer is paused until BALANCE RESUME."),
                false => answer,
            })
        }
        Order::History => Ok(history(host.history())),
        Order::Pause => {
            set(host, Balancing { is_paused: true, ..now }).await?;
            Ok(answer.note("The balancer is paused. Moves that have begun go on."))
        }
        Order::Resume => {
            set(host, Balancing { is_paused: false, ..now }).await?;
            Ok(answer.note("The balancer is running."))
        }
        Order::Policy(name) => {
            let name = known_policy(name)?;
            let note = format!("The policy is {name}.");
            set(host, Balancing { policy: name, ..now }).await?;
            Ok(answer.note(note))
        }
    }
}

async fn set(host: &impl Host, balancing: Balancing) -> Result<(), String> {
    host.propose(Command::SetBalancing(balancing)).await.map(drop)
}

fn history(past: Vec<(Duration, Decision)>) -> Answer {
    let rows = past.into_iter().map(|(age, it)| {
        let age = Cell::Number(age.as_secs() as i64);
        [age, Cell::Text(it.partition), Cell::Text(it.change), Cell::Text(it.reason)]
    });
    Answer::default().table("moves", ["seconds_ago", "id", "move", "reason"], rows)
}
