//! The names that someone may have meant.

use nhiguard_engine::names;

const SHOWN: usize = 3;

/// The fewest characters to add, drop or change.
fn distance(a: &[u8], b: &[u8]) -> usize {
    let mut row: Vec<_> = (0..=b.len()).collect();
    for (done, x) in a.iter().enumerate() {
        let mut diagonal = std::mem::replace(&mut row[0], done + 1);
        for (at, y) in b.iter().enumerate() {
            let best = (diagonal + usize::from(x != y)).min(row[at] + 1).min(row[at + 1] + 1);
            diagonal = std::mem::replace(&mut row[at + 1], best);
        }
    }
    row[b.len()]
}

/// The short names of the nearest `users`. A name without its namespace, or in another, is near too.
pub(crate) fn nearest<'a>(wanted: &str, users: impl Iterator<Item = &'a str>) -> Vec<String> {
    let wanted = names::short(wanted);
    let last = |name: &str| name.rsplit('/').next().unwrap_or_default().as_bytes().to_vec();
    let limit = 2 + wanted.len() / 8;
    let apart =
        |name: &String| distance(wanted.as_bytes(), name.as_bytes()).min(1 + distance(&last(&wanted), &last(name)));
    let mut near: Vec<_> =
        users.map(names::short).map(|name| (apart(&name), name)).filter(|it| it.0 <= limit).collect();
    near.sort();
    near.dedup();
    near.into_iter().take(SHOWN).map(|(_, name)| name).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_slip_or_a_missing_namespace_finds_the_name() {
        let users = ["system:serviceaccount:shop:cart", "system:serviceaccount:ci:builder"];
        let near = |text| super::nearest(text, users.into_iter());
        assert_eq!([near("shop/crat"), near("builder")], [["shop/cart"], ["ci/builder"]]);
        assert!(near("kube-system/coredns").is_empty());
    }
}
