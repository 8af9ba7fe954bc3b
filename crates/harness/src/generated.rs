//! Traces that use every field of OTLP, and a way to compare them apart from order.

use fastrand::Rng;
use pipespan_core::{
    Batch,
    proto::{
        AnyValue, ArrayValue, Event, InstrumentationScope, KeyValue, KeyValueList, Link, Resource,
        ResourceSpans, ScopeSpans, Span, Status, Value,
    },
};

/// Which values a generated batch may hold. Each kind includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Values {
    /// What every collector keeps.
    Usual,
    /// NaN and -0.0.
    Floats,
    /// Attributes with no key or no value, and empty bytes inside a list or map.
    Blanks,
    /// Ids of zeros, missing times and the like.
    Any,
}

/// A batch of up to about `most` spans that follows from `seed`. Values repeat and are often zero or empty, and
/// in some batches all are, because columnar formats treat those cases apart.
pub fn traces(seed: u64, most: usize, values: Values) -> Batch {
    let mut random = Rng::with_seed(seed);
    let variety = [1, 2, 3, 5, 40, 100_000][random.usize(..6)];
    let mut make = Maker { random, variety, values };
    let scopes = [make.scope(), make.scope()];
    let resource = |make: &mut Maker| ResourceSpans {
        resource: (make.pick() > 0).then(|| Resource {
            attributes: make.attributes(0),
            dropped_attributes_count: make.pick(),
            ..Resource::default()
        }),
        schema_url: make.text(),
        scope_spans: make.some(2, |make| ScopeSpans {
            spans: make.some(most / 2, Maker::span),
            ..scopes[make.random.usize(..2)].clone()
        }),
    };
    make.some(4, resource).into()
}

struct Maker {
    random: Rng,
    variety: u32,
    values: Values,
}

impl Maker {
    fn pick(&mut self) -> u32 {
        if self.random.u8(..4) == 0 { 0 } else { self.random.u32(..self.variety) }
    }

    fn rarely(&mut self, kind: Values) -> bool {
        self.values >= kind && self.random.u8(..if kind == Values::Any { 150 } else { 30 }) == 0
    }

    fn some<T>(&mut self, most: usize, mut make: impl FnMut(&mut Maker) -> T) -> Vec<T> {
        (0..self.random.usize(..=most)).map(|_| make(self)).collect()
    }

    fn text(&mut self) -> String {
        match self.pick() {
            0 => String::new(),
            number => format!("é\0{number}"),
        }
    }

    fn id(&mut self, length: usize) -> Vec<u8> {
        if self.rarely(Values::Any) {
            return vec![0; length * self.random.usize(..2)];
        }
        (self.pick() + 1).to_be_bytes().repeat(length / 4)
    }

    fn time(&mut self) -> u64 {
        match self.rarely(Values::Any) {
            true => [0, u64::MAX, 1 << 63][self.random.usize(..3)],
            false => 1_790_000_000_000_000_000 + u64::from(self.pick()),
        }
    }

    fn value(&mut self, depth: usize) -> AnyValue {
        let value = match self.random.u8(..if depth == 2 { 6 } else { 8 }) {
            _ if self.rarely(Values::Blanks) => return AnyValue::default(),
            _ if self.rarely(Values::Floats) => {
                Value::DoubleValue(if self.random.bool() { f64::NAN } else { -0.0 })
            }
            0 | 1 => Value::StringValue(self.text()),
            2 => Value::IntValue(i64::from(self.pick()).wrapping_mul(i64::MAX / 3)),
            3 => Value::DoubleValue(
                [0.0, 0.1, f64::INFINITY, -1.5, f64::MIN_POSITIVE][self.pick() as usize % 5],
            ),
            4 => Value::BoolValue(self.pick() % 2 == 1),
            5 => {
                let least = usize::from(depth > 0 && self.values < Values::Blanks);
                Value::BytesValue(vec![0xff; least + self.pick() as usize % 7])
            }
            6 => Value::ArrayValue(ArrayValue { values: self.some(3, |make| make.value(depth + 1)) }),
            _ => Value::KvlistValue(KeyValueList { values: self.attributes(depth + 1) }),
        };
        AnyValue { value: Some(value) }
    }

    fn attributes(&mut self, depth: usize) -> Vec<KeyValue> {
        let mut all = self.some(4, |make| KeyValue {
            key: if make.rarely(Values::Blanks) { String::new() } else { format!("key {}", make.pick()) },
            value: (!make.rarely(Values::Blanks)).then(|| make.value(depth)),
            ..KeyValue::default()
        });
        all.sort_by(|a, b| a.key.cmp(&b.key));
        all.dedup_by(|a, b| a.key == b.key);
        self.random.shuffle(&mut all);
        all
    }

    fn scope(&mut self) -> ScopeSpans {
        let scope = (self.pick() > 0).then(|| InstrumentationScope {
            name: self.text(),
            version: self.text(),
            attributes: self.attributes(0),
            dropped_attributes_count: self.pick(),
        });
        ScopeSpans { scope, schema_url: self.text(), spans: Vec::new() }
    }

    fn span(&mut self) -> Span {
        Span {
            trace_id: self.id(16),
            span_id: self.id(8),
            parent_span_id: if self.pick() > 0 { self.id(8) } else { Vec::new() },
            trace_state: self.text(),
            flags: self.pick().wrapping_neg(),
            name: self.text(),
            kind: self.pick() as i32 % 6,
            start_time_unix_nano: self.time(),
            end_time_unix_nano: self.time(),
            attributes: self.attributes(0),
            dropped_attributes_count: self.pick(),
            dropped_events_count: self.pick(),
            dropped_links_count: self.pick().wrapping_neg(),
            status: self.random.bool().then(|| Status { code: self.pick() as i32 % 3, message: self.text() }),
            events: self.some(2, |make| Event {
                time_unix_nano: if make.pick() > 0 { make.time() } else { 0 },
                name: make.text(),
                attributes: make.attributes(0),
                dropped_attributes_count: make.pick(),
            }),
            links: self.some(2, |make| Link {
                trace_id: make.id(16),
                span_id: make.id(8),
                trace_state: make.text(),
                attributes: make.attributes(0),
                dropped_attributes_count: make.pick(),
                flags: make.pick(),
            }),
        }
    }
}

/// Asserts that two sets of batches hold the same spans under the same resources and scopes. Order does not count,
/// except within a list value, and neither does the difference between a missing message and an empty one.
#[track_caller]
pub fn assert_same(
    sent: impl IntoIterator<Item = Batch>,
    received: impl IntoIterator<Item = Batch>,
    case: &str,
) {
    let (sent, received) = (lines(sent), lines(received));
    let missing = sent.iter().find(|line| received.binary_search(line).is_err());
    let extra = received.iter().find(|line| sent.binary_search(line).is_err());
    let counts = (sent.len(), received.len());
    assert!(sent == received, "{case}: {counts:?} spans\nmissing: {missing:?}\nextra:   {extra:?}");
}

fn lines(batches: impl IntoIterator<Item = Batch>) -> Vec<String> {
    let mut lines = Vec::new();
    for ResourceSpans { resource, scope_spans, schema_url: outer } in
        batches.into_iter().flat_map(Batch::into_traces)
    {
        let mut resource = resource.unwrap_or_default();
        sort(&mut resource.attributes);
        for ScopeSpans { scope, spans, schema_url: inner } in scope_spans {
            let mut scope = scope.unwrap_or_default();
            sort(&mut scope.attributes);
            for mut span in spans {
                span.status.get_or_insert_default();
                sort(&mut span.attributes);
                span.events.iter_mut().for_each(|event| sort(&mut event.attributes));
                span.links.iter_mut().for_each(|link| sort(&mut link.attributes));
                span.events.sort_by_cached_key(|event| format!("{event:?}"));
                span.links.sort_by_cached_key(|link| format!("{link:?}"));
                lines.push(format!("{span:?} {scope:?} {inner:?} {resource:?} {outer:?}"));
            }
        }
    }
    lines.sort_unstable();
    lines
}

fn sort(attributes: &mut [KeyValue]) {
    fn sort_within(any: &mut AnyValue) {
        match &mut any.value {
            Some(Value::ArrayValue(list)) => list.values.iter_mut().for_each(sort_within),
            Some(Value::KvlistValue(map)) => sort(&mut map.values),
            _ => {}
        }
    }
    attributes.iter_mut().for_each(|pair| sort_within(pair.value.get_or_insert_default()));
    attributes.sort_by(|a, b| a.key.cmp(&b.key));
}
