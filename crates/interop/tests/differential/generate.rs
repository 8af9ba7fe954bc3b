//! Seeded, varied OTLP/JSON requests.

use fastrand::Rng;
use serde_json::{Value as Json, json};

const WORDS: &[&str] =
    &["build", "test", "deploy prod", "Größe", "日本語 🚀", "", "GET /health", "a\"b\\c\n<d>"];
/// Only attribute values and log bodies have these, so that Go's `redaction` can reach them all.
const VALUES: &[&str] =
    &["card 4111111111111111", "dev@example.com, ops@example.com", "refs/heads/main", "200", "1.5"];
const KEYS: &[&str] = &["team", "http.url", "code", "user.email", "token", "ref", "größe", "nested", "count"];

pub(crate) struct Generator(pub(crate) Rng);

/// Plain JSON as an OTLP value.
pub(crate) fn any_value(plain: &Json) -> Json {
    match plain {
        Json::Null => json!({}),
        Json::Bool(yes) => json!({"boolValue": yes}),
        Json::Number(number) if number.is_i64() => json!({"intValue": number.to_string()}),
        Json::Number(number) => json!({"doubleValue": number}),
        Json::String(text) => json!({"stringValue": text}),
        Json::Array(items) => json!({"arrayValue": {"values": Vec::from_iter(items.iter().map(any_value))}}),
        Json::Object(typed) if typed.keys().any(|key| key.ends_with("Value")) => plain.clone(),
        Json::Object(_) => json!({"kvlistValue": {"values": pairs(plain)}}),
    }
}

pub(crate) fn pairs(plain: &Json) -> Json {
    plain
        .as_object()
        .unwrap()
        .iter()
        .map(|(key, value)| json!({"key": key, "value": any_value(value)}))
        .collect()
}

impl Generator {
    pub(crate) fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.0.usize(..options.len())]
    }

    pub(crate) fn id(&mut self, bytes: usize) -> String {
        hex::encode(Vec::from_iter((0..bytes).map(|_| self.0.u8(..))))
    }

    fn some(&mut self, most: usize, mut make: impl FnMut(&mut Self) -> Json) -> Json {
        (0..self.0.usize(..=most)).map(|_| make(self)).collect()
    }

    fn time(&mut self) -> String {
        (1_700_000_000_000_000_000 + self.0.u64(..9_000_000_000)).to_string()
    }

    fn value(&mut self, depth: usize) -> Json {
        match self.0.usize(..if depth == 0 { 12 } else { 14 }) {
            0..3 => self.pick(WORDS).into(),
            3..7 => self.pick(if depth == 2 { VALUES } else { WORDS }).into(),
            7 => self.pick(&[0, 200, -3, i64::MAX]).into(),
            8 => self.pick(&[0.0, 1.5, 200.0, -2e-7]).into(),
            9 => self.0.bool().into(),
            10 => json!({"bytesValue": "AAH+/w=="}),
            11 => Json::Null,
            12 => self.some(3, |it| it.value(depth - 1)),
            _ => json!({"z": self.value(depth - 1), "team": self.value(depth - 1)}),
        }
    }

    fn attributes(&mut self) -> Json {
        let share = self.pick(&[0, 3, 5, 9]);
        let mut entries = json!({});
        for key in KEYS {
            if self.0.u8(..10) < share {
                entries[key] = self.value(2);
            }
        }
        pairs(&entries)
    }

    /// For links, exemplars and metadata, which Go's `redaction` does not reach.
    fn side_attributes(&mut self) -> Json {
        pairs(&json!({"side": self.value(1), "größe": self.value(0)}))
    }

    fn span(&mut self, _: usize) -> Json {
        let event = |it: &mut Self| {
            json!({"name": it.pick(WORDS), "timeUnixNano": it.time(), "attributes": it.attributes(),
                "droppedAttributesCount": it.0.u8(..2)})
        };
        let link = |it: &mut Self| {
            json!({"traceId": it.id(16), "spanId": it.id(8), "traceState": "k=v", "attributes": it.side_attributes(),
                "flags": 1})
        };
        let parent_bytes = self.pick(&[0, 8]);
        json!({
            "traceId": self.id(16), "spanId": self.id(8), "parentSpanId": self.id(parent_bytes),
            "name": self.pick(WORDS), "kind": self.0.u8(..6), "flags": self.pick(&[0, 1, 769]),
            "traceState": self.pick(&["", "a=1", "a=1,b=2"]),
            "startTimeUnixNano": self.time(), "endTimeUnixNano": self.time(),
            "status": {"code": self.0.u8(..3), "message": self.pick(WORDS)},
            "attributes": self.attributes(), "events": self.some(2, event), "links": self.some(1, link),
            "droppedAttributesCount": self.0.u8(..3), "droppedEventsCount": self.0.u8(..3),
            "droppedLinksCount": self.0.u8(..3),
        })
    }

    fn record(&mut self, index: usize) -> Json {
        let (number, text) = self.pick(&[(0, ""), (5, "DEBUG"), (9, "INFO"), (13, "WARN"), (18, "error")]);
        let body = match index % 3 {
            0 => self.pick(&[WORDS, VALUES].concat()).into(),
            1 => {
                json!({"team": self.value(2), "token": self.pick(WORDS), "nested": [{"ref": self.pick(VALUES)}, 4111]})
            }
            _ => self.value(2),
        };
        let bytes = self.pick(&[0, 8, 8]);
        json!({
            "timeUnixNano": self.time(), "observedTimeUnixNano": self.time(), "severityNumber": number,
            "severityText": text, "body": any_value(&body), "attributes": self.attributes(),
            "traceId": self.id(2 * bytes), "spanId": self.id(bytes), "flags": self.0.u8(..2),
            "eventName": self.pick(WORDS), "droppedAttributesCount": self.0.u8(..3),
        })
    }

    fn metric(&mut self, index: usize) -> Json {
        let exemplars = json!([{"asInt": "3", "timeUnixNano": self.time(), "spanId": self.id(8),
            "traceId": self.id(16), "filteredAttributes": self.side_attributes()}]);
        let (kind, mut data, point) = match index % 6 {
            0 => ("gauge", json!({}), json!({"asDouble": self.pick(&[0.0, 2.5]), "exemplars": exemplars})),
            1 => ("sum", json!({"aggregationTemporality": 2, "isMonotonic": true}), json!({"asInt": "7"})),
            2 => (
                "histogram",
                json!({"aggregationTemporality": 1}),
                json!({"count": "3", "sum": 4.5, "min": 0, "bucketCounts": ["1", "2"], "explicitBounds": [1.5]}),
            ),
            3 => (
                "exponentialHistogram",
                json!({"aggregationTemporality": 2}),
                json!({"count": "4", "scale": -1, "zeroCount": "1", "positive": {"offset": -2, "bucketCounts": ["3"]}}),
            ),
            4 => (
                "summary",
                json!({}),
                json!({"count": "2", "sum": 1, "quantileValues": [{"quantile": 0.5, "value": 1}]}),
            ),
            _ => ("sum", json!({"aggregationTemporality": 1}), json!({"asDouble": -1.5, "flags": 1})),
        };
        let point = |_| {
            let mut point = point.clone();
            point["attributes"] = self.attributes();
            (point["startTimeUnixNano"], point["timeUnixNano"]) = (self.time().into(), self.time().into());
            point
        };
        data["dataPoints"] = (0..1 + index % 2).map(point).collect();
        json!({"name": format!("ci.{kind}"), "description": self.pick(WORDS), "unit": self.pick(&["s", "", "{run}"]),
            "metadata": self.side_attributes(), kind: data})
    }

    /// Three resources with two scopes each, of which the last have no fields.
    pub(crate) fn request(&mut self, signal: &str) -> Json {
        let make = match signal {
            "traces" => Self::span,
            "logs" => Self::record,
            _ => Self::metric,
        };
        let ([resources, scopes, items], mut count) = (lists_of(signal), 0..);
        let resource = |service: &str| {
            let scope = |name: &str| {
                let all = Vec::from_iter(count.by_ref().take(4).map(|index| make(self, index)));
                let scope = json!({"name": name, "version": self.pick(&["1.0", "2.1"]), "attributes": self.attributes()});
                if name.is_empty() { json!({items: all}) } else { json!({"scope": scope, items: all}) }
            };
            let mut group =
                json!({scopes: (["ci.runner", if service.is_empty() { "" } else { "sdk" }].map(scope))});
            if !service.is_empty() {
                let own = json!({"service.name": service, "team": service.len(), "user.email": VALUES[1]});
                group["resource"] = json!({"attributes": pairs(&own), "droppedAttributesCount": 1});
                group["schemaUrl"] = "https://opentelemetry.io/schemas/1.30.0".into();
            }
            group
        };
        json!({resources: (["shop", "billing", ""].map(resource))})
    }
}

/// The keys of a signal's resources, scopes and items.
pub(crate) fn lists_of(signal: &str) -> [&'static str; 3] {
    match signal {
        "traces" => ["resourceSpans", "scopeSpans", "spans"],
        "logs" => ["resourceLogs", "scopeLogs", "logRecords"],
        _ => ["resourceMetrics", "scopeMetrics", "metrics"],
    }
}
