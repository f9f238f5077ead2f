//! Reads a pod afresh when its token is used from a nearby address. A watch may have stalled, and only a report from
//! after the call can tell a restart from a theft.

use std::time::Duration;

use kube::Api;
use nhiguard_audit::pod::SlimPod;
use nhiguard_engine::Doubt;
use nhiguard_engine::facts::{Fact, PodFact};
use nhiguard_runtime::now;

use crate::state::Shared;

const EVERY: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) async fn run(client: kube::Client, shared: &Shared) {
    loop {
        tokio::time::sleep(EVERY).await;
        let doubted = shared.lock().engine.take_doubted_pods(now());
        for Doubt { namespace, name, uid, since } in doubted {
            let (pods, asked) = (Api::<SlimPod>::namespaced(client.clone(), &namespace), now());
            match tokio::time::timeout(TIMEOUT, pods.get_opt(&name)).await {
                Ok(Ok(Some(pod))) => {
                    let fact = Fact::Pod(PodFact { current_at: Some(asked), ..pod.fact() });
                    shared.change(|state| state.engine.learn(fact, now()));
                }
                Ok(Ok(None)) => {}
                Ok(Err(_)) | Err(_) => shared.lock().engine.doubt_pod(&uid, since),
            }
        }
    }
}
