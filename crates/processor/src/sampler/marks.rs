//! What samplers write on an item for those that come after them.

use std::borrow::Cow;

use super::threshold::{parse_randomness, parse_threshold, randomness_text, threshold_text};

/// A number with its spelling, which is passed on as it came.
pub(super) struct Mark<'a> {
    pub(super) value: u64,
    pub(super) text: Cow<'a, str>,
}

#[derive(Default)]
pub(super) struct Marks<'a> {
    pub(super) randomness: Option<Mark<'a>>,
    pub(super) threshold: Option<Mark<'a>>,
    pub(super) is_malformed: bool,
}

impl<'a> Marks<'a> {
    pub(super) fn read_randomness(&mut self, text: &'a str) {
        self.randomness = parse_randomness(text).map(|value| Mark { value, text: text.into() });
        self.is_malformed |= self.randomness.is_none();
    }

    pub(super) fn read_threshold(&mut self, text: &'a str) {
        self.threshold = parse_threshold(text).map(|value| Mark { value, text: text.into() });
        self.is_malformed |= self.threshold.is_none();
    }

    pub(super) fn set_randomness(&mut self, value: u64) {
        self.randomness = Some(Mark { value, text: randomness_text(value).into() });
    }

    /// A lower threshold than the earlier one would claim that dropped items were kept.
    pub(super) fn raise_threshold(&mut self, value: u64) {
        if self.threshold.as_ref().is_none_or(|earlier| earlier.value <= value) {
            self.threshold = Some(Mark { value, text: threshold_text(value).into() });
        }
    }
}
