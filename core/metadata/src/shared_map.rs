//! A map whose copies share all that has not changed.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use rustc_hash::FxBuildHasher;

const BUCKETS: usize = 128;

/// Cloning costs one reference count, and a write copies one bucket. Buckets are trees, so names
/// chosen to collide cannot make look-ups slow.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SharedMap<K, V>(Arc<[Arc<BTreeMap<K, V>>; BUCKETS]>);

impl<K, V> Default for SharedMap<K, V> {
    fn default() -> Self {
        let empty = Arc::default();
        Self(Arc::new(std::array::from_fn(|_| Arc::clone(&empty))))
    }
}

impl<K: Clone + Hash + Ord, V: Clone> SharedMap<K, V> {
    pub(crate) fn get<Q: Hash + Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.0[bucket_of(key)].get(key)
    }

    pub(crate) fn insert(&mut self, key: K, value: V) {
        self.bucket_mut(&key).insert(key, value);
    }

    pub(crate) fn remove(&mut self, key: &K) -> Option<V> {
        self.bucket_mut(key).remove(key)
    }

    /// In an order that may differ between builds.
    pub(crate) fn values(&self) -> impl Iterator<Item = &V> {
        self.0.iter().flat_map(|bucket| bucket.values())
    }

    /// Whether one is an unchanged copy of the other.
    pub(crate) fn is_shared_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    fn bucket_mut(&mut self, key: &K) -> &mut BTreeMap<K, V> {
        Arc::make_mut(&mut Arc::make_mut(&mut self.0)[bucket_of(key)])
    }
}

fn bucket_of<Q: Hash + ?Sized>(key: &Q) -> usize {
    FxBuildHasher.hash_one(key) as usize % BUCKETS
}
