//! `nhiguard.v1`: the generated code, and its conversion to and from the engine's event.

mod events;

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
/// How a fault begins if what arrives is not an audit log.
pub const NOTHING_PARSED: &str = "nothing parsed";
/// A source with this in its name is forgotten when its stream ends: a broker keeps its position.
pub const FLEETING: &str = "#";
