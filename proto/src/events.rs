//! The engine's events, to and from their form on the wire.

use std::net::{IpAddr, Ipv6Addr};

use nhiguard_engine::{Event, Signals, Time};

use crate::{Events, Numbers};

impl Events {
    pub fn push(&mut self, event: &Event<'_>) {
        let address = event.address.map_or(0, |address| match address {
            IpAddr::V4(v4) => v4.to_ipv6_mapped().to_bits(),
            IpAddr::V6(v6) => v6.to_bits(),
        });
        self.numbers.push(Numbers {
            time: event.time.0,
            fingerprint: event.fingerprint,
            address_high: (address >> 64) as u64,
            address_low: address as u64,
            code: event.code.into(),
            signals: event.signals.bits() as u32,
        });
        for text in event.texts() {
            self.text.push_str(text);
            self.lengths.push(text.len() as u32);
        }
    }

    /// None if the lengths do not fit the text.
    pub fn unpack(&self) -> Option<Vec<Event<'_>>> {
        let (mut rest, each) = (self.text.as_str(), self.lengths.len().checked_div(self.numbers.len()).unwrap_or(0));
        let mut events = Vec::with_capacity(self.numbers.len());
        for (index, numbers) in self.numbers.iter().enumerate() {
            let mut texts = [""; Event::TEXTS];
            for (field, &length) in self.lengths[index * each..][..each].iter().enumerate() {
                let text;
                (text, rest) = rest.split_at_checked(length as usize)?;
                texts.get_mut(field).into_iter().for_each(|slot| *slot = text);
            }
            let address = u128::from(numbers.address_high) << 64 | u128::from(numbers.address_low);
            events.push(Event {
                time: Time(numbers.time),
                fingerprint: numbers.fingerprint,
                address: (address != 0).then(|| Ipv6Addr::from_bits(address).to_canonical()),
                code: numbers.code as u16,
                signals: Signals::from_bits_truncate(numbers.signals.into()),
                ..Event::with_texts(texts)
            });
        }
        rest.is_empty().then_some(events)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_cross_unchanged_and_lengths_that_do_not_fit_are_refused() {
        let sent = ["10.0.0.1", "fd00::1", ""].map(|address| Event {
            address: address.parse().ok(),
            user: "é",
            images: "app:1",
            code: 200,
            ..Event::default()
        });
        let mut events = Events::default();
        sent.iter().for_each(|event| events.push(event));
        assert_eq!(events.unpack(), Some(sent.into()));
        for wrong in [0, 1, 1000] {
            events.lengths[0] = wrong;
            assert_eq!(events.unpack(), None);
        }
    }
}
