//! Traces to and from the messages of an OTel Arrow stream.
//!
//! The library makes the tables. It does not read them here: it trusts the sizes that they claim, and it reads
//! Go's ids differently from Go, which moves spans to other resources and attributes to other spans.

mod attributes;
mod columns;
mod encode;
mod fit;
mod ipc;
mod spans;

use std::{
    cell::Cell,
    panic::{self, AssertUnwindSafe},
    sync::Once,
};

pub use encode::{Encoder, MAX_SPANS, Tables};
pub use otel_arrow_dfe_pdata::proto::opentelemetry::arrow::v1::{BatchArrowRecords, BatchStatus};
use otel_arrow_dfe_pdata::{arrow::error::ArrowError, proto::opentelemetry::arrow::v1::ArrowPayloadType};
use pipespan_core::{Batch, Signal, wire::DecodeError};
use prost::Message;

/// Why a message cannot be read, and so neither can the rest of its stream. It quotes no data.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// It breaks the format.
    #[error("malformed Arrow data: {0}")]
    Malformed(&'static str),
    /// It is over the limit that this names.
    #[error("the Arrow batch is too large ({0})")]
    TooLarge(&'static str),
    /// Its spans would not be taken as OTLP either.
    #[error(transparent)]
    Otlp(#[from] DecodeError),
}

// The library's own words may quote the data.
impl From<ArrowError> for Fault {
    fn from(_: ArrowError) -> Fault {
        Fault::Malformed("a table does not match its schema")
    }
}

/// The bytes that are left under a limit.
struct Room {
    left: usize,
    setting: &'static str,
}

impl Room {
    fn take(&mut self, bytes: impl TryInto<usize>) -> Result<(), Fault> {
        let left = bytes.try_into().ok().and_then(|bytes| self.left.checked_sub(bytes));
        self.left = left.ok_or(Fault::TooLarge(self.setting))?;
        Ok(())
    }
}

/// Reads the messages of one stream, in order.
pub struct Decoder {
    tables: ipc::Reader,
    max_table_bytes: usize,
    max_otlp_bytes: usize,
}

impl Decoder {
    /// A decoder whose batches may have this many bytes as tables, dictionaries included, and as OTLP.
    pub fn new(max_table_bytes: usize, max_otlp_bytes: usize) -> Decoder {
        Decoder { tables: ipc::Reader::default(), max_table_bytes, max_otlp_bytes }
    }

    /// A message's batch id and its spans.
    pub fn decode(&mut self, message: &[u8]) -> Result<(i64, Batch), Fault> {
        let read = || {
            let message =
                BatchArrowRecords::decode(message).map_err(|_| Fault::Malformed("not a batch of records"))?;
            let left = self.max_table_bytes.saturating_sub(self.retained());
            let mut room = Room { left, setting: "`arrow.memory_limit_mib`" };
            let tables = self.tables.read(message.arrow_payloads, &mut room)?;
            if !tables.is_empty() && !tables.contains_key(&ArrowPayloadType::Spans) {
                return Err(Fault::Malformed("there is no table of spans"));
            }
            let mut room = Room { left: self.max_otlp_bytes, setting: "`admission.request_limit_mib`" };
            Ok((message.batch_id, Batch::from_protobuf(Signal::Traces, spans::to_otlp(&tables, &mut room)?)?))
        };
        contained(read).unwrap_or(Err(Fault::Malformed("the Arrow library could not read it")))
    }

    /// The bytes of the dictionaries that later messages may use.
    pub fn retained(&self) -> usize {
        self.tables.retained()
    }
}

/// Runs library code that may panic. A panic's text may quote the data, so it is not printed.
fn contained<T>(work: impl FnOnce() -> T) -> Option<T> {
    thread_local! {
        static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
    }
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_INSIDE.get() {
                report(info);
            }
        }));
    });
    IS_INSIDE.set(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    IS_INSIDE.set(false);
    result.ok()
}
