//! A real etcd, kube-apiserver and kube-controller-manager on loopback, with nhiguard running against them.
//!
//! Except on a real [`node`], no container runs. [`kubelet`] gives each pod an address in 127.0.0.0/8, and a [`Caller`] calls from it with the
//! pod's token, so the audit log is what a real cluster would write.

mod browser;
mod caller;
mod cluster;
mod guard;
mod kubelet;
mod load;
mod node;
mod process;
mod webhooks;
mod workload;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use browser::Browser;
pub use caller::{Caller, Traffic};
pub use cluster::Cluster;
pub use guard::{Guard, helm, nhiguard, sum_of};
pub use process::{Process, built, free_port, run, tool};
pub use workload::{NAMESPACE, Replica};

/// Long enough for a busy machine. No test passes or fails by how fast something is.
const PATIENCE: Duration = Duration::from_secs(90);

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// Asks until there is an answer. An error counts as "not yet", and the last one is reported.
pub async fn until<T>(what: &str, mut ask: impl AsyncFnMut() -> anyhow::Result<Option<T>>) -> anyhow::Result<T> {
    let started = Instant::now();
    loop {
        match ask().await {
            Ok(Some(answer)) => return Ok(answer),
            Ok(None) if started.elapsed() > PATIENCE => anyhow::bail!("gave up waiting for {what}"),
            Err(error) if started.elapsed() > PATIENCE || error.is::<process::Exited>() => {
                return Err(error.context(format!("gave up waiting for {what}")));
            }
            _ => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}
