//! The `include` and `exclude` blocks that select spans, log records and metrics.

use pipespan_core::{
    attributes::{Attributes, value_of},
    config::{ConfigError, Item, Pattern, Section, Setting, Tree},
    proto::{InstrumentationScope, KeyValue, LogRecord, Resource, Span, Value, logs::SeverityNumber},
    text::of_value,
};

const KINDS: [&str; 6] = [
    "SPAN_KIND_UNSPECIFIED",
    "SPAN_KIND_INTERNAL",
    "SPAN_KIND_SERVER",
    "SPAN_KIND_CLIENT",
    "SPAN_KIND_PRODUCER",
    "SPAN_KIND_CONSUMER",
];

/// What is being matched.
#[derive(Clone, Copy)]
pub(crate) enum Subject<'a> {
    Span(&'a Span),
    Log(&'a LogRecord),
    /// A data point's attributes, with its metric's name.
    Point(&'a str, &'a [KeyValue]),
}

/// The resource and scope around a subject.
pub(crate) struct Envelope<'a>(pub(crate) &'a Option<Resource>, pub(crate) &'a Option<InstrumentationScope>);

enum Expected {
    Exactly(Value),
    Like(Pattern),
}

impl Expected {
    fn text(item: &mut Item<'_>, is_regexp: Option<bool>) -> Result<Expected, ConfigError> {
        match is_regexp {
            Some(true) => Pattern::parse(item).map(Expected::Like),
            Some(false) => String::parse(item).map(|text| Expected::Exactly(Value::StringValue(text))),
            None => Err(item.error("needs `match_type: strict` or `match_type: regexp` in its block")),
        }
    }

    fn matches_text(&self, text: &str) -> bool {
        match self {
            Expected::Exactly(value) => matches!(value, Value::StringValue(it) if it == text),
            Expected::Like(pattern) => pattern.is_match(text),
        }
    }

    fn matches(&self, value: Option<&Value>) -> bool {
        match (self, value) {
            (Expected::Exactly(expected), _) => is_same(Some(expected), value),
            (_, None | Some(Value::ArrayValue(_) | Value::KvlistValue(_) | Value::BytesValue(_))) => false,
            // Here Go spells a double in another way than elsewhere, and never with an exponent.
            (Expected::Like(pattern), Some(Value::DoubleValue(number))) => {
                pattern.is_match(&number.to_string().replace("-inf", "-Inf").replace("inf", "+Inf"))
            }
            (Expected::Like(pattern), _) => pattern.is_match(&of_value(value)),
        }
    }
}

/// The order of a map's keys does not count.
fn is_same(expected: Option<&Value>, found: Option<&Value>) -> bool {
    match (expected, found) {
        (Some(Value::KvlistValue(expected)), Some(Value::KvlistValue(found))) => {
            expected.values.len() == found.values.len()
                && expected.values.iter().all(|pair| is_same(value_of(pair), found.values.value(&pair.key)))
        }
        (Some(Value::ArrayValue(expected)), Some(Value::ArrayValue(found))) => {
            expected.values.len() == found.values.len()
                && expected
                    .values
                    .iter()
                    .zip(&found.values)
                    .all(|(a, b)| is_same(a.value.as_ref(), b.value.as_ref()))
        }
        _ => expected == found,
    }
}

type Pairs = Vec<(String, Option<Expected>)>;

fn has_all(expected: &Pairs, attributes: &[KeyValue]) -> bool {
    expected.iter().all(|(key, value)| {
        let entry = attributes.iter().find(|pair| pair.key == *key);
        entry.is_some_and(|pair| value.as_ref().is_none_or(|value| value.matches(value_of(pair))))
    })
}

/// One condition of a block.
enum Field {
    Services(Vec<Expected>),
    SpanNames(Vec<Expected>),
    SpanKinds(Vec<Expected>),
    LogBodies(Vec<Expected>),
    SeverityTexts(Vec<Expected>),
    MetricNames(Vec<Expected>),
    Severity { min: i32, match_undefined: bool },
    Attributes(Pairs),
    Resources(Pairs),
    Libraries(Vec<(Expected, Option<Expected>)>),
}

type TextField = (&'static str, fn(Vec<Expected>) -> Field);

const SPAN_FIELDS: &[TextField] =
    &[("services", Field::Services), ("span_names", Field::SpanNames), ("span_kinds", Field::SpanKinds)];
const OTHER_FIELDS: &[TextField] = &[
    ("log_bodies", Field::LogBodies),
    ("log_severity_texts", Field::SeverityTexts),
    ("metric_names", Field::MetricNames),
];

impl Field {
    fn matches(&self, Envelope(resource, scope): &Envelope<'_>, subject: Subject<'_>) -> bool {
        let any = |list: &[Expected], text: &str| list.iter().any(|expected| expected.matches_text(text));
        match (self, subject) {
            (Field::Services(list), _) => {
                match resource.as_ref().and_then(|it| it.attributes.entry("service.name")) {
                    Some(name) => any(list, &of_value(value_of(name))),
                    None => any(list, "<nil-service-name>"),
                }
            }
            (Field::Resources(pairs), _) => {
                resource.as_ref().is_some_and(|it| has_all(pairs, &it.attributes))
            }
            (Field::Libraries(list), _) => {
                let (name, version) = scope.as_ref().map_or(("", ""), |it| (&it.name, &it.version));
                list.iter().any(|it| {
                    it.0.matches_text(name) && it.1.as_ref().is_none_or(|v| v.matches_text(version))
                })
            }
            (Field::Attributes(pairs), Subject::Span(span)) => has_all(pairs, &span.attributes),
            (Field::Attributes(pairs), Subject::Log(record)) => has_all(pairs, &record.attributes),
            (Field::Attributes(pairs), Subject::Point(_, attributes)) => has_all(pairs, attributes),
            (Field::SpanNames(list), Subject::Span(span)) => any(list, &span.name),
            (Field::SpanKinds(list), Subject::Span(span)) => {
                KINDS.get(span.kind as usize).is_some_and(|kind| any(list, kind))
            }
            (Field::LogBodies(list), Subject::Log(record)) => {
                any(list, &of_value(record.body.as_ref().and_then(|body| body.value.as_ref())))
            }
            (Field::SeverityTexts(list), Subject::Log(record)) => any(list, &record.severity_text),
            (Field::Severity { min, match_undefined }, Subject::Log(record)) => {
                if record.severity_number == 0 { *match_undefined } else { record.severity_number >= *min }
            }
            (Field::MetricNames(list), Subject::Point(name, _)) => any(list, name),
            // A field of another signal.
            _ => false,
        }
    }
}

/// The entries of the list under `key`, unless it is empty.
fn entries<T>(
    s: &mut Section<'_>,
    key: &str,
    mut read: impl FnMut(&mut Item<'_>) -> Result<T, ConfigError>,
) -> Result<Option<Vec<T>>, ConfigError> {
    Ok(s.get_with(key, |list| list.each(&mut read))?.filter(|list| !list.is_empty()))
}

fn read_pair(
    s: &mut Section<'_>,
    is_regexp: Option<bool>,
) -> Result<(String, Option<Expected>), ConfigError> {
    let key = s.require("key")?;
    let value = s.get_with("value", |item| match is_regexp {
        Some(false) => Value::parse(item).map(Expected::Exactly),
        _ => Expected::text(item, is_regexp),
    })?;
    Ok((key, value))
}

fn read_severity(item: &mut Item<'_>) -> Result<i32, ConfigError> {
    let name = format!("SEVERITY_NUMBER_{}", item.node().text.to_uppercase());
    match item.node().tree {
        Tree::Int(number @ 0..=24) => Some(number as i32),
        _ => SeverityNumber::from_str_name(&name).map(i32::from),
    }
    .ok_or_else(|| item.expected("a severity from 0 to 24, or a name such as `WARN`"))
}

fn read_block(s: &mut Section<'_>, spans_only: bool) -> Result<Vec<Field>, ConfigError> {
    let is_regexp = s.pick("match_type", &[("strict", false), ("regexp", true)])?;
    s.ignore(&["regexp"]);
    let text = |item: &mut Item<'_>| Expected::text(item, is_regexp);
    let pair = |item: &mut Item<'_>| item.section(|s| read_pair(s, is_regexp));
    let mut fields = Vec::new();
    for (key, field) in SPAN_FIELDS.iter().chain(if spans_only { &[] } else { OTHER_FIELDS }) {
        let list = match is_regexp {
            Some(false) if *key == "span_kinds" => entries(s, key, |item| {
                let kind = item.one_of(&KINDS.map(|kind| (kind, kind)))?;
                Ok(Expected::Exactly(Value::StringValue(kind.into())))
            })?,
            // As in Go, one text may hold several names with commas between them.
            Some(false) => {
                let names = s.list(key)?.into_iter().map(|name| Expected::Exactly(Value::StringValue(name)));
                Some(names.collect::<Vec<_>>()).filter(|names| !names.is_empty())
            }
            _ => entries(s, key, text)?,
        };
        fields.extend(list.map(field));
    }
    fields.extend(entries(s, "attributes", pair)?.map(Field::Attributes));
    fields.extend(entries(s, "resources", pair)?.map(Field::Resources));
    let library = |s: &mut Section<'_>| {
        let (name, version) = (s.get_with("name", text)?, s.get_with("version", text)?);
        Ok((name.ok_or_else(|| s.fault("`name` is required"))?, version))
    };
    fields.extend(entries(s, "libraries", |item| item.section(library))?.map(Field::Libraries));
    if !spans_only {
        let severity = |s: &mut Section<'_>| {
            let min = s.get_with("min", read_severity)?.unwrap_or_default();
            Ok(Field::Severity { min, match_undefined: s.or("match_undefined", false)? })
        };
        fields.extend(s.get_with("log_severity_number", |item| item.section(severity))?);
    }
    if fields.is_empty() {
        return Err(s.fault("needs something to match, such as `span_names`, `services` or `attributes`"));
    }
    Ok(fields)
}

/// Selects what matches `include` and not `exclude`.
pub(crate) struct Selector {
    include: Option<Vec<Field>>,
    exclude: Option<Vec<Field>>,
}

impl Selector {
    pub(crate) fn read(s: &mut Section<'_>, spans_only: bool) -> Result<Selector, ConfigError> {
        let mut block = |key| s.get_with(key, |item| item.section(|s| read_block(s, spans_only)));
        Ok(Selector { include: block("include")?, exclude: block("exclude")? })
    }

    pub(crate) fn selects(&self, envelope: &Envelope<'_>, subject: Subject<'_>) -> bool {
        let matches = |fields: &Vec<Field>| fields.iter().all(|field| field.matches(envelope, subject));
        self.include.as_ref().is_none_or(matches) && !self.exclude.as_ref().is_some_and(matches)
    }
}
