//! `Format`: the common verbs of Go's `fmt`, which marks a mistake in the result instead of failing.

use super::{
    Function,
    Kind::{List, Word},
    pure,
};
use crate::{
    error::{Outcome, fits},
    text::{text_of, with_long_exponent},
    value::Val,
};

/// Wider fields and more decimals are cut to this.
const WIDEST: usize = 10_000;

pub(super) static ALL: &[Function] = &[pure("Format", &[("format", Word), ("vals", List)], |a| {
    let mut weight = 0;
    let values = a.each(1)?.map(|value| {
        weight += value.as_ref().map_or(0, Val::weight);
        fits(weight).and(value)
    });
    Ok(sprintf(&a.text(0)?, &values.collect::<Outcome<Vec<_>>>()?)?.into())
})];

/// What stands between `%` and the verb.
struct Spec<'f> {
    flags: &'f str,
    width: usize,
    precision: Option<usize>,
}

fn digits(rest: &mut &str) -> usize {
    let (digits, after) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
    *rest = after;
    if digits.is_empty() { 0 } else { digits.parse().unwrap_or(WIDEST).min(WIDEST) }
}

fn eat(rest: &mut &str, mark: char) -> bool {
    rest.strip_prefix(mark).map(|after| *rest = after).is_some()
}

pub(super) fn sprintf(mut rest: &str, values: &[Val<'_>]) -> Outcome<String> {
    let (mut out, mut next, mut is_reordered) = (String::new(), 0, false);
    while let Some((before, after)) = rest.split_once('%') {
        out.push_str(before);
        rest = after.trim_start_matches(['+', '-', '#', ' ', '0']);
        let (flags, width) = (&after[..after.len() - rest.len()], digits(&mut rest));
        let spec = Spec { flags, width, precision: eat(&mut rest, '.').then(|| digits(&mut rest)) };
        let is_indexed = eat(&mut rest, '[');
        if is_indexed {
            (next, is_reordered) = (digits(&mut rest).wrapping_sub(1), true);
            eat(&mut rest, ']');
        }
        let Some(verb) = rest.chars().next() else {
            out.push_str("%!(NOVERB)");
            break;
        };
        rest = &rest[verb.len_utf8()..];
        match values.get(next) {
            _ if verb == '%' => out.push('%'),
            Some(value) => {
                out.push_str(&spec.show(verb, value)?);
                next += 1;
            }
            None => out.push_str(&format!("%!{verb}({})", if is_indexed { "BADINDEX" } else { "MISSING" })),
        }
        fits(out.len())?;
    }
    out.push_str(rest);
    if !is_reordered && next < values.len() {
        let extra = values[next..].iter().map(|value| PLAIN.typed(value)).collect::<Outcome<Vec<_>>>()?;
        out.push_str(&format!("%!(EXTRA {})", extra.join(", ")));
    }
    Ok(out)
}

/// As Go writes it: `1m30.5s`, `250ms`.
fn duration(nanos: i64) -> String {
    const MINUTE: u64 = 60_000_000_000;
    let (sign, size) = (if nanos < 0 { "-" } else { "" }, nanos.unsigned_abs());
    let (unit, name) = match size {
        1..1000 => (1.0, "ns"),
        1000..1_000_000 => (1e3, "µs"),
        1_000_000..1_000_000_000 => (1e6, "ms"),
        _ => (1e9, "s"),
    };
    let whole = match size / MINUTE {
        0 => String::new(),
        minutes @ ..60 => format!("{minutes}m"),
        minutes => format!("{}h{}m", minutes / 60, minutes % 60),
    };
    format!("{sign}{whole}{}{name}", (size % MINUTE) as f64 / unit)
}

const PLAIN: Spec<'static> = Spec { flags: "", width: 0, precision: None };

impl Spec<'_> {
    fn show(&self, verb: char, value: &Val<'_>) -> Outcome<String> {
        let cased = |text: String| if verb.is_ascii_uppercase() { text.to_ascii_uppercase() } else { text };
        Ok(match (verb, value) {
            ('v', Val::Nil) => self.padded("", "<nil>"),
            ('v' | 't', Val::Bool(yes)) => self.padded("", &yes.to_string()),
            ('v' | 'd' | 'x' | 'X' | 'o' | 'b', Val::Int(number)) => {
                let (size, least) = (number.unsigned_abs(), self.precision.unwrap_or(0));
                let (prefix, digits) = match verb {
                    'x' => ("0x", format!("{size:0least$x}")),
                    'X' => ("0X", format!("{size:0least$X}")),
                    'o' => ("0", format!("{size:0least$o}")),
                    'b' => ("0b", format!("{size:0least$b}")),
                    _ => ("", format!("{size:0least$}")),
                };
                self.padded(
                    &[self.sign(*number < 0), if self.flags.contains('#') { prefix } else { "" }].concat(),
                    &digits,
                )
            }
            ('c', Val::Int(code)) => {
                let character = u32::try_from(*code).ok().and_then(char::from_u32);
                self.padded("", &character.unwrap_or(char::REPLACEMENT_CHARACTER).to_string())
            }
            ('v' | 'f' | 'F' | 'e' | 'E' | 'g' | 'G', Val::Float(number)) => match number {
                _ if number.is_nan() => self.padded("", "NaN"),
                _ if number.is_infinite() => self.padded("", if *number < 0.0 { "-Inf" } else { "+Inf" }),
                _ => {
                    self.padded(self.sign(number.is_sign_negative()), &cased(self.float(verb, number.abs())))
                }
            },
            ('v' | 's', Val::Text(text)) => self.padded("", self.cut(text)),
            ('q', Val::Text(text)) => self.padded("", &serde_json::Value::from(self.cut(text)).to_string()),
            ('x' | 'X', Val::Text(text)) => self.padded("", &cased(hex::encode(&**text))),
            ('x' | 'X', Val::Bytes(bytes)) => self.padded("", &cased(hex::encode(bytes))),
            ('s', Val::Bytes(bytes)) => self.padded("", self.cut(&String::from_utf8_lossy(bytes))),
            ('v' | 'd', Val::Bytes(bytes)) => {
                format!("[{}]", bytes.iter().map(u8::to_string).collect::<Vec<_>>().join(" "))
            }
            ('v' | 's', Val::Id(id)) => self.padded("", &hex::encode(id)),
            ('d', Val::Duration(nanos)) => self.show(verb, &Val::Int(*nanos))?,
            ('v' | 's', Val::Duration(nanos)) => self.padded("", &duration(*nanos)),
            ('v' | 's', Val::List(_) | Val::Map(_) | Val::Time(_) | Val::Parts(_)) => {
                self.padded("", text_of(value.borrowed())?.unwrap_or_default().trim_matches('"'))
            }
            _ => format!("%!{verb}({})", self.typed(value)?),
        })
    }

    fn typed(&self, value: &Val<'_>) -> Outcome<String> {
        let name = match value {
            Val::Nil => return Ok("<nil>".into()),
            Val::Bool(_) => "bool",
            Val::Int(_) => "int64",
            Val::Float(_) => "float64",
            Val::Text(_) => "string",
            _ => "value",
        };
        Ok(format!("{name}={}", self.show('v', value)?))
    }

    fn float(&self, verb: char, size: f64) -> String {
        let decimals = self.precision.unwrap_or(6);
        match verb {
            'f' | 'F' => format!("{size:.decimals$}"),
            'e' | 'E' => with_long_exponent(format!("{size:.decimals$e}")),
            _ => {
                let digits = self.precision.map(|digits| digits.max(1));
                let rounded =
                    digits.and_then(|digits| format!("{size:.*e}", digits - 1).parse().ok()).unwrap_or(size);
                let is_plain =
                    rounded == 0.0 || (1e-4..10f64.powi(digits.unwrap_or(6) as i32)).contains(&rounded);
                if is_plain { rounded.to_string() } else { with_long_exponent(format!("{rounded:e}")) }
            }
        }
    }

    fn sign(&self, is_negative: bool) -> &'static str {
        if is_negative {
            "-"
        } else {
            ["+", " "].into_iter().find(|sign| self.flags.contains(sign)).unwrap_or("")
        }
    }

    fn cut<'t>(&self, text: &'t str) -> &'t str {
        self.precision.and_then(|most| text.char_indices().nth(most)).map_or(text, |(end, _)| &text[..end])
    }

    fn padded(&self, sign: &str, text: &str) -> String {
        let gap = self.width.saturating_sub(sign.len() + text.chars().count());
        match (self.flags.contains('-'), self.flags.contains('0')) {
            (true, _) => [sign, text, &" ".repeat(gap)].concat(),
            (_, true) => [sign, &"0".repeat(gap), text].concat(),
            _ => [&" ".repeat(gap), sign, text].concat(),
        }
    }
}
