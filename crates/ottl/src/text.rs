//! Any value as the text that `String`, `Concat` and `IsMatch` see.
//!
//! This is not [`pipespan_core::text::of_value`]: Go's OTTL writes bytes in hex, and uses another JSON encoder.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD};
use pipespan_core::text::of_double;

use crate::{
    error::{Outcome, ensure, fits},
    operators::by_key,
    value::Val,
};

/// `None` for nil.
pub(crate) fn text_of(value: Val<'_>) -> Outcome<Option<Cow<'_, str>>> {
    Ok(match value {
        Val::Nil => None,
        Val::Text(text) => Some(text),
        Val::Bytes(bytes) => Some(hex::encode(bytes).into()),
        other => {
            let mut out = String::new();
            write_json(&other, &mut out)?;
            Some(out.into())
        }
    })
}

fn write_json(value: &Val<'_>, out: &mut String) -> Outcome<()> {
    match value {
        Val::Nil => out.push_str("null"),
        Val::Bytes(bytes) if bytes.is_empty() => out.push_str("null"),
        Val::Bool(yes) => out.push_str(if *yes { "true" } else { "false" }),
        Val::Int(number) | Val::Duration(number) => out.push_str(&number.to_string()),
        Val::Float(number) => {
            ensure(number.is_finite(), "an infinite number or NaN has no text")?;
            out.push_str(&with_long_exponent(of_double(*number)));
        }
        Val::Text(text) => write_string(text, out),
        Val::Bytes(bytes) => write_string(&BASE64_STANDARD.encode(bytes), out),
        Val::Time(time) => write_string(&time.to_string(), out),
        Val::Id(id) => {
            write_all("[", id.iter(), "]", out, |byte, out| write_json(&Val::Int((*byte).into()), out))?
        }
        Val::List(list) => {
            write_all("[", list.iter(), "]", out, |item, out| write_json(&Val::of_any(item), out))?
        }
        Val::Map(map) => write_all("{", by_key(map), "}", out, |pair, out| {
            write_string(&pair.key, out);
            out.push(':');
            write_json(&Val::of_pair(pair), out)
        })?,
        Val::Parts(_) => out.push_str("{}"),
    }
    fits(out.len())
}

fn write_all<T>(
    open: &str,
    items: impl IntoIterator<Item = T>,
    close: &str,
    out: &mut String,
    write: impl Fn(T, &mut String) -> Outcome<()>,
) -> Outcome<()> {
    out.push_str(open);
    for (index, item) in items.into_iter().enumerate() {
        out.extend((index > 0).then_some(','));
        write(item, out)?;
    }
    out.push_str(close);
    Ok(())
}

fn write_string(text: &str, out: &mut String) {
    out.push('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            '\0'..' ' | '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => {
                out.push_str(&format!("\\u{:04x}", c as u32))
            }
            _ => out.push(c),
        }
    }
    out.push('"');
}

/// Gives a number's exponent, if it has one, a sign and at least two digits.
pub(crate) fn with_long_exponent(number: String) -> String {
    match number.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((digits, power)) => format!("{digits}e{power:+03}"),
        None => number,
    }
}
