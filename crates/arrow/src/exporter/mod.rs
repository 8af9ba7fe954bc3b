//! Exporter `otelarrow`: traces over Arrow streams, and all else as OTLP/gRPC.

mod sender;
mod stream;

use std::{num::NonZero, time::Duration};

use pipespan_core::{
    Context, Next, Signal, StartError,
    component::{Batching, ExporterConfig},
    config::{ConfigError, FromConfig, Section},
};
use pipespan_delivery::Delivery;
use pipespan_net::Compression;
use pipespan_otlp::Destination;
use sender::ArrowSender;

pub(crate) struct OtelArrow {
    destination: Destination,
    delivery: Delivery,
    /// `None` where Arrow is disabled.
    arrow: Option<Settings>,
}

#[derive(Clone, Copy)]
struct Settings {
    may_downgrade: bool,
    streams: usize,
    lifetime: Duration,
    compresses_columns: bool,
    zstd_level: u16,
}

impl FromConfig for OtelArrow {
    fn read(s: &mut Section<'_>) -> Result<Self, ConfigError> {
        let mut destination = Destination::grpc(s)?;
        if !s.has("compression") {
            destination.compression = s.choice("compression", &[("zstd", Compression::Zstd)])?;
        }
        s.unsupported(&["metadata_keys"])?;
        s.ignore(&["metadata_cardinality_limit"]);
        Ok(OtelArrow {
            destination,
            arrow: s.nested("arrow", Settings::read)?,
            delivery: Delivery::read(s, "5s")?,
        })
    }
}

impl Settings {
    fn read(s: &mut Section<'_>) -> Result<Option<Settings>, ConfigError> {
        let half_the_cores = std::thread::available_parallelism().map_or(1, |cores| (cores.get() / 2).max(1));
        s.ignore(&["prioritizer"]);
        let settings = Settings {
            may_downgrade: !s.or::<bool>("disable_downgrade", false)?,
            streams: s.or::<NonZero<u16>>("num_streams", half_the_cores as i64)?.get().into(),
            lifetime: s.or("max_stream_lifetime", "30s")?,
            compresses_columns: s
                .choice("payload_compression", &[("zstd", true), ("none", false), ("", false)])?,
            zstd_level: s.nested("zstd", |s| {
                s.ignore(&["window_size_mib", "concurrency"]);
                let level = s.or("level", 5)?;
                if (1..=10).contains(&level) {
                    Ok(level)
                } else {
                    Err(s.error("level", "must be from 1 to 10"))
                }
            })?,
        };
        if settings.lifetime < Duration::from_secs(1) {
            return Err(s.error("max_stream_lifetime", "must be at least 1s"));
        }
        Ok((!s.or::<bool>("disabled", false)?).then_some(settings))
    }
}

impl ExporterConfig for OtelArrow {
    fn build(
        &self,
        context: &mut Context<'_>,
        signal: Signal,
        batching: Option<Batching>,
    ) -> Result<Next, StartError> {
        // As in Go. A batch's tables cost much the same however few its spans are.
        let mut by_default = Batching::default();
        (by_default.timeout, by_default.min, by_default.max) = (Duration::from_secs(1), 1000, 1500);
        let batching = batching.or(Some(by_default));
        match self.arrow.filter(|_| signal == Signal::Traces) {
            None => self.delivery.wrap(context, signal, batching, self.destination.connect(context, signal)?),
            Some(settings) => {
                let sender = ArrowSender::new(context, &self.destination, settings)?;
                self.delivery.wrap(context, signal, batching, sender)
            }
        }
    }
}
