//! OTLP's protobuf form, handled from a table of its messages instead of through structs.

mod check;
mod pair;
pub mod schema;
pub(crate) mod spans;

use std::fmt;

pub(crate) use check::check;
use prost::encoding::{decode_varint, encode_varint, encoded_len_varint};

/// How deep messages may nest. It allows 24 levels of maps in an attribute.
pub const MAX_DEPTH: usize = 80;

/// How much memory the structs of one request may take, strings aside.
pub const MAX_DECODED_BYTES: usize = 256 << 20;

/// Why a payload is not OTLP. It names the field and never quotes the data.
#[derive(Clone, Debug, thiserror::Error)]
pub struct DecodeError {
    /// Innermost first.
    path: Vec<String>,
    problem: String,
    too_large: bool,
}

impl DecodeError {
    /// An error about the payload as a whole, until [`DecodeError::within`] narrows it.
    pub fn new(problem: impl ToString) -> DecodeError {
        DecodeError { path: Vec::new(), problem: problem.to_string(), too_large: false }
    }

    /// The payload is well formed, but over a size limit.
    pub fn too_large(problem: impl ToString) -> DecodeError {
        DecodeError { too_large: true, ..DecodeError::new(problem) }
    }

    /// The payload nests more than [`MAX_DEPTH`] messages.
    pub fn too_deep() -> DecodeError {
        DecodeError::new(format_args!("nested too deeply: the limit is {MAX_DEPTH} messages"))
    }

    /// Puts an enclosing field, with its index if it is a list, in front of the path.
    pub fn within(mut self, field: &str, index: Option<usize>) -> DecodeError {
        self.path.push(index.map_or_else(|| field.into(), |index| format!("{field}[{index}]")));
        self
    }

    /// Whether a smaller payload would do.
    pub fn is_too_large(&self) -> bool {
        self.too_large
    }
}

impl fmt::Display for DecodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown: Vec<&str> = self.path.iter().rev().take(10).map(String::as_str).collect();
        match self.path.len() {
            0 => f.write_str(&self.problem),
            1..=10 => write!(f, "{}: {}", shown.join("."), self.problem),
            _ => write!(f, "{}...: {}", shown.join("."), self.problem),
        }
    }
}

/// A field's value as the wire has it.
#[derive(Clone, Copy, Debug)]
pub enum Raw<'a> {
    /// Wire type 0.
    Varint(u64),
    /// Wire type 1.
    Fixed64(u64),
    /// Wire type 2.
    Bytes(&'a [u8]),
    /// Wire type 5.
    Fixed32(u32),
}

impl<'a> Raw<'a> {
    /// Takes the next field off `input`: its number and value. `None` if the input is malformed.
    #[inline(always)]
    pub fn field(input: &mut &'a [u8]) -> Option<(u32, Raw<'a>)> {
        let key = u32::try_from(varint(input)?).ok().filter(|key| *key >= 8)?;
        Some((key >> 3, Raw::value(key as u8 & 7, input)?))
    }

    /// Takes one value of this wire type off `input`.
    #[inline(always)]
    pub fn value(wire_type: u8, input: &mut &'a [u8]) -> Option<Raw<'a>> {
        Some(match wire_type {
            0 => Raw::Varint(varint(input)?),
            1 => Raw::Fixed64(u64::from_le_bytes(input.split_off(..8)?.try_into().ok()?)),
            2 => {
                let length = usize::try_from(varint(input)?).ok()?;
                Raw::Bytes(input.split_off(..length)?)
            }
            5 => Raw::Fixed32(u32::from_le_bytes(input.split_off(..4)?.try_into().ok()?)),
            _ => return None,
        })
    }

    /// The wire type's number.
    #[inline(always)]
    pub fn wire_type(self) -> u8 {
        match self {
            Raw::Varint(_) => 0,
            Raw::Fixed64(_) => 1,
            Raw::Bytes(_) => 2,
            Raw::Fixed32(_) => 5,
        }
    }

    /// Appends this value as field `tag`.
    #[inline(always)]
    pub fn put(self, tag: u32, out: &mut Vec<u8>) {
        put_varint(u64::from(tag << 3) | u64::from(self.wire_type()), out);
        match self {
            Raw::Varint(number) => put_varint(number, out),
            Raw::Fixed64(number) => out.extend_from_slice(&number.to_le_bytes()),
            Raw::Fixed32(number) => out.extend_from_slice(&number.to_le_bytes()),
            Raw::Bytes(bytes) => {
                put_varint(bytes.len() as u64, out);
                out.extend_from_slice(bytes);
            }
        }
    }
}

/// Appends a message as field `tag`, whose content `fill` appends.
#[inline(always)]
pub fn put_message<T>(tag: u32, out: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    Raw::Bytes(&[]).put(tag, out);
    let start = out.len();
    let result = fill(out);
    let length = out.len() - start;
    if length < 0x80 {
        out[start - 1] = length as u8;
    } else {
        widen_length(start, out);
    }
    result
}

/// Moves the content that begins at `start`, for whose length one byte was left, to make room for more.
fn widen_length(start: usize, out: &mut Vec<u8>) {
    let end = out.len();
    let more = encoded_len_varint((end - start) as u64) - 1;
    out.resize(end + more, 0);
    out.copy_within(start..end, start + more);
    encode_varint((end - start) as u64, &mut &mut out[start - 1..]);
}

#[inline(always)]
fn varint(input: &mut &[u8]) -> Option<u64> {
    match input.split_first()? {
        (&byte @ ..0x80, rest) => {
            *input = rest;
            Some(byte.into())
        }
        // By value, so that the caller's slice can stay in registers.
        _ => long_varint(input).map(|(number, rest)| {
            *input = rest;
            number
        }),
    }
}

#[inline(never)]
fn long_varint(mut input: &[u8]) -> Option<(u64, &[u8])> {
    Some((decode_varint(&mut input).ok()?, input))
}

#[inline(always)]
fn put_varint(number: u64, out: &mut Vec<u8>) {
    if number < 0x80 { out.push(number as u8) } else { encode_varint(number, out) }
}
