//! Kafka's client settings, and sending one message.

use std::error::Error;
use std::path::Path;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::producer::{FutureProducer, FutureRecord};

/// `defaults`, overridden by a file of librdkafka's `key=value` properties.
pub fn settings(file: &Path, defaults: &[(&str, &str)]) -> Result<ClientConfig, String> {
    let text = nhiguard_audit::input::read_to_string(file)
        .map_err(|error| format!("cannot read {}: {error}", file.display()))?;
    let mut settings = ClientConfig::new();
    // The image has the certificates, but not where OpenSSL was built to look.
    settings.set("ssl.ca.location", "probe");
    defaults.iter().for_each(|&(key, value)| _ = settings.set(key, value));
    for (number, line) in
        (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
    {
        // The line may hold a password, so it is not shown.
        let (key, value) =
            line.split_once('=').ok_or_else(|| format!("line {number} of {} has no =", file.display()))?;
        settings.set(key.trim(), value.trim());
    }
    match settings.get("bootstrap.servers") {
        Some(_) => Ok(settings),
        None => Err(format!("{} does not set bootstrap.servers", file.display())),
    }
}

/// Returns once the brokers have the message.
pub async fn send(file: &Path, topic: &str, key: &str, value: &str) -> Result<(), Box<dyn Error + Send + Sync>> {
    let producer: FutureProducer = settings(file, &[("message.timeout.ms", "8000")])?.create().map_err(refused)?;
    producer.send(FutureRecord::to(topic).key(key).payload(value), Duration::ZERO).await.map_err(|(error, _)| error)?;
    Ok(())
}

/// The library's own text repeats a refused value, which may be a password under a misspelt key.
pub fn refused(error: rdkafka::error::KafkaError) -> String {
    match error {
        rdkafka::error::KafkaError::ClientConfig(_, _, key, _) => {
            format!("the Kafka property {key} is unknown or has a wrong value")
        }
        error => error.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use rdkafka::producer::{BaseProducer, Producer};

    use super::*;

    fn client(properties: &str) -> Result<BaseProducer, String> {
        let file = tempfile::NamedTempFile::new().expect("a file");
        std::fs::write(&file, properties).expect("room");
        settings(file.path(), &[])?.create().map_err(refused)
    }

    #[test]
    fn the_build_has_tls_and_both_kinds_of_sasl() {
        for mechanism in ["PLAIN", "SCRAM-SHA-512"] {
            let broker = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
            let (address, sasl) = (broker.local_addr().unwrap(), "sasl.username=a\nsasl.password=b=c");
            let security = format!("security.protocol=SASL_SSL\nsasl.mechanism={mechanism}\n{sasl}");
            let client = client(&format!("bootstrap.servers={address}\n{security}")).unwrap();
            _ = client.client().fetch_metadata(None, Duration::from_millis(100));
            let mut first = [0];
            broker.accept().unwrap().0.read_exact(&mut first).unwrap();
            assert_eq!(first, [22], "a TLS handshake");
        }
    }

    #[test]
    fn a_misspelt_key_is_named_without_its_value() {
        let error = client("bootstrap.servers=127.0.0.1:0\nsasl.pasword=hunter2").err().unwrap();
        assert!(error.contains("sasl.pasword") && !error.contains("hunter2"), "{error}");
    }
}
