//! The `redaction.*` attributes that say what was done.

use std::fmt::Display;

use pipespan_core::{attributes::Attributes, proto::KeyValue, text::clip};

/// Every value in a body repeats its parent's path, which would otherwise take quadratic memory.
const LONGEST_PARENT_PATH: usize = 256;

/// What became of an attribute.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outcome {
    Redacted,
    Masked,
    Allowed,
    Ignored,
}

const OUTCOMES: [(Outcome, &str); 4] = [
    (Outcome::Redacted, "redacted"),
    (Outcome::Masked, "masked"),
    (Outcome::Allowed, "allowed"),
    (Outcome::Ignored, "ignored"),
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Level {
    Silent,
    Info,
    Debug,
}

/// Whether an earlier `redaction` wrote this key, which then needs no place in `allowed_keys`.
pub(super) fn is_own_key(key: &str) -> bool {
    let rest = key.strip_prefix("redaction.").map(|rest| rest.strip_prefix("body.").unwrap_or(rest));
    let parts = rest.and_then(|rest| rest.split_once('.'));
    parts.is_some_and(|(outcome, field)| {
        OUTCOMES.iter().any(|it| it.1 == outcome) && matches!(field, "count" | "keys")
    })
}

/// The outcomes for one attribute list or log body.
pub(super) struct Summary(Level, Vec<(Outcome, String)>);

impl Summary {
    pub(super) fn new(level: Level) -> Summary {
        Summary(level, Vec::new())
    }

    pub(super) fn note(&mut self, outcome: Outcome, key: &str) {
        if self.0 != Level::Silent {
            self.1.push((outcome, key.into()));
        }
    }

    /// The name of a part of a log body, if the summary names any.
    pub(super) fn path(&self, parent: Option<&str>, part: impl Display) -> String {
        match parent {
            _ if self.0 != Level::Debug => String::new(),
            Some(parent) => format!("{}.{part}", clip(parent, LONGEST_PARENT_PATH)),
            None => part.to_string(),
        }
    }

    /// Adds what was deleted or masked to an earlier summary, and replaces the rest of that.
    pub(super) fn write(self, prefix: &str, attributes: &mut Vec<KeyValue>) {
        if self.0 == Level::Silent {
            return;
        }
        for (outcome, name) in OUTCOMES {
            let keys: Vec<&str> = self.1.iter().filter(|it| it.0 == outcome).map(|it| &it.1[..]).collect();
            let (list_key, count_key) = (format!("{prefix}.{name}.keys"), format!("{prefix}.{name}.count"));
            if matches!(outcome, Outcome::Allowed | Outcome::Ignored) {
                attributes.retain(|pair| pair.key != list_key && pair.key != count_key);
            }
            if keys.is_empty() {
                continue;
            }
            if self.0 == Level::Debug && outcome != Outcome::Ignored {
                let earlier = attributes.text(&list_key).into_iter().flat_map(|list| list.split(','));
                let mut all: Vec<&str> = earlier.chain(keys.iter().copied()).collect();
                all.sort_unstable();
                attributes.set(&list_key, all.join(","));
            }
            let earlier = attributes.number(&count_key).unwrap_or_default() as i64;
            attributes.set(&count_key, earlier.saturating_add(keys.len() as i64));
        }
    }
}
