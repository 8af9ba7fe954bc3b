//! JSON strings, numbers and booleans to protobuf values.

use std::fmt;

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use pipespan_core::wire::{
    DecodeError, Raw,
    schema::{Field, Kind},
};
use serde::de::{Error, Visitor};

const LENIENT: GeneralPurposeConfig = GeneralPurposeConfig::new()
    .with_decode_padding_mode(DecodePaddingMode::Indifferent)
    .with_decode_allow_trailing_bits(true);
const STANDARD: GeneralPurpose = GeneralPurpose::new(&alphabet::STANDARD, LENIENT);
const URL_SAFE: GeneralPurpose = GeneralPurpose::new(&alphabet::URL_SAFE, LENIENT);

/// What a field of this type takes, for errors.
pub(super) fn expectation(kind: Kind) -> &'static str {
    match kind {
        Kind::Text => "a string",
        Kind::Bytes => "base64 text",
        Kind::Id(16) => "an id of 32 hex digits",
        Kind::Id(_) => "an id of 16 hex digits",
        Kind::Bool => "true or false",
        Kind::Int32 | Kind::SInt32 => "a 32-bit integer",
        Kind::UInt32 | Kind::Fixed32 => "an unsigned 32-bit integer",
        Kind::Int64 | Kind::SFixed64 => "a 64-bit integer",
        Kind::UInt64 | Kind::Fixed64 => "an unsigned 64-bit integer",
        Kind::Double => "a number",
        Kind::Enum(..) => "the number or name of one of its values",
        Kind::Nested(_) | Kind::Misplaced(_) => "an object",
    }
}

pub(super) struct Scalar<'a> {
    pub(super) field: &'static Field,
    pub(super) out: &'a mut Vec<u8>,
    /// Set where there is more to say than what was expected.
    pub(super) fault: &'a mut Option<DecodeError>,
}

impl Scalar<'_> {
    fn put<E: Error>(self, value: Option<Raw<'_>>) -> Result<(), E> {
        value.ok_or_else(|| E::custom(""))?.put(self.field.tag, self.out);
        Ok(())
    }

    fn integer<E: Error>(self, number: i128) -> Result<(), E> {
        let value = match self.field.kind {
            Kind::Int32 | Kind::Enum(..) => i32::try_from(number).ok().map(|n| Raw::Varint(n as u64)),
            Kind::SInt32 => {
                i32::try_from(number).ok().map(|n| Raw::Varint(((n << 1) ^ (n >> 31)) as u32 as u64))
            }
            Kind::UInt32 => u32::try_from(number).ok().map(|n| Raw::Varint(n.into())),
            Kind::Fixed32 => u32::try_from(number).ok().map(Raw::Fixed32),
            Kind::Int64 => i64::try_from(number).ok().map(|n| Raw::Varint(n as u64)),
            Kind::SFixed64 => i64::try_from(number).ok().map(|n| Raw::Fixed64(n as u64)),
            Kind::UInt64 => u64::try_from(number).ok().map(Raw::Varint),
            Kind::Fixed64 => u64::try_from(number).ok().map(Raw::Fixed64),
            Kind::Double => Some(Raw::Fixed64((number as f64).to_bits())),
            _ => None,
        };
        self.put(value)
    }
}

impl Visitor<'_> for Scalar<'_> {
    type Value = ();

    fn expecting(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ok(())
    }

    fn visit_bool<E: Error>(self, yes: bool) -> Result<(), E> {
        let value = matches!(self.field.kind, Kind::Bool).then_some(Raw::Varint(yes.into()));
        self.put(value)
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<(), E> {
        self.integer(number.into())
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<(), E> {
        self.integer(number.into())
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<(), E> {
        match self.field.kind {
            Kind::Double => self.put(Some(Raw::Fixed64(number.to_bits()))),
            _ if number.fract() != 0.0 => self.put(None),
            _ if number.abs() < 2f64.powi(53) => self.integer(number as i128),
            // A double this large has already lost digits.
            kind => {
                let problem =
                    format!("expected {}, written in full, with no point or exponent", expectation(kind));
                *self.fault = Some(DecodeError::new(problem));
                self.put(None)
            }
        }
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        let named = match self.field.kind {
            Kind::Enum(prefix, names) => {
                names.iter().position(|name| text.strip_prefix(prefix) == Some(name))
            }
            Kind::Bool => return self.visit_bool(text.parse().map_err(E::custom)?),
            Kind::Double => return self.visit_f64(text.parse().map_err(E::custom)?),
            _ => None,
        };
        let unsigned = || text.parse::<u64>().ok().map(i128::from);
        match named.map(|number| number as i128).or_else(unsigned).or_else(|| text.parse().ok()) {
            Some(number) => self.integer(number),
            None => self.visit_f64(text.parse().map_err(E::custom)?),
        }
    }

    fn visit_bytes<E: Error>(self, text: &[u8]) -> Result<(), E> {
        let base64 = || STANDARD.decode(text).or_else(|_| URL_SAFE.decode(text)).ok();
        match self.field.kind {
            Kind::Id(length) if text.len() == length * 2 => {
                let id = &mut [0; 16][..length];
                let is_hex = hex::decode_to_slice(text, id).is_ok();
                self.put(is_hex.then_some(Raw::Bytes(id)))
            }
            // Hex of the wrong length can look like unpadded base64. It is not taken for that.
            Kind::Id(length) if !text.is_empty() => {
                let id = base64().filter(|id| id.len() == length && !text.iter().all(u8::is_ascii_hexdigit));
                self.put(id.as_deref().map(Raw::Bytes))
            }
            Kind::Bytes => self.put(base64().as_deref().map(Raw::Bytes)),
            _ => self.put(Some(Raw::Bytes(text))),
        }
    }
}
