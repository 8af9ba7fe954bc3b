//! Checking an export request without building its structs. What passes, prost decodes.

use std::sync::LazyLock;

use bytes::Bytes;
use regex::bytes::Regex;

use super::{
    DecodeError, MAX_DECODED_BYTES, MAX_DEPTH, Raw,
    pair::Pair,
    put_message,
    schema::{Field, Kind, Message, Shape},
};
use crate::Signal;

/// Returns the request, with its text repaired if need be, and the number of items in it.
pub(crate) fn check(signal: Signal, bytes: Bytes) -> Result<(Bytes, usize), DecodeError> {
    let request = Message::request(signal);
    let mut tally = Tally::default();
    tally.message(request, &bytes, 0)?;
    if !tally.broken_text {
        return Ok((bytes, tally.items));
    }
    let mut repaired = Vec::with_capacity(bytes.len() + 64);
    repair(request, &bytes, &mut repaired);
    Ok((repaired.into(), tally.items))
}

#[derive(Default)]
struct Tally {
    items: usize,
    decoded_bytes: usize,
    broken_text: bool,
}

impl Tally {
    fn message(&mut self, message: &Message, whole: &[u8], depth: usize) -> Result<(), DecodeError> {
        if depth > MAX_DEPTH {
            return Err(DecodeError::too_deep());
        }
        self.items += usize::from(message.is_item);
        let (mut rest, mut misplaced, mut has_list) = (whole, None, false);
        while !rest.is_empty() {
            let before = &whole[..whole.len() - rest.len()];
            let (tag, raw) =
                Raw::field(&mut rest).ok_or_else(|| DecodeError::new("malformed or cut-off protobuf"))?;
            let Some(field) = message.field(tag) else { continue };
            if let Kind::Misplaced(problem) = field.kind {
                misplaced = Some((field.name, problem));
                continue;
            }
            has_list |= field.shape == Shape::Many;
            self.field(field, raw, depth)
                .map_err(|error| error.within(field.name, index_after(before, field)))?;
        }
        match misplaced {
            Some((name, problem)) if !has_list => Err(DecodeError::new(problem).within(name, None)),
            _ => Ok(()),
        }
    }

    #[inline(always)]
    fn field(&mut self, field: &Field, raw: Raw<'_>, depth: usize) -> Result<(), DecodeError> {
        let many = field.shape == Shape::Many;
        match (field.kind, raw) {
            (Kind::Nested(message), Raw::Bytes(bytes)) => {
                self.grow(if many { message.size } else { 0 })?;
                let is_usual = message.is_pair()
                    && depth + 2 <= MAX_DEPTH
                    && Pair::read(bytes).is_some_and(|pair| pair.is_ascii(bytes));
                if is_usual { Ok(()) } else { self.message(message, bytes, depth + 1) }
            }
            (Kind::Text, Raw::Bytes(bytes)) => {
                self.broken_text |= !bytes.is_ascii() && str::from_utf8(bytes).is_err();
                self.grow(if many { size_of::<String>() } else { 0 })
            }
            (Kind::Id(length), Raw::Bytes(id)) if !id.is_empty() && id.len() != length => {
                Err(DecodeError::new(format_args!("an id of {} bytes, where {length} are needed", id.len())))
            }
            (kind, raw) if kind.wire_type() == raw.wire_type() => Ok(()),
            (kind, Raw::Bytes(mut packed)) if many => {
                while !packed.is_empty() {
                    Raw::value(kind.wire_type(), &mut packed)
                        .ok_or_else(|| DecodeError::new("a cut-off list"))?;
                    self.grow(size_of::<u64>())?;
                }
                Ok(())
            }
            _ => Err(DecodeError::new("the wrong protobuf wire type; is this the right signal's endpoint?")),
        }
    }

    /// Two bytes on the wire can be a 264-byte struct, so the body's size alone bounds nothing.
    #[inline(always)]
    fn grow(&mut self, bytes: usize) -> Result<(), DecodeError> {
        self.decoded_bytes += bytes;
        if self.decoded_bytes <= MAX_DECODED_BYTES { Ok(()) } else { Err(too_large()) }
    }
}

#[cold]
fn too_large() -> DecodeError {
    let limit = MAX_DECODED_BYTES >> 20;
    DecodeError::too_large(format_args!("the request is too large: over {limit} MiB once decoded"))
}

/// The index that the next entry of a list has, after the fields in `before`.
#[cold]
fn index_after(mut before: &[u8], field: &Field) -> Option<usize> {
    let earlier = std::iter::from_fn(|| Raw::field(&mut before)).filter(|(tag, _)| *tag == field.tag);
    (field.shape == Shape::Many).then(|| earlier.count())
}

/// What is left of an emoji that was cut in JavaScript or Java: one broken character, not three.
static HALF_SURROGATE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\xED[\xA0-\xBF][\x80-\xBF]").expect("a valid pattern"));

fn repair(message: &Message, mut input: &[u8], out: &mut Vec<u8>) {
    while let Some((tag, raw)) = Raw::field(&mut input) {
        match (message.field(tag).map(|field| field.kind), raw) {
            (Some(Kind::Nested(inner)), Raw::Bytes(bytes)) => {
                put_message(tag, out, |out| repair(inner, bytes, out))
            }
            (Some(Kind::Text), Raw::Bytes(text)) => {
                let text = HALF_SURROGATE.replace_all(text, "\u{fffd}".as_bytes());
                Raw::Bytes(String::from_utf8_lossy(&text).as_bytes()).put(tag, out)
            }
            _ => raw.put(tag, out),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        Batch,
        testing::{named_spans, span_names},
    };

    /// A request whose only span has these bytes.
    fn request(span: &[u8]) -> Vec<u8> {
        let mut out = Vec::new();
        put_message(1, &mut out, |out| put_message(2, out, |out| Raw::Bytes(span).put(2, out)));
        out
    }

    fn refusal(bytes: Vec<u8>) -> DecodeError {
        Batch::from_protobuf(Signal::Traces, bytes).unwrap_err()
    }

    #[test]
    fn invalid_utf8_is_replaced_and_the_rest_kept() {
        let mut bytes = named_spans(&["fine"]).protobuf().to_vec();
        bytes.extend(request(b"\x2a\x03a\xffb"));
        assert_eq!(span_names(Batch::from_protobuf(Signal::Traces, bytes).unwrap()), ["fine", "a\u{fffd}b"]);
    }

    #[test]
    fn a_wrong_id_length_names_the_field() {
        let bytes = [request(b""), request(b"\x12\x03abc")].concat();
        assert_eq!(
            refusal(bytes).to_string(),
            "resourceSpans[1].scopeSpans[0].spans[0].spanId: an id of 3 bytes, where 8 are needed"
        );
    }

    #[test]
    fn spans_only_in_the_pre_1_0_field_are_refused() {
        let mut bytes = Vec::new();
        put_message(1, &mut bytes, |out| Raw::Bytes(b"\x12\x00").put(1000, out));
        assert!(refusal(bytes).to_string().contains("instrumentationLibrarySpans"));
    }

    #[test]
    fn deep_nesting_is_refused() {
        let mut value = Vec::new();
        for _ in 0..2000 {
            let inner = std::mem::take(&mut value);
            put_message(5, &mut value, |out| Raw::Bytes(&inner).put(1, out));
        }
        let mut span = Vec::new();
        put_message(9, &mut span, |out| Raw::Bytes(&value).put(2, out));
        assert!(refusal(request(&span)).to_string().ends_with("the limit is 80 messages"));
    }

    #[test]
    fn a_small_body_of_millions_of_empty_spans_is_refused() {
        let mut bytes = Vec::new();
        put_message(1, &mut bytes, |out| Raw::Bytes(&b"\x12\x00".repeat(2_000_000)).put(2, out));
        assert!(refusal(bytes).is_too_large());
    }
}
