//! Offsets that open transactions have written, for memory and the loader alike.
//!
//! Compaction keeps the last committed record of a key by its place in the log, not by that of its
//! marker. So a pending offset loses to any later record, even if its own marker comes later still.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug)]
pub(crate) struct Claim<V> {
    pub producer_id: i64,
    pub value: V,
    /// A later record of its key is committed, so its own commit will change nothing.
    pub is_overtaken: bool,
}

#[derive(Debug)]
pub(crate) struct Pending<K, V> {
    /// In the log's order, and at most one for each producer. No entry is empty, here or below.
    claims: BTreeMap<K, Vec<Claim<V>>>,
    keys: BTreeMap<i64, BTreeSet<K>>,
}

impl<K, V> Default for Pending<K, V> {
    fn default() -> Self {
        Self { claims: BTreeMap::new(), keys: BTreeMap::new() }
    }
}

impl<K: Ord + Clone, V> Pending<K, V> {
    pub(crate) fn is_empty(&self) -> bool {
        self.claims.is_empty()
    }

    pub(crate) fn has(&self, producer_id: i64) -> bool {
        self.keys.contains_key(&producer_id)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&K, &[Claim<V>])> {
        self.claims.iter().map(|(key, claims)| (key, claims.as_slice()))
    }

    pub(crate) fn get(&self, key: &K) -> &[Claim<V>] {
        self.claims.get(key).map_or(&[], Vec::as_slice)
    }

    /// Gives the producer's earlier value.
    pub(crate) fn add(&mut self, key: K, claim: Claim<V>) -> Option<V> {
        self.keys.entry(claim.producer_id).or_default().insert(key.clone());
        let claims = self.claims.entry(key).or_insert_with(|| Vec::with_capacity(1));
        let earlier = claims.iter().position(|it| it.producer_id == claim.producer_id);
        let earlier = earlier.map(|at| claims.remove(at).value);
        claims.push(claim);
        earlier
    }

    /// For a plain commit.
    pub(crate) fn overtake<Q: Ord + ?Sized>(&mut self, key: &Q)
    where
        K: Borrow<Q>,
    {
        self.claims.get_mut(key).into_iter().flatten().for_each(|claim| claim.is_overtaken = true);
    }

    /// For a tombstone.
    pub(crate) fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Vec<Claim<V>>
    where
        K: Borrow<Q>,
    {
        let claims = self.claims.remove(key).unwrap_or_default();
        for Claim { producer_id, .. } in &claims {
            let keys = self.keys.get_mut(producer_id).expect("every claim is listed");
            keys.remove(key);
            if keys.is_empty() {
                self.keys.remove(producer_id);
            }
        }
        claims
    }

    /// For a marker. Gives each of the producer's values, and whether it is now the committed one.
    pub(crate) fn end(&mut self, producer_id: i64, commits: bool) -> Vec<(K, V, bool)> {
        let ended = self.keys.remove(&producer_id).into_iter().flatten().map(|key| {
            let claims = self.claims.get_mut(&key).expect("only claims are listed");
            let at = claims.iter().position(|claim| claim.producer_id == producer_id);
            let at = at.expect("only claims are listed");
            let Claim { value, is_overtaken, .. } = claims.remove(at);
            claims[..at].iter_mut().for_each(|earlier| earlier.is_overtaken |= commits);
            if claims.is_empty() {
                self.claims.remove(&key);
            }
            (key, value, commits && !is_overtaken)
        });
        ended.collect()
    }
}
