//! OTTL's parser, and whatever compiles, run on an item of each signal.
#![no_main]

use pipespan::{
    Batch, Processor, Signal,
    config::FromConfig,
    json,
    processors::{Filter, Transform},
};

const ATTRIBUTES: &str = r#""attributes": [{"key": "a", "value": {"stringValue": "é=1 [2]"}},
    {"key": "b", "value": {"arrayValue": {"values": [{"intValue": 1}, {"kvlistValue": {}}]}}}]"#;

/// Each context, its signal, and a request in which `@` stands for the attributes.
const CONTEXTS: [(&str, Signal, &str); 5] = [
    ("span", Signal::Traces, SPAN),
    ("spanevent", Signal::Traces, SPAN),
    ("metric", Signal::Metrics, METRIC),
    ("datapoint", Signal::Metrics, METRIC),
    ("log", Signal::Logs, r#"{"resourceLogs": [{"scopeLogs": [{"logRecords": [{@}]}]}]}"#),
];
const SPAN: &str = r#"{"resourceSpans": [{"scopeSpans": [{"spans": [{@, "events": [{@}, {}]}]}]}]}"#;
const METRIC: &str =
    r#"{"resourceMetrics": [{"scopeMetrics": [{"metrics": [{"summary": {"dataPoints": [{@}, {}]}}]}]}]}"#;

fn run<T: Processor + FromConfig>(config: &str, signal: Signal, request: &str) {
    let Ok(processor) = T::from_yaml(config) else { return };
    let mut batch =
        json::decode(signal, request.replace('@', ATTRIBUTES).as_bytes()).expect("a valid request");
    if processor.process(&mut batch).is_ok() {
        Batch::from_protobuf(signal, batch.protobuf()).expect("what statements make can be read again");
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let lines: Vec<_> = text.lines().map(|line| format!("'{}'", line.replace('\'', "''"))).collect();
    let lines = lines.join(", ");
    for (context, signal, request) in CONTEXTS {
        let name = signal.name().trim_end_matches('s');
        run::<Transform>(
            &format!("{name}_statements: [{{context: {context}, statements: [{lines}]}}]"),
            signal,
            request,
        );
        run::<Filter>(&format!("{name}_conditions: [{lines}]"), signal, request);
    }
});
