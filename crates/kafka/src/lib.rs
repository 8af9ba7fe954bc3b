//! The Kafka receiver and exporter.
//!
//! Depend on the `pipespan` crate, with its feature `kafka`.
#![cfg(feature = "kafka")]

mod cluster;
mod encoding;
mod exporter;
mod publisher;
mod receiver;
mod tls;

/// Adds this crate's components.
pub fn register(registry: &mut pipespan_core::Registry) {
    registry.receiver::<receiver::KafkaReceiver>("kafka");
    registry.exporter::<exporter::KafkaExporter>("kafka");
}

#[cfg(test)]
mod tests;
