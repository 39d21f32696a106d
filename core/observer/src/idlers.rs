//! Addresses that fill a waiting room with callers who never prove themselves.
//!
//! Holding many places is not enough, since a burst of clients behind one address does that too.
//! Some of those get through, though, and each one that does clears the address.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// An address's share is one in so many of the places.
const SHARES: usize = 16;
/// How many times over an idler has lost the whole room. Once may be a stall of this process.
const ROOMFULS: usize = 2;

/// How a caller gave up its place.
#[derive(Clone, Copy, Debug)]
pub enum Departure {
    Proved,
    Evicted,
    Gone,
}

#[derive(Debug, Default)]
struct Record {
    places: usize,
    /// Since one of its callers last proved itself.
    evictions: usize,
}

#[derive(Debug)]
pub struct Idlers {
    room: usize,
    /// Only of addresses that hold a place, which bounds them.
    records: HashMap<IpAddr, Record>,
}

/// One IPv6 host may have a whole /64.
fn origin(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(it) if !it.is_loopback() => Ipv6Addr::from_bits(it.to_bits() >> 64 << 64).into(),
        other => other,
    }
}

impl Idlers {
    pub fn new(room: usize) -> Self {
        Self { room, records: HashMap::new() }
    }

    pub fn note_arrival(&mut self, address: IpAddr) {
        self.records.entry(origin(address)).or_default().places += 1;
    }

    pub fn note_departure(&mut self, address: IpAddr, departure: Departure) {
        let origin = origin(address);
        let Some(record) = self.records.get_mut(&origin) else { return };
        record.places -= 1;
        match departure {
            Departure::Proved => record.evictions = 0,
            Departure::Evicted => record.evictions += 1,
            Departure::Gone => {}
        }
        if record.places == 0 {
            self.records.remove(&origin);
        }
    }

    /// Never localhost, which every program on this machine shares, members and consoles too.
    pub fn includes(&self, address: IpAddr) -> bool {
        let origin = origin(address);
        let is_idle = |record: &Record| {
            record.places > self.room / SHARES && record.evictions >= ROOMFULS * self.room
        };
        let is_local = origin == Ipv4Addr::LOCALHOST || origin == Ipv6Addr::LOCALHOST;
        !is_local && self.records.get(&origin).is_some_and(is_idle)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ipv6_network_is_one_origin_and_ipv4_addresses_stay_apart() {
        let of = |text: &str| origin(text.parse().unwrap());
        assert_eq!(of("2001:db8::1"), of("2001:db8::ffff:0:0:2"));
        assert_ne!(of("2001:db8::1"), of("2001:db8:0:1::1"));
        assert_eq!(of("::ffff:127.0.0.2"), Ipv4Addr::new(127, 0, 0, 2));
        assert_eq!(of("::1"), Ipv6Addr::LOCALHOST);
    }
}
