//! A producer that connects when it is needed, so that the collector starts while the brokers are down.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use krafka::{
    Compression, Kafka, KrafkaError, Record,
    producer::{Acks, Partitioner, Producer, murmur2},
};
use pipespan_core::config::{ConfigError, Item, Section, Setting};
use tokio::sync::Mutex;

use crate::cluster::Cluster;

/// No message is larger, whatever `max_message_bytes` says.
pub(crate) const LARGEST_MESSAGE: usize = 64 << 20;
/// How much may wait for the brokers, unless one message is larger.
const BUFFER: usize = 16 << 20;

/// How a key picks its partition. Messages with no key take turns.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Hasher {
    Sarama,
    Murmur2,
    IgnoreKeys,
}

impl Hasher {
    pub(crate) fn partition(self, key: &[u8], partitions: usize) -> Option<usize> {
        let fnv_1a = |hash: u32, byte: &u8| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193);
        let hash = match self {
            // Sarama reads the hash as signed, and drops the sign.
            Hasher::Sarama => key.iter().fold(0x811c_9dc5, fnv_1a).cast_signed().unsigned_abs(),
            Hasher::Murmur2 => murmur2(key) & 0x7fff_ffff,
            Hasher::IgnoreKeys => return None,
        };
        Some(hash as usize % partitions)
    }
}

struct Placing(Hasher, AtomicUsize);

impl Partitioner for Placing {
    fn partition(&self, _: &str, key: Option<&[u8]>, partitions: usize) -> i32 {
        let hashed = key.and_then(|key| self.0.partition(key, partitions));
        hashed.unwrap_or_else(|| self.1.fetch_add(1, Relaxed) % partitions) as i32
    }
}

/// The `producer` block.
#[derive(Clone)]
pub(crate) struct Producing {
    pub(crate) max_bytes: usize,
    pub(crate) acks: Acks,
    pub(crate) compression: Compression,
    pub(crate) level: Option<i32>,
    pub(crate) linger: Duration,
    pub(crate) creates_topics: bool,
}

impl Producing {
    pub(crate) fn read(s: &mut Section<'_>) -> Result<Producing, ConfigError> {
        s.ignore(&["flush_max_messages", "max_broker_write_bytes", "max_inflight_requests_per_broker"]);
        let (compression, highest_level) = s.choice(
            "compression",
            &[
                ("none", (Compression::None, 0)),
                ("gzip", (Compression::Gzip, 9)),
                ("snappy", (Compression::Snappy, 0)),
                ("lz4", (Compression::Lz4, 0)),
                ("zstd", (Compression::Zstd, 22)),
            ],
        )?;
        let level = s.nested("compression_params", |s| s.get::<i64>("level"))?;
        let max_bytes: usize = s.or("max_message_bytes", 1_000_000)?;
        if max_bytes < 512 {
            return Err(s.error("max_message_bytes", "must be at least 512"));
        }
        Ok(Producing {
            max_bytes: max_bytes.min(LARGEST_MESSAGE),
            acks: s.or::<RequiredAcks>("required_acks", "all")?.0,
            compression,
            level: level.map(|level| level.min(highest_level)).filter(|level| *level > 0).map(|it| it as i32),
            linger: s.or("linger", "10ms")?,
            creates_topics: s.or("allow_auto_topic_creation", true)?,
        })
    }
}

struct RequiredAcks(Acks);

impl Setting for RequiredAcks {
    fn parse(item: &mut Item<'_>) -> Result<Self, ConfigError> {
        item.one_of(&[("all", Acks::All), ("-1", Acks::All), ("1", Acks::Leader), ("0", Acks::None)])
            .map(RequiredAcks)
    }
}

pub(crate) struct Publisher {
    cluster: Cluster,
    settings: Producing,
    hasher: Hasher,
    patience: Duration,
    connection: Mutex<Option<Arc<(Kafka, Producer)>>>,
}

impl Publisher {
    /// A message that is not acknowledged within `patience` fails, and is not sent later.
    pub(crate) fn new(
        cluster: Cluster,
        settings: Producing,
        hasher: Hasher,
        patience: Duration,
    ) -> Publisher {
        Publisher { cluster, settings, hasher, patience, connection: Mutex::default() }
    }

    async fn connection(&self) -> krafka::Result<Arc<(Kafka, Producer)>> {
        let (mut slot, settings) = (self.connection.lock().await, &self.settings);
        if let Some(connection) = &*slot {
            return Ok(connection.clone());
        }
        let kafka = self.cluster.connect(self.patience, settings.creates_topics).await?;
        let producer = kafka
            .producer()
            .acks(settings.acks)
            .idempotent(settings.acks == Acks::All)
            .compression(settings.compression)
            .compression_level(settings.level)
            .partitioner(Placing(self.hasher, AtomicUsize::new(0)))
            .linger(settings.linger)
            .batch_size(settings.max_bytes.min(16 << 10))
            .buffer_memory(settings.max_bytes.max(BUFFER))
            .max_block(self.patience)
            .delivery_timeout(self.patience + settings.linger)
            .metrics_push(false)
            .build()
            .await?;
        Ok(slot.insert(Arc::new((kafka, producer))).clone())
    }

    /// Connects, and learns of new partitions. The client alone does so only after an error, so that two
    /// collectors would go on placing one key differently.
    pub(crate) async fn refresh(&self) -> krafka::Result<()> {
        self.topics().await.map(drop)
    }

    /// The topics that the brokers have now.
    pub(crate) async fn topics(&self) -> krafka::Result<Vec<String>> {
        self.connection().await?.0.admin().list_topics(Default::default()).await
    }

    /// Sends the records in order, and gives the brokers' answer to each.
    pub(crate) async fn publish(&self, records: Vec<Record>) -> krafka::Result<Vec<krafka::Result<()>>> {
        let connection = self.connection().await?;
        let sending = async {
            let (mut receipts, mut answers) = (Vec::new(), Vec::new());
            for record in records {
                receipts.push(connection.1.enqueue(record).await?);
            }
            for receipt in receipts {
                answers.push(receipt.await.map(drop));
            }
            Ok(answers)
        };
        let answers: krafka::Result<Vec<krafka::Result<()>>> = sending.await;
        // A producer that met a fatal error refuses every later record with it, before sending.
        if answers.as_ref().is_err_and(|error: &KrafkaError| !error.is_retriable()) {
            self.connection.lock().await.take_if(|current| Arc::ptr_eq(current, &connection));
        }
        answers
    }
}
