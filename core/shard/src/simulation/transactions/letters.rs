//! Letters between shards, which get less care here than any real link gives them.

use std::time::Duration;

use crate::simulation::node::Place;
use crate::simulation::world::World;
use crate::transactions::{Letter, TransactionCommand};
use crate::{Command, Peer};

impl World {
    pub(in crate::simulation) fn send_letters(&mut self, from: Place) {
        while let Some((to, letter)) = self.shard(from).poll_letter() {
            let odds = self.transacting.letter_odds;
            if self.is_unlucky(odds) {
                self.reach("repeated letters", true);
                self.carry(to, letter.clone(), 1);
            }
            let is_lost = self.is_unlucky(odds) || self.is_blocked(from.node, to.broker.0 as usize);
            self.reach("lost letters", is_lost);
            if !is_lost {
                self.carry(to, letter, odds);
            }
        }
    }

    /// It may reach a later run of its broker.
    fn carry(&mut self, to: Peer, letter: Letter, odds: u32) {
        let delay = self.transit(odds);
        self.reach("letters that took seconds", delay > Duration::from_secs(2));
        self.after(delay, move |world| {
            let Some(place) = world.place(to.broker, to.core) else { return };
            let read = move |world: &mut Self| {
                world.note_aside(format_args!("{to:?} reads {letter:?}"));
                let (command, now) = (TransactionCommand::Letter(letter), world.now());
                world.shard(place).handle(Command::Transaction(command), now);
            };
            world.run_on(place, Box::new(read));
        });
    }
}
