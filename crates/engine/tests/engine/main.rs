//! The engine through its public interface, on small made-up clusters.

mod behaviour;
mod causes;
mod credentials;
mod enforcement;
mod guard;
mod layers;
mod rules;
mod world;
