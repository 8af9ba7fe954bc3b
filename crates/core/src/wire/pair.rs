//! The short path for attributes of the usual form, which are most of a request's bytes.

use super::{Raw, put_message};
use crate::proto::{AnyValue, KeyValue, Value};

/// An encoded `KeyValue` of a key and then one scalar, each under 128 bytes. Its text is not checked yet.
pub(super) struct Pair<'a> {
    key: &'a [u8],
    /// The scalar's field in `AnyValue`.
    tag: u32,
    value: Raw<'a>,
}

impl<'a> Pair<'a> {
    /// `None` for any other form, valid or not.
    #[inline(always)]
    pub(super) fn read(bytes: &'a [u8]) -> Option<Pair<'a>> {
        let [0x0a, length @ ..0x80, rest @ ..] = bytes else { return None };
        let (key, [0x12, length @ ..0x80, any @ ..]) = rest.split_at_checked(usize::from(*length))? else {
            return None;
        };
        let mut unread = any;
        let (tag, value) = Raw::field(&mut unread)?;
        let is_scalar =
            matches!((tag, value), (1, Raw::Bytes(_)) | (2 | 3, Raw::Varint(_)) | (4, Raw::Fixed64(_)));
        (is_scalar && unread.is_empty() && any.len() == usize::from(*length)).then_some(Pair {
            key,
            tag,
            value,
        })
    }

    /// `bytes` is what it was read from. The framing of a text is ASCII too, so one pass does.
    #[inline(always)]
    pub(super) fn is_ascii(&self, bytes: &[u8]) -> bool {
        if self.tag == 1 { bytes.is_ascii() } else { self.key.is_ascii() }
    }

    /// `None` if its text is not UTF-8.
    #[inline(always)]
    pub(super) fn decode(&self) -> Option<KeyValue> {
        let value = match self.value {
            Raw::Bytes(text) => Value::StringValue(str::from_utf8(text).ok()?.into()),
            Raw::Varint(number) if self.tag == 2 => Value::BoolValue(number != 0),
            Raw::Varint(number) => Value::IntValue(number as i64),
            Raw::Fixed64(bits) => Value::DoubleValue(f64::from_bits(bits)),
            Raw::Fixed32(_) => return None,
        };
        let key = str::from_utf8(self.key).ok()?.into();
        Some(KeyValue { key, value: Some(AnyValue { value: Some(value) }), key_strindex: 0 })
    }
}

/// Appends an attribute as field `tag`, in the bytes that prost would write.
#[inline]
pub(super) fn put(tag: u32, pair: &KeyValue, out: &mut Vec<u8>) {
    let (inner, value) =
        match crate::attributes::value_of(pair).filter(|_| !pair.key.is_empty() && pair.key_strindex == 0) {
            Some(Value::StringValue(text)) => (1, Raw::Bytes(text.as_bytes())),
            Some(Value::BoolValue(yes)) => (2, Raw::Varint((*yes).into())),
            Some(Value::IntValue(number)) => (3, Raw::Varint(*number as u64)),
            Some(Value::DoubleValue(number)) => (4, Raw::Fixed64(number.to_bits())),
            _ => return prost::encoding::message::encode(tag, pair, out),
        };
    put_message(tag, out, |out| {
        Raw::Bytes(pair.key.as_bytes()).put(1, out);
        put_message(2, out, |out| value.put(inner, out));
    });
}
