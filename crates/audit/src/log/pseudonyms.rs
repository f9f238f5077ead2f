//! Keyed pseudonyms for people's names.

use nhiguard_engine::{Event, Signals};
use ring::hmac;

/// Without a key, it changes nothing.
#[derive(Clone, Default)]
pub struct Pseudonyms(Option<hmac::Key>);

impl Pseudonyms {
    pub fn new(key: &str) -> Self {
        Self(Some(hmac::Key::new(hmac::HMAC_SHA256, key.trim().as_bytes())))
    }

    fn of(&self, user: &str) -> Option<String> {
        let key = self.0.as_ref().filter(|_| !user.is_empty() && !user.starts_with("system:"))?;
        Some(format!("person-{}", hex::encode(&hmac::sign(key, user.as_bytes()).as_ref()[..8])))
    }

    /// Calls `visit` with the event as it may be kept.
    pub fn apply(&self, event: &Event<'_>, visit: impl FnOnce(&Event<'_>)) {
        match (self.of(event.user).filter(|_| !event.signals.contains(Signals::MACHINE)), self.of(event.impersonated)) {
            (None, None) => visit(event),
            (user, other) => {
                // An identity provider's id for a person is often their address again.
                let user_uid = if user.is_some() { "" } else { event.user_uid };
                visit(&Event {
                    user: user.as_deref().unwrap_or(event.user),
                    impersonated: other.as_deref().unwrap_or(event.impersonated),
                    user_uid,
                    ..*event
                });
            }
        }
    }
}
