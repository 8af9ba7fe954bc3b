//! A table of attributes, to the protobuf fields of the messages that they belong to.

use std::collections::HashMap;

use otel_arrow_dfe_pdata::{
    arrow::datatypes::Float64Type,
    otlp::{
        ProtoBuffer,
        attributes::{AttributeValueType as Type, cbor::proto_encode_cbor_bytes},
    },
    schema::consts::{self, metadata::encodings::QUASI_DELTA},
};
use prost::encoding::{self, WireType};

use super::{Fault, Room, columns::Table};

/// A list or map takes some 30 times its size while it is read.
const MAX_NESTED_BYTES: usize = 4 << 20;

/// Protobuf fields, by the id of the message that they belong to.
pub(super) type Children = HashMap<u32, Vec<u8>>;

/// Appends a field of text, bytes or a message.
pub(super) fn put(out: &mut Vec<u8>, tag: u32, content: &[u8]) {
    encoding::encode_key(tag, WireType::LengthDelimited, out);
    encoding::encode_varint(content.len() as u64, out);
    out.extend_from_slice(content);
}

/// The attributes as field number `tag` of their parents.
pub(super) fn by_parent(table: Table<'_>, tag: u32, room: &mut Room) -> Result<Children, Fault> {
    let (keys, types) = (table.texts(consts::ATTRIBUTE_KEY)?, table.ints(consts::ATTRIBUTE_TYPE)?);
    let (texts, bytes) = (table.texts(consts::ATTRIBUTE_STR)?, table.texts(consts::ATTRIBUTE_BYTES)?);
    let (ints, bools) = (table.ints(consts::ATTRIBUTE_INT)?, table.ints(consts::ATTRIBUTE_BOOL)?);
    let doubles = table.numbers::<Float64Type>(consts::ATTRIBUTE_DOUBLE)?;
    let nested = table.texts(consts::ATTRIBUTE_SER)?;
    let type_at = |row| u8::try_from(types.at(row)).ok().and_then(|it| Type::try_from(it).ok());

    // Taken before anything is compared or copied, since a dictionary can repeat a long value in every row.
    for row in 0..table.rows {
        room.take(
            [&keys, &texts, &bytes, &nested].map(|column| column.at(row).len()).iter().sum::<usize>() + 24,
        )?;
    }

    // A parent's id is a difference while key and value stay the same. The Rust library, which alone names this
    // encoding, and Go disagree on what is the same.
    let is_rust = table.encoding(consts::PARENT_ID) == QUASI_DELTA;
    let has_same_value = |a, b| match type_at(a) {
        Some(Type::Str) => is_same(texts.get(a), texts.get(b), is_rust),
        Some(Type::Bytes) => is_same(bytes.get(a), bytes.get(b), is_rust),
        Some(Type::Int) => is_same(ints.get(a), ints.get(b), is_rust),
        Some(Type::Bool) => is_same(bools.get(a), bools.get(b), is_rust),
        Some(Type::Double) if is_rust => {
            is_same(doubles.get(a).map(f64::to_bits), doubles.get(b).map(f64::to_bits), true)
        }
        Some(Type::Double) => doubles.at(a) == doubles.at(b),
        _ => false,
    };
    let parents = table.ids(consts::PARENT_ID, |row| {
        types.at(row) == types.at(row - 1) && keys.at(row) == keys.at(row - 1) && has_same_value(row, row - 1)
    })?;

    let (mut children, mut pair, mut value) = (Children::new(), Vec::new(), Vec::new());
    for (row, parent) in parents.into_iter().enumerate() {
        value.clear();
        match type_at(row).ok_or(Fault::Malformed("an attribute has an unknown type"))? {
            Type::Empty => {}
            Type::Str => put(&mut value, 1, texts.at(row)),
            Type::Bool => encoding::bool::encode(2, &(bools.at(row) != 0), &mut value),
            Type::Int => encoding::int64::encode(3, &ints.at(row), &mut value),
            Type::Double => encoding::double::encode(4, &doubles.at(row), &mut value),
            Type::Bytes => put(&mut value, 7, bytes.at(row)),
            Type::Map | Type::Slice => {
                value = from_cbor(nested.at(row))?;
                room.take(value.len().saturating_sub(nested.at(row).len()))?;
            }
        }
        pair.clear();
        put(&mut pair, 1, keys.at(row));
        put(&mut pair, 2, &value);
        put(children.entry(parent.unwrap_or(0)).or_default(), tag, &pair);
    }
    Ok(children)
}

fn is_same<T: PartialEq + Default>(a: Option<T>, b: Option<T>, nulls_differ: bool) -> bool {
    if nulls_differ { a.is_some() && a == b } else { a.unwrap_or_default() == b.unwrap_or_default() }
}

fn from_cbor(cbor: &[u8]) -> Result<Vec<u8>, Fault> {
    if cbor.len() > MAX_NESTED_BYTES {
        return Err(Fault::TooLarge("a list or map in an attribute may have 4 MiB"));
    }
    let mut value = ProtoBuffer::default();
    proto_encode_cbor_bytes(cbor, &mut value).map_err(|_| Fault::Malformed("a list or map is not CBOR"))?;
    Ok(value.into_inner())
}
