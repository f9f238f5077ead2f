//! `nhiguard.v1`: the generated code, and its conversion to and from the engine's event.

use std::net::IpAddr;

use nhiguard_engine::{Event, Signals, Time};

#[allow(clippy::too_many_lines)]
mod generated {
    tonic::include_proto!("nhiguard.v1");
}
pub use generated::*;

/// The descriptor of `Trust`, for reflection.
pub const TRUST_DESCRIPTOR: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/trust.bin"));

/// A source delivers once it has this many events.
pub const FULL_DELIVERY: usize = 512;
/// Far more than any source reads at once.
pub const MAX_MESSAGE: usize = 64 << 20;
/// A source with this in its name is forgotten when its stream ends: a broker keeps its position.
pub const FLEETING: &str = "#";

macro_rules! convert {
    ($($field:ident),*) => {
        impl From<Event<'_>> for AuditEvent {
            fn from(event: Event<'_>) -> Self {
                Self {
                    time: event.time.0,
                    fingerprint: event.fingerprint,
                    address: match event.address {
                        Some(IpAddr::V4(v4)) => v4.octets().into(),
                        Some(IpAddr::V6(v6)) => v6.octets().into(),
                        None => Vec::new(),
                    },
                    code: event.code.into(),
                    signals: event.signals.bits() as u32,
                    $($field: event.$field.to_owned()),*
                }
            }
        }

        impl<'a> From<&'a AuditEvent> for Event<'a> {
            fn from(event: &'a AuditEvent) -> Self {
                let bytes = &event.address[..];
                Self {
                    time: Time(event.time),
                    fingerprint: event.fingerprint,
                    address: <[u8; 4]>::try_from(bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok(),
                    code: event.code as u16,
                    signals: Signals::from_bits_truncate(event.signals.into()),
                    $($field: &event.$field),*
                }
            }
        }
    };
}

convert!(
    user,
    user_uid,
    agent,
    verb,
    group,
    resource,
    subresource,
    namespace,
    name,
    uri,
    credential_id,
    pod_name,
    pod_uid,
    node,
    legacy_secret,
    issued_id,
    impersonated,
    images
);
