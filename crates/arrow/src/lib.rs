//! The OTel Arrow receiver and exporter.
//!
//! Depend on the `pipespan` crate with its feature `arrow`, which registers them.
#![cfg(feature = "arrow")]

#[doc(hidden)]
pub mod codec;
mod exporter;
mod receiver;

use pipespan_core::{Registry, Signal};

/// Adds this crate's components.
pub fn register(registry: &mut Registry) {
    registry.receiver::<receiver::OtelArrow>("otelarrow");
    registry.exporter::<exporter::OtelArrow>("otelarrow");
}

/// The path of the method that streams a signal.
#[doc(hidden)]
pub fn stream_path(signal: Signal) -> String {
    let name = match signal {
        Signal::Traces => "Traces",
        Signal::Metrics => "Metrics",
        _ => "Logs",
    };
    format!("/opentelemetry.proto.experimental.arrow.v1.Arrow{name}Service/Arrow{name}")
}
