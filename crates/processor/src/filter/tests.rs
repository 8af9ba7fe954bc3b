use pipespan_core::{
    proto::Span,
    testing::{span_names, spans_of},
};

use super::*;
use crate::testing::*;

fn kept(config: &str) -> String {
    let spans = vec![
        Span { kind: 2, ..span("health", "http.target: /healthz, code: 200") },
        span("build", "http.target: /healthz/deep, code: '200'"),
        Span { kind: -1, ..span("test", "") },
    ];
    span_names(run::<Filter>(config, traces(spans))).join(" ")
}

#[test]
fn the_tutorial_snippet_drops_health_checks() {
    let config = "spans:\n  exclude: {match_type: strict, attributes: [{key: http.target, value: /healthz}]}";
    assert_eq!(kept(config), "build test");
}

#[test]
fn each_field_selects_what_it_names() {
    for (block, expected) in [
        ("strict, attributes: [{key: code, value: 200}]", "health"),
        ("strict, attributes: [{key: code, value: '200'}]", "build"),
        ("regexp, attributes: [{key: code, value: ^2}]", "health build"),
        ("strict, attributes: [{key: code}, {key: other}]", ""),
        ("strict, span_names: [test, build], services: [shop]", "build test"),
        ("strict, span_names: 'test,build', services: [other]", ""),
        ("regexp, span_names: 'l{1,2}d'", "build"),
        ("strict, span_kinds: [SPAN_KIND_SERVER]", "health"),
        ("strict, resources: [{key: service.name, value: shop}]", "health build test"),
        ("strict, libraries: [{name: ci, version: 1}]", "health build test"),
        ("strict, libraries: [{name: ci, version: 2}]", ""),
    ] {
        assert_eq!(kept(&format!("spans: {{include: {{match_type: {block}}}}}")), expected, "{block}");
    }
}

#[test]
fn exclude_narrows_include() {
    let config =
        "spans: {include: {attributes: [{key: code}]}, exclude: {match_type: regexp, span_names: [h]}}";
    assert_eq!(kept(config), "build");
}

#[test]
fn emptied_resources_go_and_other_signals_pass() {
    let config = "{error_mode: ignore, spans: {include: {match_type: strict, span_names: [x]}}}";
    assert!(run::<Filter>(config, traces(vec![span("a", "")])).into_traces().is_empty());
    assert_becomes::<Filter>(config, log("a", ""), log("a", ""));
}

#[test]
fn a_filter_that_would_not_work_is_refused() {
    assert_refused::<Filter>("spans: {exclude: {match_type: strict}}", "needs something to match");
    assert_refused::<Filter>("spans: {exclude: {span_names: [x]}}", "needs `match_type");
    assert_refused::<Filter>("spans: {exclude: {match_type: strict, span_name: [x]}}", "`span_names`?");
    assert_refused::<Filter>("spans: {exclude: {match_type: strict, span_kinds: [x]}}", "unknown value");
}

#[test]
fn both_forms_of_conditions_drop_what_they_match() {
    for (config, expected) in [
        (r#"traces: {span: ['attributes["code"] == 200', 'name == "test"']}"#, "build"),
        (r#"traces: {resource: ['attributes["service.name"] == "shop"']}"#, ""),
        (r#"trace_conditions: ['span.attributes["code"] != 200', 'scope.name == "other"']"#, "health"),
        (r#"trace_conditions: [{context: span, conditions: ['IsMatch(name, "^[bt]")']}]"#, "health"),
        (r#"trace_conditions: ['Len(span.attributes["code"]) == 3']"#, "health test"),
        ("{trace_conditions: [], traces: {span: []}}", "health build test"),
    ] {
        assert_eq!(kept(config), expected, "{config}");
    }
}

#[test]
fn a_span_that_loses_all_its_events_stays() {
    let [batch, ..] = everywhere("x");
    let spans = spans_of(run::<Filter>(r#"trace_conditions: ['spanevent.name == span.name']"#, batch));
    assert_eq!((spans.len(), spans[0].events.len()), (1, 0));
}

#[test]
fn a_condition_that_fails_refuses_the_batch_only_under_propagate() {
    let filter = Filter::from_yaml("{error_mode: propagate, traces: {span: ['Len(kind) > 0']}}").unwrap();
    let refusal = filter.process(&mut traces(vec![span("a", "")])).unwrap_err();
    assert_eq!(
        refusal.to_string(),
        "traces.span[0] failed: expected a string, a list or a map, found an integer"
    );
}

#[test]
fn metrics_and_logs_are_dropped_by_each_form() {
    for (config, keeps_metric, keeps_log) in [
        ("metrics: {metric: ['type == METRIC_DATA_TYPE_GAUGE']}", false, true),
        (r#"metrics: {metric: ['HasAttrOnDatapoint("a", "y")']}"#, true, true),
        (r#"metric_conditions: ['datapoint.attributes["a"] == "x"']"#, false, true),
        ("metrics: {include: {match_type: regexp, metric_names: [^q]}}", true, true),
        (
            "metrics: {exclude: {match_type: strict, metric_names: [queue], resource_attributes: [{key: b}]}}",
            false,
            true,
        ),
        ("logs: {log_record: ['severity_number < SEVERITY_NUMBER_ERROR']}", true, false),
        (r#"log_conditions: ['log.body == "other"']"#, true, true),
        ("logs: {include: {severity_number: {min: '17'}}}", true, false),
        ("logs: {include: {severity_number: {min: ''}}}", true, true),
        ("logs: {exclude: {match_type: strict, bodies: [ready], record_attributes: [{key: b}]}}", true, true),
        ("logs: {exclude: {match_type: strict, bodies: [ready], severity_texts: [WARN]}}", true, false),
        ("logs: {include: {match_type: strict, bodies: []}}", true, true),
    ] {
        let keeps = |batch| !run::<Filter>(config, batch).is_empty();
        assert_eq!(
            (keeps(gauge("queue", "a: x")), keeps(log("ready", "a: x"))),
            (keeps_metric, keeps_log),
            "{config}"
        );
    }
}

#[test]
fn a_signal_with_nothing_to_filter_stays_encoded() {
    let mut batch = traces(vec![span("a", "")]);
    let bytes = batch.protobuf();
    assert_eq!(
        run::<Filter>("log_conditions: ['log.body == nil']", batch).protobuf().as_ptr(),
        bytes.as_ptr()
    );
}

#[test]
fn mixed_forms_and_wrong_blocks_are_refused() {
    assert_refused::<Filter>("{trace_conditions: [span.kind == 1], traces: {span: ['true']}}", "use one of");
    assert_refused::<Filter>(
        "logs: {log_record: ['true'], include: {severity_number: {min: 1}}}",
        "use one of",
    );
    assert_refused::<Filter>(
        "logs: {include: {match_type: regexp, bodies: ['(']}}",
        "logs.include.bodies: invalid regular",
    );
    assert_refused::<Filter>("metrics: {include: {match_type: expr, expressions: [x]}}", "pipespan lacks");
}
