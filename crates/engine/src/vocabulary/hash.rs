//! Keys that stand for text in the store, and so must never change.

use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A map that keeps insertion order, so that results never depend on a hasher's seed.
pub type Map<K, V> = indexmap::IndexMap<K, V, foldhash::fast::RandomState>;

/// Halves a map that has reached `limit`. Whoever filled it loses first, so that a flood does not push out the others.
pub(crate) fn make_room<K, V>(map: &mut Map<K, V>, limit: usize, owner: impl Fn(&V) -> u64) {
    if map.len() < limit {
        return;
    }
    let mut later = foldhash::HashMap::<u64, usize>::default();
    map.values().for_each(|value| *later.entry(owner(value)).or_default() += 1);
    map.retain(|_, value| {
        let later = later.entry(owner(value)).or_default();
        *later -= 1;
        *later < limit / 8
    });
    map.drain(..map.len().saturating_sub(limit / 2));
}

/// The key of `bytes` within `parent`.
pub fn key(parent: u64, bytes: impl AsRef<[u8]>) -> u64 {
    xxh3_64_with_seed(bytes.as_ref(), parent)
}

pub(crate) fn address(parent: u64, address: std::net::IpAddr) -> u64 {
    match address {
        std::net::IpAddr::V4(v4) => key(parent, v4.octets()),
        std::net::IpAddr::V6(v6) => key(parent, v6.octets()),
    }
}
