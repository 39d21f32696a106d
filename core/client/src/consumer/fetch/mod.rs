//! Fetching ahead of the application, on a task of its own.

mod budget;
mod driver;
mod feed;
mod prepare;
mod session;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use self::budget::Charge;
use self::driver::Driver;
use super::chunk::Chunk;
use super::place::Place;
use super::{Isolation, OffsetReset, stopped};
use crate::{Client, Error, Result, TopicPartition};

/// What a partition's reader meets, in order.
#[derive(Debug)]
pub(super) enum Item {
    Records {
        chunk: Chunk,
        _charge: Charge,
    },
    /// The position was reset, cut back with its log, or tied to a topic's id.
    Moved(Place),
    /// Nothing follows until the partition is restarted.
    Failed(Error),
}

#[derive(Debug)]
pub(super) struct Delivery {
    pub index: usize,
    pub ticket: u64,
    pub item: Item,
}

#[derive(Debug)]
pub(super) struct Start {
    pub partition: TopicPartition,
    pub place: Place,
    /// Comes back with each delivery.
    pub ticket: u64,
}

#[derive(Debug)]
enum Order {
    Replace(Vec<Start>),
    Restart { index: usize, start: Start, has_failed: bool },
}

/// The application's end of the task, which ends when this is dropped.
#[derive(Debug)]
pub(super) struct Fetcher {
    orders: UnboundedSender<Order>,
    /// Bounded by the [`budget`].
    deliveries: UnboundedReceiver<Delivery>,
}

impl Fetcher {
    pub(super) fn spawn(client: &Client, reset: OffsetReset, isolation: Isolation) -> Self {
        let (orders, taken) = unbounded_channel();
        let (delivered, deliveries) = unbounded_channel();
        client.runtime().spawn(Driver::new(client.clone(), reset, isolation, delivered).run(taken));
        Self { orders, deliveries }
    }

    /// If the task is gone, [`Self::receive`] says so.
    pub(super) fn replace(&self, starts: Vec<Start>) {
        let _ = self.orders.send(Order::Replace(starts));
    }

    pub(super) fn restart(&self, index: usize, start: Start, has_failed: bool) {
        let _ = self.orders.send(Order::Restart { index, start, has_failed });
    }

    pub(super) fn try_receive(&mut self) -> Option<Delivery> {
        self.deliveries.try_recv().ok()
    }

    pub(super) async fn receive(&mut self) -> Result<Delivery> {
        self.deliveries.recv().await.ok_or_else(stopped)
    }
}
