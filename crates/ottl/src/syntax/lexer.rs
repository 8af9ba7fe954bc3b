//! Cutting a statement into tokens.

use crate::{error::Mistake, value::Val};

/// Longer ones come before their prefixes.
const MARKS: [&str; 21] = [
    "==", "!=", "<=", ">=", "=>", "<", ">", "=", "+", "-", "*", "/", "(", ")", "[", "]", "{", "}", ",", ".",
    ":",
];

#[derive(Clone)]
pub(super) enum Token<'s> {
    Literal(Val<'static>),
    Name(&'s str),
    /// Punctuation, an operator or a keyword.
    Mark(&'s str),
    End,
}

/// Each token with its byte offset. The last is `End`.
pub(super) fn tokens(source: &str) -> Result<Vec<(usize, Token<'_>)>, Mistake> {
    let (mut all, mut rest) = (Vec::new(), source.trim_start());
    while let Some(first) = rest.chars().next() {
        let at = source.len() - rest.len();
        let (token, length) = match first {
            '"' => string(rest, at)?,
            'a'..='z' | 'A'..='Z' | '_' => word(rest),
            _ if rest.strip_prefix('.').unwrap_or(rest).starts_with(|c: char| c.is_ascii_digit()) => {
                number(rest).map_err(|what| Mistake::new(at, what))?
            }
            _ => match MARKS.into_iter().find(|mark| rest.starts_with(mark)) {
                Some(mark) => (Token::Mark(mark), mark.len()),
                None => return Err(Mistake::new(at, stray(first))),
            },
        };
        all.push((at, token));
        rest = rest[length..].trim_start();
    }
    all.push((source.trim_end().len(), Token::End));
    Ok(all)
}

fn stray(character: char) -> &'static str {
    match character {
        '\'' | '`' | '“' | '”' | '‘' | '’' => "strings take straight double quotes",
        '&' | '|' | '!' => "unexpected character; write `and`, `or` and `not`",
        _ => "unexpected character",
    }
}

fn run(text: &str, belongs: impl Fn(&u8) -> bool) -> usize {
    text.bytes().take_while(belongs).count()
}

fn word(rest: &str) -> (Token<'_>, usize) {
    let word = &rest[..run(rest, |byte| byte.is_ascii_alphanumeric() || *byte == b'_')];
    let token = match word {
        "nil" => Token::Literal(Val::Nil),
        "true" | "false" => Token::Literal(Val::Bool(word == "true")),
        "and" | "or" | "not" | "where" => Token::Mark(word),
        _ => Token::Name(word),
    };
    (token, word.len())
}

fn number(rest: &str) -> Result<(Token<'static>, usize), &'static str> {
    if let Some(digits) = rest.strip_prefix("0x") {
        let bytes =
            hex::decode(&digits[..run(digits, u8::is_ascii_hexdigit)]).ok().filter(|it| !it.is_empty());
        let bytes = bytes.ok_or("bytes need an even number of hex digits")?;
        let length = 2 + 2 * bytes.len();
        return Ok((Token::Literal(Val::Bytes(bytes.into())), length));
    }
    let digits_from = |start: usize| start + run(&rest[start..], u8::is_ascii_digit);
    let mut end = digits_from(0);
    if !rest[end..].starts_with('.') {
        // As in Go, a leading zero means octal.
        let radix = if rest.starts_with('0') { 8 } else { 10 };
        let number = i64::from_str_radix(&rest[..end], radix).map_err(|_| "not a 64-bit integer")?;
        return Ok((Token::Literal(number.into()), end));
    }
    end = digits_from(end + 1);
    if let Some(power) = rest[end..].strip_prefix(['e', 'E']) {
        end = digits_from(end + 1 + usize::from(power.starts_with(['+', '-'])));
    }
    let number = rest[..end].parse::<f64>().ok().filter(|it| it.is_finite()).ok_or("not a 64-bit float")?;
    Ok((Token::Literal(number.into()), end))
}

fn string(quoted: &str, at: usize) -> Result<(Token<'static>, usize), Mistake> {
    let (mut text, mut done) = (String::new(), 1);
    loop {
        let plain =
            quoted[done..].find(['"', '\\']).ok_or_else(|| Mistake::new(at, "the string never ends"))?;
        text.push_str(&quoted[done..done + plain]);
        done += plain + 1;
        if quoted[..done].ends_with('"') {
            return Ok((Token::Literal(text.into()), done));
        }
        let advice = r"unknown escape; in a string, a pattern's `\d` is written `\\d`";
        let (character, length) =
            escape(&quoted[done..]).ok_or_else(|| Mistake::new(at + done - 1, advice))?;
        text.push(character);
        done += length;
    }
}

/// What follows a backslash, and its length.
fn escape(rest: &str) -> Option<(char, usize)> {
    let code = |start: usize, end: usize, radix: u32| {
        let digits = rest.get(start..end).filter(|digits| !digits.starts_with('+'))?;
        Some((char::from_u32(u32::from_str_radix(digits, radix).ok()?)?, end))
    };
    match rest.chars().next()? {
        'x' => code(1, 3, 16),
        'u' => code(1, 5, 16),
        'U' => code(1, 9, 16),
        '0'..='3' => code(0, 3, 8),
        letter => "abfnrtv\\\"".find(letter).map(|at| (b"\x07\x08\x0c\n\r\t\x0b\\\""[at].into(), 1)),
    }
}
