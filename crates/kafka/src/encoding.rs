//! A message's value: one export request.

use bytes::Bytes;
use pipespan_core::{
    Batch, Signal,
    config::{ConfigError, Section},
    wire::DecodeError,
};
use pipespan_otlp::json;

#[derive(Clone, Copy)]
pub(crate) enum Encoding {
    Protobuf,
    Json,
}

impl Encoding {
    pub(crate) fn read(s: &mut Section<'_>) -> Result<Encoding, ConfigError> {
        match &s.or::<String>("encoding", "otlp_proto")?.to_lowercase()[..] {
            "otlp_proto" => Ok(Encoding::Protobuf),
            "otlp_json" => Ok(Encoding::Json),
            _ => {
                Err(s.error("encoding", "pipespan lacks this encoding; it has `otlp_proto` and `otlp_json`"))
            }
        }
    }

    pub(crate) fn encode(self, batch: &mut Batch) -> Bytes {
        match self {
            Encoding::Protobuf => batch.protobuf(),
            Encoding::Json => json::encode(batch.clone()).into(),
        }
    }

    pub(crate) fn decode(self, signal: Signal, value: Bytes) -> Result<Batch, DecodeError> {
        match self {
            Encoding::Protobuf => Batch::from_protobuf(signal, value),
            Encoding::Json => json::decode(signal, &value),
        }
    }
}
