//! A process that stands for leader, around the real state machine.

use std::time::{Duration, Instant};

use super::brokers::{Refresh, Write};
use super::{Bug, Health, Outcome, Surroundings};
use crate::controller::EvenSpread;
use crate::controller::leader::machine::{Inputs, Leader, Step};
use crate::controller::ledger::Ledger;
use crate::controller::records::{Body, Token, claim_key};

const TICK: Duration = Duration::from_millis(100);
const TIMEOUT: Duration = Duration::from_millis(1_500);

enum Doing {
    Stepping,
    /// Until the next tick.
    Consuming(Instant),
    Refreshing(Refresh),
    Asking {
        asked: Instant,
        answer: Option<Inputs<i64>>,
    },
    Writing {
        ticket: usize,
        step: Step,
        gives_up: Instant,
    },
}

#[derive(Default)]
pub(super) struct Candidate {
    pub(super) health: Health,
    office: Option<(Leader, Doing)>,
    ledger: Ledger,
    positions: Inputs<i64>,
}

impl Candidate {
    pub(super) fn step(&mut self, is_chosen: bool, around: &mut Surroundings) -> Outcome<()> {
        let now = around.now;
        if !self.health.is_served(around) {
            return Ok(());
        }
        let Some((leader, doing)) = &mut self.office else {
            self.office = is_chosen
                .then(|| (Leader::new(around.brokers.committed, now), Doing::Consuming(now)));
            return Ok(());
        };
        match doing {
            // It takes a while to learn that the group has chosen another.
            Doing::Consuming(_) if !is_chosen && around.random.u8(..12) == 0 => {
                self.office = None;
                return Ok(());
            }
            Doing::Consuming(tick) => {
                if !self.health.lags(now) {
                    consume(leader, &mut self.positions, around);
                }
                if now < *tick {
                    return Ok(());
                }
                leader.handle_positions(self.positions);
                leader.handle_tick();
            }
            Doing::Stepping => {}
            Doing::Refreshing(refresh) => {
                if !around.brokers.serve(refresh, &mut self.ledger, around.bug)? {
                    return Ok(());
                }
            }
            Doing::Asking { answer: answer @ None, .. } => {
                let is_lazy = around.bug == Some(Bug::JudgesWhileLagging);
                *answer = Some(if is_lazy { self.positions } else { around.brokers.ends() });
                return Ok(());
            }
            Doing::Asking { asked, answer: Some(ends) } => {
                leader.handle_ends(*ends, *asked, &mut EvenSpread);
            }
            Doing::Writing { ticket, step, gives_up } => {
                match (around.brokers.offset_of(*ticket), step) {
                    (Some(offset), Step::Claim) => leader.handle_claimed(Token(offset)),
                    (Some(_), Step::Commit(offsets)) => leader.handle_committed(*offsets),
                    (Some(_), _) => {}
                    (None, _) if now < *gives_up => return Ok(()),
                    (None, Step::Commit(_)) => {}
                    (None, _) => leader.resign(now, &mut EvenSpread),
                }
            }
        }
        *doing = match leader.poll_step(now, &self.ledger, &mut EvenSpread) {
            Some(step) => begin(step, &mut self.positions, around),
            None => Doing::Consuming(now + TICK),
        };
        Ok(())
    }
}

fn consume(leader: &mut Leader, positions: &mut Inputs<i64>, around: &mut Surroundings) {
    let Surroundings { brokers, random, now, .. } = around;
    for body in brokers.commands[positions.commands as usize..].iter().take(random.usize(..20)) {
        leader.handle_command(positions.commands, body.clone());
        positions.commands += 1;
    }
    for body in brokers.control[positions.control as usize..].iter().take(random.usize(..20)) {
        leader.handle_control(positions.control, body.clone(), *now);
        positions.control += 1;
    }
}

fn begin(step: Step, positions: &mut Inputs<i64>, around: &mut Surroundings) -> Doing {
    let now = around.now;
    let writes = match &step {
        Step::Refresh => return Doing::Refreshing(Refresh::new(now)),
        Step::AskEnds => return Doing::Asking { asked: now, answer: None },
        Step::Rewind(Inputs { commands, control }) => {
            *positions = Inputs { commands: commands.unwrap_or(0), control: control.unwrap_or(0) };
            return Doing::Stepping;
        }
        Step::Claim => {
            vec![Write::Assignment(claim_key("c", around.random.u128(..)), Some(Body::Claim))]
        }
        Step::Publish(snapshot) => {
            let key = match around.bug {
                Some(Bug::OneKeyForEachToken) => snapshot.token.0.to_string(),
                _ => snapshot.key("c"),
            };
            let publish = Write::Assignment(key, Some(Body::Assignment(snapshot.clone())));
            let early =
                (around.bug == Some(Bug::CommitsFirst)).then_some(Write::Commit(*positions));
            early.into_iter().chain([publish]).collect()
        }
        Step::Remove(keys) => keys.iter().map(|key| Write::Assignment(key.clone(), None)).collect(),
        Step::Commit(offsets) => vec![Write::Commit(*offsets)],
    };
    let tickets = Vec::from_iter(writes.into_iter().map(|write| around.send(write)));
    Doing::Writing { ticket: tickets[tickets.len() - 1], step, gives_up: now + TIMEOUT }
}
