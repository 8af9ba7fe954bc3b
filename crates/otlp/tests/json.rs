//! The JSON codec, against OTLP's rules and against prost.
#![allow(clippy::unwrap_used)]

use pipespan_core::{
    Batch, Signal,
    attributes::Attributes,
    proto::{Span, Value},
    testing::spans_of,
    wire::{
        Raw, put_message,
        schema::{Kind, Message, Shape},
    },
};
use pipespan_otlp::json::{decode, encode};

fn request(span: &str) -> String {
    format!(r#"{{"resourceSpans":[{{"scopeSpans":[{{"spans":[{span}]}}]}}]}}"#)
}

fn span(json: &str) -> Span {
    spans_of(decode(Signal::Traces, request(json).as_bytes()).unwrap()).remove(0)
}

fn error(body: &str) -> String {
    decode(Signal::Traces, body.as_bytes()).unwrap_err().to_string()
}

#[test]
fn every_form_that_senders_use_is_read_and_written_strictly() {
    const ID: &str = r#"{"traceId":"000102030405060708090a0b0c0d0efb","spanId":"fbff020304050607"}"#;
    let value = |json: &str| format!(r#"{{"attributes":[{{"key":"k","value":{json}}}]}}"#);
    let spans = [
        (r#"{"trace_id":"000102030405060708090A0B0C0D0EFB","span_id":"FBFF020304050607"}"#, ID),
        (r#"{"traceId":"AAECAwQFBgcICQoLDA0O+w==","spanId":"-_8CAwQFBgc"}"#, ID),
        (r#"{"parentSpanId":"","name":null,"kind":null,"events":null,"status":null,"flags":null}"#, "{}"),
        (
            r#"{"kind":"SPAN_KIND_SERVER","status":{"code":"STATUS_CODE_ERROR"}}"#,
            r#"{"kind":2,"status":{"code":2}}"#,
        ),
        (
            r#"{"kind":77,"flags":"257","droppedLinksCount":2.0}"#,
            r#"{"kind":77,"droppedLinksCount":2,"flags":257}"#,
        ),
        (r#"{"startTimeUnixNano":18446744073709551615}"#, r#"{"startTimeUnixNano":"18446744073709551615"}"#),
        (r#"{"future":{"a":[1,{"b":null}]},"name":"half \ud83d"}"#, "{\"name\":\"half \u{fffd}\"}"),
    ];
    let values = [
        (r#"{"intValue":9007199254740993}"#, r#"{"intValue":"9007199254740993"}"#),
        (r#"{"int_value":"-9223372036854775808"}"#, r#"{"intValue":"-9223372036854775808"}"#),
        (r#"{"doubleValue":"0.1"}"#, r#"{"doubleValue":0.1}"#),
        (r#"{"doubleValue":3}"#, r#"{"doubleValue":3.0}"#),
        (r#"{"bytesValue":"-_8"}"#, r#"{"bytesValue":"+/8="}"#),
        (r#"{"stringValue":null,"boolValue":false}"#, r#"{"boolValue":false}"#),
        (
            r#"{"arrayValue":{"values":[null,{"intValue":0}]}}"#,
            r#"{"arrayValue":{"values":[{},{"intValue":"0"}]}}"#,
        ),
    ];
    let kept = [
        "{}",
        r#"{"stringValue":""}"#,
        r#"{"arrayValue":{}}"#,
        r#"{"doubleValue":"NaN"}"#,
        r#"{"doubleValue":"-Infinity"}"#,
    ];
    let values = values
        .into_iter()
        .chain(kept.map(|json| (json, json)))
        .map(|(sent, written)| (value(sent), value(written)));
    for (sent, written) in spans.map(|(a, b)| (a.to_owned(), b.to_owned())).into_iter().chain(values) {
        assert_eq!(
            encode(decode(Signal::Traces, request(&sent).as_bytes()).unwrap()),
            request(&written),
            "{sent}"
        );
    }
}

#[test]
fn values_reach_the_right_fields_of_the_structs() {
    let read =
        span(r#"{"name":"n","endTimeUnixNano":"7","attributes":[{"key":"k","value":{"intValue":"-3"}}]}"#);
    assert_eq!(
        (&read.name[..], read.end_time_unix_nano, read.attributes.value("k")),
        ("n", 7, Some(&Value::IntValue(-3)))
    );
}

#[test]
fn a_byte_order_mark_and_invalid_utf8_lose_nothing_else() {
    let body =
        [b"\xef\xbb\xbf", &request("{\"name\":\"a?b\"}").replace('?', "\x7f").into_bytes()[..]].concat();
    let body: Vec<u8> = body.into_iter().map(|byte| if byte == 0x7f { 0xff } else { byte }).collect();
    assert_eq!(spans_of(decode(Signal::Traces, &body).unwrap())[0].name, "a\u{fffd}b");
}

#[test]
fn data_that_would_be_dropped_is_refused_by_its_field_and_never_quoted() {
    for (span, expected) in [
        (r#"{"traceId":"hunter2"}"#, "traceId: expected an id of 32 hex digits"),
        (r#"{"traceId":"0123456789abcdef012345"}"#, "traceId: expected an id of 32 hex digits"),
        (
            r#"{"links":[{},{"spanId":"000102030405060708090a0b0c0d0e0f"}]}"#,
            "links[1].spanId: expected an id of 16 hex digits",
        ),
        (r#"{"kind":"hunter2"}"#, "kind: expected the number or name of one of its values"),
        (r#"{"name":5}"#, "name: expected a string"),
        (r#"{"events":"hunter2"}"#, "events: expected a list"),
        (r#"{"flags":-1}"#, "flags: expected an unsigned 32-bit integer"),
        (
            r#"{"endTimeUnixNano":1.7e18}"#,
            "endTimeUnixNano: expected an unsigned 64-bit integer, written in full, with no point or exponent",
        ),
        (r#"{"attributes":[{"value":"hunter2"}]}"#, "attributes[0].value: expected an object"),
        (
            r#"{"attributes":[{"value":{"intValue":1,"boolValue":true}}]}"#,
            "attributes[0].value: has both `intValue` and `boolValue`; only one may be set",
        ),
    ] {
        assert_eq!(error(&request(span)), format!("resourceSpans[0].scopeSpans[0].spans[0].{expected}"));
    }
    assert!(
        error(r#"{"resourceSpans":[{"instrumentationLibrarySpans":[{}]}]}"#)
            .starts_with("resourceSpans[0].instrumentationLibrarySpans: ")
    );
    assert!(error(r#"{"resourceLogs":[{}]}"#).starts_with("resourceLogs: "));
    assert!(error("{} {}").starts_with("invalid JSON") && error("").starts_with("invalid JSON"));
    for misplaced in [r#"{"spans":[{}]}"#, r#"{"batches":[{}]}"#, r#"{"resourceSpans":[{"spans":[{}]}]}"#] {
        assert!(error(misplaced).contains("spans belong in"), "{misplaced}");
    }
    assert_eq!(error("[]"), "expected a JSON object");
}

#[test]
fn nesting_has_one_stated_limit() {
    let nested = |open: &str, close: &str, levels| {
        request(&format!(
            r#"{{"attributes":[{{"value":{}{{}}{}}}]}}"#,
            open.repeat(levels),
            close.repeat(levels)
        ))
    };
    let (map, list) =
        ((r#"{"kvlistValue":{"values":[{"value":"#, "}]}}"), (r#"{"arrayValue":{"values":["#, "]}}"));
    for (open, close) in [map, list] {
        decode(Signal::Traces, nested(open, close, 24).as_bytes()).unwrap().data_mut();
        assert!(error(&nested(open, close, 100_000)).ends_with("the limit is 80 messages"));
    }
    assert_eq!(
        span(&format!(r#"{{"unknown":{}{},"name":"n"}}"#, "[".repeat(100_000), "]".repeat(100_000))).name,
        "n"
    );
}

/// A message with random values in a random choice of its fields.
fn generate(message: &Message, random: &mut fastrand::Rng, depth: usize, out: &mut Vec<u8>) {
    let members: Vec<u32> =
        message.fields.iter().filter(|field| field.shape == Shape::OneOf).map(|field| field.tag).collect();
    let chosen = random.choice(members);
    for field in message.fields {
        let count = match field.shape {
            _ if depth > 9 => 0,
            Shape::One => usize::from(random.u8(..4) > 0),
            Shape::OneOf => usize::from(chosen == Some(field.tag)),
            Shape::Many => random.usize(..3),
        };
        for _ in 0..count {
            let number = random
                .choice([1, u64::MAX, i64::MAX as u64, 1 << 63, (1 << 53) + 1])
                .filter(|_| random.bool());
            let number = number.unwrap_or(random.u64(1..));
            let text: String = (0..random.usize(1..6))
                .map(|_| if random.bool() { random.char(..'\u{80}') } else { random.char(..) })
                .collect();
            let raw = match field.kind {
                Kind::Nested(inner) => {
                    put_message(field.tag, out, |out| generate(inner, random, depth + 1, out));
                    continue;
                }
                Kind::Misplaced(_) => continue,
                Kind::Text | Kind::Bytes => Raw::Bytes(text.as_bytes()),
                Kind::Id(length) => Raw::Bytes(&(u128::from(number) * 0x1_0000_0001).to_le_bytes()[..length]),
                Kind::Bool => Raw::Varint(1),
                Kind::Int32 | Kind::Enum(..) => Raw::Varint((number as i32 | 1) as u64),
                Kind::UInt32 | Kind::SInt32 => Raw::Varint((number as u32 | 1).into()),
                Kind::Int64 | Kind::UInt64 => Raw::Varint(number),
                Kind::Fixed32 => Raw::Fixed32(number as u32 | 1),
                Kind::Fixed64 | Kind::SFixed64 => Raw::Fixed64(number),
                Kind::Double => match f64::from_bits(number) {
                    double if double.is_nan() || double == 0.0 => Raw::Fixed64(f64::NAN.to_bits()),
                    _ => Raw::Fixed64(number),
                },
            };
            raw.put(field.tag, out);
        }
    }
}

#[test]
fn any_request_survives_protobuf_to_json_and_back() {
    for seed in 0..600 {
        let (signal, mut sent) = (Signal::ALL[seed as usize % 3], Vec::new());
        generate(Message::request(signal), &mut fastrand::Rng::with_seed(seed), 0, &mut sent);
        let mut batch = Batch::from_protobuf(signal, sent.clone()).unwrap();
        let (items, json) = (batch.len(), encode(batch.clone()));
        serde_json::from_str::<serde_json::Value>(&json).unwrap();
        // The reader writes fields as `generate` does, in another order, so an equal length shows that prost
        // knew every one of them.
        let mut back = decode(signal, json.as_bytes()).unwrap();
        assert_eq!(back.protobuf().len(), sent.len(), "seed {seed}: {json}");
        back.data_mut();
        batch.data_mut();
        assert!(back.protobuf() == batch.protobuf(), "seed {seed}: {json}");
        assert_eq!((back.len(), batch.len()), (items, items), "seed {seed}");
    }
}

#[test]
fn damaged_protobuf_is_refused_or_decodes() {
    let (mut accepted, mut refused) = (0, 0);
    for seed in 0..3000 {
        let (signal, mut bytes, mut random) =
            (Signal::ALL[seed as usize % 3], Vec::new(), fastrand::Rng::with_seed(seed));
        generate(Message::request(signal), &mut random, 3, &mut bytes);
        let Some(at) = random.choice(0..bytes.len()) else { continue };
        bytes[at] = random.u8(..);
        match Batch::from_protobuf(signal, bytes) {
            Ok(batch) => accepted += usize::from(decode(signal, encode(batch).as_bytes()).is_ok()),
            Err(_) => refused += 1,
        }
    }
    assert!(accepted > 100 && refused > 100, "{accepted} and {refused}");
}

#[test]
fn what_is_json_is_never_called_invalid_and_nothing_else_is_read() {
    let whole = request(
        r#"{"name":"a\"\\\u00e9","kind":2,"x":[1,{"y":null}],"status":null,"attributes":[{"key":"long enough","value":{"stringValue":"b"}},{"key":"c","value":{"doubleValue":-1.5e3}},{"key":"d","value":{"boolValue":true}}]}"#,
    );
    let spaced = serde_json::to_string_pretty(&whole.parse::<serde_json::Value>().unwrap()).unwrap();
    let read = |text: &str| decode(Signal::Traces, text.as_bytes()).map(encode).map_err(|it| it.to_string());
    assert_eq!(read(&spaced.replace('\n', "\r\n\t")).unwrap(), read(&whole).unwrap());
    for at in 0..whole.len() {
        assert!(error(&whole[..at]).starts_with("invalid JSON"), "{}", &whole[..at]);
        for (inserted, removed) in ["", " ", ",", ":", "\"", "\\", "{", "}", "[", "]", "0", "null"]
            .into_iter()
            .flat_map(|inserted| [(inserted, 0), (inserted, 1)])
        {
            let changed = [&whole[..at], inserted, &whole[at + removed..]].concat();
            let is_json = serde_json::from_str::<serde::de::IgnoredAny>(&changed).is_ok();
            match read(&changed) {
                Ok(_) => assert!(is_json, "{changed}"),
                Err(error) => assert!(!(is_json && error.starts_with("invalid JSON")), "{changed}"),
            }
        }
    }
}
