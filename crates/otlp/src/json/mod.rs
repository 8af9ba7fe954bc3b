//! OTLP/JSON. It reads every form that senders use, and writes the strict one.
//!
//! Both directions go by way of protobuf bytes and follow the table in `pipespan_core::wire::schema`, so JSON
//! gets the same checks and limits as protobuf, and data that no processor looks at never becomes structs.

mod read;
mod scalar;
mod tokens;
mod write;

use pipespan_core::{
    Batch, Signal,
    wire::{DecodeError, schema::Message},
};

/// Reads an export request.
pub fn decode(signal: Signal, json: &[u8]) -> Result<Batch, DecodeError> {
    Batch::from_protobuf(signal, read::to_protobuf(Message::request(signal), without_bom(json))?)
}

/// Writes an export request, on one line.
pub fn encode(mut batch: Batch) -> String {
    // A sender's own bytes may repeat or interleave fields. Those of the structs do not.
    batch.data_mut();
    let bytes = batch.protobuf();
    let mut out = Vec::with_capacity(bytes.len() * 3);
    write::message(Message::request(batch.signal()), &bytes, &mut out);
    String::from_utf8(out).expect("JSON is written as UTF-8")
}

/// JSON text without the byte-order mark that Windows tools put before it.
pub fn without_bom(json: &[u8]) -> &[u8] {
    json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json)
}
