//! One core's share of the promises.

use crate::{Amount, Claim, Space};

/// Credit that is taken beyond the need, so that most appends write to nothing shared.
const ADVANCE: Amount = Amount::of_bytes(128 << 10);

/// What its owner may still accept, and what it has accepted and not yet written.
#[derive(Debug)]
pub struct Account {
    space: Space,
    credit: Amount,
    debt: Amount,
}

impl Account {
    pub fn new(space: Space) -> Self {
        Self { space, credit: Amount::NONE, debt: Amount::NONE }
    }

    /// Whether the debt may grow by `need`.
    pub fn admits(&mut self, need: Amount, claim: Claim) -> bool {
        if self.space.refuses(claim) {
            return false;
        }
        if !self.credit.covers(need) {
            let lacking = need - self.credit;
            let advance = if lacking.bytes > 0 { lacking + ADVANCE } else { lacking };
            if !self.space.take(advance, claim) {
                return false;
            }
            self.credit = self.credit + advance;
        }
        true
    }

    /// Changes one part of the debt. It grows whether or not that was admitted.
    pub fn revise(&mut self, part: &mut Amount, revised: Amount) {
        let (more, less) = (revised - *part, *part - revised);
        if !self.credit.covers(more) {
            self.space.promise(more - self.credit);
        }
        if less != Amount::NONE {
            self.space.settle(less);
        }
        (self.credit, self.debt, *part) = (self.credit - more, self.debt + more - less, revised);
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.space.settle(self.credit + self.debt);
    }
}
