//! Fits models on a thread of its own, so that scoring does not wait for them.

use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};
use std::time::Instant;

use nhiguard_engine::layers::Fit;

use crate::state::Shared;

/// The thread rests this many times as long as it works, so that a new installation's backlog leaves the CPU to
/// scoring. A model that is needed sooner is fitted then, with the same result.
const REST: u32 = 4;

pub(crate) fn spawn(shared: Arc<Shared>, fits: mpsc::Receiver<(String, Fit)>) {
    _ = std::thread::Builder::new().name("train".to_owned()).spawn(move || {
        let due = fits.iter().inspect(|_| _ = shared.fits_pending.fetch_sub(1, Ordering::Relaxed));
        for (user, fit) in due.filter(|(_, fit)| !fit.is_abandoned()) {
            let started = Instant::now();
            fit.models();
            let worked = started.elapsed();
            shared.lock().fitted.push((user, fit));
            std::thread::sleep(worked * REST);
        }
    });
}
