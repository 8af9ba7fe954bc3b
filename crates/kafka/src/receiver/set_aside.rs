//! Messages that will never pass. They are copied to a topic beside their own: they may not be masked, so they
//! stay in Kafka and off this machine.

use std::{fmt::Display, time::Duration};

use krafka::{Compression, ConsumerRecord, KrafkaError, Record, producer::Acks};
use parking_lot::Mutex;
use pipespan_core::{Context, counters::Counter};
use tokio::time::{Instant, sleep, timeout};

use super::Settings;
use crate::publisher::{Hasher, LARGEST_MESSAGE, Producing, Publisher};

const PATIENCE: Duration = Duration::from_secs(10);
/// After the topic was found missing no copy is tried for this long, so that waiting for it cannot stall a partition.
const REST: Duration = Duration::from_secs(60);

pub(super) struct SetAside {
    receiver: String,
    suffix: Option<String>,
    publisher: Publisher,
    found_missing: Mutex<Option<Instant>>,
    copied: Counter,
    left: Counter,
}

impl SetAside {
    pub(super) fn new(context: &Context<'_>, settings: &Settings) -> SetAside {
        let producing = Producing {
            max_bytes: LARGEST_MESSAGE,
            acks: Acks::All,
            // The original may have fitted only because it was compressed.
            compression: Compression::Zstd,
            level: None,
            linger: Duration::ZERO,
            creates_topics: true,
        };
        let [copied, left] = ["true", "false"].map(|copied| {
            context.counter(
                "pipespan_kafka_set_aside_messages",
                &[("receiver", context.id()), ("copied", copied)],
            )
        });
        SetAside {
            receiver: context.id().into(),
            suffix: settings.set_aside_suffix.clone(),
            publisher: Publisher::new(settings.cluster.clone(), producing, Hasher::Sarama, PATIENCE),
            found_missing: Mutex::default(),
            copied,
            left,
        }
    }

    /// `reason` is logged. `detail` goes only into the copy.
    pub(super) async fn put(&self, message: &ConsumerRecord, reason: &str, detail: &(impl Display + Sync)) {
        let ConsumerRecord { topic, partition, offset, .. } = message;
        match self.copy(message, detail.to_string()).await {
            Ok(copy_in) => {
                self.copied.add(1);
                let (receiver, topic) = (&self.receiver, &**topic);
                tracing::error!(
                    receiver,
                    topic,
                    partition,
                    offset,
                    reason,
                    copy_in,
                    "A message was set aside"
                );
            }
            Err(problem) => self.leave(topic, *partition, *offset, &format!("{reason}; no copy: {problem}")),
        }
    }

    /// Notes a message of which there is no copy.
    pub(super) fn leave(&self, topic: &str, partition: i32, offset: i64, reason: &str) {
        self.left.add(1);
        tracing::error!(
            receiver = self.receiver,
            topic,
            partition,
            offset,
            reason,
            "A message was passed over; it stays at this offset for as long as its topic keeps it"
        );
    }

    /// Tries for as long as the brokers' trouble may pass.
    async fn copy(&self, message: &ConsumerRecord, detail: String) -> Result<String, String> {
        let topic =
            format!("{}{}", message.topic, self.suffix.as_ref().ok_or("`set_aside_suffix` is empty")?);

        let mut record = Record::new(&topic, message.value.clone().unwrap_or_default());
        (record.key, record.headers) = (message.key.clone(), message.headers.clone());
        let record = record
            .header("pipespan.partition", message.partition.to_string())
            .header("pipespan.offset", message.offset.to_string())
            .header("pipespan.reason", detail);
        while self.found_missing.lock().is_none_or(|at| at.elapsed() > REST) {
            let sending = async {
                self.publisher
                    .publish(vec![record.clone()])
                    .await?
                    .into_iter()
                    .collect::<krafka::Result<()>>()
            };
            let sent = timeout(PATIENCE.mul_f64(0.9), sending).await;
            let error = match sent.unwrap_or_else(|_| Err(KrafkaError::timeout("the copy"))) {
                Ok(()) => return Ok(topic),
                Err(error) => error,
            };
            match self.publisher.topics().await {
                Ok(topics) if !topics.contains(&topic) => *self.found_missing.lock() = Some(Instant::now()),
                Ok(_) if !error.is_retriable() && !matches!(error, KrafkaError::DeliveryTimeout { .. }) => {
                    return Err(format!("{topic}: {error}"));
                }
                _ => {
                    tracing::warn!(receiver = self.receiver, topic, %error, "Cannot set a message aside; will retry");
                    sleep(Duration::from_secs(1)).await;
                }
            }
        }
        Err(format!("there is no topic {topic} that we may write to"))
    }
}
