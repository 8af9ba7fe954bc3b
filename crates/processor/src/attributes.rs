//! `attributes`: edits the attributes of spans, log records and data points.

use pipespan_core::{
    Batch, Data, Processor, Refusal,
    config::{ConfigError, FromConfig, Section},
    each_point_list,
};

use crate::{
    actions::{self, Action},
    matcher::{Envelope, Selector, Subject},
};

/// The `attributes` processor: runs `actions` on each span, log record and data point that it selects.
pub struct Attributes {
    actions: Vec<Action>,
    selector: Selector,
}

impl FromConfig for Attributes {
    fn read(s: &mut Section<'_>) -> Result<Attributes, ConfigError> {
        Ok(Attributes { actions: actions::read_list(s, "actions")?, selector: Selector::read(s, false)? })
    }
}

impl Processor for Attributes {
    fn process(&self, batch: &mut Batch) -> Result<(), Refusal> {
        let origin = batch.origin();
        let edit = |attributes: &mut _| actions::apply(&self.actions, attributes, origin.as_deref());
        macro_rules! each {
            ($all:ident . $scopes:ident . $items:ident, |$item:ident, $envelope:ident| $body:expr) => {
                for group in $all {
                    for inner in &mut group.$scopes {
                        let $envelope = Envelope(&group.resource, &inner.scope);
                        for $item in &mut inner.$items {
                            $body;
                        }
                    }
                }
            };
        }
        match batch.data_mut() {
            Data::Traces(all) => each!(all.scope_spans.spans, |span, envelope| {
                if self.selector.selects(&envelope, Subject::Span(span)) {
                    edit(&mut span.attributes);
                }
            }),
            Data::Logs(all) => each!(all.scope_logs.log_records, |record, envelope| {
                if self.selector.selects(&envelope, Subject::Log(record)) {
                    edit(&mut record.attributes);
                }
            }),
            Data::Metrics(all) => each!(all.scope_metrics.metrics, |metric, envelope| {
                each_point_list!(&mut metric.data, |it| for point in &mut it.data_points {
                    if self.selector.selects(&envelope, Subject::Point(&metric.name, &point.attributes)) {
                        edit(&mut point.attributes);
                    }
                })
            }),
            _ => {}
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use pipespan_core::Origin;

    use super::*;
    use crate::testing::*;

    #[test]
    fn each_action_edits_as_documented() {
        for (action, before, after) in [
            ("key: a, action: insert, value: 2", "a: 1", "a: 1"),
            ("key: a, action: INSERT, value: 2", "", "a: 2"),
            ("key: a, action: update, value: x", "a: 1", "a: x"),
            ("key: a, action: update, value: x", "", ""),
            ("key: a, action: upsert, from_attribute: b", "b: [1]", "b: [1], a: [1]"),
            ("key: a, action: upsert, from_attribute: b", "a: 1", "a: 1"),
            ("key: a, action: upsert, from_attribute: b, default_value: d", "", "a: d"),
            ("key: a, action: upsert, value: null", "", ""),
            ("key: a, action: upsert, from_attribute: ''", "b: 1", "b: 1"),
            ("key: '', action: update, value: 1", "b: 1", "b: 1"),
            ("key: '', action: delete", "b: 1", "b: 1"),
            ("key: a, action: delete, pattern: ^b", "a: 1, bb: 2, cb: 3", "cb: 3"),
            ("pattern: ., action: hash", "a: abc, c: [1]", "a: SHA, c: ''"),
            (
                "key: a, action: hash",
                "a: ''",
                "a: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
            ),
            (
                "key: a, pattern: a, action: hash",
                "a: abc",
                "a: dfe7a23fefeea519e9bbfdd1a6be94c4b2e4529dd6b7cbea83f9959c2621b13c",
            ),
            ("key: a, action: upsert, value: 1, from_attribute: ''", "", "a: 1"),
            ("key: a, action: convert, converted_type: double", "a: '1e999'", "a: '1e999'"),
            ("key: a, action: extract, pattern: '(?P<b>\\w+)/(?P<a>\\w+)'", "a: x/y", "a: y, b: x"),
            ("key: a, action: convert, converted_type: int", "a: '12'", "a: 12"),
            ("key: a, action: convert, converted_type: int", "a: 2.9", "a: 2"),
            ("key: a, action: convert, converted_type: int", "a: x", "a: x"),
            ("key: a, action: convert, converted_type: double", "a: 2", "a: 2.0"),
            ("key: a, action: convert, converted_type: string", "a: [1, true]", "a: '[1,true]'"),
        ] {
            let after =
                after.replace("SHA", "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
            assert_attributes::<Attributes>(&format!("actions: [{{{action}}}]"), before, &after);
        }
    }

    #[test]
    fn an_empty_value_is_copied_and_converted_like_any_other() {
        let mut before = span("", "a: 1, b: 1");
        before.attributes[1].value = None;
        let config = "actions: [{key: a, action: update, from_attribute: b}, \
            {key: a, action: convert, converted_type: string}, {key: b, action: delete}]";
        assert_becomes::<Attributes>(config, traces(vec![before]), traces(vec![span("", "a: ''")]));
    }

    #[test]
    fn from_context_reads_what_the_receiver_recorded() {
        let mut origin = Origin::default();
        origin.address = Some([127, 0, 0, 1].into());
        origin.metadata = vec![("x-team".into(), "a".into()), ("x-team".into(), "b".into())];
        origin.auth = vec![("username".into(), "ci".into())];
        let mut batch = log("x", "");
        batch.set_origin(origin);
        let config = "actions: [{key: a, action: insert, from_context: client.address}, \
            {key: b, action: insert, from_context: metadata.X-Team}, \
            {key: c, action: insert, from_context: auth.username}, {key: d, action: insert, from_context: auth.x}]";
        assert_becomes::<Attributes>(config, batch, log("x", "a: 127.0.0.1, b: a;b, c: ci"));
    }

    #[test]
    fn log_records_and_points_are_selected_by_their_own_fields() {
        for (block, in_log, in_point) in [
            ("log_bodies: [failed], log_severity_texts: [WARN]", "a: 1", ""),
            ("log_severity_number: {min: warn}", "a: 1", ""),
            ("log_severity_number: {min: 14}", "", ""),
            ("metric_names: [runs]", "", "a: 1"),
            ("services: [<nil-service-name>]", "a: 1", "a: 1"),
        ] {
            let config = format!(
                "{{include: {{match_type: strict, {block}}}, actions: [{{key: a, action: insert, value: 1}}]}}"
            );
            assert_becomes::<Attributes>(&config, log("failed", ""), log("failed", in_log));
            assert_becomes::<Attributes>(&config, gauge("runs", ""), gauge("runs", in_point));
        }
    }

    #[test]
    fn infinity_matches_in_the_spelling_of_go() {
        let config = r"{include: {match_type: regexp, attributes: [{key: a, value: '^\+Inf$'}]}, actions: [{key: a, action: delete}]}";
        assert_attributes::<Attributes>(config, "a: .inf", "");
    }

    #[test]
    fn maps_match_in_any_order_and_doubles_without_an_exponent() {
        for (kind, value, before) in
            [("strict", "[{x: 1, y: 2}]", "a: [{y: 2, x: 1}]"), ("regexp", "^0.0+1$", "a: 1.0e-9")]
        {
            let include = format!("{{match_type: {kind}, attributes: [{{key: a, value: {value}}}]}}");
            let config = format!("{{include: {include}, actions: [{{key: a, action: delete}}]}}");
            assert_attributes::<Attributes>(&config, before, "");
        }
    }

    #[test]
    fn an_action_that_would_not_work_is_refused() {
        for (actions, cause) in [
            ("", "at least one action"),
            ("{key: a, action: upsrt, value: 1}", "did you mean `upsert`?"),
            ("{key: a, action: upsert}", "exactly one of"),
            ("{key: a, action: upsert, value: 1, from_attribute: b}", "exactly one of"),
            ("{action: delete, pattern: ''}", "needs `key` or `pattern`"),
            ("{key: a, action: extract, pattern: (x)}", "all have names"),
            ("{key: a, action: convert}", "`converted_type` is required"),
        ] {
            assert_refused::<Attributes>(&format!("actions: [{actions}]"), cause);
        }
    }
}
