//! Statements are run as a configuration gives them, and results are compared as JSON.

mod contexts;
mod functions;
mod language;
mod limits;

use pipespan_core::{
    Batch, Refusal, Signal,
    config::{Item, Node, Notes, Setting},
    proto::{KeyValue, KeyValueList, Span, Value},
    testing::{batch_of, spans_of},
    text::to_json,
};
use serde_json::json;

use crate::{ErrorMode, Statements};

const ATTRIBUTES: &str =
    "{text: Build-42, int: 7, float: 2.5, yes: true, list: [a, 1], map: {b: 1, a: {c: x}}}";

fn with_item<T>(yaml: &str, read: impl FnOnce(&mut Item<'_>) -> T) -> T {
    read(&mut Item::root(&Node::parse(yaml, "c.yaml").unwrap(), &mut Notes::default()))
}

fn pairs(yaml: &str) -> Vec<KeyValue> {
    let Value::KvlistValue(map) = with_item(yaml, Value::parse).unwrap() else { panic!("not a map: {yaml}") };
    map.values
}

fn json_of(values: Vec<KeyValue>) -> serde_json::Value {
    to_json(Some(&Value::KvlistValue(KeyValueList { values })))
}

fn span(attributes: &str) -> Span {
    Span {
        name: "deploy".into(),
        kind: 2,
        span_id: vec![0xab; 8],
        trace_state: "a=1,b=2".into(),
        start_time_unix_nano: 1_700_000_000_000_000_000,
        end_time_unix_nano: 1_700_000_090_500_000_000,
        attributes: pairs(attributes),
        ..Default::default()
    }
}

fn read(yaml: &str, signal: Signal, mode: ErrorMode) -> Result<Statements, String> {
    with_item(yaml, |list| Statements::read(list, signal, mode)).map_err(|error| error.to_string())
}

fn in_span_context(statements: &[&str]) -> String {
    json!([{"context": "span", "statements": statements}]).to_string()
}

fn run(yaml: &str, mut batch: Batch) -> Result<Batch, Refusal> {
    read(yaml, batch.signal(), ErrorMode::Propagate).unwrap().run(&mut batch).map(|()| batch)
}

fn edited(statements: &[&str], span: Span) -> Result<Span, Refusal> {
    run(&in_span_context(statements), batch_of(vec![span])).map(|batch| spans_of(batch).remove(0))
}

/// Each line is `expression -> JSON`, or `expression -> error`.
#[track_caller]
fn assert_values(cases: &str) {
    for (expression, expected) in cases.lines().filter_map(|line| line.trim().rsplit_once(" -> ")) {
        let result = edited(&[&format!("set(attributes[\"result\"], {expression})")], span(ATTRIBUTES));
        let shown = result.map_or("error".into(), |span| json_of(span.attributes)["result"].to_string());
        assert_eq!(shown, expected, "{expression}");
    }
}

/// Each line is `attributes | statement -> attributes`, or `... -> error`.
#[track_caller]
fn assert_edits(cases: &str) {
    for line in cases.lines().filter(|line| !line.trim().is_empty()) {
        let ((before, statement), after) = line
            .trim()
            .rsplit_once(" -> ")
            .map(|(left, after)| (left.split_once(" | ").unwrap(), after))
            .unwrap();
        let result = edited(&[statement], span(before)).ok().map(|span| span.attributes);
        assert_eq!(result, (after != "error").then(|| pairs(after)), "{statement}");
    }
}

fn refusal(statement: &str) -> String {
    read(&in_span_context(&[statement]), Signal::Traces, ErrorMode::Ignore).err().expect(statement)
}
