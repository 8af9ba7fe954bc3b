//! The OTel Arrow receiver and exporter.
#![cfg(feature = "arrow")]

/// Adds this crate's components.
pub fn register(_registry: &mut pipespan_core::Registry) {}
