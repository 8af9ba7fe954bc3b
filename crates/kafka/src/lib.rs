//! The Kafka receiver and exporter.
#![cfg(feature = "kafka")]

/// Adds this crate's components.
pub fn register(_registry: &mut pipespan_core::Registry) {}
