//! The actions that `attributes` and `resource` share.

use pipespan_core::{
    Origin,
    attributes::{Attributes, IntoValue, value_of},
    config::{ConfigError, FromConfig, Pattern, Section},
    proto::{AnyValue, KeyValue, Value},
    text::{of_value, parse_double},
};
use sha2::{Digest, Sha256};

/// Where a written value comes from.
pub(crate) enum Source {
    /// Known at start-up. `None` for an unset variable.
    Fixed(Option<Value>),
    Attribute(String),
    Context(String),
}

/// The attributes that an action names by key, by pattern or by both.
pub(crate) struct Keys(Option<String>, Option<Pattern>);

#[derive(Clone, Copy)]
pub(crate) enum Type {
    Int,
    Double,
    String,
}

pub(crate) enum Action {
    Write { key: String, source: Source, default: Option<Value>, if_absent: bool, if_present: bool },
    Delete(Keys),
    Hash(Keys),
    Extract(String, Pattern),
    Convert(String, Type),
}

type Read = fn(&mut Section<'_>) -> Result<Action, ConfigError>;

const ACTIONS: &[(&str, Read)] = &[
    ("insert", |s| read_write(s, true, false)),
    ("update", |s| read_write(s, false, true)),
    ("upsert", |s| read_write(s, true, true)),
    ("delete", |s| Keys::read(s).map(Action::Delete)),
    ("hash", |s| Keys::read(s).map(Action::Hash)),
    ("extract", read_extract),
    ("convert", |s| {
        let types = [("int", Type::Int), ("double", Type::Double), ("string", Type::String)];
        let (key, to) = (read_key(s)?, s.pick("converted_type", &types)?);
        Ok(Action::Convert(key, to.ok_or_else(|| s.fault("`converted_type` is required"))?))
    }),
];

impl FromConfig for Action {
    fn read(s: &mut Section<'_>) -> Result<Action, ConfigError> {
        s.pick("action", ACTIONS)?.ok_or_else(|| s.fault("`action` is required"))?(s)
    }
}

fn name_under(s: &mut Section<'_>, key: &str) -> Result<Option<String>, ConfigError> {
    Ok(s.get::<String>(key)?.filter(|name| !name.is_empty()))
}

fn read_key(s: &mut Section<'_>) -> Result<String, ConfigError> {
    let key: String = s.require("key")?;
    if key.is_empty() {
        s.warn("key", "is empty, which the Go collector refuses; is a variable unset?");
    }
    Ok(key)
}

fn read_write(s: &mut Section<'_>, if_absent: bool, if_present: bool) -> Result<Action, ConfigError> {
    let (key, value, default) = (read_key(s)?, s.get("value")?, s.get("default_value")?);
    let from_attribute = name_under(s, "from_attribute")?.map(|name| match name.strip_prefix("env:") {
        Some(variable) => {
            let text = std::env::var_os(variable.trim()).filter(|text| !text.is_empty());
            Source::Fixed(text.map(|text| text.to_string_lossy().into_owned().into_value()))
        }
        None => Source::Attribute(name),
    });
    let from_context = name_under(s, "from_context")?.map(Source::Context);
    let mut sources =
        [value.map(|it| Source::Fixed(Some(it))), from_attribute, from_context].into_iter().flatten();
    let source = match (sources.next(), sources.next()) {
        (Some(source), None) => source,
        (None, _) if default.is_some() => Source::Fixed(None),
        (None, _) if s.keys().contains(&"value") => {
            s.warn("value", "is empty, so this action does nothing; write \"\" for empty text");
            Source::Fixed(None)
        }
        (None, _) if s.has("from_attribute") || s.has("from_context") => {
            s.warn("action", "its source is empty, so it does nothing");
            Source::Fixed(None)
        }
        _ => return Err(s.fault("needs exactly one of `value`, `from_attribute` and `from_context`")),
    };
    Ok(Action::Write { key, source, default, if_absent, if_present })
}

fn read_extract(s: &mut Section<'_>) -> Result<Action, ConfigError> {
    let (key, pattern): (_, Pattern) = (read_key(s)?, s.require("pattern")?);
    if pattern.captures_len() == 1 || pattern.capture_names().skip(1).any(|name| name.is_none()) {
        return Err(s.error("pattern", "needs groups that all have names, as in `(?P<branch>.+)`"));
    }
    Ok(Action::Extract(key, pattern))
}

impl Keys {
    fn read(s: &mut Section<'_>) -> Result<Keys, ConfigError> {
        // An empty pattern would match every key.
        match (name_under(s, "key")?, s.get::<Pattern>("pattern")?.filter(|it| !it.as_str().is_empty())) {
            (None, None) if s.has("key") => Ok(Keys(Some(read_key(s)?), None)),
            (None, None) => Err(s.fault("needs `key` or `pattern`")),
            (key, pattern) => Ok(Keys(key, pattern)),
        }
    }

    /// How many of the two name this attribute.
    fn count(&self, pair: &KeyValue) -> usize {
        usize::from(self.0.as_ref() == Some(&pair.key))
            + usize::from(self.1.as_ref().is_some_and(|it| it.is_match(&pair.key)))
    }
}

/// The actions under `key`, of which there must be one.
pub(crate) fn read_list(s: &mut Section<'_>, key: &str) -> Result<Vec<Action>, ConfigError> {
    let actions: Vec<Action> = s.require(key)?;
    if actions.is_empty() { Err(s.error(key, "needs at least one action")) } else { Ok(actions) }
}

/// Runs the actions in order.
pub(crate) fn apply(actions: &[Action], attributes: &mut Vec<KeyValue>, origin: Option<&Origin>) {
    for action in actions {
        match action {
            Action::Write { key, source, default, if_absent, if_present } => {
                if !*if attributes.entry(key).is_some() { if_present } else { if_absent } {
                    continue;
                }
                let value = match source {
                    Source::Fixed(value) => value.clone(),
                    Source::Attribute(name) => match attributes.entry(name).map(value_of) {
                        Some(None) => {
                            set_empty(attributes, key);
                            continue;
                        }
                        found => found.flatten().cloned(),
                    },
                    Source::Context(name) => origin.and_then(|origin| from_context(origin, name)),
                };
                if let Some(value) = value.or_else(|| default.clone()) {
                    attributes.set(key, value);
                }
            }
            Action::Delete(keys) => attributes.retain(|pair| keys.count(pair) == 0),
            Action::Hash(keys) => {
                for pair in attributes.iter_mut() {
                    // Go hashes twice what both name, and hashes are only of use if they are the same.
                    for _ in 0..keys.count(pair) {
                        pair.value = Some(AnyValue { value: Some(hash(value_of(pair)).into_value()) });
                    }
                }
            }
            Action::Extract(key, pattern) => {
                let Some(Value::StringValue(text)) = attributes.value(key).cloned() else { continue };
                let Some(groups) = pattern.captures(&text) else { continue };
                for name in pattern.capture_names().flatten() {
                    attributes.set(name, groups.name(name).map_or("", |group| group.as_str()));
                }
            }
            Action::Convert(key, to) => {
                if let Some(value) = attributes.entry(key).and_then(|pair| convert(value_of(pair), *to)) {
                    attributes.set(key, value);
                }
            }
        }
    }
}

fn set_empty(attributes: &mut Vec<KeyValue>, key: &str) {
    attributes.retain(|pair| pair.key != key);
    attributes.push(KeyValue { key: key.into(), value: Some(AnyValue::default()), ..Default::default() });
}

fn from_context(origin: &Origin, name: &str) -> Option<Value> {
    if name == "client.address" {
        return origin.address.map(|address| address.to_string().into_value());
    }
    let (pairs, name) = match name.strip_prefix("auth.") {
        Some(name) => (&origin.auth, name),
        None => (&origin.metadata, name.strip_prefix("metadata.").unwrap_or(name)),
    };
    let values: Vec<&str> =
        pairs.iter().filter(|it| it.0.eq_ignore_ascii_case(name)).map(|it| &it.1[..]).collect();
    (!values.is_empty()).then(|| values.join(";").into_value())
}

fn hash(value: Option<&Value>) -> String {
    hex::encode(match value {
        Some(Value::StringValue(text)) => Sha256::digest(text),
        Some(Value::IntValue(number)) => Sha256::digest(number.to_le_bytes()),
        Some(Value::DoubleValue(number)) => Sha256::digest(number.to_le_bytes()),
        Some(Value::BoolValue(yes)) => Sha256::digest([u8::from(*yes)]),
        _ => return String::new(),
    })
}

/// `None` where the value is to stay as it is.
fn convert(value: Option<&Value>, to: Type) -> Option<Value> {
    if matches!(to, Type::String) {
        return Some(of_value(value).into_owned().into_value());
    }
    Some(match (to, value?) {
        (Type::Int, Value::StringValue(text)) => Value::IntValue(text.parse().ok()?),
        (Type::Int, Value::DoubleValue(number)) if number.abs() < i64::MAX as f64 => {
            Value::IntValue(*number as i64)
        }
        (Type::Int, Value::BoolValue(yes)) => Value::IntValue((*yes).into()),
        (Type::Double, Value::StringValue(text)) => Value::DoubleValue(parse_double(text)?),
        (Type::Double, Value::IntValue(number)) => Value::DoubleValue(*number as f64),
        (Type::Double, Value::BoolValue(yes)) => Value::DoubleValue((*yes).into()),
        _ => return None,
    })
}
