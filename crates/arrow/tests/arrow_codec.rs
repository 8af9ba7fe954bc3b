//! Traces through the encoder and the decoder, and messages that no encoder would write.
#![allow(clippy::unwrap_used)]

use std::collections::BTreeSet;

use pipespan_arrow::codec::{BatchArrowRecords, Decoder, Encoder, Fault, MAX_SPANS, Tables};
use pipespan_core::{
    Batch,
    attributes::attribute,
    proto::{AnyValue, ArrayValue, Event, Link, Span, Value},
    testing::batch_of,
};
use pipespan_harness::{
    generated::{Values, assert_same, traces},
    numbered_span,
};
use prost::Message;

const MIB: usize = 1 << 20;

fn message(encoder: &mut Encoder, mut batch: Batch) -> Result<Vec<u8>, &'static str> {
    Ok(encoder.encode(&Tables::of(&batch.protobuf())?).unwrap().1)
}

fn first_message(batch: Batch, compresses: bool) -> Vec<u8> {
    message(&mut Encoder::new(compresses), batch).unwrap()
}

fn decoder() -> Decoder {
    Decoder::new(128 * MIB, 128 * MIB)
}

#[test]
fn generated_traces_survive_a_hop_apart_from_order_or_are_kept_out_of_arrow() {
    let (mut carried, mut kept_out) = (0, BTreeSet::new());
    for stream in 0..40 {
        let (mut encoder, mut decoder) = (Encoder::new(stream % 2 == 0), decoder());
        for seed in stream * 10..stream * 10 + 10 {
            let (most, values) = match seed % 40 {
                0 => (400, Values::Usual),
                1..20 => (12, Values::Usual),
                _ => (4, Values::Any),
            };
            let batch = traces(seed, most, values);
            match message(&mut encoder, batch.clone()) {
                Ok(message) => {
                    carried += batch.len();
                    assert_same([batch], [decoder.decode(&message).unwrap().1], &format!("seed {seed}"));
                }
                Err(holds) => {
                    assert!(values == Values::Any, "seed {seed}: {holds}");
                    kept_out.insert(holds);
                }
            }
        }
    }
    assert!(carried > 2000, "{carried}");
    let documented = include_str!("../../../docs/arrow.md").to_lowercase();
    assert!(kept_out.len() >= 3, "{kept_out:?}");
    assert!(kept_out.iter().all(|holds| documented.contains(&holds.to_lowercase())), "{kept_out:?}");
}

#[test]
fn the_largest_batch_survives_with_more_events_links_and_values_than_16_bits_count() {
    let span = |number: u64| Span {
        span_id: (number + 1).to_be_bytes().into(),
        attributes: vec![attribute("number", number.to_string())],
        events: (0..1 + usize::from(number < 9))
            .map(|event| Event {
                attributes: vec![attribute("of", format!("{number}.{event}"))],
                ..Event::default()
            })
            .collect(),
        links: vec![
            Link {
                trace_id: vec![1; 16],
                span_id: vec![1; 8],
                flags: number as u32,
                ..Link::default()
            };
            1 + usize::from(number < 9)
        ],
        ..Span::default()
    };
    let batch = batch_of((0..MAX_SPANS as u64).map(span).collect());
    let (_, received) = decoder().decode(&first_message(batch.clone(), false)).unwrap();
    assert_same([batch], [received], "the largest batch");
}

#[test]
fn deep_nesting_and_entity_references_are_kept_out_of_arrow() {
    let nested = |depth| {
        let wrap = |inner, _| Value::ArrayValue(ArrayValue { values: vec![AnyValue { value: Some(inner) }] });
        let attributes = vec![attribute("deep", (0..depth).fold(Value::IntValue(1), wrap))];
        batch_of(vec![Span { attributes, ..numbered_span(1) }])
    };
    assert_same([nested(30)], [decoder().decode(&first_message(nested(30), true)).unwrap().1], "30 deep");
    assert_eq!(Tables::of(&nested(31).protobuf()).err(), Some("lists or maps nested over 30 deep"));

    let mut batch = nested(0);
    batch.traces_mut().unwrap()[0].resource.get_or_insert_default().entity_refs.push(Default::default());
    assert_eq!(Tables::of(&batch.protobuf()).err(), Some("a resource with entity references"));
}

#[test]
fn a_damaged_message_is_refused_or_read_but_never_quoted() {
    let (mut random, mut refused) = (fastrand::Rng::with_seed(8), 0);
    let secret = Span { name: "hunter2".into(), ..numbered_span(1) };
    let batch = Batch::from(
        [batch_of(vec![secret]).into_traces(), traces(5, 6, Values::Usual).into_traces()].concat(),
    );
    for compresses in [false, true] {
        let whole = BatchArrowRecords::decode(&first_message(batch.clone(), compresses)[..]).unwrap();
        for _ in 0..1500 {
            let mut damaged = whole.clone();
            let record = &mut random.choice(&mut damaged.arrow_payloads).unwrap().record;
            let at = random.usize(..record.len() / 8) * 8;
            match random.u8(..8) {
                0 => record.truncate(at),
                // Lengths are aligned, and these would fail to allocate.
                1..4 => record[at..at + 8].copy_from_slice(&(1u64 << random.u8(30..64)).to_le_bytes()),
                _ => record[at + random.usize(..8)] = random.u8(..),
            }
            if let Err(fault) = decoder().decode(&damaged.encode_to_vec()) {
                assert!(!fault.to_string().contains("hunter2"), "{fault}");
                refused += 1;
            }
        }
    }
    assert!(refused > 1000, "{refused}");
}

#[test]
fn a_buffer_that_claims_a_terabyte_is_refused() {
    let mut message = first_message(batch_of((1..300).map(numbered_span).collect()), true);
    let frame = message.windows(4).position(|bytes| bytes == [0x28, 0xb5, 0x2f, 0xfd]).unwrap();
    message[frame - 8..frame].copy_from_slice(&(1u64 << 40).to_le_bytes());
    assert!(matches!(decoder().decode(&message), Err(Fault::TooLarge("`arrow.memory_limit_mib`"))));
}

#[test]
fn lz4_which_could_expand_past_its_claim_is_refused() {
    let message = first_message(batch_of(vec![numbered_span(1)]), true);
    // One of the bytes that are 1 names zstd, and 0 names LZ4.
    assert!((0..message.len()).filter(|at| message[*at] == 1).any(|at| {
        let changed = [&message[..at], &[0], &message[at + 1..]].concat();
        matches!(
            decoder().decode(&changed),
            Err(Fault::Malformed("columns may be compressed only with zstd"))
        )
    }));
}

#[test]
fn a_small_message_cannot_expand_past_the_limits() {
    let long = "x".repeat(MIB / 4);
    let named = Span { name: long.clone(), ..Span::default() };
    let with_attribute = Span { attributes: vec![attribute("a", &long[..])], ..Span::default() };
    for span in [named, with_attribute] {
        let message = first_message(batch_of(vec![span; 8]), true);
        assert!(message.len() < 10_000);
        assert_eq!(Decoder::new(MIB, 3 * MIB).decode(&message).unwrap().1.len(), 8);
        let refusal = |tables, otlp| Decoder::new(tables, otlp).decode(&message).unwrap_err().to_string();
        assert!(refusal(MIB, MIB).contains("request_limit_mib"));
        assert!(refusal(MIB / 8, 3 * MIB).contains("memory_limit_mib"));
    }
}

#[test]
fn a_message_that_needs_an_earlier_one_is_refused_without_it() {
    let mut encoder = Encoder::new(true);
    let [_, second] =
        [1, 2].map(|number| message(&mut encoder, batch_of(vec![numbered_span(number)])).unwrap());
    assert!(matches!(decoder().decode(&second), Err(Fault::Malformed("a table came before its schema"))));
}
