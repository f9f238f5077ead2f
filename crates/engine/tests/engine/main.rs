//! The engine through its public interface, on small made-up clusters.

mod behaviour;
mod causes;
mod credentials;
mod enforcement;
mod guard;
mod import;
mod layers;
mod rules;
mod world;
