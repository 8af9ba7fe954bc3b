//! Converters that test or change a value's type.

use std::borrow::Cow;

use pipespan_core::proto::AnyValue;
use serde_json::Value as Json;

use super::{
    Arguments, Function,
    Kind::{Any, Int, Like, Text, Word},
    Parameters, live, pure,
};
use crate::{
    Level,
    error::{ENTRY, Fault, Outcome, ensure, fits},
    text::text_of,
    value::{Val, any_text, map_of, pair},
};

const ANY: Parameters = &[("target", Any)];
const NOT_A_NUMBER: Fault = Fault::Invalid("the string is not such a number");

pub(super) static ALL: &[Function] = &[
    pure("IsBool", ANY, |a| Ok(a.get(0)?.bool().is_ok().into())),
    pure("IsDouble", ANY, |a| Ok(a.get(0)?.float().is_ok().into())),
    pure("IsInt", ANY, |a| Ok(a.get(0)?.int().is_ok().into())),
    pure("IsList", ANY, |a| Ok(matches!(a.get(0)?, Val::List(_) | Val::Parts(_)).into())),
    pure("IsMap", ANY, |a| Ok(a.get(0)?.map().is_ok().into())),
    pure("IsString", ANY, |a| Ok(a.get(0)?.text().is_ok().into())),
    pure("IsEmpty", ANY, |a| Ok(is_empty(&a.get(0)?).into())),
    live("IsRootSpan", &[], |a| {
        Ok(a.frame.span.as_ref().is_some_and(|span| span.parent_span_id.iter().all(|byte| *byte == 0)).into())
    })
    .only(Level::Span),
    pure("Bool", &[("target", Like(to_bool))], |a| to_bool(a.get(0)?)),
    pure("Int", &[("target", Like(to_int))], |a| to_int(a.get(0)?)),
    pure("Double", &[("target", Like(to_float))], |a| to_float(a.get(0)?)),
    pure("String", ANY, |a| Ok(text_of(a.get(0)?)?.map_or(Val::Nil, Val::Text))),
    pure("Hex", ANY, |a| Ok(hex::encode(to_bytes(a.get(0)?)?).into())),
    pure("SpanID", &[("target", Like(to_id::<8>))], |a| to_id::<8>(a.get(0)?)),
    pure("TraceID", &[("target", Like(to_id::<16>))], |a| to_id::<16>(a.get(0)?)),
    pure("Log", &[("target", Like(to_float))], |a| {
        let number = to_float(a.get(0)?)?.float()?;
        ensure(number > 0.0 || number.is_nan(), "the number must be above 0").map(|()| number.ln().into())
    }),
    pure("ParseInt", &[("target", Text), ("base", Int)], |a| parse_int(&a.text(0)?, a.int(1)?).map(Val::Int)),
    pure("ParseJSON", &[("target", Text)], parse_json),
    pure("ParseKeyValue", &[("target", Text), ("delimiter?", Word), ("pair_delimiter?", Word)], parse_pairs)
        .checked(|a| {
            let (inside, between) = delimiters(a)?;
            ensure(
                !inside.is_empty() && !between.is_empty() && inside != between,
                "the delimiters must differ, and not be empty",
            )
        }),
];

fn is_empty(value: &Val<'_>) -> bool {
    match value {
        Val::Nil | Val::Bool(false) | Val::Int(0) | Val::Duration(0) | Val::Float(0.0) => true,
        Val::Text(_) | Val::Bytes(_) => value.weight() == 0,
        Val::List(list) => list.is_empty(),
        Val::Map(map) => map.is_empty(),
        Val::Id(id) => id.iter().all(|byte| *byte == 0),
        _ => false,
    }
}

fn to_bool(value: Val<'_>) -> Outcome<Val<'static>> {
    Ok(Val::Bool(match value {
        Val::Nil => return Ok(Val::Nil),
        Val::Int(number) => number != 0,
        Val::Float(number) => number != 0.0,
        Val::Text(text) => match &*text {
            "1" | "t" | "T" | "true" | "True" | "TRUE" => true,
            "0" | "f" | "F" | "false" | "False" | "FALSE" => false,
            _ => return Err(Fault::Invalid("the string is neither true nor false")),
        },
        other => other.bool()?,
    }))
}

fn to_int(value: Val<'_>) -> Outcome<Val<'static>> {
    Ok(Val::Int(match value {
        Val::Nil => return Ok(Val::Nil),
        Val::Bool(yes) => yes.into(),
        Val::Float(number) if number < i64::MAX as f64 => number as i64,
        // What Go gives on x86-64 for a float that no integer holds.
        Val::Float(_) => i64::MIN,
        Val::Text(text) => text.parse().or(Err(NOT_A_NUMBER))?,
        other => other.int()?,
    }))
}

fn to_float(value: Val<'_>) -> Outcome<Val<'static>> {
    Ok(Val::Float(match value {
        Val::Nil => return Ok(Val::Nil),
        Val::Bool(yes) => yes.into(),
        Val::Int(number) => number as f64,
        Val::Text(text) => pipespan_core::text::parse_double(&text).ok_or(NOT_A_NUMBER)?,
        other => other.float()?,
    }))
}

fn to_bytes(value: Val<'_>) -> Outcome<Cow<'_, [u8]>> {
    Ok(match value {
        Val::Nil => Cow::default(),
        Val::Bytes(bytes) => bytes,
        Val::Text(text) => text.into_owned().into_bytes().into(),
        Val::Int(number) => number.to_be_bytes().to_vec().into(),
        Val::Float(number) => number.to_be_bytes().to_vec().into(),
        Val::Bool(yes) => vec![yes.into()].into(),
        other => return Err(other.is_not("bytes, a string or a number")),
    })
}

fn to_id<const N: usize>(value: Val<'_>) -> Outcome<Val<'static>> {
    let bytes = to_bytes(value)?;
    let id = if bytes.len() == 2 * N { hex::decode(bytes).unwrap_or_default() } else { bytes.into() };
    ensure(id.len() == N, "a span id has 8 bytes or 16 hex digits, and a trace id twice that")?;
    Ok(Val::Id(id.into()))
}

/// With base 0 a prefix tells the base, and underscores may group the digits.
fn parse_int(text: &str, base: i64) -> Outcome<i64> {
    if base != 0 {
        ensure((2..=36).contains(&base), "the base must be 0, or from 2 to 36")?;
        return i64::from_str_radix(text, base as u32).or(Err(NOT_A_NUMBER));
    }
    let (sign, number) = text.split_at(usize::from(text.starts_with(['+', '-'])));
    let (base, digits) = match number.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &number[2..]),
        [b'0', b'o' | b'O', ..] => (8, &number[2..]),
        [b'0', b'b' | b'B', ..] => (2, &number[2..]),
        [b'0', ..] => (8, number),
        _ => (10, number),
    };
    if number.split('_').any(str::is_empty) || digits.contains(['+', '-']) {
        return Err(NOT_A_NUMBER);
    }
    parse_int(&[sign, &digits.replace('_', "")].concat(), base)
}

fn parse_json(a: Arguments<'_>) -> Outcome<Val<'_>> {
    let text = a.text(0)?;
    let entries = text.bytes().filter(|byte| matches!(byte, b',' | b'[' | b'{')).count();
    ensure(fits(ENTRY * entries).is_ok(), "the JSON has over a million entries")?;
    // The parser's own message may quote the text.
    match serde_json::from_str(&text).or(Err(Fault::Invalid("the string is not JSON")))? {
        json @ (Json::Array(_) | Json::Object(_)) => from_json(json),
        _ => Err(Fault::Invalid("the JSON is neither an object nor an array")),
    }
}

fn from_json(json: Json) -> Outcome<Val<'static>> {
    let stored = |json| -> Outcome<AnyValue> { from_json(json)?.stored() };
    Ok(match json {
        Json::Null => Val::Nil,
        Json::Bool(yes) => yes.into(),
        Json::Number(number) => number.as_f64().map_or(Val::Nil, Val::Float),
        Json::String(text) => text.into(),
        Json::Array(items) => Val::List(items.into_iter().map(stored).collect::<Outcome<_>>()?),
        Json::Object(entries) => Val::Map(
            entries.into_iter().map(|(key, json)| Ok(pair(key, stored(json)?))).collect::<Outcome<_>>()?,
        ),
    })
}

fn delimiters(a: Arguments<'_>) -> Outcome<(Cow<'_, str>, Cow<'_, str>)> {
    Ok((a.or(1, "=")?.text()?, a.or(2, " ")?.text()?))
}

/// Quotes keep a pair together, and are dropped. A backslash hides a quote, and stays.
fn parse_pairs(a: Arguments<'_>) -> Outcome<Val<'_>> {
    let (text, (inside, between)) = (a.text(0)?, delimiters(a)?);
    ensure(!text.is_empty(), "the string is empty")?;
    let (mut rest, mut pairs, mut current) = (&*text, Vec::new(), String::new());
    let (mut quote, mut is_escaped) = (None, false);
    while let Some(c) = rest.chars().next() {
        if let Some(after) = rest.strip_prefix(&*between).filter(|_| quote.is_none()) {
            pairs.extend((!current.is_empty()).then(|| std::mem::take(&mut current)));
            ensure(fits(ENTRY * pairs.len()).is_ok(), "there are over a million pairs")?;
            rest = after;
            continue;
        }
        match (c, quote) {
            ('"' | '\'', None) if !is_escaped => quote = Some(c),
            (_, Some(open)) if c == open && !is_escaped => quote = None,
            _ => current.push(c),
        }
        (is_escaped, rest) = (c == '\\' && !is_escaped, &rest[c.len_utf8()..]);
    }
    ensure(quote.is_none(), "a quote is never closed")?;
    pairs.extend(Some(current).filter(|pair| !pair.is_empty()));
    let halves = pairs.iter().map(|pair| pair.split_once(&*inside)).collect::<Option<Vec<_>>>();
    let halves = halves.ok_or(Fault::Invalid("a pair lacks its delimiter"))?;
    Ok(map_of(halves.into_iter().map(|(key, value)| (key.trim().into(), any_text(value.trim())))).into())
}
