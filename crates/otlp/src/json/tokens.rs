//! Taking JSON text apart. Punctuation and strings with no escape are read here, which is nearly all of OTLP and
//! takes half the time of serde's visitors. serde_json reads every other token, and words the syntax errors.

use serde::de::IgnoredAny;

/// What is left of the text.
pub(super) struct Tokens<'a>(pub(super) &'a [u8]);

/// A value that is no object or list.
pub(super) enum Token<'a> {
    /// A string's content, which has no escape.
    Plain(&'a [u8]),
    /// A string with its quotes.
    Escaped(&'a [u8]),
    /// What stands where a number, `true` or `false` would.
    Bare(&'a [u8]),
}

impl<'a> Tokens<'a> {
    /// The next byte after any white space.
    #[inline(always)]
    pub(super) fn peek(&mut self) -> Option<u8> {
        while let [b' ' | b'\n' | b'\r' | b'\t', rest @ ..] = self.0 {
            self.0 = rest;
        }
        self.0.first().copied()
    }

    /// Takes `text` if it comes next.
    #[inline(always)]
    pub(super) fn take<const N: usize>(&mut self, text: &[u8; N]) -> bool {
        self.peek();
        self.0.strip_prefix(text).map(|rest| self.0 = rest).is_some()
    }

    /// Takes `before`, which ends in an opening quote, and the rest of that string if it has no escape.
    #[inline(always)]
    pub(super) fn plain_after<const N: usize>(&mut self, before: &[u8; N]) -> Option<&'a [u8]> {
        let rest = self.0.strip_prefix(before)?;
        let (content, [b'"', after @ ..]) = rest.split_at(quote_or_backslash(rest)?) else { return None };
        self.0 = after;
        Some(content)
    }

    /// `None` if the text ends first.
    #[inline(always)]
    pub(super) fn scalar(&mut self) -> Option<Token<'a>> {
        if self.peek()? != b'"' {
            let length = self.0.iter().position(|byte| b",]} \n\r\t".contains(byte))?;
            return self.0.split_off(..length).map(Token::Bare);
        }
        if let Some(content) = self.plain_after(b"\"") {
            return Some(Token::Plain(content));
        }
        let mut at = 1;
        loop {
            at += quote_or_backslash(self.0.get(at..)?)?;
            match self.0[at] {
                b'"' => return self.0.split_off(..=at).map(Token::Escaped),
                _ => at += 2,
            }
        }
    }

    /// Passes over any value. `None` if it is not JSON.
    pub(super) fn skip(&mut self) -> Option<()> {
        let mut values = serde_json::Deserializer::from_slice(self.0).into_iter::<IgnoredAny>();
        values.next()?.ok()?;
        self.0 = &self.0[values.byte_offset()..];
        Some(())
    }
}

/// Eight bytes at a time: the strings are too short for `memchr`'s set-up to pay.
#[inline(always)]
fn quote_or_backslash(text: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::MAX / 0xff;
    let (words, tail) = text.as_chunks::<8>();
    for (at, word) in words.iter().enumerate() {
        let has = |byte: u8| {
            let differences = u64::from_le_bytes(*word) ^ (ONES * u64::from(byte));
            differences.wrapping_sub(ONES) & !differences & (ONES << 7)
        };
        if let Some(found) = std::num::NonZero::new(has(b'"') | has(b'\\')) {
            return Some(at * 8 + found.trailing_zeros() as usize / 8);
        }
    }
    tail.iter().position(|byte| matches!(byte, b'"' | b'\\')).map(|at| words.len() * 8 + at)
}
