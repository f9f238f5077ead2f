//! When an account is expected to be active.

use jiff::tz::TimeZone;

use crate::vocabulary::spec::{self, Window};
use crate::vocabulary::time::Time;

/// A [`Window`], ready to test.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Hours {
    days: Vec<spec::Day>,
    start: jiff::civil::Time,
    end: jiff::civil::Time,
    zone: TimeZone,
}

impl Hours {
    pub fn new(window: &Window) -> Result<Self, String> {
        let clock =
            |text: &str| text.parse().map_err(|_| format!("expectedWindows: {text:?} is not a time such as 22:30"));
        let zone = window.time_zone.as_deref().map_or(Ok(TimeZone::UTC), |name| {
            TimeZone::get(name).map_err(|_| format!("expectedWindows: {name:?} is not an IANA time zone"))
        })?;
        Ok(Self { days: window.days.clone(), start: clock(&window.start)?, end: clock(&window.end)?, zone })
    }

    pub fn contain(&self, time: Time) -> bool {
        let local = self.zone.to_datetime(time.timestamp());
        let opens_on = |weekday: jiff::civil::Weekday| {
            self.days.is_empty() || self.days.iter().any(|&day| day as i8 == weekday.to_monday_zero_offset())
        };
        let (opened, open) = (local.time() >= self.start, local.time() < self.end);
        if self.start < self.end {
            opened && open && opens_on(local.weekday())
        } else {
            (opened && opens_on(local.weekday())) || (open && opens_on(local.weekday().previous()))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str) -> Time {
        text.parse::<jiff::Timestamp>().unwrap().into()
    }

    #[test]
    fn a_window_crosses_midnight_in_its_own_zone() {
        let window = Window {
            days: vec![spec::Day::Fri],
            start: "23:00".into(),
            end: "01:00".into(),
            time_zone: Some("Europe/Berlin".into()),
        };
        let hours = Hours::new(&window).unwrap();
        assert!(hours.contain(at("2027-01-01T22:30:00Z")) && hours.contain(at("2027-01-01T23:30:00Z")));
        assert!(!hours.contain(at("2027-01-02T00:30:00Z")) && !hours.contain(at("2027-01-02T22:30:00Z")));
    }
}
