//! OTLP bytes to tables, and tables to the messages of a stream.

use std::sync::Arc;

use otel_arrow_dfe_pdata::{
    OtapArrowRecords, Producer,
    arrow::{
        array::{ArrayRef, AsArray, BinaryArray, Float64Array, Int64Array, RecordBatch, StringArray},
        compute::cast,
        datatypes::{DataType, Field, Schema, UInt8Type},
        error::ArrowError,
        ipc::CompressionType,
    },
    encode::{encode_spans_otap_batch, producer::ProducerOptions},
    otlp::attributes::AttributeValueType as Type,
    proto::opentelemetry::{arrow::v1::ArrowPayloadType as Kind, trace::v1::TracesData},
    schema::consts,
};
use prost::Message;

use super::{contained, fit};

/// The most spans in a batch. Spans, scopes and resources have 16-bit ids; events and links have 32.
pub const MAX_SPANS: usize = u16::MAX as usize;

const UNENCODABLE: &str = "spans that the Arrow library cannot encode";

/// A batch of traces that any stream can take.
#[derive(Clone)]
pub struct Tables(OtapArrowRecords);

impl Tables {
    /// The tables of an OTLP export request, or else what it holds that Arrow would change.
    pub fn of(request: &[u8]) -> Result<Tables, &'static str> {
        // The library can read the bytes in place, but not all valid ways of writing them.
        let mut traces = TracesData::decode(request).map_err(|_| UNENCODABLE)?;
        // Groups with no spans would use up ids, and give their attributes to the first group that has some.
        traces.resource_spans.retain_mut(|group| {
            group.scope_spans.retain(|group| !group.spans.is_empty());
            !group.scope_spans.is_empty()
        });
        fit::check(&traces.resource_spans)?;
        let encode = || {
            let mut tables = encode_spans_otap_batch(&traces).ok()?;
            for kind in [
                Kind::ResourceAttrs,
                Kind::ScopeAttrs,
                Kind::SpanAttrs,
                Kind::SpanEventAttrs,
                Kind::SpanLinkAttrs,
            ] {
                if let Some(table) = tables.get(kind) {
                    tables.set(kind, with_value_columns(table).ok()?).ok()?;
                }
            }
            tables.encode_transport_optimized().ok()?;
            Some(Tables(tables))
        };
        contained(encode).flatten().ok_or(UNENCODABLE)
    }
}

/// The library leaves out a column whose values are all zero or empty, and then writes parents' ids whole where
/// Go reads differences. With the column, the two agree.
fn with_value_columns(table: &RecordBatch) -> Result<RecordBatch, ArrowError> {
    let (mut fields, mut columns, rows) =
        (table.schema_ref().fields().to_vec(), table.columns().to_vec(), table.num_rows());
    let types =
        table.column_by_name(consts::ATTRIBUTE_TYPE).map(|it| it.as_primitive::<UInt8Type>().values());
    let dictionary = |plain: ArrayRef| {
        cast(&plain, &DataType::Dictionary(DataType::UInt16.into(), plain.data_type().clone().into()))
    };
    for (kind, name) in [
        (Type::Str, consts::ATTRIBUTE_STR),
        (Type::Int, consts::ATTRIBUTE_INT),
        (Type::Double, consts::ATTRIBUTE_DOUBLE),
        (Type::Bytes, consts::ATTRIBUTE_BYTES),
    ] {
        if table.column_by_name(name).is_none() && types.is_some_and(|types| types.contains(&(kind as u8))) {
            let column = match kind {
                Type::Str => dictionary(Arc::new(StringArray::from(vec![""; rows])))?,
                Type::Int => dictionary(Arc::new(Int64Array::from(vec![0; rows])))?,
                Type::Double => Arc::new(Float64Array::from(vec![0.0; rows])),
                _ => dictionary(Arc::new(BinaryArray::from(vec![&b""[..]; rows])))?,
            };
            fields.push(Field::new(name, column.data_type().clone(), true).into());
            columns.push(column);
        }
    }
    RecordBatch::try_new(Schema::new(fields).into(), columns)
}

/// Writes the messages of one stream. Each depends on those before it, so every one must be sent, in order.
pub struct Encoder(Producer);

impl Encoder {
    /// An encoder that compresses each column with zstd, or does not.
    pub fn new(compresses: bool) -> Encoder {
        let ipc_compression = compresses.then_some(CompressionType::ZSTD);
        Encoder(Producer::new_with_options(ProducerOptions { ipc_compression }))
    }

    /// The next message and its batch id. After `None` the encoder is of no more use.
    pub fn encode(&mut self, tables: &Tables) -> Option<(i64, Vec<u8>)> {
        let mut message = contained(|| self.0.produce_bar(&mut tables.0.clone()))?.ok()?;
        // Go tells the signal by the first table.
        message.arrow_payloads.sort_by_key(|payload| payload.r#type() != Kind::Spans);
        Some((message.batch_id, message.encode_to_vec()))
    }
}
