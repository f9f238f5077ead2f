//! Lists the objects that an investigation needs from the API server, several collections at once.

use anyhow::Context;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::ListParams;
use kube::core::Selector;
use nhiguard_audit::objects::{Objects, TOKEN_SECRET};
use nhiguard_runtime::{chain, refusal};

const AT_ONCE: usize = 8;
const PAGE: u32 = 5000;
const RBAC: [&str; 4] = ["roles", "clusterroles", "rolebindings", "clusterrolebindings"];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind<'a> {
    Accounts,
    Rbac,
    TokenSecrets,
    /// Of one namespace or with none of all, with the pods that the budgets keep from eviction.
    AccountsAndBudgets(Option<&'a str>),
}

impl Kind<'_> {
    fn paths(self) -> Vec<String> {
        match self {
            Self::Accounts => vec!["/api/v1/serviceaccounts".to_owned()],
            Self::Rbac => RBAC.map(|plural| format!("/apis/rbac.authorization.k8s.io/v1/{plural}")).into(),
            Self::TokenSecrets => Vec::new(),
            Self::AccountsAndBudgets(namespace) => {
                let place = namespace.map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
                vec![format!("/api/v1{place}/serviceaccounts"), format!("/apis/policy/v1{place}/poddisruptionbudgets")]
            }
        }
    }
}

pub async fn objects(client: &kube::Client, kinds: &[Kind<'_>]) -> anyhow::Result<Objects> {
    let whole = kinds.iter().flat_map(|kind| kind.paths()).map(|path| (path, ListParams::default()));
    let mut objects = list_all(client, whole.collect()).await?;
    let kept = objects.strict_budgets().map(|(namespace, selector)| {
        let params = ListParams::default().labels_from(&Selector::try_from(selector.clone())?);
        anyhow::Ok((format!("/api/v1/namespaces/{namespace}/pods"), params))
    });
    objects.append(list_all(client, kept.collect::<Result<_, _>>()?).await?);
    if !kinds.contains(&Kind::TokenSecrets) {
        return Ok(objects);
    }
    // Metadata only: no token reaches this machine.
    let params = ListParams::default().fields(&format!("type={TOKEN_SECRET}"));
    match Api::<Secret>::all(client.clone()).list_metadata(&params).await {
        Ok(secrets) => objects.token_secrets.extend(secrets.into_iter().map(|secret| secret.metadata)),
        Err(error) if refusal(&error) == Some(403) => {
            eprintln!("warning: legacy token Secrets are left out: {}", chain(&error))
        }
        Err(error) => return Err(error.into()),
    }
    Ok(objects)
}

async fn list_all(client: &kube::Client, collections: Vec<(String, ListParams)>) -> anyhow::Result<Objects> {
    let lists = futures::stream::iter(collections).map(|(path, params)| list(client, path, params)).buffered(AT_ONCE);
    let mut all = Objects::default();
    lists.try_collect::<Vec<_>>().await?.into_iter().for_each(|objects| all.append(objects));
    Ok(all)
}

async fn list(client: &kube::Client, path: String, params: ListParams) -> anyhow::Result<Objects> {
    #[derive(serde::Deserialize)]
    struct Page {
        metadata: kube::core::ListMeta,
    }
    let (mut objects, mut params) = (Objects::default(), params.limit(PAGE));
    loop {
        let request = kube::core::Request::new(&path).list(&params)?;
        let page = client.request_text(request).await.with_context(|| format!("cannot list {path}"))?;
        objects.add_text(&page).map_err(anyhow::Error::msg)?;
        params.continue_token = serde_json::from_str::<Page>(&page)?.metadata.continue_.filter(|it| !it.is_empty());
        if params.continue_token.is_none() {
            return Ok(objects);
        }
    }
}
