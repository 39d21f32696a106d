//! Dialling links under cluster trust. The control thread does it, so that a core neither signs
//! nor reads certificates.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use millrace_metadata::{Address, BrokerId};
use millrace_observer::{Channel, Trust};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

/// Every core dials every core of a broker that returns. All at once, they would turn each other
/// out of its lobby.
const HANDSHAKES_PER_BROKER: usize = 4;
/// For the turn, the connection and the handshake together.
const DEADLINE: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(crate) struct Dialer {
    trust: Trust,
    control: Handle,
    /// Only for brokers that are being dialled.
    turns: Mutex<HashMap<BrokerId, Arc<Semaphore>>>,
}

impl Dialer {
    /// On the control thread.
    pub(crate) fn new(trust: &Trust) -> Self {
        Self { trust: trust.clone(), control: Handle::current(), turns: Mutex::default() }
    }

    pub(super) fn is_needed(&self) -> bool {
        self.trust.is_on()
    }

    /// From a core. Returns once `broker` has accepted the greeting.
    pub(super) async fn dial(
        &self,
        broker: BrokerId,
        address: Address,
        greeting: Bytes,
    ) -> io::Result<Channel> {
        let (trust, turns) = (self.trust.clone(), self.turns_at(broker));
        let dialing = async move {
            let _turn = turns.acquire().await;
            trust.dial_link(&address, &greeting).await
        };
        let task = self.control.spawn(async { tokio::time::timeout(DEADLINE, dialing).await });
        task.await.map_err(io::Error::other)??.map_err(io::Error::other)
    }

    fn turns_at(&self, broker: BrokerId) -> Arc<Semaphore> {
        let mut turns = self.turns.lock().unwrap_or_else(PoisonError::into_inner);
        turns.retain(|_, turns| Arc::strong_count(turns) > 1);
        turns.entry(broker).or_insert_with(|| Semaphore::new(HANDSHAKES_PER_BROKER).into()).clone()
    }
}
