//! What all accounts together may take of the operator's memory. Each has caps of its own, but those have no sum.

use std::cmp::Reverse;
use std::collections::HashMap;

use nhiguard_runtime::report::Memory;

/// The accounts' share of the limit, as stored. In memory they take up to twice that.
const SHARE: u64 = 4;

#[derive(Clone, Copy)]
pub(crate) enum Part {
    Identity,
    Activity,
}

#[derive(Default)]
pub(crate) struct Budget {
    /// The stored size of each [`Part`], by username.
    sizes: HashMap<String, [u32; 2]>,
    pub memory: Memory,
}

impl Budget {
    pub fn set_limit(&mut self, limit: u64) {
        self.memory.budget = limit / SHARE;
    }

    pub fn note(&mut self, user: &str, part: Part, bytes: usize) {
        let size = &mut self.sizes.entry(user.to_owned()).or_default()[part as usize];
        self.memory.used -= u64::from(std::mem::replace(size, bytes as u32));
        self.memory.used += u64::from(*size);
    }

    /// Returns whether the account has been stored.
    pub fn forget(&mut self, user: &str) -> bool {
        let sizes = self.sizes.remove(user);
        self.memory.used -= sizes.into_iter().flatten().map(u64::from).sum::<u64>();
        sizes.is_some()
    }

    pub fn largest_first(&self) -> Vec<(String, [u32; 2])> {
        let mut sizes: Vec<_> = self.sizes.iter().map(|(user, &sizes)| (user.clone(), sizes)).collect();
        let rank = |[identity, activity]: [u32; 2]| Reverse(identity + activity);
        sizes.sort_by(|a, b| (rank(a.1), &a.0).cmp(&(rank(b.1), &b.0)));
        sizes
    }
}
