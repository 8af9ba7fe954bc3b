//! Making topics on a [`Broker`], and seeing what is in them.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::time::Duration;

use krafka::{ConsumerRecord, Kafka, Record, admin::NewTopic, consumer::AutoOffsetReset};
use pipespan_harness::PATIENCE;

use crate::kafka::{Broker, Listener};

impl Broker {
    /// Tries until it works: a topic that was just made is not yet known everywhere.
    fn with_client<T>(&self, work: impl AsyncFn(Kafka) -> krafka::Result<T>) -> T {
        let began = std::time::Instant::now();
        let attempt = async || work(Kafka::builder(self.address(Listener::Plain)).connect().await?).await;
        loop {
            match self.runtime.block_on(attempt()) {
                Ok(result) => return result,
                Err(error) => assert!(began.elapsed() < PATIENCE, "{error}"),
            }
            std::thread::sleep(Duration::from_millis(200));
        }
    }

    /// Makes a topic with this many partitions and replicas, and these settings.
    pub fn create(&self, topic: &str, (partitions, replicas): (i32, i16), settings: &[(&str, &str)]) {
        self.with_client(async |kafka| {
            let new = NewTopic::new(topic, partitions, replicas)?;
            let new = settings.iter().fold(new, |new, (key, value)| new.with_config(*key, *value));
            kafka.admin().create_topics([new], Default::default()).await?.remove(topic).unwrap()
        });
        self.messages(topic);
    }

    /// Raises a topic's number of partitions.
    pub fn grow(&self, topic: &str, partitions: i32) {
        self.with_client(async |kafka| {
            kafka
                .admin()
                .create_partitions([(topic, partitions)], Default::default())
                .await?
                .remove(topic)
                .unwrap()
        });
    }

    /// Appends a message to a topic's first partition.
    pub fn write(&self, topic: &str, value: impl AsRef<[u8]>) {
        self.with_client(async |kafka| {
            let record = Record::new(topic, value.as_ref().to_vec()).partition(0);
            kafka.producer().build().await?.send(record).await.map(drop)
        });
    }

    /// Every message in a topic.
    pub fn messages(&self, topic: &str) -> Vec<ConsumerRecord> {
        self.with_client(async |kafka| {
            let reader =
                kafka.consumer_without_group().auto_offset_reset(AutoOffsetReset::Earliest).build().await?;
            let ends = reader.offsets_for_times_for_topic(topic, -1).await?;
            reader.assign(topic, ends.keys().copied().collect()).await?;
            let (count, mut all) = (ends.into_values().sum::<krafka::Result<i64>>()?, Vec::new());
            let reading = async {
                while all.len() < count as usize {
                    all.extend(reader.poll(Duration::from_millis(100)).await?);
                }
                Ok(all)
            };
            tokio::time::timeout(PATIENCE, reading).await.expect("the topic's messages")
        })
    }

    /// The sum of a group's committed offsets.
    pub fn committed(&self, group: &str) -> i64 {
        self.with_client(async |kafka| {
            let offsets = kafka.admin().list_consumer_group_offsets(group, Default::default()).await?;
            offsets.into_values().map(|it| Ok(it?.offset.unwrap_or(0))).sum()
        })
    }

    /// A partition's first segment, as the broker stores it.
    pub fn segment(&self, topic: &str, partition: i32) -> std::path::PathBuf {
        self.path(&format!("data/{topic}-{partition}/{:020}.log", 0))
    }
}
