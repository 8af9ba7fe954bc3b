//! Log bodies, where the rules for keys hold at every depth and every type of value is read as text.

use pipespan_core::{
    proto::{AnyValue, KeyValue, Value},
    text::of_value,
};

use super::{
    Redaction,
    summary::{Outcome, Summary},
};

impl Redaction {
    /// `path` is what the summary calls this value, as in `request.headers.[0]`. The body itself has none.
    pub(super) fn body(&self, any: &mut AnyValue, path: Option<&str>, summary: &mut Summary) {
        match &mut any.value {
            Some(Value::KvlistValue(map)) => map.values.retain_mut(|KeyValue { key, value, .. }| {
                let path = summary.path(path, &key);
                let outcome = if self.ignores(key) {
                    Outcome::Ignored
                } else if !self.allows(key) {
                    Outcome::Redacted
                } else if self.blocks(key) {
                    let value = &mut value.get_or_insert_default().value;
                    *value = Some(Value::StringValue(self.mask.of(&of_value(value.as_ref()))));
                    Outcome::Masked
                } else {
                    value.iter_mut().for_each(|value| self.body(value, Some(&path), summary));
                    return true;
                };
                summary.note(outcome, &path);
                outcome != Outcome::Redacted
            }),
            Some(Value::ArrayValue(list)) => {
                for (index, item) in list.values.iter_mut().enumerate() {
                    self.body(item, Some(&summary.path(path, format_args!("[{index}]"))), summary);
                }
            }
            _ => {
                if let Some(outcome) = self.value(any, false, true) {
                    summary.note(outcome, path.unwrap_or("body"));
                }
            }
        }
    }
}
