//! The application in the test pods: it reads its ConfigMap five times a second, and prints each HTTP status.

use std::fs::read_to_string;
use std::time::Duration;

use nhiguard_tests::Caller;

const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    tokio::select! {
        stopped = nhiguard_runtime::terminated() => Ok(stopped?),
        // With an argument it only holds a pod's namespaces open.
        failed = work(), if std::env::args().len() == 1 => failed,
    }
}

async fn work() -> anyhow::Result<()> {
    let server = format!("{}:{}", std::env::var("KUBERNETES_SERVICE_HOST")?, std::env::var("KUBERNETES_SERVICE_PORT")?)
        .parse()?;
    let (ca, token) = (read_to_string(format!("{ACCOUNT}/ca.crt"))?, read_to_string(format!("{ACCOUNT}/token"))?);
    let caller = Caller::of_server(server, &ca, [0, 0, 0, 0].into(), token)?;
    loop {
        println!("{}", caller.work().await.unwrap_or(0));
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}
