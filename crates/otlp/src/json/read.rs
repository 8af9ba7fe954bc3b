//! JSON objects and lists to protobuf messages.

use bytes::Bytes;
use pipespan_core::wire::{
    DecodeError, MAX_DEPTH, Raw, put_message,
    schema::{Field, Kind, Message, Shape},
};
use serde::de::{Deserializer, IgnoredAny, Visitor};

use super::{
    scalar::{Scalar, expectation},
    tokens::{Token, Tokens},
};

/// Why reading stopped. It is small, as every value's result has room for it.
enum Fault {
    /// The text is not JSON.
    Syntax,
    /// It is not OTLP, in our own words: serde's messages quote the data.
    Data(Box<DecodeError>),
}

impl Fault {
    fn within(self, field: &Field, index: Option<usize>) -> Fault {
        match self {
            Fault::Syntax => self,
            Fault::Data(error) => error.within(field.name, index).into(),
        }
    }
}

impl From<DecodeError> for Fault {
    fn from(error: DecodeError) -> Fault {
        Fault::Data(Box::new(error))
    }
}

pub(super) fn to_protobuf(message: &'static Message, json: &[u8]) -> Result<Bytes, DecodeError> {
    let (mut tokens, mut out) = (Tokens(json), Vec::with_capacity(json.len() / 2));
    let outcome = match tokens.take(b"{") {
        true => object(message, 0, &mut tokens, &mut out),
        false => Err(mismatch(&mut tokens, "a JSON object")),
    };
    match outcome.and_then(|()| syntax(tokens.peek().is_none())) {
        Ok(()) => Ok(out.into_boxed_slice().into()),
        Err(Fault::Data(error)) => Err(*error),
        Err(Fault::Syntax) => Err(match serde_json::from_slice::<IgnoredAny>(json) {
            Err(error) => DecodeError::new(format_args!("invalid JSON: {error}")),
            Ok(_) => DecodeError::new("invalid JSON"),
        }),
    }
}

#[inline(always)]
fn syntax(is_right: bool) -> Result<(), Fault> {
    if is_right { Ok(()) } else { Err(Fault::Syntax) }
}

/// The fault of a next value that is not what was expected.
#[cold]
fn mismatch(tokens: &mut Tokens<'_>, expected: &str) -> Fault {
    tokens.skip().map_or(Fault::Syntax, |()| DecodeError::new(format_args!("expected {expected}")).into())
}

/// Reads an object from after its `{`.
fn object(
    message: &'static Message,
    depth: usize,
    tokens: &mut Tokens<'_>,
    out: &mut Vec<u8>,
) -> Result<(), Fault> {
    if depth > MAX_DEPTH {
        return Err(DecodeError::too_deep().into());
    }
    let (mut has_list, mut chosen, mut misplaced) = (false, None::<&Field>, None);
    let mut has_more = !tokens.take(b"}");
    while has_more {
        let (found, before) = (key(message, tokens)?, out.len());
        syntax(tokens.take(b":"))?;
        match found {
            None => tokens.skip().ok_or(Fault::Syntax)?,
            Some(_) if tokens.take(b"null") => {}
            Some(field) if field.shape == Shape::Many => {
                let has_entries = list(field, depth, tokens, out)?;
                has_list |= out.len() > before;
                if let (Kind::Misplaced(problem), true) = (field.kind, has_entries) {
                    misplaced = Some((field.name, problem));
                }
            }
            Some(field) => {
                value(field, depth, tokens, out).map_err(|fault| fault.within(field, None))?;
                if field.shape == Shape::OneOf
                    && let Some(first) = chosen.replace(field)
                {
                    let problem =
                        format!("has both `{}` and `{}`; only one may be set", first.name, field.name);
                    return Err(DecodeError::new(problem).into());
                }
            }
        }
        has_more = tokens.take(b",");
        syntax(has_more || tokens.take(b"}"))?;
    }
    // Old SDKs sent the same spans under both names. Another signal's data is never a copy.
    match misplaced.filter(|(name, _)| !has_list || name.starts_with("resource")) {
        Some((name, problem)) => Err(DecodeError::new(problem).within(name, None).into()),
        None => Ok(()),
    }
}

/// Reads an object's key, as the field that it names in lowerCamelCase or snake_case.
#[inline(always)]
fn key(message: &'static Message, tokens: &mut Tokens<'_>) -> Result<Option<&'static Field>, Fault> {
    let found = match tokens.scalar() {
        Some(Token::Plain(key)) => Key(message).visit_bytes(key),
        Some(Token::Escaped(key)) => {
            serde_json::Deserializer::from_slice(key).deserialize_bytes(Key(message))
        }
        _ => return Err(Fault::Syntax),
    };
    found.map_err(|_| Fault::Syntax)
}

struct Key(&'static Message);

impl Visitor<'_> for Key {
    type Value = Option<&'static Field>;

    fn expecting(&self, _: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        Ok(())
    }

    #[inline]
    fn visit_bytes<E>(self, key: &[u8]) -> Result<Self::Value, E> {
        let letters = || key.iter().filter(|byte| **byte != b'_').map(u8::to_ascii_lowercase);
        let respelt = |field: &&Field| letters().eq(field.name.bytes().map(|byte| byte.to_ascii_lowercase()));
        let exact = self.0.fields.iter().find(|field| field.name.as_bytes() == key);
        Ok(exact.or_else(|| self.0.fields.iter().find(respelt)))
    }
}

/// Returns whether the list has any entry. A `null` among them adds nothing.
fn list(
    field: &'static Field,
    depth: usize,
    tokens: &mut Tokens<'_>,
    out: &mut Vec<u8>,
) -> Result<bool, Fault> {
    if !tokens.take(b"[") {
        return Err(mismatch(tokens, "a list").within(field, None));
    } else if tokens.take(b"]") {
        return Ok(false);
    }
    let has_pairs =
        matches!(field.kind, Kind::Nested(message) if message.is_pair()) && depth + 2 <= MAX_DEPTH;
    for index in 0.. {
        if has_pairs && text_pair(field, tokens, out).is_some() {
        } else if !tokens.take(b"null") {
            value(field, depth, tokens, out).map_err(|fault| fault.within(field, Some(index)))?;
        } else if field.is_value_list() {
            // Dropping a `null` from an attribute's array would shift the values after it.
            put_message(field.tag, out, |_| ());
        }
        if !tokens.take(b",") {
            break;
        }
    }
    syntax(tokens.take(b"]")).map(|()| true)
}

/// Reads a string attribute, if the next entry is one and is spelt as nearly every sender spells it.
#[inline(always)]
fn text_pair(field: &Field, tokens: &mut Tokens<'_>, out: &mut Vec<u8>) -> Option<()> {
    let mut ahead = Tokens(tokens.0);
    let key = ahead.plain_after(br#"{"key":""#)?;
    let text = ahead.plain_after(br#","value":{"stringValue":""#)?;
    ahead.take(b"}}").then(|| {
        put_message(field.tag, out, |out| {
            Raw::Bytes(key).put(1, out);
            put_message(2, out, |out| Raw::Bytes(text).put(1, out));
        });
        *tokens = ahead;
    })
}

/// Reads a field's value, or one entry of its list.
fn value(
    field: &'static Field,
    depth: usize,
    tokens: &mut Tokens<'_>,
    out: &mut Vec<u8>,
) -> Result<(), Fault> {
    let is_bytes = match field.kind {
        Kind::Nested(message) if tokens.take(b"{") => {
            return put_message(field.tag, out, |out| object(message, depth + 1, tokens, out));
        }
        Kind::Nested(_) => return Err(mismatch(tokens, expectation(field.kind))),
        Kind::Misplaced(_) => return tokens.skip().ok_or(Fault::Syntax),
        Kind::Text | Kind::Bytes | Kind::Id(_) => true,
        _ => false,
    };
    let (mut start, mut fault) = (Tokens(tokens.0), None);
    let (scalar, parser) = (Scalar { field, out, fault: &mut fault }, serde_json::Deserializer::from_slice);
    let is_read = match tokens.scalar() {
        // As bytes, so that invalid UTF-8 and half surrogates reach the repair instead of failing here.
        Some(Token::Plain(text)) if is_bytes => scalar.visit_bytes::<serde_json::Error>(text).is_ok(),
        Some(Token::Escaped(text)) if is_bytes => parser(text).deserialize_bytes(scalar).is_ok(),
        Some(Token::Plain(text)) => {
            str::from_utf8(text).is_ok_and(|text| scalar.visit_str::<serde_json::Error>(text).is_ok())
        }
        Some(Token::Escaped(text) | Token::Bare(text)) if !is_bytes => {
            let mut parser = parser(text);
            parser.deserialize_any(scalar).and_then(|()| parser.end()).is_ok()
        }
        Some(_) => false,
        None => return Err(Fault::Syntax),
    };
    match is_read {
        true => Ok(()),
        false => Err(fault.map_or_else(|| mismatch(&mut start, expectation(field.kind)), Fault::from)),
    }
}
