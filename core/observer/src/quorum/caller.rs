//! Calling another observer: who we are, and where the others are.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard};

use millrace_metadata::message::{Service, ToObserver};
use millrace_metadata::{Address, ClusterId};
use openraft::BasicNode;
use tokio::sync::watch;

use super::message::{Answer, Call, Envelope};
use crate::Trust;
use crate::store::LogStore;
use crate::wire::{self, Reader, WireError, Writer};

/// Far more than a quorum ever has, counting members that were replaced.
const REMEMBERED: usize = 1024;

pub(super) type Line = (Reader, Writer);

#[derive(Debug)]
pub(crate) struct Caller {
    pub(crate) id: u64,
    pub(crate) address: Address,
    pub(crate) trust: Trust,
    pub(super) log: LogStore,
    /// Where each peer last said that it is. Changing an address in the membership takes a leader,
    /// and electing one may take the peers that moved.
    sightings: Mutex<HashMap<u64, Address>>,
    has_hung_up: watch::Sender<bool>,
}

impl Caller {
    pub(crate) fn new(id: u64, address: Address, trust: Trust, log: LogStore) -> Self {
        let sightings = Mutex::new(HashMap::new());
        Self { id, address, trust, log, sightings, has_hung_up: watch::Sender::new(false) }
    }

    /// Ends the calls that outlived Raft's interest in them, which would keep the log open.
    pub(crate) fn hang_up(&self) {
        self.has_hung_up.send_replace(true);
    }

    pub(super) async fn until_hung_up(&self) {
        let _ = self.has_hung_up.subscribe().wait_for(|has| *has).await.is_ok();
    }

    pub(crate) fn cluster_id(&self) -> Option<ClusterId> {
        self.log.seat().map(|seat| seat.cluster)
    }

    pub(crate) fn address_of(&self, id: u64, stored: &BasicNode) -> Option<Address> {
        if id == self.id {
            return Some(self.address.clone());
        }
        self.sightings().get(&id).cloned().or_else(|| {
            let (host, port) = stored.addr.rsplit_once(':')?;
            Some(Address::new(host.trim_matches(['[', ']']), port.parse().ok()?))
        })
    }

    pub(super) fn sight(&self, id: u64, address: &Address) {
        let mut sightings = self.sightings();
        if sightings.len() >= REMEMBERED {
            sightings.clear();
        }
        sightings.insert(id, address.clone());
    }

    fn sightings(&self) -> MutexGuard<'_, HashMap<u64, Address>> {
        self.sightings.lock().expect("nothing panics while holding the sightings")
    }

    pub(super) async fn dial(&self, address: &Address) -> Result<Line, WireError> {
        let (reader, mut writer) = wire::dial(&self.trust, address, Service::Observer).await?;
        writer.send(ToObserver::Peer).await?;
        Ok((reader, writer))
    }

    pub(super) async fn exchange(
        &self,
        (reader, writer): &mut Line,
        to: Option<u64>,
        call: Call,
    ) -> Result<Answer, WireError> {
        let (cluster_id, address) = (self.cluster_id(), self.address.clone());
        writer.send(Envelope { cluster_id, from: self.id, address, to, call }).await?;
        reader.receive().await
    }
}
