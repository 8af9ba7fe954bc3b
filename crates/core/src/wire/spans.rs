//! Spans to structs and back, with prost's results. prost does all but the spans' attributes and the two
//! envelopes: it measures a message again for each level that encloses it, and grows lists one by one.

use std::mem::take;

use prost::{DecodeError, Message};

use super::{
    Raw,
    pair::{self, Pair},
    put_message,
};
use crate::proto::{KeyValue, ResourceSpans, ScopeSpans, Span};

const RESOURCES: u32 = 1;
/// A resource's scopes, and a scope's spans.
const CONTENT: u32 = 2;
const ATTRIBUTES: u32 = 9;

type Decoded<T> = Result<T, DecodeError>;

pub(crate) fn decode(request: &[u8]) -> Decoded<Vec<ResourceSpans>> {
    let attribute =
        |bytes| Pair::read(bytes).and_then(|pair| pair.decode()).map_or_else(|| KeyValue::decode(bytes), Ok);
    let span =
        |bytes| apart(bytes, ATTRIBUTES, attribute).map(|(attributes, span)| Span { attributes, ..span });
    let scope = |bytes| apart(bytes, CONTENT, span).map(|(spans, scope)| ScopeSpans { spans, ..scope });
    let resource =
        |bytes| apart(bytes, CONTENT, scope).map(|(scope_spans, rest)| ResourceSpans { scope_spans, ..rest });
    apart(request, RESOURCES, resource).map(|(resources, ())| resources)
}

/// Decodes a message's list `tag` with `entry`, and its other fields with prost.
fn apart<'a, T, M: Message + Default>(
    whole: &'a [u8],
    tag: u32,
    entry: impl Fn(&'a [u8]) -> Decoded<T>,
) -> Decoded<(Vec<T>, M)> {
    let mut rest = whole;
    let count = std::iter::from_fn(|| Raw::field(&mut rest)).filter(|(found, _)| *found == tag).count();
    let (mut list, mut message) = (Vec::with_capacity(count), M::default());
    // `others` starts at the fields that were passed over since the last entry.
    let (mut rest, mut others) = (whole, whole);
    while list.len() < count {
        let passed = others.len() - rest.len();
        match Raw::field(&mut rest) {
            Some((found, Raw::Bytes(bytes))) if found == tag => {
                if passed > 0 {
                    message.merge(&others[..passed])?;
                }
                list.push(entry(bytes)?);
                others = rest;
            }
            Some(_) => {}
            None => break,
        }
    }
    message.merge(others)?;
    Ok((list, message))
}

/// Each span is freed as it is written, while it is in the cache.
pub(crate) fn encode(resources: Vec<ResourceSpans>, out: &mut Vec<u8>) {
    for mut group in resources {
        put_message(RESOURCES, out, |out| {
            fields(ResourceSpans { resource: group.resource.take(), ..Default::default() }, out);
            for mut inner in take(&mut group.scope_spans) {
                put_message(CONTENT, out, |out| {
                    fields(ScopeSpans { scope: inner.scope.take(), ..Default::default() }, out);
                    for each in take(&mut inner.spans) {
                        put_message(CONTENT, out, |out| span(each, out));
                    }
                    fields(inner, out);
                });
            }
            fields(group, out);
        });
    }
}

fn span(mut span: Span, out: &mut Vec<u8>) {
    let attributes = take(&mut span.attributes);
    let after_them = Span {
        dropped_attributes_count: take(&mut span.dropped_attributes_count),
        events: take(&mut span.events),
        dropped_events_count: take(&mut span.dropped_events_count),
        links: take(&mut span.links),
        dropped_links_count: take(&mut span.dropped_links_count),
        status: take(&mut span.status),
        flags: take(&mut span.flags),
        ..Span::default()
    };
    fields(span, out);
    attributes.into_iter().for_each(|attribute| pair::put(ATTRIBUTES, &attribute, out));
    fields(after_them, out);
}

fn fields(message: impl Message, out: &mut Vec<u8>) {
    message.encode_raw(out);
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use opentelemetry_proto::tonic::trace::v1::TracesData;

    use super::*;
    use crate::{
        Batch, Signal,
        attributes::attribute,
        proto::{Event, InstrumentationScope, Link, Resource, Status, Value},
    };

    fn some<T>(random: &mut Rng, mut make: impl FnMut(&mut Rng) -> T) -> Vec<T> {
        (0..random.usize(..4)).map(|_| make(random)).collect()
    }

    fn text(random: &mut Rng) -> String {
        ["a", "é"][random.usize(..2)].repeat([0, 1, 5, 62, 63, 124, 125, 126, 127, 128][random.usize(..10)])
    }

    fn pair(random: &mut Rng) -> KeyValue {
        let key = text(random);
        match random.u8(..8) {
            0 => attribute(&key, random.bool()),
            1 => attribute(&key, random.i64(..) >> random.u8(..64)),
            2 => attribute(&key, random.f64()),
            3 => attribute(&key, vec![text(random)]),
            4 => attribute(&key, Value::BytesValue(vec![0xff])),
            5 => KeyValue { key, value: None, key_strindex: random.i32(0..2) },
            _ => attribute(&key, text(random)),
        }
    }

    fn request(random: &mut Rng) -> TracesData {
        let span = |random: &mut Rng| Span {
            trace_id: vec![1; 16],
            name: text(random),
            end_time_unix_nano: random.u64(..),
            attributes: some(random, pair),
            dropped_attributes_count: random.u32(..2),
            events: some(random, |random| Event { attributes: some(random, pair), ..Event::default() }),
            dropped_events_count: random.u32(..2),
            links: some(random, |_| Link::default()),
            dropped_links_count: random.u32(..2),
            status: random.bool().then(Status::default),
            flags: random.u32(..2),
            ..Span::default()
        };
        let scope = |random: &mut Rng| ScopeSpans {
            scope: random.bool().then(InstrumentationScope::default),
            spans: some(random, span),
            schema_url: text(random),
        };
        let resource = |random: &mut Rng| ResourceSpans {
            resource: random
                .bool()
                .then(|| Resource { attributes: some(random, pair), ..Resource::default() }),
            scope_spans: some(random, scope),
            schema_url: text(random),
        };
        TracesData { resource_spans: some(random, resource) }
    }

    #[test]
    fn spans_are_written_and_read_exactly_as_prost_does() {
        for seed in 0..300 {
            let (data, mut bytes) = (request(&mut Rng::with_seed(seed)), Vec::new());
            encode(data.resource_spans.clone(), &mut bytes);
            assert_eq!(bytes, data.encode_to_vec(), "seed {seed}");
            assert_eq!(decode(&bytes).unwrap(), data.resource_spans, "seed {seed}");
        }
    }

    #[test]
    fn damaged_bytes_that_pass_the_check_mean_what_they_mean_to_prost() {
        let mut passed = 0;
        for seed in 0..3000 {
            let random = &mut Rng::with_seed(seed);
            let mut bytes = request(random).encode_to_vec();
            let Some(byte) = random.choice(bytes.iter_mut().filter(|byte| **byte < b'a').collect::<Vec<_>>())
            else {
                continue;
            };
            *byte ^= 1 << random.u8(..8);
            let Ok(mut batch) = Batch::from_protobuf(Signal::Traces, bytes) else { continue };
            let expected = TracesData::decode(batch.protobuf()).unwrap().encode_to_vec();
            assert_eq!(
                TracesData { resource_spans: batch.into_traces() }.encode_to_vec(),
                expected,
                "seed {seed}"
            );
            passed += 1;
        }
        assert!(passed > 300, "{passed}");
    }
}
