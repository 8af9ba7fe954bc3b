//! The W3C `tracestate` of a span, whose `ot` entry says how the span was sampled.

use super::Marks;

/// What could be read of a `tracestate`.
#[derive(Default)]
pub(super) struct TraceState<'a> {
    pub(super) marks: Marks<'a>,
    /// The fields of `ot` other than `rv` and `th`.
    other_fields: Vec<&'a str>,
    other_vendors: Vec<&'a str>,
}

fn is_name(text: &str, may_start_with_digit: bool) -> bool {
    text.starts_with(|c: char| c.is_ascii_lowercase() || may_start_with_digit && c.is_ascii_digit())
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-' | b'*' | b'/'))
}

fn is_entry(entry: &str) -> bool {
    entry.split_once('=').is_some_and(|(key, value)| {
        let is_key = match key.split_once('@') {
            Some((tenant, system)) => is_name(tenant, true) && is_name(system, false),
            None => is_name(key, false),
        };
        is_key
            && (1..=256).contains(&value.len())
            && value.bytes().all(|it| it != b'=' && matches!(it, b' '..=b'~'))
    })
}

fn is_short(key: &str) -> bool {
    key.split_once('@').map_or(key.len() <= 256, |(tenant, system)| tenant.len() <= 241 && system.len() <= 14)
}

fn is_field(field: &str) -> bool {
    field.split_once(':').is_some_and(|(key, value)| {
        key.starts_with(|c: char| c.is_ascii_lowercase())
            && key.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
            && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
    })
}

impl<'a> TraceState<'a> {
    pub(super) fn parse(text: &'a str) -> TraceState<'a> {
        let mut state = TraceState::default();
        let entries = text.split_terminator(',').map(|entry| entry.trim_matches([' ', '\t']));
        let mut is_valid = text.len() <= 1024 && entries.clone().all(|it| it.is_empty() || is_entry(it));
        if is_valid {
            // W3C allows 32 entries, but Go only 31.
            is_valid = entries.clone().count() < 32;
            for entry in entries.take(31) {
                match entry.split_once('=') {
                    Some(("ot", fields)) => is_valid &= state.read_ot(fields),
                    Some((key, _)) if is_short(key) => state.other_vendors.push(entry),
                    Some(_) => is_valid = false,
                    None => {}
                }
            }
        }
        state.marks.is_malformed = !is_valid;
        state
    }

    /// Returns whether all of the entry could be read.
    fn read_ot(&mut self, fields: &'a str) -> bool {
        (self.marks, self.other_fields) = Default::default();
        if !fields.split(';').all(is_field) {
            return false;
        }
        for field in fields.split(';') {
            match field.split_once(':') {
                Some(("rv", text)) => self.marks.read_randomness(text),
                Some(("th", text)) => self.marks.read_threshold(text),
                _ => self.other_fields.push(field),
            }
        }
        !self.marks.is_malformed
    }

    /// The text again, with `ot` first, as W3C asks of an entry that was changed.
    pub(super) fn to_text(&self) -> String {
        let marks = [("rv:", &self.marks.randomness), ("th:", &self.marks.threshold)];
        let marks = marks.into_iter().filter_map(|(key, mark)| Some((key, &mark.as_ref()?.text[..])));
        let mut out = String::new();
        for (key, value) in marks.chain(self.other_fields.iter().map(|field| ("", *field))) {
            out.extend([if out.is_empty() { "ot=" } else { ";" }, key, value]);
        }
        for entry in &self.other_vendors {
            out.extend([if out.is_empty() { "" } else { "," }, entry]);
        }
        out
    }
}
