//! The values that a hop through Arrow would change, with this library on one side and Go's on the other.

use otel_arrow_dfe_pdata::proto::opentelemetry::{
    common::v1::{AnyValue, KeyValue, any_value::Value},
    trace::v1::{ResourceSpans, Span},
};

type Fit = Result<(), &'static str>;

/// Go reads lists and maps up to 32 deep.
const MAX_DEPTH: usize = 30;

/// What Arrow cannot carry in these spans, if anything.
pub(super) fn check(resources: &[ResourceSpans]) -> Fit {
    for group in resources {
        if let Some(resource) = &group.resource {
            require(resource.entity_refs.is_empty(), "a resource with entity references")?;
            attributes(&resource.attributes)?;
        }
        for group in &group.scope_spans {
            group.scope.iter().try_for_each(|scope| attributes(&scope.attributes))?;
            group.spans.iter().try_for_each(span)?;
        }
    }
    Ok(())
}

fn require(holds: bool, otherwise: &'static str) -> Fit {
    if holds { Ok(()) } else { Err(otherwise) }
}

fn span(span: &Span) -> Fit {
    // Arrow has a start and a signed duration, and the library takes a time of zero for a duration of zero.
    let times = [span.start_time_unix_nano, span.end_time_unix_nano];
    let is_time = |time: &u64| (1..=i64::MAX as u64).contains(time);
    require(
        times == [0, 0] || times.iter().all(is_time),
        "a span with only one of its times, or one after 2262",
    )?;
    let is_set = |id: &[u8]| id.iter().any(|byte| *byte != 0);
    let is_kept = |id: &&Vec<u8>| id.is_empty() || is_set(id);
    require([&span.trace_id, &span.span_id, &span.parent_span_id].iter().all(is_kept), "an id of zeros")?;
    attributes(&span.attributes)?;
    span.events.iter().try_for_each(|event| attributes(&event.attributes))?;
    span.links.iter().try_for_each(|link| {
        // Links are tied to their spans by runs of one trace id, and only Go counts a missing one as a run.
        require(is_set(&link.trace_id) && is_set(&link.span_id), "a link that lacks an id")?;
        attributes(&link.attributes)
    })
}

fn attributes(all: &[KeyValue]) -> Fit {
    all.iter().filter_map(|pair| pair.value.as_ref()).try_for_each(|any| match any.value {
        // Attributes are tied to their spans by runs of one value. Go compares numbers; the library, their bits.
        Some(Value::DoubleValue(number)) => require(
            !number.is_nan() && number.to_bits() != (-0.0f64).to_bits(),
            "an attribute that is NaN or -0.0",
        ),
        _ => require(fits(any, MAX_DEPTH), "lists or maps nested over 30 deep"),
    })
}

fn fits(any: &AnyValue, depth: usize) -> bool {
    match &any.value {
        Some(Value::ArrayValue(list)) => depth > 0 && list.values.iter().all(|item| fits(item, depth - 1)),
        Some(Value::KvlistValue(map)) => {
            depth > 0
                && map.values.iter().filter_map(|pair| pair.value.as_ref()).all(|item| fits(item, depth - 1))
        }
        _ => true,
    }
}
