//! Data without its grouping and order: each span, log record or data point with all that is around it.

use std::collections::BTreeMap;

use pipespan_core::{Batch, text::clip};
use serde_json::Value as Json;

use crate::cases::Differences;

/// One item: each field by its path, such as `/attributes/team/stringValue`.
type Fields = BTreeMap<String, String>;

/// The lists that only group items.
const GROUPS: &str =
    "resourceSpans resourceMetrics resourceLogs scopeSpans scopeMetrics scopeLogs spans metrics logRecords";
const METRIC_KINDS: [&str; 5] = ["gauge", "sum", "histogram", "exponentialHistogram", "summary"];
/// Go cannot tell an empty one of these from a missing one.
const ALWAYS_THERE: [&str; 7] = ["resource", "scope", "status", "value", "body", "positive", "negative"];

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Items(BTreeMap<Fields, usize>);

fn flatten(path: &str, json: &Json, fields: &mut Fields) {
    let last = path.rsplit('/').next().unwrap_or_default();
    match json {
        Json::Object(entries) if !entries.is_empty() || ALWAYS_THERE.contains(&last) => {
            entries.iter().for_each(|(key, json)| flatten(&format!("{path}/{key}"), json, fields));
        }
        Json::Array(items) => {
            let is_map =
                ["ttributes", "kvlistValue/values", "metadata"].iter().any(|end| path.ends_with(end));
            for (index, item) in items.iter().enumerate() {
                if !is_map {
                    flatten(&format!("{path}/{index}"), item, fields);
                    continue;
                }
                let mut path = format!("{path}/{}", item["key"]);
                while fields.insert(path.clone(), "is set".into()).is_some() {
                    path += " again";
                }
                flatten(&format!("{path}/value"), &item["value"], fields);
            }
        }
        Json::Null => {}
        // `2` and `2.0` are one number.
        Json::Number(number) => _ = fields.insert(path.into(), number.as_f64().unwrap().to_string()),
        Json::String(id) if last.ends_with("Id") && id.bytes().all(|digit| digit == b'0') => {}
        other => _ = fields.insert(path.into(), other.to_string()),
    }
}

impl Items {
    pub(crate) fn of(batch: Batch) -> Items {
        let mut items = Items::default();
        items.add("", batch);
        items
    }

    pub(crate) fn add(&mut self, output: &str, batch: Batch) {
        self.add_json(output, &pipespan_otlp::json::encode(batch));
    }

    pub(crate) fn add_json(&mut self, output: &str, request: &str) {
        let fields = Fields::from([("output".into(), output.into())]);
        self.ungroup("", serde_json::from_str(request).unwrap(), fields);
    }

    fn ungroup(&mut self, level: &str, mut json: Json, mut fields: Fields) {
        let entries = json.as_object_mut().unwrap();
        let group = GROUPS.split(' ').find_map(|key| Some((key, entries.remove(key)?))).or_else(|| {
            let kind =
                METRIC_KINDS.into_iter().find(|kind| level == "metrics" && entries.contains_key(*kind))?;
            Some(("dataPoints", entries[kind].as_object_mut()?.remove("dataPoints")?))
        });
        if !entries.is_empty() {
            flatten(level, &json, &mut fields);
        }
        match group {
            Some((level, Json::Array(members))) => {
                members.into_iter().for_each(|member| self.ungroup(level, member, fields.clone()));
            }
            _ if level.is_empty() || level.starts_with("resource") || level.starts_with("scope") => {}
            _ => *self.0.entry(fields).or_default() += 1,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.0.values().sum()
    }

    /// The items that `other` has not, or not as often.
    fn beyond<'a>(&'a self, other: &Items) -> Vec<&'a Fields> {
        self.0.iter().filter(|(item, count)| other.0.get(*item) < Some(count)).map(|it| it.0).collect()
    }
}

/// An input of named values has each name in its scope's schema URL.
fn name_of(item: &Fields) -> String {
    let urls = item.iter().filter(|(path, _)| path.ends_with("/schemaUrl"));
    urls.filter_map(|(_, url)| url.trim_matches('"').strip_prefix("value:")).collect()
}

/// The fields of `item` that `other` lacks.
fn fields_beyond(item: &Fields, other: Option<&Fields>) -> Vec<String> {
    let own = item.iter().filter(|(path, value)| other.and_then(|other| other.get(*path)) != Some(value));
    own.map(|(path, value)| format!("{path} {value}")).collect()
}

pub(crate) fn differences(go: &Items, ours: &Items) -> Differences {
    let (only_go, only_ours) = (go.beyond(ours), ours.beyond(go));
    let mut found = BTreeMap::new();
    for item in only_go.iter().chain(&only_ours) {
        let name = name_of(item);
        found.entry(name.clone()).or_insert_with(|| {
            let [go, ours] = [&only_go, &only_ours].map(|side| {
                let alike = side.iter().copied().filter(|other| name_of(other) == name);
                alike.min_by_key(|other| fields_beyond(item, Some(other)).len())
            });
            let show = |item: Option<&Fields>, other| match item {
                Some(item) => clip(&fields_beyond(item, other).join(", "), 300).to_owned(),
                None => "no such item".into(),
            };
            format!("  {name}\n    Go:       {}\n    pipespan: {}", show(go, ours), show(ours, go))
        });
    }
    found.into_iter().collect()
}

#[test]
fn only_grouping_and_order_are_disregarded() {
    let items = |spans: &str| {
        let mut items = Items::default();
        items.add_json("", &format!(r#"{{"resourceSpans": [{{"scopeSpans": [{{"spans": [{spans}]}}]}}]}}"#));
        items
    };
    let usual =
        r#"{"name": "a", "attributes": [{"key": "k", "value": {"intValue": "1"}}, {"key": "l"}]}, {}"#;
    let regrouped = r#"{"status": {}}]}, {"spans": [
        {"attributes": [{"key": "l", "value": {}}, {"key": "k", "value": {"intValue": "1"}}], "name": "a"}"#;
    assert!(differences(&items(usual), &items(regrouped)).is_empty());
    for (from, to) in [
        ("intValue", "stringValue"),
        (", {}", ", {}, {}"),
        (r#", {"key": "l"}"#, ""),
        (r#"{"key": "l"}"#, r#"{"key": "l"}, {"key": "l"}"#),
        (r#""l""#, r#""l", "value": {"arrayValue": {}}"#),
        (", {}", r#"]}, {"scope": {"name": "s"}, "spans": [{}"#),
    ] {
        assert!(!differences(&items(usual), &items(&usual.replace(from, to))).is_empty(), "{to}");
    }
}
