//! Exporters `otlp_grpc` and `otlp_http`.

use std::collections::BTreeMap;

use pipespan_core::{
    Context, Next, Signal, StartError,
    component::{Batching, ExporterConfig},
    config::{ConfigError, FromConfig, Section},
};
use pipespan_delivery::Delivery;
use pipespan_net::{
    Compression,
    client::{ClientConfig, Url},
};
use pipespan_otlp::{Destination, Protocol};

pub(crate) struct OtlpGrpc {
    destination: Destination,
    delivery: Delivery,
}

impl FromConfig for OtlpGrpc {
    fn read(s: &mut Section<'_>) -> Result<Self, ConfigError> {
        Ok(OtlpGrpc { destination: Destination::grpc(s)?, delivery: Delivery::read(s, "5s")? })
    }
}

impl ExporterConfig for OtlpGrpc {
    fn build(
        &self,
        context: &mut Context<'_>,
        signal: Signal,
        batching: Option<Batching>,
    ) -> Result<Next, StartError> {
        self.delivery.wrap(context, signal, batching, self.destination.connect(context, signal)?)
    }
}

pub(crate) struct OtlpHttp {
    destinations: BTreeMap<Signal, Destination>,
    delivery: Delivery,
}

impl FromConfig for OtlpHttp {
    fn read(s: &mut Section<'_>) -> Result<Self, ConfigError> {
        if s.has("profiles_endpoint") {
            s.require::<Url>("profiles_endpoint")?;
            s.warn("profiles_endpoint", "ignored: pipespan takes no profiles");
        }
        let base: Option<Url> = s.get("endpoint")?;
        let client = ClientConfig::http(s)?;
        let protocol =
            s.choice("encoding", &[("proto", Protocol::HttpProtobuf), ("json", Protocol::HttpJson)])?;
        let compression = s.choice("compression", Compression::HTTP)?;
        let level =
            s.get_with("compression_params", |item| item.section(|params| params.get::<i64>("level")))?;
        let level = level.flatten().filter(|level| *level > 0).map(|level| level.min(22) as i32);
        let mut destinations = BTreeMap::new();
        for &signal in Signal::ALL {
            let joined = base.as_ref().map(|base| base.join(&format!("/v1/{signal}"))).transpose();
            let joined = joined.map_err(|problem| s.error("endpoint", problem))?;
            if joined
                .as_ref()
                .is_some_and(|url| url.to_string().ends_with(&format!("/v1/{signal}/v1/{signal}")))
            {
                s.warn(
                    "endpoint",
                    format!("/v1/{signal} is appended to this; a whole URL goes in `{signal}_endpoint`"),
                );
            }
            if let Some(url) = s.get(&format!("{signal}_endpoint"))?.or(joined) {
                let mut destination = Destination::new(url, protocol, client.clone());
                (destination.compression, destination.level) = (compression, level);
                destinations.insert(signal, destination);
            }
        }
        if destinations.is_empty() {
            s.require::<Url>("endpoint")?;
        }
        Ok(OtlpHttp { destinations, delivery: Delivery::read(s, "30s")? })
    }
}

impl ExporterConfig for OtlpHttp {
    fn takes(&self, signal: Signal) -> Result<(), String> {
        let missing = || format!("it has neither `endpoint` nor `{signal}_endpoint`");
        self.destinations.get(&signal).map(drop).ok_or_else(missing)
    }

    fn build(
        &self,
        context: &mut Context<'_>,
        signal: Signal,
        batching: Option<Batching>,
    ) -> Result<Next, StartError> {
        self.takes(signal).map_err(StartError::new)?;
        self.delivery.wrap(context, signal, batching, self.destinations[&signal].connect(context, signal)?)
    }
}
