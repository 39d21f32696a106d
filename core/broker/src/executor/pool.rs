//! A share of memory with a second, small one, which large reservations cannot take.

use super::{Budget, Permit};
use crate::limits::SMALL_RESERVATION_BYTES;

#[derive(Debug)]
pub(crate) struct Pool {
    pub main: Budget,
    /// Half of it is for any small reservation. The rest is for those that would have to wait.
    pub small: Budget,
}

impl Pool {
    pub(crate) fn new(main_bytes: usize, small_bytes: usize) -> Self {
        Self { main: Budget::new(main_bytes), small: Budget::new(small_bytes) }
    }

    pub(crate) fn is_small(bytes: usize) -> bool {
        bytes <= SMALL_RESERVATION_BYTES
    }

    /// Succeeds only if that leaves plenty, so it is safe for a client that may never use it.
    pub(crate) fn try_reserve_spare(&self, bytes: usize) -> Option<Permit> {
        let budget = if Self::is_small(bytes) { &self.small } else { &self.main };
        budget.try_reserve_spare(bytes)
    }

    pub(crate) fn try_reserve(&self, bytes: usize) -> Option<Permit> {
        self.try_reserve_spare(bytes).or_else(|| self.main.try_reserve(bytes))
    }

    pub(crate) async fn reserve(&self, bytes: usize) -> Permit {
        match self.try_reserve(bytes) {
            Some(permit) => permit,
            None if Self::is_small(bytes) => self.small.reserve(bytes).await,
            None => self.main.reserve(bytes).await,
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn small_reservations_pass_large_ones_that_wait() {
        let pool = Pool::new(4 << 20, 4 * SMALL_RESERVATION_BYTES);
        let _held = pool.try_reserve(3 << 20).unwrap();
        let mut large = pool.reserve(2 << 20).boxed_local();
        assert!((&mut large).now_or_never().is_none());

        let spare = [(); 3].map(|()| pool.try_reserve(SMALL_RESERVATION_BYTES));
        assert_eq!(spare.each_ref().map(Option::is_some), [true, true, false]);
        let rest = [(); 3].map(|()| pool.reserve(SMALL_RESERVATION_BYTES).now_or_never());
        assert_eq!(rest.each_ref().map(Option::is_some), [true, true, false]);
    }
}
