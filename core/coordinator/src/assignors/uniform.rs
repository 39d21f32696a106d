//! Members keep what they have, and then partitions move until none could go to a subscriber that
//! has two fewer than its owner. With equal subscriptions that takes the fewest moves possible.

use std::collections::{BTreeMap, BTreeSet};

use super::{Pool, Share, Slot};

/// One pool's partitions, by member. Those that came last go first, so a kept one seldom moves.
type Holdings = BTreeMap<usize, Vec<Slot>>;

pub(super) fn assign(pools: &[Pool<'_>], previous: &[&Share]) -> Vec<Share> {
    let owners = previous.iter().enumerate();
    let owners: BTreeMap<Slot, usize> =
        owners.flat_map(|(member, share)| share.iter().map(move |slot| (*slot, member))).collect();
    let mut loads = vec![0; previous.len()];
    let mut states = Vec::new();
    for pool in pools {
        let (mut holdings, mut free) = (Holdings::new(), Vec::new());
        for topic in &pool.topics {
            for slot in topic.partitions().iter().map(|partition| (topic.id, partition.index)) {
                match owners.get(&slot).filter(|owner| pool.members.binary_search(owner).is_ok()) {
                    Some(&owner) => {
                        loads[owner] += 1;
                        holdings.entry(owner).or_default().push(slot);
                    }
                    None => free.push(slot),
                }
            }
        }
        states.push((&pool.members, holdings, free));
    }

    // Partitions with few takers are placed first, while those takers have room.
    states.sort_by_key(|(members, ..)| members.len());
    let mut is_even = false;
    while !is_even {
        is_even = true;
        for (members, holdings, free) in &mut states {
            is_even &= !level(members, holdings, std::mem::take(free), &mut loads);
        }
    }

    let mut shares = vec![Share::new(); previous.len()];
    for (member, slots) in states.into_iter().flat_map(|(_, holdings, _)| holdings) {
        shares[member].extend(slots);
    }
    shares
}

/// Places a pool's free partitions and evens it out, and tells whether any load changed. Each move
/// lowers the sum of the loads' squares, so repeating this comes to an end.
fn level(members: &[usize], holdings: &mut Holdings, free: Vec<Slot>, loads: &mut [usize]) -> bool {
    let mut takers: BTreeSet<_> = members.iter().map(|&member| (loads[member], member)).collect();
    let (mut free, mut has_changed) = (free.into_iter(), false);
    while let Some(&(least, taker)) = takers.first() {
        let slot = free.next().or_else(|| {
            let mut richer = takers.iter().rev().take_while(|(load, _)| *load > least + 1);
            let (giver, slot) =
                richer.find_map(|(_, giver)| Some((*giver, holdings.get_mut(giver)?.pop()?)))?;
            takers.remove(&(loads[giver], giver));
            loads[giver] -= 1;
            takers.insert((loads[giver], giver));
            Some(slot)
        });
        let Some(slot) = slot else { break };
        holdings.entry(taker).or_default().push(slot);
        takers.remove(&(least, taker));
        loads[taker] += 1;
        takers.insert((least + 1, taker));
        has_changed = true;
    }
    has_changed
}
