use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use nhiguard_tests::until;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use rdkafka::{ClientConfig, Message, TopicPartitionList};

use super::{calls, counted, start};

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_lost_or_counted_twice_and_findings_reach_a_topic() -> Result<()> {
    let brokers = MockCluster::new(1)?;
    brokers.create_topic("audit", 4, 1)?;
    brokers.create_topic("findings", 1, 1)?;
    let properties = tempfile::NamedTempFile::new()?;
    let timing = "session.timeout.ms=3000\r\nheartbeat.interval.ms=500";
    std::fs::write(
        &properties,
        format!("# The mock\r\nbootstrap.servers = {}\r\n{timing}", brokers.bootstrap_servers()),
    )?;
    let mut settings = ClientConfig::new();
    settings.set("bootstrap.servers", brokers.bootstrap_servers());
    let producer: BaseProducer = settings.create()?;
    let send = |lines: &mut dyn Iterator<Item = String>, partitions: Range<i32>| {
        for (line, partition) in lines.zip(partitions.cycle()) {
            producer
                .send(BaseRecord::<(), _>::to("audit").partition(partition).payload(&line))
                .map_err(|(error, _)| error)?;
        }
        producer.flush(Duration::from_secs(60))
    };
    let observer: BaseConsumer = settings.set("group.id", "nhiguard").create()?;
    let mut partitions = TopicPartitionList::new();
    partitions.add_partition_range("audit", 0, 3);
    let committed = || {
        let offsets = observer.committed_offsets(partitions.clone(), Duration::from_secs(60))?;
        anyhow::Ok(
            offsets.elements().iter().filter_map(|one| one.offset().to_raw()).map(|offset| offset.max(0)).sum::<i64>(),
        )
    };

    let path = properties.path().display();
    let mut guard =
        start(&format!("notifications: [{{name: bus, kind: Kafka, topic: findings, propertiesFile: {path}}}]")).await?;
    let arguments = ["--kafka-topic=audit".to_owned(), format!("--kafka-properties={path}")];
    guard.sidecar.reconfigure(&[], &arguments)?;
    send(&mut calls(0..1000), 0..4)?;
    counted(&guard, 1000).await?;
    until("the commit", async || Ok((committed()? == 1000).then_some(()))).await?;

    // Nothing is committed that the operator has not stored.
    guard.operator.kill();
    send(&mut calls(1000..2000), 0..4)?;
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert_eq!(committed()?, 1000);
    guard.operator.restart()?;
    counted(&guard, 2000).await?;

    // A second sidecar joins while fetches and commits fail, and then the first dies.
    let mut second = guard.add_sidecar("node-2", &guard.path("empty.log"))?;
    second.reconfigure(&[], &arguments)?;
    brokers.request_errors(RDKafkaApiKey::Fetch, &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_THROTTLING_QUOTA_EXCEEDED; 3]);
    brokers.request_errors(RDKafkaApiKey::OffsetCommit, &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_REBALANCE_IN_PROGRESS; 3]);
    send(&mut calls(2000..3000), 0..4)?;
    counted(&guard, 3000).await?;
    guard.sidecar.kill();
    send(&mut calls(3000..4000), 0..4)?;
    until("the last commit", async || Ok((committed()? == 4000).then_some(()))).await?;
    counted(&guard, 4000).await?;

    // All of it comes again, after more events than the operator has fingerprints of.
    second.reconfigure(&["--kafka"], &[])?;
    let before = guard.metric("nhiguard_events_total").await?;
    let others: String = calls(0..110_000).map(|call| call.replace("shop:cart", "shop:other") + "\n").collect();
    std::fs::write(guard.path("empty.log"), others)?;
    until(
        "the others",
        async || Ok((guard.metric("nhiguard_events_total").await? >= before + 110_000.0).then_some(())),
    )
    .await?;
    std::fs::write(&properties, format!("bootstrap.servers={}\ngroup.id=another", brokers.bootstrap_servers()))?;
    second.reconfigure(&[], &arguments)?;
    send(&mut calls(4000..4100), 0..4)?;
    counted(&guard, 4100).await?;

    send(&mut include_str!("../../../../examples/audit.log").lines().map(str::to_owned), 0..1)?;
    let mut findings = TopicPartitionList::new();
    findings.add_partition_offset("findings", 0, rdkafka::Offset::Beginning)?;
    observer.assign(&findings)?;
    until("a finding", async || {
        let message = observer.poll(Duration::from_millis(100)).transpose()?;
        Ok(message
            .filter(|message| String::from_utf8_lossy(message.payload().unwrap_or_default()).contains("127.66.0.6"))
            .map(drop))
    })
    .await
}
