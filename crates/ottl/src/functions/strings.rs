//! Converters of strings.

use std::{borrow::Cow, ops::Range};

use base64::{Engine, prelude as alphabets};
use pipespan_core::text::of_value;
use sha2::Digest;

use super::{
    Arguments, Function,
    Kind::{Any, Flag, Int, List, OneOf, Text, Word},
    Parameters, live, pure,
};
use crate::{
    error::{ENTRY, Fault, Outcome, ensure, fits},
    text::text_of,
    value::{Val, any_text},
};

const TEXT: Parameters = &[("target", Text)];
const PREFIX: Parameters = &[("target", Text), ("prefix", Text)];
const SUFFIX: Parameters = &[("target", Text), ("suffix", Text)];

pub(super) static ALL: &[Function] = &[
    pure("Concat", &[("vals", List), ("delimiter", Text)], concat),
    pure("Split", &[("target", Text), ("delimiter", Text)], split),
    pure("Substring", &[("target", Text), ("start", Int), ("length", Int), ("utf8_safe?", Flag)], substring),
    pure("HasPrefix", PREFIX, |a| Ok(a.text(0)?.starts_with(&*a.text(1)?).into())),
    pure("HasSuffix", SUFFIX, |a| Ok(a.text(0)?.ends_with(&*a.text(1)?).into())),
    pure("TrimPrefix", PREFIX, |a| trimmed(a, |text, prefix| text.strip_prefix(prefix).unwrap_or(text))),
    pure("TrimSuffix", SUFFIX, |a| trimmed(a, |text, suffix| text.strip_suffix(suffix).unwrap_or(text))),
    pure("Trim", &[("target", Text), ("replacement?", Word)], |a| {
        trimmed(a, |text, set| text.trim_matches(|c| set.contains(c)))
    }),
    pure("ToLowerCase", TEXT, |a| Ok(lower(&a.text(0)?).into())),
    pure("ToUpperCase", TEXT, |a| Ok(upper(&a.text(0)?).into())),
    pure("ToSnakeCase", TEXT, |a| Ok(snake(&a.text(0)?).into())),
    pure("ToCamelCase", TEXT, |a| Ok(camel(&a.text(0)?).into())),
    pure(
        "ConvertCase",
        &[("target", Text), ("to_case", OneOf(&["lower", "upper", "snake", "camel"]))],
        |a| {
            let convert = match &*a.text(1)? {
                "lower" => lower,
                "upper" => upper,
                "snake" => snake,
                _ => camel,
            };
            Ok(convert(&a.text(0)?).into())
        },
    ),
    pure("MD5", TEXT, digest::<md5::Md5>),
    pure("SHA1", TEXT, digest::<sha1::Sha1>),
    pure("SHA256", TEXT, digest::<sha2::Sha256>),
    pure("SHA512", TEXT, digest::<sha2::Sha512>),
    pure("FNV", TEXT, |a| {
        let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        Ok(Val::Int(a.text(0)?.bytes().fold(0xcbf2_9ce4_8422_2325, step) as i64))
    }),
    pure("Base64Encode", &[("target", Text), ("variant?", Text)], base64),
    pure("IsValidLuhn", &[("target", Any)], is_valid_luhn),
    live("UUID", &[], |_| {
        let digits =
            format!("{:032x}", fastrand::u128(..) & !(0xf << 76 | 0x3 << 62) | 0x4 << 76 | 0x2 << 62);
        Ok([0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &digits[part]).join("-").into())
    }),
];

fn concat(a: Arguments<'_>) -> Outcome<Val<'_>> {
    let (delimiter, mut out) = (a.text(1)?, String::new());
    for (index, item) in a.each(0)?.enumerate() {
        let text = match item? {
            Val::Text(text) => text,
            other if a.is_written_out(0) => text_of(other)?.unwrap_or("<nil>".into()),
            other => of_value(other.stored()?.value.as_ref()).into_owned().into(),
        };
        out.extend([if index > 0 { &delimiter } else { "" }, &text]);
        fits(out.len())?;
    }
    Ok(out.into())
}

fn split(a: Arguments<'_>) -> Outcome<Val<'_>> {
    let (text, delimiter) = (a.text(0)?, a.text(1)?);
    // With no delimiter Rust adds an empty part at each end, and Go does not.
    let parts = || text.split(&*delimiter).filter(|part| !delimiter.is_empty() || !part.is_empty());
    if fits(ENTRY.saturating_mul(text.len())).is_err() {
        fits(ENTRY.saturating_mul(parts().count()))?;
    }
    Ok(Val::List(parts().map(any_text).collect()))
}

fn substring(a: Arguments<'_>) -> Outcome<Val<'_>> {
    let (text, start, length) = (a.text(0)?, a.int(1)?, a.int(2)?);
    ensure(
        start >= 0 && length > 0 && length <= text.len() as i64 - start,
        "the range is not inside the string",
    )?;
    let mut range: Range<usize> = start as usize..(start + length) as usize;
    if a.or(3, false)?.bool()? {
        range.start = text.ceil_char_boundary(range.start);
        range.end = text.floor_char_boundary(range.end).max(range.start);
    }
    Ok(match text {
        Cow::Borrowed(text) => String::from_utf8_lossy(&text.as_bytes()[range]).into(),
        Cow::Owned(text) => String::from_utf8_lossy(&text.as_bytes()[range]).into_owned().into(),
    })
}

fn trimmed(a: Arguments<'_>, trim: for<'t> fn(&'t str, &str) -> &'t str) -> Outcome<Val<'_>> {
    let unwanted = a.or(1, " ")?.text()?;
    Ok(match a.text(0)? {
        Cow::Borrowed(text) => trim(text, &unwanted).into(),
        Cow::Owned(text) => trim(&text, &unwanted).to_owned().into(),
    })
}

/// Go maps each character to one, whatever is around it.
fn lower(text: &str) -> String {
    text.chars().filter_map(|c| c.to_lowercase().next()).collect()
}

/// So `ß` stays.
fn upper(text: &str) -> String {
    text.chars()
        .map(|c| Some(c.to_uppercase()).filter(|it| it.len() == 1).and_then(|mut it| it.next()).unwrap_or(c))
        .collect()
}

const SEPARATORS: [char; 4] = [' ', '_', '-', '.'];

/// A word ends where lower case turns to upper, around digits, and before the last of several capitals.
fn snake(text: &str) -> String {
    let (mut out, mut before, mut characters) = (String::new(), ' ', text.trim().chars().peekable());
    while let Some(c) = characters.next() {
        let starts_word = match (before, c) {
            ('a'..='z', 'A'..='Z')
            | ('a'..='z' | 'A'..='Z', '0'..='9')
            | ('0'..='9', 'a'..='z' | 'A'..='Z') => true,
            ('A'..='Z', 'A'..='Z') => characters.peek().is_some_and(char::is_ascii_lowercase),
            _ => false,
        };
        out.extend(starts_word.then_some('_'));
        out.push(if SEPARATORS.contains(&c) { '_' } else { c.to_ascii_lowercase() });
        before = c;
    }
    out
}

/// Only ASCII letters and digits are kept.
fn camel(text: &str) -> String {
    let text = text.trim();
    let befores = std::iter::once(' ').chain(text.chars());
    let recase = |(before, c): (char, char)| match before {
        'A'..='Z' => c.to_ascii_lowercase(),
        _ if before.is_ascii_digit() || SEPARATORS.contains(&before) => c.to_ascii_uppercase(),
        _ => c,
    };
    befores.zip(text.chars()).map(recase).filter(char::is_ascii_alphanumeric).collect()
}

fn digest<D: Digest>(a: Arguments<'_>) -> Outcome<Val<'_>> {
    Ok(hex::encode(D::digest(a.text(0)?.as_bytes())).into())
}

fn base64(a: Arguments<'_>) -> Outcome<Val<'_>> {
    let text = a.text(0)?;
    Ok(Val::from(match &*a.or(1, "base64")?.text()? {
        "base64" => alphabets::BASE64_STANDARD.encode(&*text),
        "base64-raw" => alphabets::BASE64_STANDARD_NO_PAD.encode(&*text),
        "base64-url" => alphabets::BASE64_URL_SAFE.encode(&*text),
        "base64-raw-url" => alphabets::BASE64_URL_SAFE_NO_PAD.encode(&*text),
        _ => return Err(Fault::Invalid("unknown variant of base64")),
    }))
}

fn is_valid_luhn(a: Arguments<'_>) -> Outcome<Val<'_>> {
    let text = text_of(a.get(0)?)?.ok_or(Val::Nil.is_not("a number"))?;
    let mut sum = None;
    for (index, c) in text.chars().rev().filter(|c| *c != ' ').enumerate() {
        let digit = c.to_digit(10).ok_or(Fault::Invalid("the number has something other than digits"))?
            << (index % 2);
        sum = Some((sum.unwrap_or(0) + digit / 10 + digit) % 10);
    }
    Ok((sum == Some(0)).into())
}
