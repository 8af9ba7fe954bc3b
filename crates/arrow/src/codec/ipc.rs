//! Arrow IPC messages to tables. Every size that they claim is checked first, since a failed allocation aborts.

use std::{collections::HashMap, sync::Arc};

use flatbuffers::VerifierOptions;
use otel_arrow_dfe_pdata::{
    arrow::{
        array::{ArrayRef, RecordBatch},
        buffer::Buffer,
        datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef},
        ipc::{self, convert::fb_to_schema, reader},
    },
    proto::opentelemetry::arrow::v1::{ArrowPayload, ArrowPayloadType},
};

use super::{Fault, Room};

pub(super) type Tables = HashMap<ArrowPayloadType, RecordBatch>;

const OF_TRACES: [ArrowPayloadType; 8] = {
    use ArrowPayloadType::*;
    [ResourceAttrs, ScopeAttrs, Spans, SpanAttrs, SpanEvents, SpanLinks, SpanEventAttrs, SpanLinkAttrs]
};
/// A schema, a dictionary for each column and a table need fewer. Each addition to a dictionary copies it.
const MAX_MESSAGES: usize = 64;
const MAX_SCHEMA_ID_BYTES: usize = 4096;
/// Parts of a flatbuffer can be shared, so a small one can describe a huge schema.
const HEADER_LIMITS: VerifierOptions = VerifierOptions {
    max_depth: 8,
    max_tables: 512,
    max_apparent_size: 64 << 10,
    ignore_missing_null_terminator: false,
};
/// What a row takes while it is read. Some rows have no bytes in any buffer.
const ROW_BYTES: u64 = 64;
const CUT_OFF: Fault = Fault::Malformed("a length points outside the message");

/// One IPC stream for each kind of table.
#[derive(Default)]
pub(super) struct Reader(HashMap<ArrowPayloadType, Stream>);

#[derive(Default)]
struct Stream {
    schema_id: String,
    schema: Option<SchemaRef>,
    dictionaries: HashMap<i64, ArrayRef>,
    /// What each dictionary keeps alive.
    sizes: HashMap<i64, usize>,
}

impl Reader {
    pub(super) fn read(&mut self, payloads: Vec<ArrowPayload>, room: &mut Room) -> Result<Tables, Fault> {
        let mut tables = Tables::new();
        for payload in payloads {
            let kind = payload.r#type();
            if !OF_TRACES.contains(&kind) || tables.contains_key(&kind) {
                return Err(Fault::Malformed("a table is repeated, or is not one of traces"));
            } else if payload.schema_id.len() > MAX_SCHEMA_ID_BYTES {
                return Err(Fault::Malformed("a schema's id is too long"));
            }
            let stream = self.0.entry(kind).or_default();
            if stream.schema_id != payload.schema_id {
                *stream = Stream { schema_id: payload.schema_id, ..Stream::default() };
            }
            tables.insert(kind, stream.read(&payload.record, room)?);
        }
        Ok(tables)
    }

    pub(super) fn retained(&self) -> usize {
        self.0.values().flat_map(|stream| stream.sizes.values()).sum()
    }
}

impl Stream {
    fn read(&mut self, mut rest: &[u8], room: &mut Room) -> Result<RecordBatch, Fault> {
        for _ in 0..MAX_MESSAGES {
            rest = rest.strip_prefix(&[0xff; 4]).unwrap_or(rest);
            let (length, after) = rest.split_first_chunk().ok_or(CUT_OFF)?;
            let (header, after) =
                after.split_at_checked(u32::from_le_bytes(*length) as usize).ok_or(CUT_OFF)?;
            let message = ipc::root_as_message_with_opts(&HEADER_LIMITS, header)
                .map_err(|_| Fault::Malformed("not an IPC message"))?;
            let (body, after) = after.split_at_checked(message.bodyLength() as usize).ok_or(CUT_OFF)?;
            rest = after;
            if let Some(schema) = message.header_as_schema() {
                self.schema = Some(Arc::new(Schema::new(checked(fb_to_schema(schema).fields())?)));
                continue;
            }
            let schema = self.schema.clone().ok_or(Fault::Malformed("a table came before its schema"))?;
            let dictionary = message.header_as_dictionary_batch();
            let table = dictionary.map_or(message.header_as_record_batch(), |it| it.data());
            let table = table.ok_or(Fault::Malformed("an IPC message holds no table"))?;
            let bytes = reserve(table, body, room)?;
            // A copy, so that a dictionary does not keep the rest of the message alive.
            let (body, version) = (Buffer::from(body), message.version());
            let Some(dictionary) = dictionary else {
                let table =
                    reader::read_record_batch(&body, table, schema, &self.dictionaries, None, &version)?;
                // Only an end-of-stream mark may follow. A second table would be acknowledged unread.
                let is_last = rest.iter().all(|byte| matches!(byte, 0 | 0xff));
                return if is_last {
                    Ok(table)
                } else {
                    Err(Fault::Malformed("a payload has more than one table"))
                };
            };
            reader::read_dictionary(&body, dictionary, &schema, &mut self.dictionaries, &version)?;
            let size = self.sizes.entry(dictionary.id()).or_default();
            *size = bytes + if dictionary.isDelta() { *size } else { 0 };
        }
        Err(Fault::Malformed("a payload has too many IPC messages"))
    }
}

/// Takes room for a table, and returns the bytes of its buffers.
fn reserve(table: ipc::RecordBatch<'_>, body: &[u8], room: &mut Room) -> Result<usize, Fault> {
    // The library holds only zstd to the length that a buffer claims. Go's exporter uses nothing else.
    if table.compression().is_some_and(|it| it.codec() != ipc::CompressionType::ZSTD) {
        return Err(Fault::Malformed("columns may be compressed only with zstd"));
    }
    let lengths = table.nodes().into_iter().flatten().map(|node| node.length()).chain([table.length()]);
    room.take(lengths.map(|rows| rows as u64).max().unwrap_or(0).saturating_mul(ROW_BYTES))?;
    let before = room.left;
    room.take(body.len())?;
    for buffer in table.buffers().into_iter().flatten() {
        let bytes = body.get(buffer.offset() as usize..).and_then(|it| it.get(..buffer.length() as usize));
        let bytes = bytes.ok_or(CUT_OFF)?;
        // A compressed buffer begins with its full length, or with -1 if it was left as it is.
        match bytes
            .first_chunk()
            .map(|claim| i64::from_le_bytes(*claim))
            .filter(|_| table.compression().is_some())
        {
            None | Some(-1) => room.take(bytes.len())?,
            Some(claim) => room.take(claim)?,
        }
    }
    Ok(before - room.left)
}

/// The columns, if traces use their types. All may be null, since Go writes nulls where its schema allows none.
fn checked(fields: &Fields) -> Result<Fields, Fault> {
    use DataType::*;
    let is_flat = |kind: &DataType| {
        kind.is_integer()
            || matches!(
                kind,
                Float64 | Boolean | Utf8 | Binary | FixedSizeBinary(8 | 16) | Timestamp(..) | Duration(_)
            )
    };
    let field = |field: &FieldRef| {
        let kind = match field.data_type() {
            Struct(fields) => Struct(checked(fields)?),
            kind @ Dictionary(_, values) if is_flat(values) => kind.clone(),
            kind if is_flat(kind) => kind.clone(),
            _ => return Err(Fault::Malformed("a column has a type that traces do not use")),
        };
        Ok(Field::clone(field).with_data_type(kind).with_nullable(true))
    };
    fields.iter().map(field).collect()
}
