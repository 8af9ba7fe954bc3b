//! Paths, groups, and which context statements run in.

use pipespan_core::{
    Data, Origin,
    proto::{Event, LogRecord, Metric, ResourceLogs, ResourceMetrics, ScopeLogs, ScopeMetrics, metrics},
    testing::{named_spans, span_names},
};

use super::*;

fn names_after(yaml: &str) -> String {
    span_names(run(yaml, named_spans(&["a", "b"])).unwrap()).join(" ")
}

#[test]
fn a_spans_fields_are_read_and_written() {
    assert_values(
        r#"
        [kind, kind.string, kind.deprecated_string, status.code, status.message] -> [2,"Server","SPAN_KIND_SERVER",0,""]
        [span_id.string, span.parent_span_id.string] -> ["abababababababab","0000000000000000"]
        [trace_state["b"], trace_state["c"], instrumentation_scope.name, resource.attributes] -> ["2","","",{}]
        "#,
    );
    let statements = [
        r#"set(kind.string, "Client")"#,
        "set(status.code, STATUS_CODE_ERROR)",
        "set(parent_span_id, span_id)",
        r#"set(trace_state["b"], "3")"#,
        r#"set(end_time, start_time + Duration("1ns"))"#,
        "set(events, nil)",
    ];
    let span = edited(&statements, Span { events: vec![Event::default()], ..span("{}") }).unwrap();
    assert_eq!((span.kind, span.status.unwrap().code, &span.trace_state[..]), (3, 2, "b=3,a=1"));
    assert_eq!((span.parent_span_id, span.events.len()), (span.span_id, 0));
    assert_eq!(span.end_time_unix_nano - span.start_time_unix_nano, 1);
}

#[test]
fn plain_statements_run_together_in_the_innermost_context_that_they_name() {
    let (count, show) = (
        r#"'append(resource.attributes["n"], 1)'"#,
        r#"'set(span.name, String(Len(resource.attributes["n"])))'"#,
    );
    assert_eq!(names_after(&format!("[{count}, {show}]")), "1 2");
    assert_eq!(names_after(&format!("[{{statements: [{count}]}}, {{statements: [{show}]}}]")), "1 1");
    let for_roots = r#"'append(resource.attributes["n"], 1) where IsRootSpan()'"#;
    assert_eq!(names_after(&format!("[{{statements: [{for_roots}]}}, {{statements: [{show}]}}]")), "2 2");
}

#[test]
fn a_context_that_cannot_be_told_is_refused() {
    for (yaml, expected) in [
        ("['set(name, nil)']", "no path tells the context"),
        ("['set(span.name, name)']", "start it with `span.`"),
        ("['set(span.name, nil)', {statements: []}]", "cannot be mixed"),
        ("[{context: log, statements: []}]", "unknown value"),
    ] {
        let error = read(yaml, Signal::Traces, ErrorMode::Ignore).err().unwrap();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_groups_conditions_and_error_mode_are_its_own() {
    let group = r#"conditions: ['Len(cache["x"]) > 0', 'name == "b"'], statements: ['set(name, 1)', 'set(name, "c")']"#;
    assert_eq!(names_after(&format!("[{{context: span, error_mode: silent, {group}}}]")), "a c");
    assert!(run(&format!("[{{context: span, {group}}}]"), named_spans(&["a"])).is_err());
}

#[test]
fn the_cache_lasts_for_one_item_unless_it_is_shared() {
    let statements = r#"statements: ['append(span.cache["n"], span.name)', 'set(span.name, Concat(span.cache["n"], ""))']"#;
    assert_eq!(names_after(&format!("[{{{statements}}}]")), "a b");
    assert_eq!(names_after(&format!("[{{shared_cache: true, {statements}}}]")), "a ab");
}

#[test]
fn an_event_sees_its_span_and_the_request() {
    let mut batch = batch_of(vec![Span { events: vec![Event::default(); 2], ..span("{}") }]);
    let mut origin = Origin::default();
    origin.metadata.push(("x-team".into(), "web".into()));
    batch.set_origin(origin);
    let yaml = r#"['set(spanevent.name, Concat([span.name, otelcol.client.metadata["X-Team"][0], spanevent.event_index], " "))']"#;
    assert_eq!(spans_of(run(yaml, batch).unwrap())[0].events[1].name, "deploy web 1");
}

#[test]
fn a_logs_body_is_parsed_and_indexed() {
    let log_records =
        vec![LogRecord { body: Some(crate::value::any_text(r#"{"a": "x"}"#)), ..Default::default() }];
    let scope_logs = vec![ScopeLogs { log_records, ..Default::default() }];
    let yaml = r#"['set(log.body, ParseJSON(log.body))', 'set(log.body["b"], log.body["a"])',
        'set(log.severity_text, log.body.string) where log.severity_number < SEVERITY_NUMBER_WARN']"#;
    let batch = run(yaml, Data::Logs(vec![ResourceLogs { scope_logs, ..Default::default() }]).into());
    let Data::Logs(all) = batch.unwrap().into_data() else { panic!("not logs") };
    assert_eq!(all[0].scope_logs[0].log_records[0].severity_text, r#"{"a":"x","b":"x"}"#);
}

#[test]
fn metrics_that_a_statement_makes_are_seen_by_the_statements_too() {
    use metrics::{metric::Data as Kind, number_data_point::Value::AsInt};
    let data_points = vec![metrics::HistogramDataPoint { count: 3, ..Default::default() }];
    let data = Some(Kind::Histogram(metrics::Histogram { data_points, aggregation_temporality: 2 }));
    let scope_metrics = vec![ScopeMetrics {
        metrics: vec![Metric { name: "m".into(), data, ..Default::default() }],
        ..Default::default()
    }];
    let yaml = r#"
- context: metric
  statements:
    - extract_count_metric(true) where type == METRIC_DATA_TYPE_HISTOGRAM
    - extract_sum_metric(true) where type == METRIC_DATA_TYPE_HISTOGRAM
    - convert_sum_to_gauge()
- statements:
    - set(datapoint.value_int, datapoint.value_int * 2) where datapoint.count == nil
    - set(datapoint.attributes["of"], metric.name)"#;
    let batch =
        run(yaml, Data::Metrics(vec![ResourceMetrics { scope_metrics, ..Default::default() }]).into());
    let Data::Metrics(all) = batch.unwrap().into_data() else { panic!("not metrics") };
    let [_, Metric { data: Some(Kind::Gauge(count)), .. }] = &all[0].scope_metrics[0].metrics[..] else {
        panic!("{all:?}")
    };
    assert_eq!(
        (count.data_points[0].value, &count.data_points[0].attributes),
        (Some(AsInt(6)), &pairs("{of: m_count}"))
    );
}
