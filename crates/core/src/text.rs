//! Showing other people's text, and values, as plain text.

use std::{borrow::Cow, collections::BTreeMap, fmt::Write};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value as Json;

use crate::{
    attributes::value_of,
    proto::{AnyValue, Value},
};

/// Escapes control and direction characters, so that text cannot steer a terminal or forge a log line.
pub fn printable(text: &str) -> Cow<'_, str> {
    let hidden = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(hidden) {
        return text.into();
    }
    let mut out = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        match c {
            '\n' => out.push_str("\\n"),
            '\t' => out.push_str("\\t"),
            // JSON's spelling, so that an escaped JSON document is still that document.
            _ if hidden(c) => drop(write!(out, "\\u{:04x}", c as u32)),
            _ => out.push(c),
        }
    }
    out.into()
}

/// At most the first `bytes` of `text`, cut between characters.
pub fn clip(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// An error followed by its causes.
pub fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut texts: Vec<String> =
        std::iter::successors(Some(error), |e| e.source()).map(ToString::to_string).collect();
    texts.dedup();
    texts.join(": ")
}

/// A value as the Go collector prints it for matchers and labels.
pub fn of_value(value: Option<&Value>) -> Cow<'_, str> {
    match value {
        Some(Value::StringValue(text)) => text.into(),
        Some(Value::BoolValue(yes)) => yes.to_string().into(),
        Some(Value::IntValue(number)) => number.to_string().into(),
        Some(Value::DoubleValue(number)) => of_double(*number).into(),
        Some(Value::BytesValue(bytes)) => BASE64_STANDARD.encode(bytes).into(),
        Some(Value::ArrayValue(_) | Value::KvlistValue(_)) => {
            let mut out = String::new();
            write_json(value, &mut out);
            out.into()
        }
        Some(Value::StringValueStrindex(_)) | None => "".into(),
    }
}

/// As [`to_json`] writes it, but with Go's spelling of doubles and of the two line separators.
fn write_json(value: Option<&Value>, out: &mut String) {
    let plain = |json: Json| json.to_string().replace('\u{2028}', "\\u2028").replace('\u{2029}', "\\u2029");
    match value {
        Some(Value::ArrayValue(list)) => {
            out.push('[');
            for (index, item) in list.values.iter().enumerate() {
                out.extend((index > 0).then_some(','));
                write_json(item.value.as_ref(), out);
            }
            out.push(']');
        }
        Some(Value::KvlistValue(map)) => {
            let sorted: BTreeMap<_, _> =
                map.values.iter().map(|pair| (&pair.key[..], value_of(pair))).collect();
            out.push('{');
            for (index, (key, item)) in sorted.into_iter().enumerate() {
                out.extend([if index > 0 { "," } else { "" }, &plain(key.into()), ":"]);
                write_json(item, out);
            }
            out.push('}');
        }
        Some(Value::DoubleValue(number)) if number.is_finite() => out.push_str(&of_double(*number)),
        _ => out.push_str(&plain(to_json(value))),
    }
}

/// Decimal text as Go reads a double: `_` may stand between digits, and what is too large is no infinity.
pub fn parse_double(text: &str) -> Option<f64> {
    let is_digit_at = |at: usize| text.as_bytes().get(at).is_some_and(u8::is_ascii_digit);
    let is_grouped =
        text.match_indices('_').all(|(at, _)| at > 0 && is_digit_at(at - 1) && is_digit_at(at + 1));
    let number: f64 = text.replace('_', "").parse().ok().filter(|_| is_grouped)?;
    let is_named = if number.is_nan() { text.len() == "nan".len() } else { text.contains(['i', 'I']) };
    (number.is_finite() || is_named).then_some(number)
}

/// The shortest form of a double, with an exponent only below 1e-6 or from 1e21.
pub fn of_double(number: f64) -> String {
    match number.abs() {
        size if size.is_infinite() => if number > 0.0 { "Infinity" } else { "-Infinity" }.into(),
        size if size >= 1e21 => format!("{number:e}").replace('e', "e+"),
        size if size != 0.0 && size < 1e-6 => format!("{number:e}"),
        _ => number.to_string(),
    }
}

/// A value as plain JSON, with keys sorted as Go writes them.
pub fn to_json(value: Option<&Value>) -> Json {
    let inner = |any: Option<&AnyValue>| to_json(any.and_then(|any| any.value.as_ref()));
    match value {
        Some(Value::BoolValue(yes)) => (*yes).into(),
        Some(Value::IntValue(number)) => (*number).into(),
        Some(Value::DoubleValue(number)) if number.fract() == 0.0 && number.abs() < 9e15 => {
            (*number as i64).into()
        }
        Some(Value::DoubleValue(number)) if number.is_finite() => (*number).into(),
        Some(Value::ArrayValue(list)) => list.values.iter().map(|item| inner(Some(item))).collect(),
        Some(Value::KvlistValue(map)) => {
            let mut object: serde_json::Map<_, _> =
                map.values.iter().map(|pair| (pair.key.clone(), inner(pair.value.as_ref()))).collect();
            object.sort_keys();
            object.into()
        }
        Some(_) => of_value(value).into(),
        None => Json::Null,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_steer_a_terminal() {
        assert_eq!(printable("a\x1b[2Jb\nc\u{9b}\u{202e}é"), "a\\u001b[2Jb\\nc\\u009b\\u202eé");
    }

    #[test]
    fn a_list_reads_as_in_go() {
        use crate::attributes::IntoValue;
        let list = vec![vec![1e20, 1e21, 2e-6, -0.0].into_value(), "<\u{2028}>".into_value()].into_value();
        assert_eq!(of_value(Some(&list)), r#"[[100000000000000000000,1e+21,0.000002,-0],"<\u2028>"]"#);
    }

    #[test]
    fn text_becomes_the_double_that_it_does_in_go() {
        assert_eq!(["1_000.5", "-Inf"].map(parse_double), [Some(1000.5), Some(f64::NEG_INFINITY)]);
        assert_eq!(["1e999", "_1", "1__0", "1_.0", "+nan", " 1"].map(parse_double), [None; 6]);
    }

    #[test]
    fn doubles_read_as_in_go() {
        let shown = [1.0, 0.25, 1e21, 1e-7, f64::NAN, f64::NEG_INFINITY].map(of_double);
        assert_eq!(shown, ["1", "0.25", "1e+21", "1e-7", "NaN", "-Infinity"]);
    }
}
