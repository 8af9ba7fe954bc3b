//! Finding `blocked_values` in a text.

use pipespan_core::config::Pattern;
use regex::RegexSet;

use super::mask::Mask;

/// More patterns than this in one set can make its automaton thrash.
const SET_SIZE: usize = 8;
/// In a longer text, each pattern's own search for its literals is the faster.
const SHORT: usize = 256;

/// The patterns in their order, each few with a set that rules them all out in one pass.
pub(super) struct Blocked(Vec<(Option<RegexSet>, Vec<Pattern>)>);

impl Blocked {
    pub(super) fn new(patterns: &[Pattern]) -> Blocked {
        let set = |few: &[Pattern]| RegexSet::new(few.iter().map(|pattern| pattern.as_str())).ok();
        Blocked(
            patterns
                .chunks(SET_SIZE)
                .map(|few| ((few.len() > 1).then(|| set(few)).flatten(), few.into()))
                .collect(),
        )
    }

    /// Masks each pattern in what the patterns before it left. Returns whether the text changed.
    pub(super) fn mask(&self, text: &mut String, mask: &Mask) -> bool {
        let mut changed = false;
        for (set, patterns) in &self.0 {
            if text.is_empty() || (text.len() <= SHORT && set.as_ref().is_some_and(|set| !set.is_match(text)))
            {
                continue;
            }
            patterns.iter().for_each(|pattern| changed |= replace(pattern, text, mask));
        }
        changed
    }
}

fn replace(pattern: &Pattern, text: &mut String, mask: &Mask) -> bool {
    let (mut out, mut copied) = (String::new(), 0);
    for found in pattern.find_iter(text).filter(|found| !found.is_empty()) {
        out.extend([&text[copied..found.start()], &mask.of(found.as_str())]);
        copied = found.end();
    }
    if copied == 0 {
        return false;
    }
    out += &text[copied..];
    std::mem::replace(text, out) != *text
}
