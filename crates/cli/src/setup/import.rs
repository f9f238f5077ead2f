//! `nhiguard import`: warms a running install from old logs.

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use k8s_openapi::api::authentication::v1::{TokenRequest, TokenRequestSpec};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::Api;
use nhiguard_audit::Logs;
use nhiguard_engine::names::OPERATOR_ACCOUNT;
use nhiguard_engine::text::{count, span};
use nhiguard_proto::import_client::ImportClient;
use nhiguard_proto::{Events, FULL_DELIVERY, LearnResponse};
use nhiguard_runtime::auth::AUDIENCE;
use tokio::sync::mpsc;

use crate::cluster::{Installation, Operator};
use crate::logs::offline;
use crate::output;

/// The shortest that an API server grants. It is checked only as the import begins.
const TOKEN_SECONDS: i64 = 600;

#[derive(clap::Args)]
#[command(
    after_help = "Give the logs of all the API servers at once: time that has been imported is not imported again."
)]
pub struct Args {
    /// Audit logs or folders of them, in any form that `scan` reads, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    operator: Operator,
}

pub async fn run(Args { paths, operator }: Args) -> anyhow::Result<()> {
    let (logs, (sender, mut receiver)) = (Logs::find(&paths)?, mpsc::channel(4));
    let mut request = tonic::Request::new(futures::stream::poll_fn(move |context| receiver.poll_recv(context)));
    request.metadata_mut().insert("authorization", format!("Bearer {}", token(&operator.installation).await?).parse()?);
    let mut client = ImportClient::new(operator.channel().await?);
    // An open stream keeps the operator waiting, so that what goes wrong here is told before what follows from it.
    let _open = sender.clone();
    let reading = async { tokio::task::spawn_blocking(move || send(&logs, &paths, &sender)).await? };
    let learning =
        async { client.learn(request).await.map_err(|status| anyhow!("cannot import: {}", status.message())) };
    let ((), learned) = tokio::try_join!(reading, learning)?;
    Ok(output::print(&summary(learned.into_inner()))?)
}

async fn token(installation: &Installation) -> anyhow::Result<String> {
    let namespace = &installation.nhiguard_namespace;
    let spec = TokenRequestSpec {
        audiences: vec![AUDIENCE.to_owned()],
        expiration_seconds: Some(TOKEN_SECONDS),
        ..TokenRequestSpec::default()
    };
    let minted = Api::<ServiceAccount>::namespaced(installation.connection.client().await?, namespace)
        .create_token_request(OPERATOR_ACCOUNT, &Default::default(), &TokenRequest { spec, ..TokenRequest::default() })
        .await
        .with_context(|| {
            format!("an import changes what is usual, so it needs a token of {namespace}/{OPERATOR_ACCOUNT}")
        })?;
    Ok(minted.status.context("no token was issued")?.token)
}

/// Ends with the empty message that has the operator keep what it learned, unless a file cannot be read.
fn send(logs: &Logs, paths: &[PathBuf], sender: &mpsc::Sender<Events>) -> anyhow::Result<()> {
    let (bar, mut batch) = (offline::progress_bar(logs.size())?, Events::default());
    let files = logs.read(|event, bytes| {
        if batch.numbers.len() == FULL_DELIVERY {
            _ = sender.blocking_send(std::mem::take(&mut batch));
            bar.set_position(bytes);
        }
        batch.push(event);
    });
    bar.finish_and_clear();
    offline::account_for(files?, paths)?;
    [batch, Events::default()].into_iter().for_each(|last| _ = sender.blocking_send(last));
    Ok(())
}

fn summary(LearnResponse { events, passed_over, identities, suspects, gained }: LearnResponse) -> String {
    let mut lines = vec![match events {
        0 => "Nothing new was learned.".to_owned(),
        _ => {
            let (events, users) = (count(events, "event"), count(identities, "user"));
            format!("Learned from {events} of {users}. The observed time grew by {}.", span(gained))
        }
    }];
    if passed_over > 0 {
        let events = count(passed_over, "event");
        lines.push(format!(
            "Passed over {events} from time that is already covered, or that the live log has yet to reach."
        ));
    }
    if suspects > 0 {
        let accounts = count(suspects, "account");
        lines.push(format!("Left out what would have been blocked, in {accounts}: `nhiguard scan` shows it."));
    }
    lines.join("\n")
}
