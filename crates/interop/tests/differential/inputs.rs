//! The inputs that a case can name.
//!
//! | name | holds |
//! |---|---|
//! | `traces`, `metrics`, `logs` | generated data |
//! | `traces:FILE` and so on | an item for each named value in `cases/FILE.json`, as its attribute `v` |
//! | `traces:sampled`, `logs:sampled` | many ids, with what earlier samplers may have left on them |

use std::fs;

use fastrand::Rng;
use pipespan_core::{Batch, Signal};
use serde_json::{Value as Json, json};

use crate::{
    cases,
    generate::{Generator, any_value, lists_of, pairs},
    items::Items,
};

pub(crate) struct Input {
    pub(crate) signal: Signal,
    pub(crate) json: String,
    pub(crate) protobuf: Vec<u8>,
    pub(crate) items: Items,
}

impl Input {
    pub(crate) fn named(name: &str) -> Input {
        let mut generator = Generator(Rng::with_seed(cases::other_seed().unwrap_or(7)));
        let (signal, kind) = name.split_once(':').unwrap_or((name, ""));
        let json = match kind {
            "" => generator.request(signal),
            "sampled" => sampled(signal, &mut generator),
            file => named_values(signal, file),
        };
        let (signal, json) = (Signal::named(signal).unwrap(), json.to_string());
        let mut batch: Batch = pipespan_otlp::json::decode(signal, json.as_bytes()).unwrap();
        Input { signal, json, protobuf: batch.protobuf().into(), items: Items::of(batch) }
    }
}

fn named_values(signal: &str, file: &str) -> Json {
    let text = fs::read_to_string(cases::folder().join(format!("cases/{file}.json"))).unwrap();
    let values: serde_json::Map<String, Json> = serde_json::from_str(&text).unwrap();
    let [resources, scopes, items] = lists_of(signal);
    let group = |(name, value): (&String, &Json)| {
        let attributes = if name == "missing" { json!([]) } else { pairs(&json!({"v": value})) };
        let item = match signal {
            "traces" => {
                json!({"name": "n", "attributes": attributes, "traceState": "a=1", "events": [{"name": "e"}]})
            }
            "logs" => json!({"body": any_value(value), "attributes": attributes}),
            _ => json!({"name": "m", "sum": {"dataPoints": [{"asInt": "1", "attributes": attributes}]}}),
        };
        json!({scopes: [{"schemaUrl": format!("value:{name}"), items: [item]}]})
    };
    json!({resources: Vec::from_iter(values.iter().map(group))})
}

fn sampled(signal: &str, generator: &mut Generator) -> Json {
    let vendors = |count: usize| Vec::from_iter((0..count).map(|n| format!("k{n}=v"))).join(",");
    let odd = "no state|A=b|a=|a=b=c|a=é|ot=|ot=th:|ot=th:g,a=b|ot=rv:12;th:4|ot=th:8;|ot=th:123456789abcdef|\
        ot=th:4,ot=x:y|,, a=b\t,|1t@sys=v|t@systemnameistoolong=v,a=b|ot=th:4000;X:y|ot=th:C0;rv:FFFFFFFFFFFFF0";
    let mut states: Vec<String> = odd.split('|').map(str::to_owned).collect();
    states.extend([vendors(31), vendors(32), format!("a={}", "x".repeat(257))]);
    let priorities = [
        json!(0),
        json!(1),
        json!(-1),
        json!(0.5),
        json!(30),
        json!(100.0),
        json!(250),
        json!("0"),
        json!("2"),
        json!("x"),
        json!(true),
    ];
    let item = |index: usize| {
        let id = generator.id(if index.is_multiple_of(23) { 0 } else { 16 });
        let threshold = generator.pick(&["", "", "", "", "0", "4", "8", "e668"]);
        let randomness = generator.id(if index.is_multiple_of(5) { 7 } else { 0 });
        let mut attributes = json!({"index": index, "id": generator.id(index % 3)});
        if index.is_multiple_of(4) {
            attributes["sampling.priority"] = priorities[generator.0.usize(..priorities.len())].clone();
            attributes["id"] =
                [json!(index), json!({"bytesValue": "AQI="}), json!([index])][index % 3].clone();
        }
        if signal == "logs" {
            attributes["sampling.threshold"] = if index.is_multiple_of(31) { "x" } else { threshold }.into();
            attributes["sampling.randomness"] =
                if index.is_multiple_of(37) { "12" } else { &randomness }.into();
            return json!({"traceId": id, "attributes": pairs(&attributes)});
        }
        let fields = [("th", threshold), ("x", generator.pick(&["", "", "y"])), ("rv", &randomness)];
        let fields = Vec::from_iter(
            fields.iter().filter(|it| !it.1.is_empty()).map(|it| format!("{}:{}", it.0, it.1)),
        );
        let usual = if fields.is_empty() { String::new() } else { format!("a=b,ot={}", fields.join(";")) };
        json!({"traceId": id, "traceState": states.get(index / 2).unwrap_or(&usual), "attributes": pairs(&attributes)})
    };
    let [resources, scopes, items] = lists_of(signal);
    json!({resources: [{scopes: [{items: Vec::from_iter((0..400).map(item))}]}]})
}
