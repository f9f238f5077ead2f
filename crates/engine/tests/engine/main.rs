//! The engine through its public interface, on small made-up clusters.

mod behaviour;
mod credentials;
mod enforcement;
mod layers;
mod rules;
mod world;
