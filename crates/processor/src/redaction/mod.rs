//! `redaction`: deletes attributes that are not allowed, and masks blocked values.

mod blocked;
mod body;
mod mask;
mod summary;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use blocked::Blocked;
use mask::Mask;
use pipespan_core::{
    Batch, Processor, Refusal,
    config::{ConfigError, FromConfig, Pattern, Section},
    proto::{AnyValue, KeyValue, Value},
    text::of_value,
    walk::{Owner, Visitor, walk},
};
use summary::{Level, Outcome, Summary};

use crate::patterns;

/// The `redaction` processor: keeps only the allowed keys, and masks blocked values in every string.
pub struct Redaction {
    /// `None` allows all.
    allowed_keys: Option<HashSet<String>>,
    ignored_keys: HashSet<String>,
    ignored_key_patterns: Vec<Pattern>,
    blocked_key_patterns: Vec<Pattern>,
    blocked_values: Blocked,
    allowed_values: Vec<Pattern>,
    all_types: bool,
    mask: Mask,
    summary: Level,
}

impl FromConfig for Redaction {
    fn read(s: &mut Section<'_>) -> Result<Redaction, ConfigError> {
        s.unsupported(&["url_sanitizer", "db_sanitizer"])?;
        let (allow_all, allowed): (bool, Vec<String>) =
            (s.or("allow_all_keys", false)?, s.list("allowed_keys")?);
        if allowed.is_empty() && !s.has("allow_all_keys") {
            s.warn(
                "allow_all_keys",
                "is not set and there are no `allowed_keys`, so every attribute will be deleted",
            );
        }
        let levels =
            [("silent", Level::Silent), ("", Level::Silent), ("info", Level::Info), ("debug", Level::Debug)];
        Ok(Redaction {
            allowed_keys: (!allow_all).then(|| allowed.into_iter().collect()),
            ignored_keys: s.list("ignored_keys")?.into_iter().collect(),
            ignored_key_patterns: patterns(s, "ignored_key_patterns")?,
            blocked_key_patterns: patterns(s, "blocked_key_patterns")?,
            blocked_values: Blocked::new(&patterns(s, "blocked_values")?),
            allowed_values: patterns(s, "allowed_values")?,
            all_types: s.or("redact_all_types", false)?,
            mask: Mask::read(s)?,
            summary: s.choice("summary", &levels)?,
        })
    }
}

fn any_matches(patterns: &[Pattern], text: &str) -> bool {
    patterns.iter().any(|pattern| pattern.is_match(text))
}

impl Redaction {
    fn mask_text(&self, text: &mut String) -> bool {
        self.blocked_values.mask(text, &self.mask)
    }

    fn ignores(&self, key: &str) -> bool {
        self.ignored_keys.contains(key) || any_matches(&self.ignored_key_patterns, key)
    }

    fn allows(&self, key: &str) -> bool {
        self.allowed_keys.as_ref().is_none_or(|keys| keys.contains(key))
    }

    fn blocks(&self, key: &str) -> bool {
        any_matches(&self.blocked_key_patterns, key)
    }

    /// `all_types` says whether numbers, booleans and bytes are searched as text.
    fn value(&self, any: &mut AnyValue, is_blocked: bool, all_types: bool) -> Option<Outcome> {
        let mut text = match &mut any.value {
            Some(Value::StringValue(text)) if any_matches(&self.allowed_values, text) => {
                return Some(Outcome::Allowed);
            }
            Some(Value::StringValue(text)) if !is_blocked => {
                return self.mask_text(text).then_some(Outcome::Masked);
            }
            Some(Value::ArrayValue(list)) if !is_blocked => {
                let outcomes = list.values.iter_mut().map(|item| self.value(item, false, all_types));
                return (outcomes.filter(|it| *it == Some(Outcome::Masked)).count() > 0)
                    .then_some(Outcome::Masked);
            }
            Some(Value::KvlistValue(map)) if !is_blocked => {
                let changed = self.pairs(&mut map.values, false, &mut Summary::new(Level::Silent));
                return changed.then_some(Outcome::Masked);
            }
            value if is_blocked || all_types => of_value(value.as_ref()).into_owned(),
            _ => return None,
        };
        if all_types && any_matches(&self.allowed_values, &text) {
            return Some(Outcome::Allowed);
        } else if is_blocked {
            text = self.mask.of(&text);
        } else if !self.mask_text(&mut text) {
            return None;
        }
        any.value = Some(Value::StringValue(text));
        Some(Outcome::Masked)
    }

    /// `enforce` says whether keys that are not allowed are deleted. Returns whether a value was masked.
    fn pairs(&self, pairs: &mut Vec<KeyValue>, enforce: bool, summary: &mut Summary) -> bool {
        let mut masked = false;
        pairs.retain_mut(|KeyValue { key, value, .. }| {
            if enforce && summary::is_own_key(key) {
                // Any sender can write these keys, so their text is searched too.
                value.iter_mut().for_each(|value| _ = self.value(value, false, false));
                return self.summary != Level::Silent || self.allows(key);
            }
            let outcome = if self.ignores(key) {
                Some(Outcome::Ignored)
            } else if enforce && !self.allows(key) {
                Some(Outcome::Redacted)
            } else if self.blocks(key) {
                self.value(value.get_or_insert_default(), true, self.all_types)
            } else {
                value.as_mut().and_then(|value| self.value(value, false, self.all_types))
            };
            outcome.inspect(|outcome| summary.note(*outcome, key));
            masked |= outcome == Some(Outcome::Masked);
            outcome != Some(Outcome::Redacted)
        });
        masked
    }
}

struct Walker<'a>(&'a Redaction);

impl Visitor for Walker<'_> {
    fn text(&mut self, text: &mut String) {
        if !any_matches(&self.0.allowed_values, text) {
            self.0.mask_text(text);
        }
    }

    fn attributes(&mut self, attributes: &mut Vec<KeyValue>, owner: Owner) {
        let is_main = owner == Owner::Main;
        let mut summary = Summary::new(if is_main { self.0.summary } else { Level::Silent });
        self.0.pairs(attributes, is_main, &mut summary);
        summary.write("redaction", attributes);
    }

    fn body(&mut self, body: &mut AnyValue, attributes: &mut Vec<KeyValue>) {
        let mut summary = Summary::new(self.0.summary);
        self.0.body(body, None, &mut summary);
        summary.write("redaction.body", attributes);
    }
}

impl Processor for Redaction {
    fn process(&self, batch: &mut Batch) -> Result<(), Refusal> {
        walk(batch.data_mut(), &mut Walker(self));
        Ok(())
    }
}
