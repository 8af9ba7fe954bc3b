//! What can go wrong, and the limits. No error holds text from the data or from a literal.

use std::fmt::Write;

/// The bytes of one statement or condition, and of a pattern that comes from the data.
pub(crate) const MAX_SOURCE: usize = 64 << 10;
/// Brackets inside brackets. The parser and the evaluator recurse once for each.
pub(crate) const MAX_NESTING: usize = 32;
/// The weight of one value that a statement makes.
pub(crate) const MAX_VALUE: usize = 64 << 20;
/// The weight that one processor's statements may add to a batch.
pub(crate) const MAX_GROWTH: usize = 128 << 20;
/// What each entry of a list or map weighs, besides its text.
pub(crate) const ENTRY: usize = 64;

/// Why a statement failed on one item.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Fault {
    #[error("expected {expected}, found {found}")]
    Type { expected: &'static str, found: &'static str },
    #[error("{0}")]
    Invalid(&'static str),
    #[error(
        "the data would grow too large: the limits are {} MiB a value and {} MiB a request",
        MAX_VALUE >> 20,
        MAX_GROWTH >> 20
    )]
    TooLarge,
}

pub(crate) type Outcome<T> = Result<T, Fault>;

pub(crate) fn ensure(holds: bool, otherwise: &'static str) -> Outcome<()> {
    if holds { Ok(()) } else { Err(Fault::Invalid(otherwise)) }
}

/// Refuses to make a value of this weight if it is over the limit.
pub(crate) fn fits(weight: usize) -> Outcome<()> {
    if weight <= MAX_VALUE { Ok(()) } else { Err(Fault::TooLarge) }
}

/// Why a statement cannot be compiled.
#[derive(Debug)]
pub(crate) struct Mistake {
    /// The byte offset in the statement.
    at: usize,
    what: String,
    /// A word of the user's, and the advice that follows it.
    word: Option<(String, String)>,
}

impl Mistake {
    pub(crate) fn new(at: usize, what: impl ToString) -> Mistake {
        Mistake { at, what: what.to_string(), word: None }
    }

    pub(crate) fn about(at: usize, what: impl ToString, word: &str, advice: impl ToString) -> Mistake {
        let word = pipespan_core::text::clip(word, 100).into();
        Mistake { word: Some((word, advice.to_string())), ..Mistake::new(at, what) }
    }

    /// A secret that is expanded outside quotes reads as a name, so such a statement's names are not shown.
    pub(crate) fn describe(&self, source: &str, may_hold_secrets: bool) -> String {
        let column = pipespan_core::text::clip(source, self.at).chars().count() + 1;
        let mut text = format!("column {column}: {}", self.what);
        let _ = match &self.word {
            Some((_, advice)) if may_hold_secrets => write!(text, "; {advice}"),
            Some((word, advice)) => write!(text, " `{word}`; {advice}"),
            None => Ok(()),
        };
        text
    }
}
