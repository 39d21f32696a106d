//! The assigned partitions: their positions, and what has been fetched beyond them.
//!
//! The application's task owns all of this, so reading a message takes no lock.

use std::collections::{BTreeMap, VecDeque};

use super::chunk::damaged;
use super::fetch::{Delivery, Fetcher, Item, Start};
use super::place::{Place, not_assigned};
use super::{Isolation, Message, OffsetReset};
use crate::{Client, Error, Result, TopicPartition};

#[derive(Debug)]
struct Slot {
    partition: TopicPartition,
    /// Just past what the application has been handed.
    place: Place,
    /// Where reading began, or was last sought to.
    origin: Option<i64>,
    /// Changes with each seek, which makes whatever is on its way stale.
    ticket: u64,
    items: VecDeque<Item>,
}

#[derive(Debug)]
pub(super) struct Buffer {
    fetcher: Fetcher,
    /// In the order of their partitions. The fetcher knows them by their indexes.
    slots: Vec<Slot>,
    /// The slots that have items. Each has its turn for one batch.
    turns: VecDeque<usize>,
    last_ticket: u64,
}

impl Buffer {
    pub(super) fn new(client: &Client, reset: OffsetReset, isolation: Isolation) -> Self {
        let fetcher = Fetcher::spawn(client, reset, isolation);
        Self { fetcher, slots: Vec::new(), turns: VecDeque::new(), last_ticket: 0 }
    }

    pub(super) fn places(&self) -> impl Iterator<Item = (&TopicPartition, Place)> {
        self.slots.iter().map(|slot| (&slot.partition, slot.place))
    }

    pub(super) fn place(&self, partition: &TopicPartition) -> Result<Place> {
        self.index(partition).map(|index| self.slots[index].place)
    }

    pub(super) fn replace(&mut self, mut starts: Vec<(TopicPartition, Place)>) {
        starts.sort_by(|a, b| a.0.cmp(&b.0));
        starts.dedup_by(|a, b| a.0 == b.0);
        self.last_ticket += 1;
        let ticket = self.last_ticket;
        let slot = |(partition, place): (_, Place)| {
            let origin =
                self.index(&partition).map_or(place.offset, |kept| self.slots[kept].origin);
            Slot { partition, place, origin, ticket, items: VecDeque::new() }
        };
        self.slots = starts.into_iter().map(slot).collect();
        self.turns.clear();
        self.fetcher.replace(self.slots.iter().map(Slot::start).collect());
        self.collect();
    }

    pub(super) fn seek(&mut self, partition: &TopicPartition, offset: i64) -> Result<()> {
        let index = self.index(partition)?;
        (self.slots[index].place, self.slots[index].origin) = (Place::at(offset), Some(offset));
        self.restart(index, false);
        Ok(())
    }

    /// Moves each partition to its offset among these, or else to its origin.
    pub(super) fn rewind(&mut self, offsets: &BTreeMap<TopicPartition, i64>) {
        for index in 0..self.slots.len() {
            let slot = &mut self.slots[index];
            let offset = offsets.get(&slot.partition).copied().or(slot.origin);
            if offset != slot.place.offset {
                slot.place = Place { offset, ..Place::default() };
                self.restart(index, false);
            }
        }
    }

    /// `None` if there is nothing, or if [`Self::take_failure`] has something.
    #[inline]
    pub(super) fn next_message(&mut self) -> Option<Message> {
        loop {
            if self.turns.is_empty() {
                self.collect();
            }
            let slot = &mut self.slots[*self.turns.front()?];
            match slot.items.front_mut()? {
                Item::Records { chunk, .. } => match chunk.next(&mut slot.place) {
                    Ok(Some(message)) => {
                        if !chunk.is_in_batch() {
                            self.turns.rotate_left(1);
                        }
                        return Some(message);
                    }
                    Ok(None) => {}
                    Err(error) => {
                        let error = damaged(&slot.partition, slot.place, &error);
                        slot.items[0] = Item::Failed(error);
                        return None;
                    }
                },
                Item::Moved(place) => {
                    (slot.place, slot.origin) = (*place, slot.origin.or(place.offset))
                }
                Item::Failed(_) => return None,
            }
            slot.items.pop_front();
            if slot.items.is_empty() {
                self.turns.pop_front();
            }
            self.collect();
        }
    }

    /// The partition is then tried again from its position, after a pause. So an error comes back
    /// for as long as its cause lasts, and the other partitions are read in between.
    pub(super) fn take_failure(&mut self) -> Option<Error> {
        let index = *self.turns.front()?;
        let Item::Failed(error) = self.slots[index].items.front()? else { return None };
        let error = error.clone();
        self.restart(index, true);
        Some(error)
    }

    /// Waits until the fetcher sends something. Cancel-safe.
    pub(super) async fn arrival(&mut self) -> Result<()> {
        let delivery = self.fetcher.receive().await?;
        self.file(delivery);
        self.collect();
        Ok(())
    }

    fn index(&self, partition: &TopicPartition) -> Result<usize> {
        let found = self.slots.binary_search_by(|slot| slot.partition.cmp(partition));
        found.map_err(|_| not_assigned(partition))
    }

    fn restart(&mut self, index: usize, has_failed: bool) {
        self.last_ticket += 1;
        let slot = &mut self.slots[index];
        slot.ticket = self.last_ticket;
        slot.items.clear();
        self.turns.retain(|turn| *turn != index);
        self.fetcher.restart(index, slot.start(), has_failed);
        self.collect();
    }

    fn collect(&mut self) {
        while let Some(delivery) = self.fetcher.try_receive() {
            self.file(delivery);
        }
    }

    fn file(&mut self, Delivery { index, ticket, item }: Delivery) {
        if let Some(slot) = self.slots.get_mut(index).filter(|slot| slot.ticket == ticket) {
            if slot.items.is_empty() {
                self.turns.push_back(index);
            }
            slot.items.push_back(item);
        }
    }
}

impl Slot {
    fn start(&self) -> Start {
        Start { partition: self.partition.clone(), place: self.place, ticket: self.ticket }
    }
}
