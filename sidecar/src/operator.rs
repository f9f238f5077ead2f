//! The connection to the operator's `Score` service.

use std::path::PathBuf;
use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Service};
use kube::Api;
use nhiguard_proto::score_client::ScoreClient;
use nhiguard_runtime::objects::{self, CA, CA_KEY, OPERATOR_SERVICE};
use tonic::Request;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("cannot look up the operator and its CA")]
    Ca(#[from] kube::Error),
    #[error("cannot read the token in {}", .0.display())]
    Token(PathBuf, #[source] std::io::Error),
    #[error("cannot reach the operator")]
    Connect(#[from] tonic::transport::Error),
    #[error("the operator answered: {}", .0.message())]
    Refused(Box<tonic::Status>),
    #[error("the operator closed the stream")]
    Closed,
}

impl From<tonic::Status> for Error {
    fn from(status: tonic::Status) -> Self {
        Self::Refused(status.into())
    }
}

pub(crate) struct Operator {
    maps: Api<ConfigMap>,
    services: Api<Service>,
    /// None for the address of its Service, which needs no cluster DNS.
    address: Option<String>,
    server_name: String,
    token_file: PathBuf,
}

impl Operator {
    pub fn new(client: &kube::Client, namespace: &str, address: Option<String>, token_file: PathBuf) -> Self {
        Self {
            maps: Api::namespaced(client.clone(), namespace),
            services: Api::namespaced(client.clone(), namespace),
            address,
            server_name: format!("{OPERATOR_SERVICE}.{namespace}.svc"),
            token_file,
        }
    }

    pub async fn connect(&self) -> Result<ScoreClient<Channel>, Error> {
        let ca = self.maps.get(CA).await?.data.and_then(|mut data| data.remove(CA_KEY)).unwrap_or_default();
        let tls = ClientTlsConfig::new()
            .ca_certificate(Certificate::from_pem(ca))
            .domain_name(&self.server_name)
            .timeout(Duration::from_secs(5));
        let address = match &self.address {
            Some(address) => address.clone(),
            None => objects::address_of(&self.services.get(OPERATOR_SERVICE).await?, "score").unwrap_or_default(),
        };
        let endpoint = Endpoint::from_shared(format!("https://{address}"))?
            .tls_config(tls)?
            .connect_timeout(Duration::from_secs(5))
            .http2_keep_alive_interval(Duration::from_secs(10));
        Ok(ScoreClient::new(endpoint.connect().await?))
    }

    /// A request with our token, read afresh since the kubelet rotates it.
    pub fn request<T>(&self, message: T) -> Result<Request<T>, Error> {
        let header = std::fs::read_to_string(&self.token_file)
            .and_then(|token| format!("Bearer {}", token.trim()).parse().map_err(std::io::Error::other));
        let mut request = Request::new(message);
        request
            .metadata_mut()
            .insert("authorization", header.map_err(|error| Error::Token(self.token_file.clone(), error))?);
        Ok(request)
    }
}
