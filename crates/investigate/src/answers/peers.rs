//! Groups accounts that do the same work, and forecasts each from its group's rhythm.

use indexmap::IndexMap;
use nhiguard_engine::hash;
use nhiguard_engine::time::HOUR;

use crate::Account;
use crate::record::activity::Series;

/// Groups are cut where their members share no more than half of what they do.
const CUT: f32 = 0.5;
/// Clustering is quadratic. Rarer repertoires than this many join the nearest group.
const MAX_CLUSTERED: usize = 1500;

/// One less the share of their operations that two sorted repertoires have in common.
fn distance(a: &[u64], b: &[u64]) -> f32 {
    let common = a.iter().filter(|operation| b.binary_search(operation).is_ok()).count();
    1.0 - common as f32 / (a.len() + b.len() - common).max(1) as f32
}

/// The indices of `accounts`, group by group, the largest first.
pub(crate) fn groups(accounts: &[&Account]) -> Vec<Vec<usize>> {
    let mut repertoires = IndexMap::<Vec<u64>, Vec<usize>>::new();
    for (index, account) in accounts.iter().enumerate() {
        let mut operations: Vec<_> =
            account.activity.uses.values().map(|used| hash::key(hash::key(0, &used.verb), &used.resource)).collect();
        operations.sort_unstable();
        operations.dedup();
        repertoires.entry(operations).or_default().push(index);
    }
    repertoires.sort_by_cached_key(|_, members| std::cmp::Reverse(members.len()));
    let (kinds, mut members): (Vec<_>, Vec<_>) = repertoires.into_iter().unzip();
    let rare = members.split_off(members.len().min(MAX_CLUSTERED));
    let common = &kinds[..members.len()];
    for (kind, accounts) in kinds[common.len()..].iter().zip(rare) {
        let nearest = common.iter().map(|other| distance(kind, other)).enumerate().min_by(|a, b| a.1.total_cmp(&b.1));
        members[nearest.map_or(0, |(index, _)| index)].extend(accounts);
    }
    let mut distances: Vec<_> = common
        .iter()
        .enumerate()
        .flat_map(|(index, a)| common[index + 1..].iter().map(move |b| distance(a, b)))
        .collect();
    for step in kodama::linkage(&mut distances, common.len(), kodama::Method::Average)
        .steps()
        .iter()
        .take_while(|step| step.dissimilarity < CUT)
    {
        let merged = [step.cluster1, step.cluster2].map(|cluster| std::mem::take(&mut members[cluster])).concat();
        members.push(merged);
    }
    members.retain(|group| !group.is_empty());
    members.sort_by_key(|group| std::cmp::Reverse(group.len()));
    members
}

/// For each member, how far its latest tenth of calls is from the forecast, in Poisson deviations.
///
/// The forecast is the member's own earlier level times the group's seasonal shape: weekly with two weeks of
/// history, daily with three days, else flat.
pub(crate) fn forecast_errors(members: &[&Series]) -> Vec<f64> {
    let width = members.iter().map(|series| series.width).max().unwrap_or(HOUR).max(1);
    let series: Vec<_> = members.iter().map(|series| series.widened(width)).collect();
    let end = series.iter().map(|series| series.start + series.points.len() as i64).max().unwrap_or(0);
    let length = end - series.iter().map(|series| series.start).min().unwrap_or(end);
    let season = [(336, 168), (72, 24)]
        .into_iter()
        .find(|&(needed, _)| width == HOUR && length >= needed)
        .map_or(1, |(_, season)| season);
    let split = end - (length / 10).clamp(1, 24);
    let calls = |series: &Series, at: i64| {
        usize::try_from(at - series.start)
            .ok()
            .and_then(|index| series.points.get(index))
            .map_or(0.0, |point| f64::from(point.0))
    };
    let level = |series: &Series| {
        (series.start..split).map(|at| calls(series, at)).sum::<f64>() / (split - series.start).max(1) as f64
    };
    let levels: Vec<_> = series.iter().map(level).collect();

    let mut shape = vec![(1.0, 1.0); season as usize];
    for (series, level) in series.iter().zip(&levels) {
        for at in series.start..split {
            let (sum, expected) = &mut shape[at.rem_euclid(season) as usize];
            (*sum, *expected) = (*sum + calls(series, at), *expected + level);
        }
    }
    let error = |(series, level): (&Series, &f64)| {
        let deviation = |at: i64| {
            let (sum, expected) = shape[at.rem_euclid(season) as usize];
            let forecast = level * sum / expected;
            (calls(series, at) - forecast).powi(2) / (forecast + 1.0)
        };
        if *level > 0.0 { ((split..end).map(deviation).sum::<f64>() / (end - split) as f64).sqrt() } else { 0.0 }
    };
    series.iter().zip(&levels).map(error).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::activity::Point;

    #[test]
    fn a_rhythm_that_the_group_shares_is_expected_and_breaking_it_is_not() {
        let busy_at = |hour_today: usize| {
            let points = (0..240)
                .map(|hour| Point(if hour % 24 == if hour < 216 { 2 } else { hour_today } { 500 } else { 5 }, 100, 0));
            Series { width: HOUR, start: 0, points: points.collect() }
        };
        let errors = forecast_errors(&[&busy_at(2), &busy_at(2), &busy_at(14)]);
        assert!(errors[0] < 1.0 && errors[2] > 10.0, "{errors:?}");
    }
}
