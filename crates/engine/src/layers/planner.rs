//! An identity's daily and weekly rhythm, so that what comes round again is expected.

use serde::{Deserialize, Serialize};

use super::calibrate;
use crate::time::{DAY, HOUR, MINUTE, SECOND, Span, Time};

const WEEK: Span = 7 * DAY;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Planner {
    /// For each day of the week, the hours in which the identity has been active.
    hours: [u32; 7],
    first: Option<Time>,
}

fn slot(time: Time) -> (usize, u32) {
    (time.0.div_euclid(DAY).rem_euclid(7) as usize, 1 << (time.0.rem_euclid(DAY) / HOUR))
}

impl Planner {
    pub fn note(&mut self, time: Time) {
        let (day, hour) = slot(time);
        self.hours[day] |= hour;
        self.first.get_or_insert(time);
    }

    fn has_seen_a_week(&self, now: Time) -> bool {
        self.first.is_some_and(|first| now - first > WEEK + HOUR)
    }

    /// Whether it has been active at this hour of the week, or at this hour on two other days.
    fn expects(&self, time: Time) -> bool {
        let (day, hour) = slot(time);
        self.hours[day] & hour != 0 || self.hours.iter().filter(|&&hours| hours & hour != 0).count() >= 2
    }

    pub fn ratio(&self, time: Time) -> f32 {
        if self.has_seen_a_week(time) && !self.expects(time) { calibrate(0.05) } else { 0.0 }
    }

    /// Whether this may be the first run of a nightly or weekly task: on the quarter hour, before a week is out.
    pub fn may_be_scheduled(&self, time: Time) -> bool {
        !self.has_seen_a_week(time)
            && self.first.is_some_and(|first| time - first > HOUR)
            && time.0.rem_euclid(15 * MINUTE) < 5 * SECOND
    }
}
